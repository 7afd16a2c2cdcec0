"""Periods that are numbered, such as d_1 or W001, become dates once the user says when they start."""

import re
from dataclasses import replace
from datetime import date

import polars as pl

from forestock.messages import InputError, Note
from forestock.tables import roles
from forestock.tables.table import Table

_PERIODS = {
    "day": "d day tag 天 日",
    "week": "w wk week kw cw 周",
    "month": "m mo month 月",
    "": "p t period 期",  # of a length that only --every can tell
}
PERIODS = {prefix: every for every, prefixes in _PERIODS.items() for prefix in prefixes.split()}
_STEPS = {"day": "d", "week": "w", "month": "mo"}


def _number(label: str) -> tuple[int, str] | None:
    """Its number, and the length of period that it names, if any."""
    found = re.fullmatch(r"([a-z]*)[ _-]?第?([0-9]{1,4})([天日周月期]?)", label.strip().lower())
    if not found or ((name := found[1] or found[3]) and name not in PERIODS):
        return None
    return int(found[2]), PERIODS.get(name, "")


def as_dates(table: Table, named: str | None) -> Table:
    """The table with dates in place of the numbers that head its columns or fill one. Any other stays as it is."""
    headers = [column for column in table.columns if _number(column)]
    candidates = [table.column(named)] if named and "," not in named else []
    if not named:
        candidates = roles.having(table.columns, "date", "week", "month", "day")
        candidates += [column for column in table.columns if roles.plain(column) in PERIODS]
    columns = [column for column in candidates if not _number(column) and _holds_numbers(table, column)]
    if (len(headers) < 3 and not columns) or (not named and _has_dates(table)):
        return table
    if not columns:
        return table if named else _with_dated_headers(table, headers)
    labels = table.labels(columns[0])
    days = _dates_of(table, [one for one in labels.values.drop_nulls() if _number(one)], roles.role_of(columns[0]))
    return replace(table, cells=table.cells.with_columns(labels.spread(labels.values.replace(days))), is_reshaped=True)


def _with_dated_headers(table: Table, headers: list[str]) -> Table:
    return replace(table, cells=table.cells.rename(_dates_of(table, headers, "")), is_reshaped=True)


def _holds_numbers(table: Table, column: str) -> bool:
    if table.cells[column].dtype.is_temporal():
        return False
    sample = table.sample(column).cast(pl.String).str.strip_suffix(".0")
    numbers = [found[0] for found in map(_number, sample) if found]
    return len(numbers) > 0.7 * len(sample) and min(numbers) < 1950  # or they are years


def _has_dates(table: Table) -> bool:
    timed = roles.having(table.columns, *roles.TIME_ROLES)
    return bool(roles.having(timed, "year")) or any(table.is_dates(column, plain_numbers=True) for column in timed)


def _dates_of(table: Table, labels: list[str], role: str) -> dict[str, str]:
    """Each label's date. `role` is that of their column, which may say how long the periods are."""
    numbered = {label: found for label in labels if (found := _number(label))}
    first = min(numbered, key=numbered.__getitem__)
    lengths = {every for _, every in numbered.values()}
    if len(lengths) > 1 or len({number for number, _ in numbered.values()}) < len(numbered):
        raise table.error("Its periods are numbered in more than one way.", "Keep one set of them.")
    every = lengths.pop() or (role if role in _STEPS else table.dialect.every)
    label, _, day = str(table.dialect.first_date or "").rpartition("=")
    if not day or every not in _STEPS or (not label and numbered[first][0] != 1):
        example = "2024-01-01" if numbered[first][0] == 1 else f"{first}=2024-01-01"
        cause = f'Its periods are numbered from "{first}", and have no dates.'
        if every in _STEPS:
            raise table.error(cause, f"Give the first one's date, as in --first-date {example}.")
        raise table.error(
            cause, f"Give the first one's date and their length, as in --first-date {example} --every week."
        )
    anchor, start = _anchor(label or first, day)
    steps = pl.Series([f"{number - anchor}{_STEPS[every]}" for number, _ in numbered.values()])
    days = pl.select(pl.lit(start).dt.offset_by(pl.lit(steps)).cast(pl.String)).to_series()
    table.notes.append(Note("layout", f'The periods are numbered, and "{label or first}" is {start}.', "--first-date"))
    return dict(zip(numbered, days, strict=True))


def _anchor(label: str, day: str) -> tuple[int, date]:
    try:
        if (found := _number(label)) and 1900 < (start := date.fromisoformat(day.strip()[:10])).year < 2200:
            return found[0], start
    except ValueError:
        pass
    raise InputError(
        f'"{day}" cannot date a numbered period.', "Write --first-date as 2024-01-01, or as W040=2024-01-01."
    )
