"""What stock files, open orders and given forecasts share: their keys, figures, units and dates."""

import re

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled, renumber
from forestock.messages import Names, Note, count, some
from forestock.tables import ROW, UNKNOWN, Table, roles
from forestock.tables.calendar import Calendar
from forestock.tables.coded import Coded
from forestock.tables.keys import identify, match, matching_columns, share_found
from forestock.tables.layout import without_remarks
from forestock.tables.order_lines import full_names, product_names, variants, with_codes_filled
from forestock.tables.schema import SCHEMA, Role, words_of
from forestock.tables.units import CASE, Units


def figures(table: Table, role: Role) -> list[str]:
    """The columns with this role that hold numbers, best first. "Available" and "received" may also say yes or no."""
    found = [column for column in with_role(table, role) if not table.is_empty(column)]
    for column in found[:1]:  # or a column of broken formulas would pass for one of text
        table.refuse_error_cells(column)
    return [column for column in found if table.is_numeric(column) and not table.is_flag(column)]


def with_role(table: Table, role: Role) -> list[str]:
    """A header may add that it counts units: "Total Reserved Quantity" is reserved, and "on_hand_units" on hand."""
    counting = ("qty", "quantity", "units", "total")
    stems = {column: "_".join(word for word in words_of(column) if word not in counting) for column in table.columns}
    found = role.among(table.columns)
    found += [column for column, stem in stems.items() if column not in found and role.rank(stem) is not None]
    return [column for column in found if not SCHEMA["unit"]["money"].fits(re.sub(r"[()\[\]（）]", " ", column))]


def figure(table: Table, role: Role) -> str | None:
    return next(iter(figures(table, role)), None)


def needed(table: Table, name: str, remedy: str, *choices: Role) -> str:
    """The best column of numbers with one of these roles; or else one with other cells, which will be named."""
    found = [column for role in choices for column in figures(table, role)]
    found += [column for role in choices for column in with_role(table, role) if not table.is_flag(column)]
    if not found:
        raise table.error(f'There is no column "{name}" among {some(table.columns, most=12)}.', remedy)
    return found[0]


class Keyed:
    """A table whose rows are for the sales' series, less its totals and remarks."""

    table: Table
    labels: pl.DataFrame  # its distinct ones, under the sales' keys
    row: Ints  # each row's among those
    place: Ints  # of each of those among the sales' series, or -1
    used: list[str]  # the columns that they were read from

    def __init__(self, table: Table, series: pl.DataFrame, amount: str) -> None:
        table, on, self.used = _with_key_columns(table, series)
        keys = series.columns
        distinct, row = identify(table, [on[key] for key in keys], like=series)
        distinct = distinct.rename(dict(zip(distinct.columns, keys, strict=True)))
        place = place_in(series, distinct)
        is_remark = np.zeros(len(place), bool)
        for labels in distinct:
            is_remark |= (labels == UNKNOWN).to_numpy()
            is_remark |= labels.str.contains(roles.ANY_TOTAL).to_numpy() & (place < 0)  # the sales have Colgate Total
        kept = without_remarks(table, table.cells[amount].is_not_null() & pl.Series(~is_remark[row]), amount)
        row = row[table.cells[ROW].is_in(kept.cells[ROW].implode()).to_numpy()] if len(kept) < len(table) else row
        self.table = kept
        self.row, present = renumber(row)
        self.labels = distinct[present] if keys else distinct
        self.place = place[present]


