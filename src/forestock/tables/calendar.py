"""Regular periods: which one a time falls in, and which date it is shown as."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forestock.arrays import Ints
from forestock.stored import stored_as

Times = NDArray[np.datetime64]

HOURS_IN_WEEK = 168
ONE_HOUR, ONE_DAY, ONE_MONTH = (np.timedelta64(1, unit) for unit in ("h", "D", "M"))


@dataclass(frozen=True)
class Grain:
    """What follows from the length of a period. All counts are in periods."""

    hours: int  # in one period
    cycle: int  # the short season: a week of hours or days, a year of months
    year: int  # whole weeks, so that last year's day is the same weekday
    horizon: int  # by default
    windows: tuple[int, ...]  # spans of the recent levels, short to long
    memory: int  # older history is not used

    @property
    def week(self) -> int:
        return max(HOURS_IN_WEEK // self.hours, 1)

    @property
    def block(self) -> int:
        """A stretch over which a level is about steady."""
        return self.windows[-2]


GRAINS = {
    "hour": Grain(hours=1, cycle=168, year=8736, horizon=48, windows=(1, 6, 24, 72, 168, 672, 2184), memory=19_000),
    "day": Grain(hours=24, cycle=7, year=364, horizon=28, windows=(1, 3, 7, 14, 28, 91, 364), memory=1_500),
    "week": Grain(hours=168, cycle=1, year=52, horizon=13, windows=(1, 2, 4, 8, 13, 52), memory=420),
    "month": Grain(hours=730, cycle=12, year=12, horizon=12, windows=(1, 2, 3, 6, 12, 24), memory=180),
}


@stored_as(every="every", start="start", label="label")
@dataclass(frozen=True)
class Calendar:
    """Numbers periods of one length from a start. Earlier ones have negative numbers."""

    every: str  # hour, day, week or month
    start: np.datetime64  # when period 0 begins, as local clock time
    label: int = 0  # days from a period's start to the date that it is shown as; -1 is its last day

    @property
    def grain(self) -> Grain:
        return GRAINS[self.every]

    def starts(self, periods: Any) -> Times:
        """When each of these periods begins, in hours. `periods` is a number or an array of them."""
        if self.every == "month":
            return np.asarray(self.start.astype("M8[M]") + np.asarray(periods) * ONE_MONTH).astype("M8[h]")
        return np.asarray(self.start.astype("M8[h]") + np.asarray(periods) * self.grain.hours * ONE_HOUR)

    def index(self, times: Times) -> Ints:
        """The period that each time falls in."""
        if self.every == "month":
            return _between(self.start, times, "M")
        return _between(self.start, times, "h") // self.grain.hours

    def dates(self, periods: Any) -> pl.Series:
        """The date that each of these periods is shown as, or its time if they are hours."""
        periods = np.atleast_1d(periods).astype(np.int64)
        if self.every == "hour":
            return pl.Series("date", self.starts(periods).astype("M8[us]"))
        counted_from = periods + 1 if self.label < 0 else periods  # a last day is the one before the next period
        return pl.Series("date", self.starts(counted_from).astype("M8[D]") + self.label * ONE_DAY)

    def show(self, period: int) -> str:
        """One period's date as text, without seconds."""
        return str(self.dates(period)[0]).removesuffix(":00")

    def moved(self, periods: int) -> Calendar:
        """The calendar whose period 0 is this one's period `periods`."""
        return replace(self, start=self.starts([periods])[0])


def _between(early: Any, late: Any, unit: str) -> Ints:
    """How many whole hours ("h"), days ("D") or months ("M") one time lies after another, by the calendar."""
    return np.asarray(late.astype(f"M8[{unit}]") - early.astype(f"M8[{unit}]")).astype(np.int64)


def weekday(times: Times) -> Ints:
    """0 is Monday."""
    return (times.astype("M8[D]").astype(np.int64) + 3) % 7  # numpy's day 0 is a Thursday


def day_of_month(times: Times) -> Ints:
    """0 is the first."""
    return _between(times.astype("M8[M]"), times, "D")


def day_of_year(times: Times) -> Ints:
    """0 is 1 January."""
    return _between(times.astype("M8[Y]"), times, "D")


def days_in_month(times: Times) -> Ints:
    months = times.astype("M8[M]")
    return _between(months, months + ONE_MONTH, "D")
