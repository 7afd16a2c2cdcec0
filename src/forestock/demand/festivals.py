"""Holidays on a calendar of periods, and the period of last year that each one is like."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache

import numpy as np

from forestock.arrays import Bools, Floats, Ints, last_true
from forestock.messages import InputError, Text
from forestock.stored import stored_as
from forestock.tables.calendar import Calendar, Grain, Times, day_of_year, weekday

FAR = 28  # days; further from a holiday than this, the distance no longer matters
SUNDAY = 6
SPRING_FESTIVAL = "Spring Festival"

_NAMES_SPRING_FESTIVAL = re.compile(r"Spring Festival|Chinese New Year|Lunar New Year|Korean New Year")
_NAMES_DAY_IN_LIEU = re.compile(r"observed|substitut|Day off|Alternative|in lieu", re.IGNORECASE)
_NAMES_GREAT_FESTIVAL = re.compile("Christmas|Thanksgiving")


@stored_as(name="name", days="days", before="before", after="after", lasts="lasts")
@dataclass(frozen=True, eq=False)
class Festival:
    name: str
    days: Times  # the first day of each occurrence
    before: int  # days of run-up
    after: int  # days that it and the recovery last, after its first
    lasts: int = 1


@dataclass(frozen=True)
class Holidays:
    """For each period of a calendar."""

    names: tuple[str, ...]
    festival: Ints  # the one that it is near, as an index into the names, or -1
    offset: Ints  # periods from that festival's first day
    during: Bools  # the period is within it, not its run-up or recovery
    days_off: Floats  # public holidays in the period, less those on a Sunday if periods are longer than a day
    until: Floats  # periods to the next day off
    since: Floats
    year_ago: Ints  # the period of last year that is most like it; negative before the calendar starts

    @property
    def near(self) -> Bools:
        return self.festival >= 0


@cache
def public_holidays(country: str, first_year: int, last_year: int) -> tuple[tuple[Festival, ...], Times]:
    """A country's festivals, those with the widest reach last, and all of its days off."""
    import holidays

    code, _, region = country.upper().partition("-")
    years = range(first_year, last_year + 1)
    try:
        days_off = holidays.country_holidays(code, region or None, years, language="en_US")
    except NotImplementedError:
        cause = Text('There is no holiday calendar for "{country}".', country=country)
        remedy = Text("Give --country a two-letter code such as CN or US, or one with a region such as DE-BY.")
        raise InputError(cause, remedy) from None

    days_of = defaultdict(list)
    for day in sorted(days_off):
        for holiday in days_off.get_list(day):
            if name := _festival_name(holiday):
                days_of[name].append(day)
    festivals = [_to_festival(name, days) for name, days in days_of.items()]
    festivals += _shopping_festivals(code, years, festivals)
    festivals.sort(key=lambda festival: festival.before)
    return tuple(festivals), np.array(sorted(days_off), "M8[D]")


def _festival_name(holiday: str) -> str | None:
    """The festival that a day off belongs to, or None if it must not be taken for the start of one."""
    if _NAMES_DAY_IN_LIEU.search(holiday):
        return None
    if _NAMES_SPRING_FESTIVAL.search(holiday):
        return None if "Eve" in holiday else SPRING_FESTIVAL
    return holiday.removesuffix(" (estimated)")


def _to_festival(name: str, days_off: list[date]) -> Festival:
    """From all its days off, in order. One that moves through the calendar, as Easter does, is taken to be great."""
    days = np.array(days_off, "M8[D]")
    first_days = days[np.diff(days.astype(int), prepend=-99_999) > 30]
    if name == SPRING_FESTIVAL:
        return Festival(name, first_days, before=21, after=15, lasts=7)
    # Counted from half a year before the first occurrence, so that dates around New Year stay close.
    days_in_year = (day_of_year(first_days) - day_of_year(first_days[:1]) + 183) % 365
    if np.ptp(days_in_year) > 8 or _NAMES_GREAT_FESTIVAL.search(name):
        return Festival(name, first_days, before=7, after=4)
    return Festival(name, first_days, before=3, after=2)