def _with_key_columns(table: Table, series: pl.DataFrame) -> tuple[Table, dict[str, str], list[str]]:
    """The table, its column for each key, and all columns that went into those."""
    on = matching_columns(table, series)
    used = list(on.values())
    for key in roles.having(series.columns, "location"):
        if key not in on and series[key].n_unique() == 1:  # a single shop's stock list need not name it
            table = table.with_columns(pl.repeat(series[key][0], len(table), eager=True).alias(f"\0{key}"))
            on[key] = f"\0{key}"
    if lacking := [key for key in series.columns if key not in on]:
        rest = ",".join(key for key in series.columns if key in on) or "none"
        raise table.error(
            f"It has no column for {some(lacking)}, by which the sales are told apart.",
            f'Name it with --rename "COLUMN={lacking[0]}", or pass --keys {rest} to sum the sales over it.',
        )
    for column in on.values():
        table.refuse_error_cells(column)
    for column in roles.having(on.values(), "product"):
        table, names = with_codes_filled(table, column)
        used += names
    for key in roles.having(series.columns, "product") if variants(table) and product_names(table) else ():
        # The sales may name each variant in full, where this table has a column for the variant.
        in_full = full_names(table, product_names(table)[0])
        if share_found(series[key], in_full) > share_found(series[key], table.labels(on[key]).values):
            table = table.with_columns(in_full.alias(on[key]))
            used += variants(table)
    return table, on, used


def place_in(labels: pl.DataFrame, theirs: pl.DataFrame) -> Ints:
    """For each of their rows, the one of ours with the same labels, or -1. Without keys there is only one."""
    return match(theirs, labels) if labels.width else np.zeros(1, int)


def listed(labels: pl.DataFrame, chosen: Bools) -> Names:
    """The first few, for a message."""
    names = (" / ".join(row) for row in labels.filter(chosen).head(3).rows()) if labels.width else ["all sales"]
    return some(names, int(chosen.sum()), most=3)


def numbers(table: Table, header: str | None) -> Floats:
    return np.full(len(table), np.nan) if header is None else table.strict_numbers(header)


def periods(table: Table, header: str | None, calendar: Calendar) -> Floats:
    """The period of each date, with NaN for an empty cell."""
    if header is None or table.is_empty(header):
        return np.full(len(table), np.nan)
    return periods_of(table.dates(header, required=False), calendar)


def periods_of(stamps: Coded, calendar: Calendar) -> Floats:
    times = stamps.spread().cast(pl.Datetime("us")).to_numpy()
    return np.where(np.isnat(times), np.nan, calendar.index(times).clip(-20_000, 20_000))


def unit_factors(table: Table, item: Ints, pack_size: Floats, sold_in: pl.Series, used: list[str]) -> Floats:
    """What brings each row to the unit of its sales. `pack_size` and `sold_in` are by series, and `item` by row."""
    known = (item >= 0) & (item < len(pack_size))
    series = np.where(known, item, 0)
    if (units := Units.of(table, np.where(known, pack_size[series], np.nan))) is None:
        return np.ones(len(table))
    units = units.without(~known)  # what has no sales is not ordered, in whichever unit
    theirs = sold_in.gather(series)
    factors = units.factors(item, theirs)
    unsized = (units.base == CASE).fill_null(False).to_numpy() & theirs.is_null().to_numpy()
    remedy = "Add a column pack_size with the single units in each, or pass --pack-size 1 if the sales count these too."
    table.refuse(units.column, unsized, "holds an unknown number of units", remedy)
    used += units.used
    units.note(factors)
    return factors


def subtotals(table: Table, item: Ints, amounts: Floats) -> Bools:
    """The rows that are called a total and sum their item's other rows, as over its stores or lots."""
    text = table.cells.select(table.columns).select(pl.col(pl.String))
    if not text.width or len(np.unique(item)) == len(item):
        return np.zeros(len(table), bool)
    called = text.select(pl.any_horizontal(pl.all().str.contains(roles.TOTAL.pattern).fill_null(False)))
    is_called = called.to_series().to_numpy()
    others = np.bincount(item, filled(amounts) * ~is_called)
    found = is_called & (np.bincount(item, ~is_called)[item] > 0) & np.isclose(amounts, others[item], 1e-4)
    if found.any():
        places = table.places(found)
        text_ = f"{table.name}: {count(len(places), 'row')} of totals or remarks left out (row {some(places['row'])})."
        table.notes.append(Note("layout", text_, "", lambda: places))
    return np.asarray(found)
