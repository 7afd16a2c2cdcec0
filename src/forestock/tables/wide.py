"""Brings any dated table to one shape: a row for each date, with that date in one column."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from forestock.messages import Note, Text, count, some
from forestock.tables import dates, layout, numbered, numbers, roles
from forestock.tables.date_column import ask_for_date_column, with_date_column
from forestock.tables.table import PART, ROW, Table

_BLOCK = "\0block"  # numbers the stretches of rows between headings
_LONGEST_MONTH = 18  # bytes. Anything longer has a day and a time
_MOST_DAYS_IN_MONTHLY_DATA = 4  # such data may be dated the 28th, 29th, 30th and 31st


def date_columns(table: Table) -> list[str]:
    """The columns whose headers are dates, if the table is laid out that way."""
    is_date = dates.looks_like_dates(table.columns)
    found = [column for column, with_dated_rows in zip(table.columns, is_date, strict=True) if with_dated_rows]
    if len(found) < 2:
        return []
    # Product codes such as 45001 look like Excel's dates.
    are_codes = all(map(numbers.looks_numeric, found)) and roles.having(table.columns, "date")
    return [] if are_codes else found


def with_dated_rows(table: Table, date: str | None = None, value: str = "quantity") -> tuple[Table, str]:
    """The table with a row for each date, and the name of its date column.

    `date` names that column, or its parts with commas between them. If dates head the columns instead, their cells
    become a column named `value`.
    """
    if not len(table):
        raise table.error(Text("The table has a header and no rows."), Text("Export it again with its data."))
    table = numbered.as_dates(table, date)
    if not date and (columns := date_columns(table)):
        table = _unpivot_dates(table, columns, value)
        date = "date"
    else:
        named = [table.column(name) for name in date.split(",")] if date else []
        table, date = with_date_column(table, named)
    return _only_dated_rows(table, date), date


def _only_dated_rows(table: Table, date: str) -> Table:
    """Totals and remarks are left out. Any other row without a date is refused, unless --drop-undated is given."""
    stamps = table.try_dates(date)
    is_undated = stamps.values.is_null() | _months_among_days(table, date)
    if not is_undated.any():
        return table
    table = layout.without_remarks(table, pl.Series(~stamps.where(is_undated)))
    if not len(table):
        raise table.error(Text('Column "{column}" holds no dates.', column=date), ask_for_date_column(table))
    months = table.coded(date).where(_months_among_days(table, date))
    remedy = Text("Give it its day, or remove the row.")
    table.refuse(date, months, Text("is a month, among dates that are days"), remedy)
    return _without_undated(table, date)


def _without_undated(table: Table, date: str) -> Table:
    """Such a row is a sale that would go missing, so the user must ask for that."""
    stamps = table.try_dates(date)
    undated = stamps.where(stamps.values.is_null())
    if not table.dialect.drop_undated or undated.all():
        remedy = Text("Correct those cells, give their pattern as in --date-format %d/%m/%Y, or pass --drop-undated.")
        table.refuse(date, undated, Text("is not a date"), remedy)
    elif undated.any():
        message = Text("{file}: {rows} without a date left out.", file=table.title, rows=count(undated.sum(), "row"))
        table.notes.append(Note("undated", message, "--drop-undated", lambda: table.places(undated)))
    return table.keep(~undated)


def _months_among_days(table: Table, date: str) -> pl.Series:
    """Whether each distinct cell is one. A pivot table heads each month's days with a row for their sum."""
    cells = table.coded(date).values
    stamps = table.try_dates(date).values
    if cells.dtype != pl.String or roles.role_of(date) == "week" or (cells.str.len_bytes() > _LONGEST_MONTH).all():
        return pl.repeat(False, len(cells), eager=True)
    is_month = dates.is_month(numbers.tidy(cells)) & stamps.is_not_null()
    others_are_days = stamps.filter(~is_month).dt.day().n_unique() > _MOST_DAYS_IN_MONTHLY_DATA
    return is_month & others_are_days


def _unpivot_dates(table: Table, dated_columns: list[str], value: str) -> Table:
    """From a column for each date to the columns "date" and `value`, beside the labels."""
    others = [column for column in table.columns if column not in dated_columns]
    after_first_date = table.columns[table.columns.index(dated_columns[0]) :]
    sums = [
        column
        for column in others
        if roles.TOTAL.search(column) or (column in after_first_date and table.is_numeric(column))
    ]
    labels = [column for column in others if column not in sums]
    table.notes.append(Note("layout", _describe_date_columns(table, len(dated_columns), sums)))

    # A row without values is a heading, and starts a block.
    is_filled = pl.col(dated_columns).cast(pl.String).str.strip_chars() != ""
    has_values = table.cells.select(pl.any_horizontal(is_filled)).to_series()
    block = (~has_values.fill_null(False)).cum_sum().alias(_BLOCK)
    table = table.changed(lambda cells: cells.with_columns(block).filter(has_values))
    if labels:
        _refuse_repeated_blocks(table, labels)
    # A space keeps a label's header apart from those of the two new columns.
    kept_labels = [pl.col(label).alias(f"{label} " if label in ("date", value) else label) for label in labels]
    table = table.changed(lambda cells: cells.select(*kept_labels, *dated_columns, ROW))
    return stack_columns(table, dated_columns, "date", value)


def _describe_date_columns(table: Table, columns: int, sums: list[str]) -> Text:
    if not sums:
        return Text("{file}: dates head {columns:,} columns.", file=table.title, columns=columns)
    return Text(
        "{file}: dates head {columns:,} columns; {sums} left out.", file=table.title, columns=columns, sums=some(sums)
    )


def _refuse_repeated_blocks(table: Table, labels: list[str]) -> None:
    """The same names under a second heading are another table, such as a seasonally adjusted copy."""
    part = pl.col(ROW).cast(pl.Int64) // PART
    is_repeat = table.cells.select(pl.col(_BLOCK) > pl.col(_BLOCK).min().over(*labels, part)).to_series()
    if not is_repeat.any():
        return
    if table.dialect.is_main:
        remedy = Text("Choose the block to read with --rows FIRST:LAST.")
    else:
        remedy = Text("Keep only one block in the file.")
    raise table.error(Text("This row repeats one of an earlier block."), remedy, is_repeat.arg_max())


def stack_columns(table: Table, columns: Sequence[str], name: str, value: str) -> Table:
    """Several columns as one column `value`, beside a column `name` of their headers. Empty cells give no row."""
    cells = table.cells
    others = [column for column in cells.columns if column not in columns]
    if len({cells[column].dtype for column in columns}) > 1:
        cells = cells.cast(dict.fromkeys(columns, pl.String))
    cells = cells.unpivot(list(columns), index=others, variable_name=name, value_name=value)
    values = cells[value]
    is_filled = values.str.strip_chars() != "" if values.dtype == pl.String else values.is_not_null()
    return replace(table, cells=cells.filter(is_filled), is_reshaped=True)
