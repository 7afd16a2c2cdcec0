"""Units of measure. Cases, dozens and grams are brought to one unit where the table says how, and refused where not."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.messages import Note, count
from forestock.tables import numbers
from forestock.tables.schema import SCHEMA, plain
from forestock.tables.table import Table

SINGLE, PACK, CASE = "single", "pack", "case"
KNOWN = [SINGLE, PACK, CASE, "kg", "l"]
_MEASURES = {
    ("kg", 1.0): "kg kgs kilo kilos kilogram kilograms 千克 公斤",
    ("kg", 0.001): "g gr gm gms gram grams 克",
    ("kg", 0.5): "斤",
    ("kg", 1000.0): "t tonne tonnes 吨",
    ("kg", 0.45359237): "lb lbs pound pounds",
    ("kg", 0.028349523): "oz ounce ounces",
    ("l", 1.0): "l lt ltr litre litres liter liters 升",
    ("l", 0.01): "cl",
    ("l", 0.001): "ml 毫升",
    (SINGLE, 12.0): "dozen dozens doz dz 打",
}
MEASURES = {spelling: measure for measure, spellings in _MEASURES.items() for spelling in spellings.split()}


@dataclass(frozen=True)
class Unit:
    base: str  # SINGLE, "kg" or "l"; PACK or CASE where it holds an unknown number; or else its own name
    size: float = 1.0  # how many of those it holds


def unit_of(label: str) -> Unit:
    """From "kg", "Each", "case", "Case of 12", "6-pack" or "箱(24)"."""
    name = re.sub(r"(?i)\(s\)|[()\[\]（）]", " ", label)
    if plain(name) in MEASURES:
        return Unit(*MEASURES[plain(name)])
    if SCHEMA["units"][SINGLE].fits(name):
        return Unit(SINGLE)
    for kind in (CASE, PACK):
        if SCHEMA["units"][kind].fits(re.sub(r"\d+", " ", name)):
            held = pack_count(label)
            return Unit(SINGLE, held) if held else Unit(kind)
    return Unit(plain(name))


def pack_count(text: str) -> float | None:
    """The number of single units in "12 pcs", "case of 12" or "12 x 500 ml". "500 ml" is a size, and gives none."""
    text = text.lower().replace("×", "x").replace("*", "x")
    if times := re.fullmatch(r"\D*?([0-9]{1,6}) ?x ?[0-9.,]+ ?[^\W\d]+\W*", text):
        return float(times[1]) or None
    found = re.fullmatch(r"([^0-9]*)([0-9]{1,6})([^0-9]*)", text)
    if not found or (re.search(r"[-.,]$", found[1]) and not found[1][:-1].strip()):
        return None
    words = [word for word in plain(f"{found[1]} _ {found[3]}".replace("(", " ")).split("_") if word]
    counting = all(word in ("of", "per", "x", "s") or _counts(word) for word in words)
    return (float(found[2]) or None) if counting else None


def _counts(word: str) -> bool:
    return any(role.fits(word) for role in SCHEMA["units"].values())


def is_size(text: str) -> bool:
    """Whether a cell describes what one unit holds, as "500 ml" and "10 tablets" do."""
    return bool(re.search(r"[^\W\d_]", text)) and not text.startswith("#")


def unit_column(table: Table) -> str | None:
    """A "unit" may also be a business unit, and "units" a quantity, so the cells must look like units too."""
    for column in SCHEMA["unit"]["name"].among(table.columns):
        labels = table.labels(column).values.drop_nulls().unique().sort().head(200)
        is_clear = plain(column) not in ("unit", "units") and not table.is_numeric(column)
        known = [unit_of(label).base in KNOWN for label in labels]
        if known and (is_clear or np.mean(known) >= 0.5):
            return column
    return None


def pack_sizes(table: Table, column: str) -> tuple[Floats, Bools]:
    """The units in a pack for each row, NaN where none is given; and the rows that give a size, such as 500 ml."""
    labels = table.labels(column)
    text = numbers.tidy(labels.values)
    worded = pl.Series([cell is not None and is_size(cell) for cell in text], dtype=pl.Boolean)
    worded &= ~text.is_in(numbers.MISSING).fill_null(False) & text.cast(pl.Float64, strict=False).is_null()
    if not worded.any():
        return table.strict_numbers(column), np.zeros(len(table), bool)
    counts = np.array(
        [pack_count(cell) if is_worded else None for cell, is_worded in zip(text, worded, strict=True)], float
    )
    in_words = labels.where(worded)
    sizes = filled(table.blanked(column, in_words).strict_numbers(column), counts[labels.codes])
    return sizes, in_words & np.isnan(sizes)


def _parsed(labels: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The base and the size of each label's unit."""
    units = {label: unit_of(label) for label in labels.drop_nulls().unique()}
    bases = {label: unit.base for label, unit in units.items()}
    sizes = {label: unit.size for label, unit in units.items()}
    return (
        labels.replace_strict(bases, default=None, return_dtype=pl.String),
        labels.replace_strict(sizes, default=None, return_dtype=pl.Float64),
    )


