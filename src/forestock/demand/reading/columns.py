"""Which columns of a sales table are its quantity, keys, attributes and drivers."""

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.reading.keys import identify
from forestock.messages import Note, some
from forestock.tables import Table, roles
from forestock.tables.wide import stacked

_NOT_KEYS = (
    *roles.DRIVER_ROLES,
    *roles.TIME_ROLES,
    "transaction",
    "in_stock",
    "out_of_stock",
    "status",
    "launch",
    "delist",
)


def find_quantity(table: Table, date: str, named: list[str], keys: list[str]) -> tuple[Table, str]:
    """The column to forecast. If there is one for each product, they are stacked."""
    columns = [column for column in table.columns if column not in (date, *keys)]
    found = [table.column(name) for name in named]
    if not found and (likely := roles.having(columns, "quantity", "value")):
        likely = [column for column in likely if table.is_numeric(column)] or likely
        found = [column for column in likely if roles.tied(column, likely[0])]
        if len(found) > 1:
            remedy = f'Choose one with --quantity, or make each a series with --quantity "{",".join(found)}".'
            raise table.error(f"Several columns could be the quantity: {some(found)}.", remedy)
    if not found:
        numeric = [column for column in columns if table.is_numeric(column)]
        has_products = any(column not in numeric for column in roles.having([*columns, *keys], "product"))
        found = [
            column
            for column in numeric
            if roles.role_of(column) in ("", "product") or roles.plain(column)[-1:].isdigit()
        ]
        if len(found) > 1 and not has_products:  # such as "Store 1" and "Store North"
            found = [c for c in numeric if c in found or (roles.role_of(c) == "location" and "_" in roles.plain(c))]
        found = [
            column for column in found if roles.plain(column) not in roles.WORDS["product"] and not _is_code(column)
        ]
        if not found or (len(found) > 1 and has_products):
            raise table.error(
                f"It is not clear which column is the quantity: {some(columns, most=12)}.", "Name it with --quantity."
            )
    if len(found) == 1:
        return table, found[0]
    name = "series" if "product" in table.columns else "product"
    table.notes.append(Note("layout", f"Each of these columns is a series: {some(found)}.", "--quantity"))
    table = table.changed(lambda cells: cells.drop(c for c in ("quantity", name) if c in columns and c not in found))
    return stacked(table, found, name, "quantity"), "quantity"


def _is_code(column: str) -> bool:
    return any(roles.plain(column).endswith(word if not word.isascii() else f"_{word}") for word in roles.WORDS["code"])


def find_keys(table: Table, columns: list[str], when: Ints) -> list[str]:
    """The fewest columns that tell the series apart. Those that follow from them become attributes."""
    columns = [column for column in columns if not table.cells[column].is_null().all()]
    named = [c for c in roles.having(columns, *roles.KEY_ROLES) if is_label(table, c)]
    # A code that differs on every row numbers the transactions.
    keys = [c for c in named if roles.role_of(c) != "code" or len(table.coded(c).values) < max(len(table) / 2, 3)]
    others = [c for c in columns if roles.role_of(c) not in _NOT_KEYS and c not in named]
    others = [c for c in others if not table.is_numeric(c) and not table.is_dates(c)]
    if others and (repeats := _repeats(table, keys, when)):
        if roles.having(keys, "product") and _repeats(table, keys + others, when):
            others = []  # a till log: the rest describes the transaction
        keys += [column for column in others if _repeats(table, [*keys, column], when) < repeats]
    if len(keys) < 2:
        return keys
    keys = [column for column in table.columns if column in keys]
    series, _ = identify(table.runs(keys).table, keys)
    main = [found[0] for role in ("location", "product") if (found := roles.having(keys, role))]
    # The least useful go first: groups before products, names before codes, later columns before earlier ones.
    use = {c: (roles.role_of(c) in ("location", "product"), _is_code(c), c in main, -keys.index(c)) for c in keys}
    for column in sorted(keys, key=use.__getitem__):
        rest = [key for key in keys if key != column]
        rivals = [key for key in rest if roles.role_of(key) == roles.role_of(column)]
        if (
            rest
            and (rivals or roles.role_of(column) not in ("location", "product"))
            and series.select(rest).n_unique() == len(series)
        ):
            keys = rest
    return keys


def is_label(table: Table, column: str) -> bool:
    """Numbers under a header such as "store" are codes, but not under "store size"."""
    if not table.is_numeric(column):
        return True
    exact = roles.plain(column) in roles.WORDS[roles.role_of(column)]
    whole = table.sample(column).cast(pl.String).str.contains(r"^\s*-?\d+(\.0)?\s*$").all()
    return bool(whole) and (exact or _is_code(column))


def _repeats(table: Table, keys: list[str], when: Ints) -> int:
    """How many rows have the keys and the time of another."""
    cells = identify(table, keys)[1].astype(np.int64) * (int(when.max()) + 1) + when
    return len(cells) - pl.Series(cells).n_unique()