def _shopping_festivals(country: str, years: range, public: list[Festival]) -> list[Festival]:
    """Days that move sales, although nobody has them off."""

    def each_year(month: int, day: int) -> Times:
        months = (np.array(years) - 1970).astype("M8[Y]").astype("M8[M]") + (month - 1)
        return np.asarray(months.astype("M8[D]") + (day - 1))

    if country == "CN":
        return [
            Festival("618", each_year(6, 18), before=7, after=7),
            Festival("Double 11", each_year(11, 11), before=7, after=7),
        ]
    if any("Thanksgiving" in one.name and one.days[0].item().month == 11 for one in public):
        return []  # Black Friday lies within its reach
    fourth_thursdays = np.busday_offset(each_year(11, 1), 3, "forward", "Thu")
    return [Festival("Black Friday", fourth_thursdays + 1, before=4, after=6, lasts=4)]


@lru_cache(16)
def place_holidays(calendar: Calendar, length: int, country: str | None, events: tuple[Festival, ...] = ()) -> Holidays:
    """The country's holidays and the user's events, on the first `length` periods of the calendar."""
    grain = calendar.grain
    # Holidays just outside the calendar reach into it, so the work is done on a longer one.
    lead = 2 * grain.year
    longer = calendar.moved(-lead)
    size = lead + length + grain.year
    first_year, last_year = longer.starts([0, size - 1]).astype("M8[Y]").astype(int) + 1970
    public: tuple[Festival, ...] = ()
    dates_off = np.array([], "M8[D]")
    if country:
        public, dates_off = public_holidays(country, int(first_year), int(last_year))

    festivals = (*public, *events)
    placing = _Placing(size, grain)
    if calendar.every != "month":
        for number, festival in enumerate(festivals):
            placing.add(number, festival, longer.index(festival.days), is_users=festival in events)
    placing.look_back_at_ordinary_weeks()

    days_off = _count_days_off(longer, size, dates_off)
    since = _periods_since(days_off > 0, grain)
    until = _periods_since(days_off[::-1] > 0, grain)[::-1]
    ours = slice(lead, lead + length)
    return Holidays(
        names=tuple(festival.name for festival in festivals),
        festival=placing.festival[ours],
        offset=placing.offset[ours],
        during=placing.during[ours],
        days_off=days_off[ours],
        until=until[ours].copy(),
        since=since[ours],
        year_ago=placing.year_ago[ours] - lead,
    )


def _count_days_off(calendar: Calendar, size: int, dates: Times) -> Floats:
    """For each of the first `size` periods. Every hour of a day off counts as one."""
    grain = calendar.grain
    if grain.hours > 24:
        dates = dates[weekday(dates) != SUNDAY]
    periods_in_day = max(24 // grain.hours, 1)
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
        for occurrence, start in enumerate(starts):
            offsets = reach[(start + reach >= 0) & (start + reach < self.size)]
            distance = (np.abs(offsets) + 0.5) / greatness**2
            is_closest = distance < self.distance[start + offsets]
            offsets = offsets[is_closest]
            periods = start + offsets
            self.distance[periods] = distance[is_closest]
            self.festival[periods] = number
            self.offset[periods] = offsets
            self.during[periods] = (offsets >= 0) & (offsets * hours < festival.lasts * 24)

            since_last = start - starts[occurrence - 1] if occurrence else 0
            recurs = 0.85 * year < since_last < 1.15 * year
            self.recurs[periods] = recurs
            self.year_ago[periods] = periods - (since_last if recurs else year)

    def look_back_at_ordinary_weeks(self) -> None:
        """An ordinary period must not look back at a festival: it takes the nearest ordinary week."""
        sees_festival = (self.year_ago >= 0) & (self.festival[np.maximum(self.year_ago, 0)] >= 0)
        misled = np.flatnonzero(sees_festival & ~self.recurs)
        nearest_first = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5]) * self.grain.week
        choices = (self.year_ago[misled, None] + nearest_first).clip(0)
        first_ordinary = (self.festival[choices] < 0).argmax(1)
        self.year_ago[misled] = choices[np.arange(len(misled)), first_ordinary]
