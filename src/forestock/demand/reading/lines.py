"""What each row of the sales counts for: in which unit, and whether it is a sale at all."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats
from forestock.demand.reading.columns import LINES, SalesColumns
from forestock.messages import Note, count, some
from forestock.tables import Table, roles, statuses
from forestock.tables.keys import identify
from forestock.tables.order_lines import product_names, with_codes_filled
from forestock.tables.schema import SCHEMA
from forestock.tables.units import Units

VOID = "\0void"  # a column that marks the lines that are no sales; they stay until files have restated each other
TYPES = SCHEMA["line_types"]


def as_sales(table: Table, columns: SalesColumns) -> Table:
    """With its returns negative and its void lines marked, less the columns that said so."""
    used: list[str] = []
    for key in roles.having(columns.keys, "product") if columns.is_log else ():
        table, _ = with_codes_filled(table, key, from_other_rows=True)
    void = _void_lines(table, columns, used)
    if columns.quantity == LINES:
        amounts = pl.Series(LINES, np.ones(len(table)))
    else:
        amounts = (table.blanked(columns.quantity, void) if void.any() else table).numbers(columns.quantity)
    signs = _signs(table, amounts, used)
    amounts = amounts if signs is None else amounts * signs
    if columns.is_log and (empty := amounts.is_null().to_numpy() & ~void).any():  # fees and payouts have lines too
        text = f"{count(int(empty.sum()), 'line')} without a quantity left out."
        table.notes.append(Note("empty", text, "", lambda: table.places(empty)))
        void = void | empty
    if not (void.any() or used or signs is not None or columns.quantity == LINES):
        return table  # as most panels are, whose many rows need then not be copied
    marks = [pl.Series(VOID, void)] if void.any() else []
    return table.with_columns(amounts.alias(columns.quantity), *marks, without=set(used) - {columns.date})


def _void_lines(table: Table, columns: SalesColumns, used: list[str]) -> Bools:
    void = {column: rows for column, rows in statuses.void_lines(table).items() if column not in columns.keys}
    if kind := statuses.type_column(table):
        void[kind] = statuses.rows_where(table, kind, TYPES["other"].fits)
    # A status that cancels nothing may be a product's, such as "new", which the models read.
    used += [column for column, rows in void.items() if rows.any() or columns.is_log]
    for name in product_names(table)[:1] if columns.is_log else ():  # Square marks the item itself
        labels = table.labels(name)
        void[name] = labels.where(labels.values.str.ends_with("(Voided)"))
    found = statuses.any_of(void, len(table))
    if found.any():
        reasons = some(column for column, rows in void.items() if rows.any())
        text = f"{count(int(found.sum()), 'line')} left out as cancelled, void or no sale, by: {reasons}."
        table.notes.append(Note("void", text, "", lambda: table.places(found)))
    return found


def _signs(table: Table, amounts: pl.Series, used: list[str]) -> Floats | None:
    """Some systems write a return as a positive number, in a line of its own type."""
    if (kind := statuses.type_column(table)) is None:
        return None
    returned = statuses.rows_where(table, kind, TYPES["refund"].fits) & (amounts > 0).fill_null(False).to_numpy()
    if not returned.any():
        return None
    used.append(kind)
    text = f'{count(int(returned.sum()), "line")} taken as returns, by "{kind}".'
    table.notes.append(Note("refunds", text, "", lambda: table.places(returned)))
    return np.where(returned, -1.0, 1.0)


def in_one_unit(table: Table, columns: SalesColumns) -> Table:
    """With each product's lines in one unit, which its column of units then names."""
    if not columns.has_mixed_units or (units := Units.of(table)) is None:
        return table
    product = identify(table, roles.having(columns.keys, "product") or columns.keys)[1]
    factors = units.factors(product)
    units.note(factors)
    amounts = table.numbers(columns.quantity) * factors
    converting = [column for column in units.used[1:] if column not in columns.keys]
    return table.with_columns(amounts.alias(columns.quantity), units.names(product, factors), without=converting)
