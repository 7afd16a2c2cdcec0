"""Finds the column that dates a table's rows, or joins it from a year and a month, or from a date and a time."""

from dataclasses import replace

import polars as pl

from forestock.messages import InputError, Text, some
from forestock.tables import roles
from forestock.tables.coded import as_text
from forestock.tables.schema import SCHEMA
from forestock.tables.table import Table

_MIDNIGHT = r" 00:00:00(\.0+)?$"
_EXCEL_DAY_ZERO = r"1899-12-3\d "  # the day that a workbook gives a time without one


def with_date_column(table: Table, named: list[str]) -> tuple[Table, str]:
    """The table with its dates in one column, and that column's name. `named` has the user's choice, if any."""
    if len(named) == 1:
        return table, named[0]
    by_role = {role: found[0] for role in roles.TIME_ROLES if (found := roles.having(named or table.columns, role))}
    chosen = named or _find_date_and_clock(table, by_role)
    is_split = "year" in by_role and len(by_role) > 1 and (not chosen or by_role["year"] in chosen)
    if is_split:
        return _join_calendar_parts(table, by_role)
    if len(chosen) == 1:
        return table, chosen[0]
    if len(chosen) == 2:
        return _join_date_and_clock(table, *chosen)
    raise _no_date_column(table)


def ask_for_date_column(table: Table) -> Text:
    """--date is for a command's main table alone."""
    if table.dialect.is_main:
        return Text("Name the column of dates with --date.")
    return Text('Name the column of dates, as in --rename "COLUMN=date".')


def _no_date_column(table: Table) -> InputError:
    cause = Text("No column of dates was found among {columns}.", columns=some(table.columns, most=12))
    if table.dialect.is_main:
        return table.error(cause, Text("Name it with --date COLUMN, or --date YEAR,MONTH if it is split."))
    return table.error(cause, ask_for_date_column(table))


def _find_date_and_clock(table: Table, by_role: dict[str, str]) -> list[str]:
    """The column of dates if there is one, and after it that of the time of day if the dates lack it."""
    likeliest = _likeliest_dates(table)
    if len(likeliest) > 1:
        remedy = Text("Choose one with --date.") if table.dialect.is_main else ask_for_date_column(table)
        raise table.error(Text("Several columns hold dates: {columns}.", columns=some(likeliest)), remedy)
    if likeliest:
        date = likeliest[0]
    elif "date" in by_role and "year" not in by_role:  # its cells are no dates, which a later message shows
        date = by_role["date"]
    else:
        return []
    clocks = [column for column in roles.having(table.columns, "date", "hour") if _is_clock(table, column)]
    return [date] if _has_clock(table, date) else [date, *clocks[:1]]


def _likeliest_dates(table: Table) -> list[str]:
    """The column that best dates a sale, with any that fit as well. The day of the sale goes before any other."""
    timed = roles.having(table.columns, *roles.TIME_ROLES)

    def holding_dates(columns: list[str]) -> list[str]:
        found = [column for column in columns if table.is_dates(column, plain_numbers=column in timed)]
        mostly_filled = [column for column in found if table.cells[column].null_count() < len(table) / 2]
        return mostly_filled or found

    if days_of_sale := holding_dates(SCHEMA["sales"]["day"].among(table.columns)):
        return days_of_sale[:1]
    other_days = [column for column in table.columns if SCHEMA["sales"]["other_day"].fits(column)]
    untimed = [
        column for column in table.columns if column not in timed and roles.role_of(column) not in ("launch", "delist")
    ]
    for candidates in (
        [column for column in timed if column not in other_days],
        [column for column in untimed if column not in other_days],
        other_days,
    ):
        if found := holding_dates(candidates):
            return table.distinct_columns([column for column in found if roles.tied(column, found[0])])
    return []


def _has_clock(table: Table, column: str) -> bool:
    text = table.sample(column).cast(pl.String)
    return bool((text.str.contains(r"\d:\d\d") & ~text.str.contains(_MIDNIGHT)).any())


def _is_clock(table: Table, column: str) -> bool:
    """Whether the column holds the time of day that belongs to a column of dates."""
    pattern = rf"^({_EXCEL_DAY_ZERO})?\d\d?:\d\d"
    if roles.role_of(column) == "hour":
        pattern += r"|^[012]?\d$"
    sample = table.sample(column).cast(pl.String)
    return len(sample) > 0 and bool(sample.str.strip_chars().str.contains(pattern).all())


def _join_calendar_parts(table: Table, by_role: dict[str, str]) -> tuple[Table, str]:
    """From a year with a month and perhaps a day, or with a week."""
    year = pl.col(by_role["year"]).str.extract(r"(\d+)")
    if "month" in by_role and ("day" in by_role or "week" not in by_role):
        columns = [by_role[role] for role in ("year", "month", "day") if role in by_role]
        day = pl.col(by_role["day"]) if "day" in by_role else pl.lit("1")
        return _join(table, columns, pl.concat_str(year, pl.col(by_role["month"]), day, separator=" "))
    if "week" in by_role:
        week = pl.col(by_role["week"]).str.extract(r"(\d+)")
        return _join(table, [by_role["year"], by_role["week"]], pl.concat_str(year, week, separator="-W"))
    raise _no_date_column(table)


def _join_date_and_clock(table: Table, date: str, clock: str) -> tuple[Table, str]:
    day = pl.col(date).str.replace(_MIDNIGHT, "")
    time = pl.col(clock).str.replace(f"^{_EXCEL_DAY_ZERO}", "").str.replace(r"^(\d\d?)$", "$1:00")
    return _join(table, [date, clock], pl.concat_str(day, time, separator=" "))


def _join(table: Table, columns: list[str], joined: pl.Expr) -> tuple[Table, str]:
    """With one column in place of these. A row that lacks a part keeps the text of the first."""
    name = " + ".join(columns)
    cells = table.cells.with_columns(as_text(table.cells[column]) for column in columns)
    cells = cells.with_columns(joined.fill_null(pl.col(columns[0])).alias(name)).drop(columns)
    return replace(table, cells=cells, is_reshaped=True), name
