"""How far apart the times of a table lie."""

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.tables.calendar import Times, day_of_month, days_in_month, weekday
from forestock.tables.coded import Coded

SECONDS_IN_HOUR = 3600
SECONDS_IN_DAY = 86_400


def times_of(stamps: Coded) -> Times:
    """The distinct times of a column of dates, to the second."""
    return stamps.values.cast(pl.Datetime("us")).to_numpy().astype("M8[s]")


def days_to_month_end(times: Times) -> Ints:
    """0 on the last day of a month."""
    return days_in_month(times) - day_of_month(times) - 1


def spacing(times: Times) -> str:
    """Either "moment", for a till's clock, or else hour, day, week, month or longer."""
    seconds = pl.Series(times.astype("M8[s]").astype(np.int64)).unique()
    days = (seconds // SECONDS_IN_DAY).unique().sort().to_numpy().astype("M8[D]")
    times_of_day = (seconds % SECONDS_IN_DAY).unique()
    if len(times_of_day) > 2:  # two, since midnight moves in UTC when the clocks change
        on_the_hour = (times_of_day % SECONDS_IN_HOUR).n_unique() == 1
        return "hour" if on_the_hour and len(seconds) > 2 * len(days) else "moment"
    if len(days) < len(seconds) or len(days) < 2:
        return "day"
    return _spacing_of_days(days)


def _spacing_of_days(days: Times) -> str:
    """`days` are distinct and in order, and there are at least two."""
    gaps = np.diff(days).astype(int)
    shortest = gaps.min()
    to_month_end = days_to_month_end(days)

    on_about_one_day_of_month = np.ptp(day_of_month(days)) <= 3 or to_month_end.max() <= 3
    whole_weeks_apart = not (gaps % 7).any()
    if shortest >= 25 and on_about_one_day_of_month and not whole_weeks_apart:
        return "longer" if shortest > 80 and len(gaps) > 2 else "month"
    on_firsts_or_lasts = not day_of_month(days).any() or not to_month_end.any()
    if shortest == 28 and on_firsts_or_lasts:  # February is four whole weeks
        return "month"

    # A weekly file may have a few dates that a holiday moved.
    on_one_weekday = np.bincount(weekday(days)).max() > 0.9 * len(days)
    return "week" if on_one_weekday and shortest > 3 else "day"
