"""Which columns of a sales table are its date, quantity and keys."""

from dataclasses import dataclass, replace

import polars as pl

from forestock.demand.reading.quantity import LINES, find_quantity
from forestock.demand.reading.series_keys import describes_lines, find_keys, is_log, order_number
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, Text
from forestock.tables import Table, roles
from forestock.tables.order_lines import with_a_row_for_each_product, with_order_fields
from forestock.tables.schema import SCHEMA
from forestock.tables.units import unit_column
from forestock.tables.wide import with_dated_rows

RESERVED = ("date", "mean", "level")  # columns of the output
IN_UTC = r"(?i)(z|utc|\+00:?00)\s*$|^\d{10}(\d{3})?$"  # a time that says so, or seconds or milliseconds since 1970


@dataclass(frozen=True)
class SalesColumns:
    date: str
    quantity: str  # or LINES
    keys: list[str]
    is_log: bool  # a row is one sale, not a period's sum
    has_mixed_units: bool


def find_columns(table: Table, settings: SalesSettings) -> tuple[Table, SalesColumns]:
    """The table with a row for each date and series, and what its columns are for."""
    table = with_order_fields(table, order_number(table))
    if not settings.quantity:
        table = with_a_row_for_each_product(table)
    table, date = with_dated_rows(table, settings.date)
    if not describes_lines(table):
        table = _fill_keys_down(table)

    # A named key may not be there yet: it can be the column that stacking makes of the products' headers.
    keys_so_far = [found for key in settings.keys or () if (found := roles.same_header(key, table.columns))]
    candidates = [column for column in table.columns if column not in (date, *keys_so_far)]
    table, quantity = find_quantity(table, candidates, settings, keys_so_far)
    stamps = table.dates(date)
    if quantity != LINES and _has_no_figures(table, quantity):
        cause = Text('Column "{column}" is empty.', column=quantity)
        raise table.error(cause, Text("Name the column of quantities with --quantity."))

    others = [column for column in table.columns if column not in (date, quantity)]
    if settings.keys is None:
        keys, rows_are_lines = find_keys(table, others, stamps)
    else:
        keys = [table.column(key) for key in settings.keys]
        rows_are_lines = is_log(table, [column for column in others if column not in keys], keys, stamps)
    for key in keys:
        if key in (date, quantity, *RESERVED):
            cause = Text('"{column}" cannot be a key.', column=key)
            raise table.error(cause, Text("Leave it out of --keys, or rename the column."))

    _note_columns(table, date, quantity)
    if not settings.dialect.timezone and _is_in_utc(table, date):
        table.notes.append(Note("periods", Text("The times are in UTC, and so are the periods."), "--timezone"))
    has_mixed_units = _has_mixed_units(table, quantity, keys)
    return table, SalesColumns(date, quantity, keys, rows_are_lines or quantity == LINES, has_mixed_units)


def _note_columns(table: Table, date: str, quantity: str) -> None:
    if quantity == LINES:
        text = Text('Dates in "{date}"; each line is one unit.', date=date)
    else:
        text = Text('Dates in "{date}"; quantities in "{quantity}".', date=date, quantity=quantity)
    table.notes.append(Note("columns", text, "--date, --quantity"))


def _has_no_figures(table: Table, column: str) -> bool:
    """The whole column is parsed only if a sample has none, since a void line's cell need not be a number."""
    has_digits = table.sample(column).cast(pl.String).str.contains(r"\d").any()
    return not has_digits and table.numbers(column).is_null().all()


def _has_mixed_units(table: Table, quantity: str, keys: list[str]) -> bool:
    """A table in one unit stays in it. So does one whose quantity is money, or has been converted already."""
    if quantity == LINES or roles.role_of(quantity) == "value" or SCHEMA["unit"]["converted"].fits(quantity):
        return False
    column = unit_column(table)
    if column is None or column in (quantity, *keys):
        return False
    has_factor = bool(SCHEMA["unit"]["factor"].among(table.columns))
    return has_factor or table.labels(column).values.drop_nulls().n_unique() > 1


def _is_in_utc(table: Table, date: str) -> bool:
    return bool(table.cells[date].head(1).cast(pl.String).str.contains(IN_UTC).any())


def _fill_keys_down(table: Table) -> Table:
    """Pivot tables and merged cells name a store or product only on the first of its rows."""
    for column in roles.having(table.columns, "location", "product", "group"):
        cells = table.cells[column]
        if cells.dtype != pl.String or not cells.has_nulls() or cells[0] is None:
            continue
        written = cells.drop_nulls()
        is_written_once = (written != written.shift()).all()
        if 1 < len(written) <= len(cells) / 2 and is_written_once:
            table.notes.append(Note("layout", Text('Empty cells in "{column}" repeat the one above.', column=column)))
            table = replace(table, cells=table.cells.with_columns(cells.forward_fill()), is_reshaped=True)
    return table
