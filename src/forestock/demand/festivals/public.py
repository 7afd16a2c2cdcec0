"""A country's festivals and days off, from the holidays package and from custom."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from forestock.demand.festivals.customs import BRIEF_OCCASIONS, FEASTS, KEEP_RAMADAN, SUNDAY, ramadan
from forestock.demand.festivals.festival import Festival
from forestock.messages import InputError, Text
from forestock.tables.calendar import Times

if TYPE_CHECKING:
    from holidays import HolidayBase

SPRING_FESTIVAL = "Spring Festival"
SAME_OCCURRENCE = 30  # days; those of one name that lie closer belong together
# These leave holidays that most of their people have to the regions, so the most populous region stands for them.
LARGEST_REGIONS = {"AU": "NSW", "CA": "ON", "CH": "ZH", "GB": "ENG"}
LATER_DAYS = {"second": 1, "third": 2, "fourth": 3, "fifth": 4}

_NAMES_SPRING_FESTIVAL = re.compile(r"Spring Festival|Chinese New Year|Lunar New Year|Korean New Year")
_NAMES_DAY_BEFORE = re.compile(r"\bEve\b|preceding|^\d+ of")
_NAMES_DAY_IN_LIEU = re.compile(
    r"observed|substitut|Day off|Alternative|in lieu|Monday following|weekday after", re.IGNORECASE
)
_NAMES_GREAT_FESTIVAL = re.compile("Christmas|^Thanksgiving")
_REMARK = re.compile(r" \((observed|estimated|observed, estimated)\)$")


@dataclass(frozen=True)
class PublicHolidays:
    festivals: tuple[Festival, ...]
    brief_occasions: tuple[Festival, ...]  # which show in days and hours alone
    days_off: Times
    make_up_days: Times  # weekend days that are worked, in exchange for a day off


NO_HOLIDAYS = PublicHolidays((), (), np.array([], "M8[D]"), np.array([], "M8[D]"))


@cache
def public_holidays(country: str, first_year: int, last_year: int) -> PublicHolidays:
    """`country` is a code of two or three letters, and may have a region, as in DE-BY."""
    years = range(first_year, last_year + 1)
    by_law = _look_up(country, years)
    festivals, days_off = _festivals_by_law(by_law, years)

    code = by_law.country
    eid_al_fitr = [one for one in festivals if "Eid al-Fitr" in one.name]
    if code in KEEP_RAMADAN.split() and eid_al_fitr:
        festivals.append(ramadan(eid_al_fitr[0]))
    for custom in FEASTS:
        if custom.is_kept_in(code):
            feast = custom.festival(years)
            if custom.is_day_off:
                days_off.update((feast.days[:, None] + np.arange(feast.lasts).astype("m8[D]")).ravel().tolist())
            if not any(one.name == feast.name or one.covers(feast) for one in festivals):
                festivals.append(feast)

    return PublicHolidays(
        festivals=tuple(sorted(festivals, key=lambda festival: festival.before)),
        brief_occasions=tuple(custom.festival(years) for custom in BRIEF_OCCASIONS if custom.is_kept_in(code)),
        days_off=np.array(sorted(days_off), "M8[D]"),
        make_up_days=np.array(sorted(by_law.weekend_workdays), "M8[D]"),
    )


def _look_up(country: str, years: range) -> HolidayBase:
    import holidays
    from holidays.registry import EntityLoader

    code, _, region = country.upper().partition("-")
    if code not in EntityLoader.get_country_codes():
        cause = Text('There is no holiday calendar for "{country}".', country=country)
        remedy = Text("Give --country a two-letter code such as CN or US, or one with a region such as DE-BY.")
        raise InputError(cause, remedy)

    nation = holidays.country_holidays(code)
    spellings = {name.upper(): name for name in (*nation.subdivisions, *nation.subdivisions_aliases)}
    subdivision = spellings.get(region, region) or LARGEST_REGIONS.get(nation.country)
    try:
        return holidays.country_holidays(code, subdivision, years, language="en_US")
    except NotImplementedError:
        cause = Text('There is no holiday calendar for "{country}".', country=country)
        choices = ", ".join([code, *(f"{code}-{name}" for name in nation.subdivisions)])
        raise InputError(cause, Text("Give --country one of these: {choices}.", choices=choices)) from None


def _festivals_by_law(by_law: HolidayBase, years: range) -> tuple[list[Festival], set[date]]:
    """With all the days off."""
    days_of, observed_days_of = _days_by_festival(by_law)
    festivals = []
    days_off = set(by_law)
    for name in days_of | observed_days_of:
        sundays = _unlisted_sundays(days_of[name], years)
        days_off.update(sundays)
        days = days_of[name] + sundays
        # A holiday that is listed only where it was moved to, as most of Colombia's are, is kept on that day.
        days += [day for day in observed_days_of[name] if not _is_among(day, days)]
        festivals.append(_to_festival(name, days))
    return festivals, days_off


def _days_by_festival(by_law: HolidayBase) -> tuple[dict[str, list[date]], dict[str, list[date]]]:
    """Each festival's own days, and those that it was observed on instead or as well."""
    days_of: dict[str, list[date]] = defaultdict(list)
    observed_days_of: dict[str, list[date]] = defaultdict(list)
    for day in sorted(by_law):
        for holiday in by_law.get_list(day):
            name = _REMARK.sub("", holiday)
            if _NAMES_DAY_IN_LIEU.search(name):
                continue
            is_observed = "observed" in holiday
            if not _NAMES_SPRING_FESTIVAL.search(name):
                (observed_days_of if is_observed else days_of)[name].append(day)
            elif not is_observed and not _NAMES_DAY_BEFORE.search(name):
                # Its first day may be unlisted on a Sunday, so the later ones point back to it.
                days_later = sum(days for word, days in LATER_DAYS.items() if word in name.lower())
                days_of[SPRING_FESTIVAL].append(day - timedelta(days_later))
    return days_of, observed_days_of


def _unlisted_sundays(days: list[date], years: range) -> list[date]:
    """Some countries, such as Spain, list no holiday on a Sunday. The years around it show that it is still kept."""
    sundays = []
    for day in days:
        if day.year == years[-1] or (day.month, day.day) == (2, 29):
            continue
        a_year_on = day.replace(year=day.year + 1)
        witness = day.replace(year=day.year + 2 if day.year + 2 in years else day.year - 1)
        if a_year_on.weekday() == SUNDAY and witness in days and not _is_among(a_year_on, days):
            sundays.append(a_year_on)
    return sundays


def _is_among(day: date, days: list[date]) -> bool:
    """Whether one of these days is of the same occurrence."""
    return any(abs((day - other).days) <= SAME_OCCURRENCE for other in days)


def _to_festival(name: str, days_off: list[date]) -> Festival:
    days = np.array(sorted(days_off), "M8[D]")
    first_days = days[np.diff(days.astype(int), prepend=-99_999) > SAME_OCCURRENCE]
    if name == SPRING_FESTIVAL and days_off[0].month <= 3:  # Egypt's, at Easter, opens no year
        return Festival(name, first_days, before=21, after=15, lasts=7)
    if _follows_the_moon(first_days) or _NAMES_GREAT_FESTIVAL.search(name):
        return Festival(name, first_days, before=7, after=4)
    return Festival(name, first_days, before=3, after=2)


def _follows_the_moon(days: Times) -> bool:
    """Whether it mostly moves by one to four weeks a year, as Easter does. Such festivals are the great ones."""
    moves = np.abs(np.diff(days).astype(int) - 365)
    return bool(2 * np.count_nonzero((moves > 7) & (moves < 28)) > len(moves))
