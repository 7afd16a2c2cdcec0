"""Units of measure. Cases, dozens and grams are brought to one unit where the table says how, and refused where not."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.messages import InputError, Note, Text, count
from forestock.tables import numbers
from forestock.tables.schema import SCHEMA, plain
from forestock.tables.table import Table

SINGLE = "single"
PACK = "pack"
CASE = "case"
MEASURED = ["kg", "l"]
KNOWN = [SINGLE, PACK, CASE, *MEASURED]


@dataclass(frozen=True)
class Unit:
    base: str  # SINGLE, "kg" or "l"; PACK or CASE where it holds an unknown number; or else its own name
    size: float = 1.0  # how many of those it holds


_SPELLINGS = {
    Unit("kg"): "kg kgs kilo kilos kilogram kilograms 千克 公斤",
    Unit("kg", 0.001): "g gr gm gms gram grams 克",
    Unit("kg", 0.5): "斤",
    Unit("kg", 1000.0): "t tonne tonnes 吨",
    Unit("kg", 0.45359237): "lb lbs pound pounds",
    Unit("kg", 0.028349523): "oz ounce ounces",
    Unit("l"): "l lt ltr litre litres liter liters 升",
    Unit("l", 0.01): "cl",
    Unit("l", 0.001): "ml 毫升",
    Unit(SINGLE, 12.0): "dozen dozens doz dz 打",
}
MEASURES = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def unit_of(label: str) -> Unit:
    """From "kg", "Each", "case", "Case of 12", "6-pack" or "箱(24)"."""
    name = re.sub(r"(?i)\(s\)|[()\[\]（）]", " ", label)
    if plain(name) in MEASURES:
        return MEASURES[plain(name)]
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
    if times_size := re.fullmatch(r"\D*?([0-9]{1,6}) ?x ?[0-9.,]+ ?[^\W\d]+\W*", text):
        return float(times_size[1]) or None
    one_number = re.fullmatch(r"([^0-9]*)([0-9]{1,6})([^0-9]*)", text)
    if not one_number:
        return None
    before, number, after = one_number.groups()
    is_negative_or_fraction = re.search(r"[-.,]$", before) and not before[:-1].strip()
    words = plain(f"{before} _ {after}".replace("(", " ")).split("_")
    if is_negative_or_fraction or not all(_is_counting_word(word) for word in words if word):
        return None
    return float(number) or None


def _is_counting_word(word: str) -> bool:
    return word in ("of", "per", "x", "s") or any(role.fits(word) for role in SCHEMA["units"].values())


def is_size(text: str) -> bool:
    """Whether a cell describes what one unit holds, as "500 ml" and "10 tablets" do."""
    return bool(re.search(r"[^\W\d_]", text)) and not text.startswith("#")


def unit_column(table: Table) -> str | None:
    """A "unit" may also be a business unit, and "units" a quantity, so the cells must look like units too."""
    for column in SCHEMA["unit"]["name"].among(table.columns):
        labels = table.labels(column).values.drop_nulls().unique().sort().head(200)
        header_is_clear = plain(column) not in ("unit", "units") and not table.is_numeric(column)
        is_known = [unit_of(label).base in KNOWN for label in labels]
        if is_known and (header_is_clear or np.mean(is_known) >= 0.5):
            return column
    return None


def pack_sizes(table: Table, column: str) -> tuple[Floats, Bools]:
    """The units in a pack for each row, NaN where none is given; and the rows that give a size, such as 500 ml."""
    labels = table.labels(column)
    text = numbers.tidy(labels.values)
    is_worded = pl.Series([cell is not None and is_size(cell) for cell in text], dtype=pl.Boolean)
    is_worded &= ~text.is_in(numbers.MISSING).fill_null(False) & text.cast(pl.Float64, strict=False).is_null()
    if not is_worded.any():
        return table.strict_numbers(column), np.zeros(len(table), bool)
    counts = [pack_count(cell) if worded else None for cell, worded in zip(text, is_worded, strict=True)]
    worded_rows = labels.where(is_worded)
    bare_numbers = table.blanked(column, worded_rows).strict_numbers(column)
    sizes = filled(bare_numbers, np.array(counts, float)[labels.codes])
    return sizes, worded_rows & np.isnan(sizes)


def _bases_and_sizes(labels: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Those of each label's unit."""
    units = {label: unit_of(label) for label in labels.drop_nulls().unique()}
    bases = {label: unit.base for label, unit in units.items()}
    sizes = {label: unit.size for label, unit in units.items()}
    return (
        labels.replace_strict(bases, default=None, return_dtype=pl.String),
        labels.replace_strict(sizes, default=None, return_dtype=pl.Float64),
    )


