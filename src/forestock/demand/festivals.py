"""Holidays on a calendar of periods, and the period of last year that each one is like."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from forestock.arrays import Bools, Floats, Ints, last_true
from forestock.messages import InputError
from forestock.stored import stored_as
from forestock.tables.calendar import Calendar, Times, day_of_year, weekday

_SPRING_FESTIVAL = re.compile(r"Spring Festival|Chinese New Year|Lunar New Year|Korean New Year")
_IN_LIEU = re.compile(r"observed|substitut|Day off|Alternative|in lieu", re.IGNORECASE)
FAR = 28  # days; further from a holiday than this, the distance no longer matters


@stored_as(name="name", days="days", before="before", after="after", lasts="lasts")
@dataclass(frozen=True, eq=False)
class Festival:
    name: str
    days: Times  # the first day of each occurrence
    before: int  # days of run-up
    after: int  # days that it and the recovery last, after its first
    lasts: int = 1


@cache
def public_holidays(country: str, first_year: int, last_year: int) -> tuple[tuple[Festival, ...], Times]:
    """A country's festivals, those with the widest reach last, and all of its days off."""
    import holidays

    code, _, region = country.upper().partition("-")
    try:
        found = holidays.country_holidays(code, region or None, range(first_year, last_year + 1), language="en_US")
    except NotImplementedError:
        remedy = "Give --country a two-letter code such as CN or US, or one with a region such as DE-BY."
        raise InputError(f'There is no holiday calendar for "{country}".', remedy) from None
    named = defaultdict(list)
    for day in sorted(found):
        for name in found.get_list(day):
            if not _IN_LIEU.search(name) and not (_SPRING_FESTIVAL.search(name) and "Eve" in name):
                named["Spring Festival" if _SPRING_FESTIVAL.search(name) else name.removesuffix(" (estimated)")].append(
                    day
                )
    festivals = []
    for name, dates in named.items():
        days = np.array(dates, "M8[D]")
        days = days[np.diff(days.astype(int), prepend=-99_999) > 30]
        moves = np.ptp((day_of_year(days) - day_of_year(days[:1]) + 183) % 365) > 8
        reach = (
            (21, 15)
            if name == "Spring Festival"
            else (7, 4)
            if moves or re.search("Christmas|Thanksgiving", name)
            else (3, 2)
        )
        festivals.append(Festival(name, days, *reach, 7 if name == "Spring Festival" else 1))
    years = np.arange(first_year, last_year + 1) - 1970
    for name, (month, later) in ({"618": (5, 17), "Double 11": (10, 10)} if code == "CN" else {}).items():
        festivals.append(Festival(name, (years.astype("M8[Y]").astype("M8[M]") + month).astype("M8[D]") + later, 7, 7))
    if code != "CN" and not any("Thanksgiving" in one.name and one.days[0].item().month == 11 for one in festivals):
        thursdays = np.busday_offset((years.astype("M8[Y]").astype("M8[M]") + 10).astype("M8[D]"), 3, "forward", "Thu")
        festivals.append(Festival("Black Friday", thursdays + 1, 4, 6, 4))
    return tuple(sorted(festivals, key=lambda festival: festival.before)), np.array(sorted(found), "M8[D]")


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


@lru_cache(16)
def place_holidays(calendar: Calendar, length: int, country: str | None, events: tuple[Festival, ...] = ()) -> Holidays:
    """Moving festivals are matched by their own date, so their effect moves with them and leaves no echo."""
    grain = calendar.grain
    lead = 2 * grain.year  # holidays just outside the calendar reach into it
    span = np.arange(-lead, length + grain.year)
    starts = calendar.starts(span)
    years = starts[[0, -1]].astype("M8[Y]").astype(int) + 1970
    festivals, off = public_holidays(country, *map(int, years)) if country else ((), np.array([], "M8[D]"))
    festivals = (*festivals, *events)

    per_day = max(24 // grain.hours, 1)
    days_off = np.zeros(len(span), np.float32)
    counted = calendar.index(off if grain.hours <= 24 else off[weekday(off) != 6]) + lead
    counted = (counted[:, None] + np.arange(per_day)).ravel()
    np.add.at(days_off, counted[(counted >= 0) & (counted < len(span))], 1)

    place = np.arange(len(span))
    festival, offset, distance = np.full(len(span), -1), np.zeros(len(span), int), np.full(len(span), np.inf)
    during = np.zeros(len(span), bool)
    year_ago, matched = place - grain.year, np.zeros(len(span), bool)
    for number, one in enumerate(festivals if calendar.every != "month" else ()):
        before, after = (days * 24 // grain.hours for days in (one.before, one.after + 1))
        reach = np.arange(-before, max(after, 1))
        anchors = calendar.index(one.days) + lead
        for previous, anchor in zip([-np.inf, *anchors], anchors, strict=False):
            inside = reach[(anchor + reach >= 0) & (anchor + reach < len(span))]
            closeness = (np.abs(inside) + 0.5) / (
                one.before + one.after + 1 + 99 * (one in events)
            ) ** 2  # a great festival outshines a small one
            won = closeness < distance[anchor + inside]
            periods = anchor + inside[won]
            festival[periods], offset[periods], distance[periods] = number, inside[won], closeness[won]
            during[periods] = (inside[won] >= 0) & (inside[won] * grain.hours < one.lasts * 24)
            matched[periods] = recurs = 0.85 * grain.year < anchor - previous < 1.15 * grain.year
            year_ago[periods] = periods - (anchor - previous if recurs else grain.year)
    # An ordinary period must not look back at a festival: it takes the nearest ordinary week.
    lost = np.flatnonzero(~matched & (year_ago >= 0) & (festival[np.maximum(year_ago, 0)] >= 0))
    shifts = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5]) * grain.week
    choices = (year_ago[lost, None] + shifts).clip(0)
    year_ago[lost] = choices[np.arange(len(lost)), (festival[choices] < 0).argmax(1)]

    far = max(FAR * 24 // grain.hours, 1)
    since = np.minimum(place - last_true(days_off > 0), far).astype(np.float32)
    until = np.minimum(place - last_true(days_off[::-1] > 0), far)[::-1].astype(np.float32)
    ours = slice(lead, lead + length)
    names = tuple(one.name for one in festivals)
    return Holidays(
        names,
        festival[ours],
        offset[ours],
        during[ours],
        days_off[ours],
        until[ours],
        since[ours],
        year_ago[ours] - lead,
    )