@dataclass(frozen=True)
class Units:
    """The unit of each row of a table."""

    table: Table
    column: str
    used: list[str]  # the columns that they were read from
    base: pl.Series  # null where the cell is empty, or `size` already counts the units that are sold
    size: Floats

    @staticmethod
    def of(table: Table, pack_size: Floats | None = None) -> "Units | None":
        """`pack_size` is for the rows that do not give their own."""
        if (column := unit_column(table)) is None:
            return None
        base, sizes_named = _parsed(table.labels(column).spread())
        size, used = sizes_named.fill_null(1.0).to_numpy(), [column]
        held = np.full(len(table), np.nan) if pack_size is None else pack_size
        is_pack = base.is_in([PACK, CASE]).fill_null(False).to_numpy()
        if is_pack.any() and (sizes := SCHEMA["terms"]["pack_size"].first(table.columns)):
            held = filled(pack_sizes(table, sizes)[0], held)
            used.append(sizes)
        held = np.where(is_pack, held, np.nan)
        if factor := SCHEMA["unit"]["factor"].first(table.columns):
            divisor = SCHEMA["unit"]["divisor"].first(table.columns)
            held = filled(divide(table.strict_numbers(factor), table.strict_numbers(divisor) if divisor else 1.0), held)
            used += filter(None, (factor, divisor))
        return Units(table, column, used, base.set(pl.Series(held > 0), None), np.where(held > 0, held, size))

    def without(self, rows: Bools) -> "Units":
        """With these rows left as they are, whatever their unit."""
        return replace(self, base=self.base.set(pl.Series(rows), None), size=np.where(rows, 1.0, self.size))

    def factors(self, item: Ints, sold_in: pl.Series | None = None) -> Floats:
        """What brings each row to its item's one unit: that in which it is sold, if `sold_in` has it for the row."""
        labels = self.table.labels(self.column).spread()
        sold_in = labels.clear(len(labels)) if sold_in is None else sold_in
        (own_base, own_size), (sold_base, sold_size) = _parsed(labels), _parsed(sold_in)
        as_sold = ((own_base == sold_base) & (own_size == sold_size)).fill_null(False)
        # Systems spell rolls and reams as they like, so two files are compared only in units that are known.
        comparable = sold_base.is_in(KNOWN) & own_base.is_in(KNOWN)
        rows = pl.DataFrame({"item": item, "label": labels, "base": self.base, "size": self.size})
        rows = rows.with_columns(
            sold_base=sold_base.zip_with(comparable, sold_base.clear(len(rows))), sold_size=sold_size
        )
        # Grams stay grams unless the item also has kilograms, since the other tables may be in grams too.
        is_measured = pl.col("base").is_in(["kg", "l"])
        only_size = is_measured & (pl.col("size").filter(is_measured).n_unique().over("item") == 1)
        wanted_size = (
            pl.when(pl.col("base").is_null()).then(1.0)
            .when(pl.col("sold_base").is_not_null()).then("sold_size")
            .when(only_size).then("size")
            .otherwise(1.0)
        )  # fmt: skip
        rows = rows.with_columns(
            wanted=pl.coalesce("sold_base", pl.col("base").drop_nulls().first().over("item")),
            factor=pl.when(as_sold).then(1.0).otherwise(pl.col("size") / wanted_size),
        )
        if (mixed := (rows["base"] != rows["wanted"]).fill_null(False) & ~as_sold).any():
            row = int(mixed.arg_true()[0])
            first_label = rows.filter(item=item[row]).drop_nulls("base")["label"][0]
            other = sold_in[row] if rows["sold_base"][row] else first_label
            raise self.table.error(
                f'This item is counted in "{labels[row]}" here, and in "{other}" elsewhere ({mixed.sum():,} in all).',
                "Add a column pack_size with the single units in each pack, or convert the rows to one unit.",
                row,
            )
        return rows["factor"].to_numpy()

    def names(self, item: Ints, factors: Floats) -> pl.Series:
        """The unit of each row's item, once its rows are converted by these factors."""
        labels = self.table.labels(self.column).spread()
        rows = pl.DataFrame({"item": item, "label": labels, "base": self.base, "converted": factors != 1})
        base = pl.col("base").drop_nulls().first().over("item").fill_null(SINGLE)
        name = pl.when(pl.col("converted").any().over("item")).then(base)
        return rows.select(
            name.otherwise(pl.col("label").drop_nulls().first().over("item")).alias(self.column)
        ).to_series()

    def note(self, factors: Floats) -> None:
        table, changed = self.table, factors != 1
        if changed.any():
            text = f'{table.name}: {count(int(changed.sum()), "row")} converted from the unit in "{self.column}".'
            table.notes.append(Note("units", text, "", lambda: table.places(changed)))