def _first_of_item(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().first().over("item")


def _wanted_size() -> pl.Expr:
    """The size of the unit that a row is brought to: the one in which its item is sold, or else the base."""
    # Grams stay grams unless the item also has kilograms, since the other tables may be in grams too.
    is_measured = pl.col("base").is_in(MEASURED)
    has_one_size = is_measured & (pl.col("size").filter(is_measured).n_unique().over("item") == 1)
    return (
        pl.when(pl.col("base").is_null()).then(1.0)
        .when(pl.col("sold_base").is_not_null()).then("sold_size")
        .when(has_one_size).then("size")
        .otherwise(1.0)
    )  # fmt: skip


@dataclass(frozen=True)
class Units:
    """The unit of each row of a table."""

    table: Table
    column: str
    used: list[str]  # the columns that they were read from
    base: pl.Series  # null where the cell is empty, or `size` already counts the units that are sold
    size: Floats

    @staticmethod
    def of(table: Table, pack_size: Floats | None = None) -> Units | None:
        """None if the table has no column of units. `pack_size` is for the rows that do not give their own."""
        column = unit_column(table)
        if column is None:
            return None
        used = [column]
        base, named_size = _bases_and_sizes(table.labels(column).spread())

        # What a row's unit holds: a conversion factor goes before a pack size, and that before the unit's name.
        held = np.full(len(table), np.nan) if pack_size is None else pack_size
        is_pack = base.is_in([PACK, CASE]).fill_null(False).to_numpy()
        size_column = SCHEMA["terms"]["pack_size"].first(table.columns)
        if size_column and is_pack.any():
            held = filled(pack_sizes(table, size_column)[0], held)
            used.append(size_column)
        held = np.where(is_pack, held, np.nan)
        if factor := SCHEMA["unit"]["factor"].first(table.columns):
            divisor = SCHEMA["unit"]["divisor"].first(table.columns)
            ratio = divide(table.strict_numbers(factor), table.strict_numbers(divisor) if divisor else 1.0)
            held = filled(ratio, held)
            used += [factor, divisor] if divisor else [factor]
        is_counted = held > 0
        size = np.where(is_counted, held, named_size.fill_null(1.0).to_numpy())
        return Units(table, column, used, base.set(pl.Series(is_counted), None), size)

    def without(self, rows: Bools) -> Units:
        """With these rows left as they are, whatever their unit."""
        return replace(self, base=self.base.set(pl.Series(rows), None), size=np.where(rows, 1.0, self.size))

    def factors(self, item: Ints, sold_in: pl.Series | None = None) -> Floats:
        """What brings each row to its item's one unit: that in which it is sold, if `sold_in` has it for the row."""
        labels = self.table.labels(self.column).spread()
        no_labels = labels.clear(len(labels))
        sold_in = no_labels if sold_in is None else sold_in
        own_base, own_size = _bases_and_sizes(labels)
        sold_base, sold_size = _bases_and_sizes(sold_in)
        is_as_sold = ((own_base == sold_base) & (own_size == sold_size)).fill_null(False)
        # Systems spell rolls and reams as they like, so two files are compared only in units that are known.
        is_comparable = sold_base.is_in(KNOWN) & own_base.is_in(KNOWN)
        rows = pl.DataFrame({"item": item, "label": labels, "base": self.base, "size": self.size})
        rows = rows.with_columns(sold_base=sold_base.zip_with(is_comparable, no_labels), sold_size=sold_size)
        rows = rows.with_columns(
            wanted_base=pl.coalesce("sold_base", _first_of_item("base")),
            factor=pl.when(is_as_sold).then(1.0).otherwise(pl.col("size") / _wanted_size()),
        )
        is_mixed = (rows["base"] != rows["wanted_base"]).fill_null(False) & ~is_as_sold
        if is_mixed.any():
            raise self._mixed_units(rows, is_mixed, sold_in)
        return rows["factor"].to_numpy()

    def _mixed_units(self, rows: pl.DataFrame, is_mixed: pl.Series, sold_in: pl.Series) -> InputError:
        index = int(is_mixed.arg_true()[0])
        row = rows.row(index, named=True)
        first_label = rows.filter(item=row["item"]).drop_nulls("base")["label"][0]
        cause = Text(
            'This item is counted in "{unit}" here, and in "{other}" elsewhere ({rows:,} in all).',
            unit=row["label"],
            other=sold_in[index] if row["sold_base"] else first_label,
            rows=is_mixed.sum(),
        )
        remedy = Text("Add a column pack_size with the single units in each pack, or convert the rows to one unit.")
        return self.table.error(cause, remedy, index)

    def names(self, item: Ints, factors: Floats) -> pl.Series:
        """The unit of each row's item, once its rows are converted by these factors."""
        labels = self.table.labels(self.column).spread()
        rows = pl.DataFrame({"item": item, "label": labels, "base": self.base, "converted": factors != 1})
        is_converted = pl.col("converted").any().over("item")
        name = pl.when(is_converted).then(_first_of_item("base").fill_null(SINGLE)).otherwise(_first_of_item("label"))
        return rows.select(name.alias(self.column)).to_series()

    def note(self, factors: Floats) -> None:
        """Tells the table's notes of the rows that these factors change."""
        table = self.table
        is_converted = factors != 1
        if is_converted.any():
            message = Text(
                '{file}: {rows} converted from the unit in "{column}".',
                file=table.title,
                rows=count(is_converted.sum(), "row"),
                column=self.column,
            )
            table.notes.append(Note("units", message, rows=lambda: table.places(is_converted)))
