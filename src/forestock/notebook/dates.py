"""A result's dates, in the type that the caller's have."""

import warnings
from datetime import date, datetime
from typing import Any

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from forestock.messages import InputError
from forestock.tables import Dialect, read_table


def dates_like(ours: Any, are_days: bool, theirs: Any, dialect: Dialect) -> Any:
    """`ours` are local clock times. They stay so if theirs are written in a way that no pattern gives, as W001 is."""
    examples = theirs.dropna().drop_duplicates().reset_index(drop=True)
    if examples.dtype == "category":
        examples = examples.astype(examples.dtype.categories.dtype)
    first = examples[0]
    if isinstance(first, pd.Period):
        return ours.dt.to_period(first.freq)
    if isinstance(first, date) and not isinstance(first, datetime):
        return ours.dt.date.astype(examples.dtype) if are_days else ours

    read = _as_read(examples, dialect)
    if read is None:
        return ours
    clock_times = (read - read.dt.normalize()).unique()
    if are_days and len(clock_times) == 1:  # such as each day's close
        ours = ours + clock_times[0]
    if isinstance(first, datetime):
        return _in_zone_of(first, ours, dialect).astype(examples.dtype)
    pattern = _pattern_of(examples.astype(str), read, dialect)
    return ours.dt.strftime(pattern).astype(examples.dtype) if pattern else ours


def _as_read(examples: Any, dialect: Dialect) -> Any:
    table = read_table(examples.to_frame("date"), Dialect(date_format=dialect.date_format, timezone=dialect.timezone))
    try:
        return pd.Series(table.dates("date").spread().to_numpy())
    except InputError:
        return None


def _in_zone_of(example: datetime, ours: Any, dialect: Dialect) -> Any:
    """The hour that the clocks skip is NaT, and the one that they repeat is the first of the two."""
    if example.tzinfo is None:
        return ours
    local = ours.dt.tz_localize(dialect.timezone or example.tzinfo, ambiguous=[True] * len(ours), nonexistent="NaT")
    return local.dt.tz_convert(example.tzinfo)


def _pattern_of(text: Any, read: Any, dialect: Dialect) -> str | None:
    """The pattern that gives back the caller's text from the dates that it was read as."""
    with warnings.catch_warnings(action="ignore"):  # of an order that does not fit, which is tested here anyway
        guesses = [guess_datetime_format(text[0], dayfirst=order) for order in (False, True)]
    patterns = filter(None, [dialect.date_format, *guesses, "%Y%m"])
    return next((pattern for pattern in patterns if (read.dt.strftime(pattern) == text).all()), None)
