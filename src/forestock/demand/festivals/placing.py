"""Holidays on a calendar of periods, and the period of last year that each one is like."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from forestock.arrays import Bools, Floats, Ints, last_true
from forestock.demand.festivals.customs import SUNDAY
from forestock.demand.festivals.festival import Festival
from forestock.demand.festivals.public import NO_HOLIDAYS, public_holidays
from forestock.tables.calendar import Calendar, Grain, Times, weekday

FAR = 28  # days; further from a holiday than this, the distance no longer matters


@dataclass(frozen=True)
class Holidays:
    """For each period of a calendar."""

    names: tuple[str, ...]
    festival: Ints  # the one that it is near, as an index into the names, or -1
    offset: Ints  # periods from that festival's first day
    during: Bools  # the period is within it, not its run-up or recovery
    days_off: Floats  # public holidays in the period, less those on a Sunday if periods are longer than a day
    make_up_days: Floats  # weekend days in the period that are worked, in exchange for a day off
    until: Floats  # periods to the next day off
    since: Floats
    year_ago: Ints  # the period of last year that is most like it; negative before the calendar starts

    @property
    def near(self) -> Bools:
        return self.festival >= 0


@lru_cache(16)
def place_holidays(calendar: Calendar, length: int, country: str | None, events: tuple[Festival, ...] = ()) -> Holidays:
    """The country's holidays and the user's events, on the first `length` periods of the calendar."""
    grain = calendar.grain
    # Holidays just outside the calendar reach into it, so the work is done on a longer one.
    lead = 2 * grain.year
    longer = calendar.moved(-lead)
    size = lead + length + grain.year
    first_year, last_year = longer.starts([0, size - 1]).astype("M8[Y]").astype(int) + 1970
    public = public_holidays(country, int(first_year), int(last_year)) if country else NO_HOLIDAYS
    is_daily_or_hourly = grain.hours <= 24

    festivals = (*public.festivals, *(public.brief_occasions if is_daily_or_hourly else ()), *events)
    placing = _Placing(size, grain)
    if calendar.every != "month":
        for number, festival in enumerate(festivals):
            placing.add(number, festival, longer.index(festival.days), is_users=festival in events)
    placing.look_back_at_ordinary_weeks()

    dates_off = public.days_off if is_daily_or_hourly else public.days_off[weekday(public.days_off) != SUNDAY]
    days_off = _count_days(longer, size, dates_off)
    since = _periods_since(days_off > 0, grain)
    until = _periods_since(days_off[::-1] > 0, grain)[::-1]
    ours = slice(lead, lead + length)
    return Holidays(
        names=tuple(festival.name for festival in festivals),
        festival=placing.festival[ours],
        offset=placing.offset[ours],
        during=placing.during[ours],
        days_off=days_off[ours],
        make_up_days=_count_days(calendar, length, public.make_up_days),
        until=until[ours].copy(),
        since=since[ours],
        year_ago=placing.year_ago[ours] - lead,
    )


def _count_days(calendar: Calendar, size: int, dates: Times) -> Floats:
    """For each of the first `size` periods. Every hour of such a day counts as one."""
    periods_in_day = max(24 // calendar.grain.hours, 1)
    periods = (calendar.index(dates)[:, None] + np.arange(periods_in_day)).ravel()
    return np.bincount(periods[(periods >= 0) & (periods < size)], minlength=size).astype(np.float32)


def _periods_since(is_off: Bools, grain: Grain) -> Floats:
    far = max(FAR * 24 // grain.hours, 1)
    periods = np.arange(len(is_off)) - last_true(is_off)
    return np.asarray(np.minimum(periods, far), np.float32)


class _Placing:
    """Gives each period to the closest festival. The arrays are as in Holidays.

    Moving festivals are matched by their own date, so their effect moves with them and leaves no echo.
    """

    def __init__(self, size: int, grain: Grain) -> None:
        self.size = size
        self.grain = grain
        self.festival = np.full(size, -1)
        self.offset = np.zeros(size, int)
        self.during = np.zeros(size, bool)
        self.year_ago = np.arange(size) - grain.year
        self.distance = np.full(size, np.inf)  # to its festival
        self.recurs = np.zeros(size, bool)  # its festival also came a year before

    def add(self, number: int, festival: Festival, starts: Ints, is_users: bool) -> None:
        """`starts` has the first period of each occurrence, in order."""
        hours, year = self.grain.hours, self.grain.year
        reach = np.arange(-(festival.before * 24 // hours), max((festival.after + 1) * 24 // hours, 1))
        # A great festival outshines a small one, and the user's own events outshine them all.
        greatness = festival.before + festival.after + (100 if is_users else 1)
        since_last = np.diff(starts, prepend=starts[:1])
        recurs = (0.85 * year < since_last) & (since_last < 1.15 * year)

        # Each pair of an occurrence and an offset claims a period. The closest claims come first, and win.
        occurrences, offsets = (grid.ravel() for grid in np.meshgrid(np.arange(len(starts)), reach, indexing="ij"))
        closest_first = np.argsort(np.abs(offsets), kind="stable")
        periods, winners = np.unique((starts[occurrences] + offsets)[closest_first], return_index=True)
        claims = closest_first[winners]
        distance = (np.abs(offsets[claims]) + 0.5) / greatness**2
        is_won = (periods >= 0) & (periods < self.size)
        is_won[is_won] = distance[is_won] < self.distance[periods[is_won]]
        periods, occurrences, offsets = periods[is_won], occurrences[claims[is_won]], offsets[claims[is_won]]

        self.distance[periods] = distance[is_won]
        self.festival[periods] = number
        self.offset[periods] = offsets
        self.during[periods] = (offsets >= 0) & (offsets * hours < festival.lasts * 24)
        self.recurs[periods] = recurs[occurrences]
        self.year_ago[periods] = periods - np.where(recurs, since_last, year)[occurrences]

    def look_back_at_ordinary_weeks(self) -> None:
        """An ordinary period must not look back at a festival: it takes the nearest ordinary week."""
        sees_festival = (self.year_ago >= 0) & (self.festival[np.maximum(self.year_ago, 0)] >= 0)
        misled = np.flatnonzero(sees_festival & ~self.recurs)
        nearest_first = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5]) * self.grain.week
        choices = (self.year_ago[misled, None] + nearest_first).clip(0)
        first_ordinary = (self.festival[choices] < 0).argmax(1)
        self.year_ago[misled] = choices[np.arange(len(misled)), first_ordinary]


def working_days(calendar: Calendar, holidays: Holidays) -> Floats:
    """The logarithm of each month's working days over those that it usually has, from twelve months before the first.

    A month with a fifth weekend has fewer.
    """
    edges = calendar.starts(np.arange(-12, len(holidays.days_off) + 1)).astype("M8[D]")
    days = np.busday_count(edges[:-1], edges[1:]) + 0.4 * np.busday_count(edges[:-1], edges[1:], "Sat")
    days_lost = holidays.days_off - holidays.make_up_days
    days -= np.r_[np.resize(days_lost, 12), days_lost]
    month = np.arange(len(days)) % 12
    usual = np.bincount(month, days) / np.bincount(month)
    return np.asarray(np.log(days / usual[month]), np.float32)
