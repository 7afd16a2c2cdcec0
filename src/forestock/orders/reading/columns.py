"""The figures, dates and units in the columns of stock files, open orders and supplied forecasts."""

import re

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import Names, Text, some
from forestock.tables import Table
from forestock.tables.calendar import Calendar
from forestock.tables.coded import Coded
from forestock.tables.schema import SCHEMA, Role, words_of
from forestock.tables.units import CASE, Units

COUNTING_WORDS = ("qty", "quantity", "units", "total")
FARTHEST_PERIOD = 20_000  # before or after today; a date such as 9999-12-31 is moved there
NAMES_SHOWN = 3


def with_role(table: Table, role: Role) -> list[str]:
    """The columns with this role, best first, but for those that count money.

    A header may add that it counts units: "Total Reserved Quantity" is reserved, and "on_hand_units" on hand.
    """
    found = role.among(table.columns)
    for column in table.columns:
        stem = "_".join(word for word in words_of(column) if word not in COUNTING_WORDS)
        if column not in found and role.rank(stem) is not None:
            found.append(column)
    return [column for column in found if not _counts_money(column)]


def _counts_money(header: str) -> bool:
    """The word may stand in brackets, which a role otherwise looks past."""
    return SCHEMA["unit"]["money"].fits(re.sub(r"[()\[\]（）]", " ", header))


def figures(table: Table, role: Role) -> list[str]:
    """The columns with this role that hold numbers, best first. "Available" and "received" may also say yes or no."""
    found = [column for column in with_role(table, role) if not table.is_empty(column)]
    if found:  # or a column of broken formulas would pass for one of text
        table.refuse_error_cells(found[0])
    return [column for column in found if holds_figures(table, column)]


def holds_figures(table: Table, column: str) -> bool:
    return table.is_numeric(column) and not table.is_flag(column)


def best_figure(table: Table, role: Role) -> str | None:
    return next(iter(figures(table, role)), None)


def required_figure(table: Table, name: str, remedy: Text, *choices: Role) -> str:
    """The best column of numbers with one of these roles; or else one with other cells, which will be named."""
    found = [column for role in choices for column in figures(table, role)]
    found += [column for role in choices for column in with_role(table, role) if not table.is_flag(column)]
    if not found:
        cause = Text('There is no column "{name}" among {columns}.', name=name, columns=some(table.columns, most=12))
        raise table.error(cause, remedy)
    return found[0]


def read_periods(table: Table, column: str | None, calendar: Calendar) -> Floats:
    """The period of each row's date, with NaN for an empty cell, and everywhere if there is no column."""
    if column is None or table.is_empty(column):
        return np.full(len(table), np.nan)
    return periods_of(table.dates(column, required=False), calendar)


def periods_of(dates: Coded, calendar: Calendar) -> Floats:
    times = dates.spread().cast(pl.Datetime("us")).to_numpy()
    return np.where(np.isnat(times), np.nan, calendar.index(times).clip(-FARTHEST_PERIOD, FARTHEST_PERIOD))


def unit_factors(
    table: Table, item: Ints, is_zero: Bools, pack_size: Floats, sold_in: pl.Series, used: list[str]
) -> Floats:
    """What brings each row to the unit of its sales.

    `item` and `is_zero`, which marks the rows that count nothing, are by row. `pack_size` and `sold_in` are by series.
    """
    has_sales = (item >= 0) & (item < len(pack_size))
    series = np.where(has_sales, item, 0)
    units = Units.of(_without_empty_packs(table), np.where(has_sales, pack_size[series], np.nan))
    if units is None:
        return np.ones(len(table))
    # What has no sales is not ordered, and nothing is nothing, in whichever unit.
    units = units.without(~has_sales | _zeros_in_another_unit(units, item, is_zero))
    sales_unit = sold_in.gather(series)
    factors = units.factors(item, sales_unit)
    is_unsized_case = (units.base == CASE).fill_null(False) & sales_unit.is_null()
    table.refuse(
        units.column,
        is_unsized_case.to_numpy(),
        Text("holds an unknown number of units"),
        Text(
            "Add a column pack_size with the single units in each, or pass --pack-size 1 if the sales count these too."
        ),
    )
    used += units.used
    units.note(factors)
    return factors


def _without_empty_packs(table: Table) -> Table:
    """A pack size of 0 is none, so that the item's own holds for the row."""
    column = SCHEMA["terms"]["pack_size"].first(table.columns)
    if column is None:
        return table
    is_zero = table.cells[column].cast(pl.String).str.contains(r"^\s*0+([.,]0*)?\s*$").fill_null(False)
    return table.blanked(column, is_zero.to_numpy()) if is_zero.any() else table


def _zeros_in_another_unit(units: Units, item: Ints, is_zero: Bools) -> Bools:
    """The others still tell their item's unit: beside 0 kg, 500 g is half a kilogram."""
    rows = pl.DataFrame({"item": item, "base": units.base, "is_zero": is_zero})
    counted_in = pl.when(~pl.col("is_zero")).then("base").drop_nulls().first().over("item")
    return rows.select(pl.col("is_zero") & pl.col("base").ne_missing(counted_in)).to_series().to_numpy()


def listed(labels: pl.DataFrame, chosen: Bools) -> Names:
    """The first few of the chosen items, for a message. Sales without keys are one item."""
    if not labels.width:
        return some([Text("all sales")], int(chosen.sum()), most=NAMES_SHOWN)
    names = [" / ".join(row) for row in labels.filter(chosen).head(NAMES_SHOWN).rows()]
    return some(names, int(chosen.sum()), most=NAMES_SHOWN)
