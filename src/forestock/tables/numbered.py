"""Periods that are numbered, such as d_1 or W001, become dates once the user says when they start."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import polars as pl

from forestock.messages import InputError, Note, Text
from forestock.tables import roles
from forestock.tables.table import Table

_SPELLINGS = {
    "day": "d day tag 天 日",
    "week": "w wk week kw cw 周",
    "month": "m mo month 月",
    "": "p t period 期",  # of a length that only --every can tell
}
PERIODS = {spelling: every for every, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_POLARS_UNITS = {"day": "d", "week": "w", "month": "mo"}
_LEAST_NUMBERED_HEADERS = 3
_MOSTLY_NUMBERED = 0.7  # of a column's cells
_FIRST_YEAR = 1950  # higher numbers are years


class _Period(NamedTuple):
    number: int
    every: str  # empty if its label does not say


def _parse_period(label: str) -> _Period | None:
    found = re.fullmatch(r"([a-z]*)[ _-]?第?([0-9]{1,4})([天日周月期]?)", label.strip().lower())
    if not found:
        return None
    prefix, number, suffix = found.groups()
    name = prefix or suffix
    if name and name not in PERIODS:
        return None
    return _Period(int(number), PERIODS.get(name, ""))


def as_dates(table: Table, named: str | None) -> Table:
    """The table with dates in place of the numbers that head its columns or fill one. Any other stays as it is.

    `named` is what --date says.
    """
    headers = [column for column in table.columns if _parse_period(column)]
    columns = [
        column for column in _candidates(table, named) if column not in headers and _holds_periods(table, column)
    ]
    has_numbered_headers = not named and len(headers) >= _LEAST_NUMBERED_HEADERS
    if not (columns or has_numbered_headers) or (not named and _has_dates(table)):
        return table
    if columns:
        labels = table.labels(columns[0])
        days = _dates_of(table, labels.values.drop_nulls().to_list(), roles.role_of(columns[0]))
        cells = table.cells.with_columns(labels.spread(labels.values.replace(days)))
    else:
        cells = table.cells.rename(_dates_of(table, headers, role=""))
    return replace(table, cells=cells, is_reshaped=True)


def _candidates(table: Table, named: str | None) -> list[str]:
    """The columns that may hold the numbers of periods."""
    if named:
        return [] if "," in named else [table.column(named)]
    abbreviated = [column for column in table.columns if roles.plain(column) in PERIODS]
    return roles.having(table.columns, "date", "week", "month", "day") + abbreviated


def _holds_periods(table: Table, column: str) -> bool:
    if table.cells[column].dtype.is_temporal():
        return False
    sample = table.sample(column).cast(pl.String).str.strip_suffix(".0")
    numbers = [period.number for period in map(_parse_period, sample) if period]
    return len(numbers) > _MOSTLY_NUMBERED * len(sample) and min(numbers) < _FIRST_YEAR


def _has_dates(table: Table) -> bool:
    timed = roles.having(table.columns, *roles.TIME_ROLES)
    return bool(roles.having(timed, "year")) or any(table.is_dates(column, plain_numbers=True) for column in timed)


def _dates_of(table: Table, labels: list[str], role: str) -> dict[str, str]:
    """The date of each label that is a period. `role` is that of their column, which may say how long they are."""
    periods = {label: period for label in labels if (period := _parse_period(label))}
    lengths = {period.every for period in periods.values()}
    numbers = [period.number for period in periods.values()]
    if len(lengths) > 1 or len(set(numbers)) < len(numbers):
        raise table.error(Text("Its periods are numbered in more than one way."), Text("Keep one set of them."))
    every = lengths.pop() or (role if role in _POLARS_UNITS else table.dialect.every)

    first = min(periods, key=lambda label: periods[label].number)
    starts_at_one = periods[first].number == 1
    anchor, _, anchor_day = (table.dialect.first_date or "").rpartition("=")
    if not anchor_day or every not in _POLARS_UNITS or not (anchor or starts_at_one):
        example = "2024-01-01" if starts_at_one else f"{first}=2024-01-01"
        raise _ask_for_first_date(table, first, example, knows_length=every in _POLARS_UNITS)
    anchor = anchor or first
    anchor_number, start = _parse_first_date(anchor, anchor_day)

    offsets = pl.Series([f"{number - anchor_number}{_POLARS_UNITS[every]}" for number in numbers])
    days = pl.select(pl.lit(start).dt.offset_by(pl.lit(offsets)).cast(pl.String)).to_series()
    message = Text('The periods are numbered, and "{period}" is {date}.', period=anchor, date=start)
    table.notes.append(Note("layout", message, "--first-date"))
    return dict(zip(periods, days, strict=True))


def _ask_for_first_date(table: Table, first: str, example: str, knows_length: bool) -> InputError:
    cause = Text('Its periods are numbered from "{first}", and have no dates.', first=first)
    if knows_length:
        remedy = Text("Give the first one's date, as in --first-date {example}.", example=example)
    else:
        remedy = Text(
            "Give the first one's date and their length, as in --first-date {example} --every week.", example=example
        )
    return table.error(cause, remedy)


def _parse_first_date(label: str, day: str) -> tuple[int, date]:
    """The number and the date in the two halves of W040=2024-01-01."""
    period = _parse_period(label)
    with suppress(ValueError):
        start = date.fromisoformat(day.strip()[:10])
        if period and 1900 < start.year < 2200:
            return period.number, start
    raise InputError(
        Text('"{date}" cannot date a numbered period.', date=day),
        Text("Write --first-date as 2024-01-01, or as W040=2024-01-01."),
    )
