"""The time axis of a log. An instant is a number of minutes since 1970."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.stored import stored_as

SECOND = 1 / 60
HOUR = 60
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY
_SINCE_MONDAY = 3 * DAY  # 1970 began on a Thursday


@stored_as(zone="zone", offset="offset")
@dataclass(frozen=True)
class Clock:
    """With a zone the axis is UTC, so that a change of the clocks adds no hour. Without, it is the local clock."""

    zone: str | None = None
    offset: float | None = None  # of the local clock from UTC, where times give offsets and no zone is known

    def to_local(self, instants: Floats) -> pl.Series:
        """Local dates and times, to the second. NaN becomes null."""
        seconds = (pl.Series(instants, nan_to_null=True) * 60).round().cast(pl.Int64)
        microseconds = seconds * 1_000_000
        if self.zone is None:
            return microseconds.cast(pl.Datetime("us"))
        in_utc = microseconds.cast(pl.Datetime("us", "UTC"))
        return in_utc.dt.convert_time_zone(self.zone).dt.replace_time_zone(None)

    def to_instants(self, local: pl.Series) -> Floats:
        """From local dates and times. One that a change of the clocks skipped is taken as an hour later."""
        if self.zone is None:
            return minutes_since_1970(local)
        skipped = self._in_zone(local).is_null()
        existing = local.dt.offset_by("1h").zip_with(skipped, local)
        return minutes_since_1970(self._in_zone(existing))

    def wall_minutes(self, instants: Floats) -> Floats:
        """What the local clock showed, in minutes since a Monday's midnight."""
        local = instants if self.zone is None else minutes_since_1970(self.to_local(instants))
        return local + _SINCE_MONDAY

    def local_dates(self, instants: Floats) -> Floats:
        """The midnight at which each local day began, as an instant of a clock that has no zone."""
        return self.wall_minutes(instants) // DAY * DAY - _SINCE_MONDAY

    def has_hours(self, instants: Floats) -> bool:
        """Whether any is not at midnight. If none is, they are bare dates."""
        return bool(np.any(self.wall_minutes(instants) % DAY > 0))

    def show(self, instant: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
        """As local text, for a message."""
        return format(self.to_local(np.array([instant]))[0], pattern)

    def _in_zone(self, local: pl.Series) -> pl.Series:
        return local.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")


def minutes_since_1970(stamps: pl.Series) -> Floats:
    return (stamps.dt.epoch("ms") / 60_000).to_numpy().astype(float)
