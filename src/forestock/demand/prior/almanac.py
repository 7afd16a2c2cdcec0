"""What the prior knows of a calendar: which periods are alike, and how far back it looks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.festivals import Holidays, working_days
from forestock.tables.calendar import Calendar, Grain, day_of_month, days_in_month

DAYS_IN_YEAR = 365.25
ORDINARY, NEAR, DAY_AFTER, EVE, DAY_OFF = range(5)  # the kinds of period, by the holidays around them


class Reach(NamedTuple):
    """In periods, but for `years` and `lags`. The weights were trained with these numbers."""

    edges: tuple[int, ...]  # of the stretches before the origin whose means are read
    recent: int  # the stretch that gives the level
    around: int  # on either side of a target
    broadly: int
    years: int  # that are looked back
    studied: int  # the latest periods, which show how a series behaves
    block: int  # periods that are summed before drift is measured
    lags: tuple[int, ...]  # in blocks, over which it is measured
    rhythms: tuple[tuple[int, int], ...]  # each one's length, and the latest periods that it is learned from


# One network serves every length of period, so each has as many edges, lags and rhythms.
REACHES = {
    "hour": Reach(
        edges=(0, 1, 2, 4, 8, 24, 48, 72, 120, 168, 336, 672, 2184),
        recent=168,
        around=12,
        broadly=84,
        years=2,
        studied=2184,
        block=24,
        lags=(1, 2, 4, 7, 14, 28),
        rhythms=((168, 168), (168, 672), (24, 72), (24, 336)),
    ),
    "day": Reach(
        edges=(0, 1, 2, 4, 7, 14, 21, 28, 42, 63, 91, 182, 364),
        recent=28,
        around=3,
        broadly=10,
        years=4,
        studied=800,
        block=7,
        lags=(1, 2, 4, 8, 13, 26),
        rhythms=((7, 7), (7, 28), (7, 91), (14, 182)),
    ),
    "week": Reach(
        edges=(0, 1, 2, 3, 4, 6, 8, 10, 13, 18, 26, 39, 52),
        recent=8,
        around=1,
        broadly=3,
        years=6,
        studied=220,
        block=1,
        lags=(1, 2, 4, 8, 13, 26),
        rhythms=((52, 220), (13, 156), (4, 52), (2, 26)),
    ),
    "month": Reach(
        edges=(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12),
        recent=12,
        around=1,
        broadly=2,
        years=9,
        studied=96,
        block=1,
        lags=(1, 2, 3, 6, 24, 36),
        rhythms=((12, 96), (12, 36), (3, 36), (2, 24)),
    ),
}


@dataclass(frozen=True)
class Almanac:
    """The arrays have a value for each period of the history and the horizon."""

    every: str
    grain: Grain
    length: int  # of the history
    year_ago: Ints  # the period that is most like it, by weekday and holidays
    kind: Ints  # ORDINARY and so on
    place_in_month: Ints
    working_days: Floats  # the logarithm of a month's, against those of the same month in other years

    @staticmethod
    def of(calendar: Calendar, holidays: Holidays, length: int) -> Almanac:
        periods = np.arange(len(holidays.year_ago))
        is_off = holidays.days_off > 0
        day = max(24 // calendar.grain.hours, 1)
        kinds = [is_off, np.r_[is_off, [False] * day][day:], np.r_[[False] * day, is_off][:-day], holidays.near]
        is_monthly = calendar.every == "month"
        return Almanac(
            every=calendar.every,
            grain=calendar.grain,
            length=length,
            year_ago=holidays.year_ago,
            kind=np.select(kinds, [DAY_OFF, EVE, DAY_AFTER, NEAR], ORDINARY),
            place_in_month=_place_in_month(calendar, periods),
            working_days=working_days(calendar, holidays)[12:] if is_monthly else np.zeros(len(periods), np.float32),
        )

    @property
    def reach(self) -> Reach:
        return REACHES[self.every]

    def between(self, start: int, stop: int) -> Almanac:
        """For the history from `start` up to `stop`."""
        later = (self.year_ago[start:] - start, self.kind[start:], self.place_in_month[start:])
        return Almanac(self.every, self.grain, stop - start, *later, self.working_days[start:])

    def alike(self, periods: Ints) -> Ints:
        """Years by periods: the like of each in the latest years of the history. Negative where there is none."""
        back = self._year_before(periods)
        while (back >= self.length).any():
            back = np.where(back >= self.length, self._year_before(back), back)
        years = [back]
        while len(years) < self.years:
            years.append(self._year_before(years[-1]))
        return np.array(years)

    def same_date(self, periods: Ints, years_back: Ints | int) -> Ints:
        """The periods with the same dates, so many years before. It ignores weekdays and moving holidays."""
        year = 12 if self.every == "month" else DAYS_IN_YEAR * 24 / max(self.grain.hours, 24)
        return np.asarray(periods - np.round(year * years_back).astype(int) * max(24 // self.grain.hours, 1))

    @property
    def years(self) -> int:
        """How many earlier years are read: at least two, although they may be empty."""
        return int(np.clip(self.length // self.grain.year + 1, 2, self.reach.years))

    def _year_before(self, periods: Ints) -> Ints:
        return np.where(periods >= 0, self.year_ago[periods.clip(0)], periods - self.grain.year)


def _place_in_month(calendar: Calendar, periods: Ints) -> Ints:
    """The day, or for weeks one of six stretches. The last days count from the end, where pay days lie."""
    starts = calendar.starts(periods)
    day = day_of_month(starts)
    day = np.where(day >= 23, day + 31 - days_in_month(starts), day)
    return day * 6 // 31 if calendar.every == "week" else day
