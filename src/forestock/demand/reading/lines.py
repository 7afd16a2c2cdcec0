"""What each row of the sales counts for: in which unit, and whether it is a sale at all."""

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.demand.reading.columns import SalesColumns
from forestock.demand.reading.quantity import LINES
from forestock.messages import Note, Text, count, some
from forestock.tables import Table, roles, statuses
from forestock.tables.keys import identify
from forestock.tables.order_lines import product_names, with_codes_filled
from forestock.tables.schema import SCHEMA
from forestock.tables.units import Units

VOID = "\0void"  # a column that marks the lines that are no sales; they stay until files have restated each other
LINE_TYPES = SCHEMA["line_types"]


def as_sales(table: Table, columns: SalesColumns) -> Table:
    """With its returns negative and its void lines marked, less the columns that said so."""
    if columns.is_log:
        for key in roles.having(columns.keys, "product"):
            table, _ = with_codes_filled(table, key, from_other_rows=True)

    is_void, used_columns = _find_void_lines(table, columns)
    if columns.quantity == LINES:
        amounts = pl.Series(LINES, np.ones(len(table)))
    elif is_void.any():  # their cells need not be numbers
        amounts = table.blanked(columns.quantity, is_void).numbers(columns.quantity)
    else:
        amounts = table.numbers(columns.quantity)

    type_column = statuses.type_column(table)
    if type_column and (is_return := _find_positive_returns(table, type_column, amounts)).any():
        amounts = amounts * np.where(is_return, -1.0, 1.0)
        used_columns.append(type_column)
    if columns.is_log:
        is_void = is_void | _find_empty_lines(table, amounts, is_void)

    if not is_void.any() and not used_columns and columns.quantity != LINES:
        return table  # as most panels are, whose many rows need then not be copied
    marks = [pl.Series(VOID, is_void)] if is_void.any() else []
    return table.with_columns(amounts.alias(columns.quantity), *marks, without=set(used_columns) - {columns.date})


def _find_void_lines(table: Table, columns: SalesColumns) -> tuple[Bools, list[str]]:
    """The lines that are no sales, and the columns that have served their purpose by saying so."""
    void_by = {column: rows for column, rows in statuses.void_lines(table).items() if column not in columns.keys}
    if type_column := statuses.type_column(table):
        void_by[type_column] = statuses.rows_where(table, type_column, LINE_TYPES["other"].fits)
    # A status that cancels nothing may be a product's, such as "new", which the models read.
    used_columns = [column for column, rows in void_by.items() if rows.any() or columns.is_log]
    if columns.is_log and (names := product_names(table)):  # Square marks the item itself
        labels = table.labels(names[0])
        void_by[names[0]] = labels.where(labels.values.str.ends_with("(Voided)"))

    is_void = statuses.any_of(void_by, len(table))
    if is_void.any():
        text = Text(
            "{lines} left out as cancelled, void or no sale, by: {columns}.",
            lines=count(is_void.sum(), "line"),
            columns=some(column for column, rows in void_by.items() if rows.any()),
        )
        table.notes.append(Note("void", text, "", lambda: table.places(is_void)))
    return is_void, used_columns


def _find_positive_returns(table: Table, type_column: str, amounts: pl.Series) -> Bools:
    """Some systems write a return as a positive number, in a line of its own type."""
    is_refund = statuses.rows_where(table, type_column, LINE_TYPES["refund"].fits)
    is_return: Bools = is_refund & (amounts > 0).fill_null(False).to_numpy()
    if is_return.any():
        lines = count(is_return.sum(), "line")
        text = Text('{lines} taken as returns, by "{column}".', lines=lines, column=type_column)
        table.notes.append(Note("refunds", text, "", lambda: table.places(is_return)))
    return is_return


def _find_empty_lines(table: Table, amounts: pl.Series, is_void: Bools) -> Bools:
    """In a log, fees and payouts have lines too."""
    is_empty: Bools = amounts.is_null().to_numpy() & ~is_void
    if is_empty.any():
        text = Text("{lines} without a quantity left out.", lines=count(is_empty.sum(), "line"))
        table.notes.append(Note("empty", text, "", lambda: table.places(is_empty)))
    return is_empty


def in_one_unit(table: Table, columns: SalesColumns) -> Table:
    """With each product's lines in one unit, which its column of units then names."""
    units = Units.of(table) if columns.has_mixed_units else None
    if units is None:
        return table
    _, product = identify(table, roles.having(columns.keys, "product") or columns.keys)
    factors = units.factors(product)
    units.note(factors)
    amounts = table.numbers(columns.quantity) * factors
    converting = [column for column in units.used[1:] if column not in columns.keys]
    return table.with_columns(amounts.alias(columns.quantity), units.names(product, factors), without=converting)
