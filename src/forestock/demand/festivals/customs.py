"""Days that move sales by custom, and that the law's list of public holidays leaves out."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from forestock.demand.festivals.festival import Festival

Rule = Callable[[int], date]
"""Given a year, it returns the day."""

MONDAY, THURSDAY, FRIDAY, SUNDAY = 0, 3, 4, 6


@dataclass(frozen=True)
class Custom:
    name: str
    day: Rule
    countries: str  # their codes, or "not" and those of the exceptions
    before: int = 3  # these three are as in Festival
    after: int = 1
    lasts: int = 1
    is_day_off: bool = False  # most people do not work, and a shop may shut

    def is_kept_in(self, country: str) -> bool:
        codes = self.countries.split()
        return country not in codes if codes[0] == "not" else country in codes

    def festival(self, years: range) -> Festival:
        days = np.array([self.day(year) for year in years], "M8[D]")
        return Festival(self.name, days, self.before, self.after, self.lasts)


def on(month: int, day: int) -> Rule:
    return lambda year: date(year, month, day)


def first(weekday: int, month: int, from_day: int = 1) -> Rule:
    """The first such weekday on or after a day of the month."""

    def rule(year: int) -> date:
        start = date(year, month, from_day)
        return start + timedelta((weekday - start.weekday()) % 7)

    return rule


def nth(number: int, weekday: int, month: int) -> Rule:
    return first(weekday, month, from_day=7 * number - 6)


def easter(days_later: int = 0, orthodox: bool = False) -> Rule:
    def rule(year: int) -> date:
        from dateutil import easter

        sunday: date = easter.easter(year, easter.EASTER_ORTHODOX if orthodox else easter.EASTER_WESTERN)
        return sunday + timedelta(days_later)

    return rule


def _black_friday(year: int) -> date:
    return nth(4, THURSDAY, 11)(year) + timedelta(1)


def _super_bowl(year: int) -> date:
    return nth(2 if year >= 2022 else 1, SUNDAY, 2)(year)


def _french_mothers_day(year: int) -> date:
    """The last Sunday of May, or a week later if that is Pentecost."""
    day = first(SUNDAY, 5, from_day=25)(year)
    return day + timedelta(7) if day == easter(49)(year) else day


FEASTS = (
    Custom("Easter Sunday", easter(), "AU CA GB HK IE MX NZ US", before=7, after=4, is_day_off=True),
    Custom("Easter Sunday", easter(orthodox=True), "RU", before=7, after=4, is_day_off=True),
    Custom("Maundy Thursday", easter(-3), "MX", is_day_off=True),
    Custom("Good Friday", easter(-2), "MX", is_day_off=True),
    Custom("Carnival", easter(-48), "BR", before=7, after=4, lasts=2, is_day_off=True),
    Custom("Corpus Christi", easter(60), "BR", is_day_off=True),
    Custom("Mothering Sunday", easter(-21), "GB IE"),
    Custom("Midsummer Eve", first(FRIDAY, 6, from_day=19), "SE", is_day_off=True),
    Custom("Obon", on(8, 13), "JP", after=4, lasts=4),
    Custom("Thanksgiving Day", nth(2, MONDAY, 10), "CA", before=7, after=4, is_day_off=True),
    Custom("Day of the Dead", on(11, 2), "MX"),
    Custom("Saint Nicholas", on(12, 5), "BE NL", before=7),
    Custom("Christmas Day", on(12, 25), "JP", before=7, after=4),
    Custom("Christmas Eve", on(12, 24), "DK NO SE", is_day_off=True),
    Custom("Boxing Day", on(12, 26), "CA", is_day_off=True),
    Custom("618", on(6, 18), "CN", before=7, after=7),
    Custom("Double 11", on(11, 11), "CN HK ID MY PH SG TH TW VN", before=7, after=7),
    Custom("Black Friday", _black_friday, "not CN", before=4, after=6, lasts=4),
)

# These sell a few kinds of goods for a few days, and keep their week from year to year.
# In weekly sales, last year's week already shows them.
BRIEF_OCCASIONS = (
    Custom("Super Bowl", _super_bowl, "US", before=2),
    Custom("Valentine's Day", on(2, 14), "not BR CN"),
    Custom("Valentine's Day", on(6, 12), "BR"),
    Custom("Mother's Day", nth(2, SUNDAY, 2), "NO"),
    Custom("Mother's Day", nth(1, SUNDAY, 5), "ES HU PT RO"),
    Custom("Mother's Day", on(5, 10), "GT MX"),
    Custom("Mother's Day", nth(2, SUNDAY, 5), "AT AU BE BR CA CH CL CO CZ DE DK EC FI GR HK IT JP MY NL NZ PE PH SG"),
    Custom("Mother's Day", nth(2, SUNDAY, 5), "SK TR TW US VE ZA"),
    Custom("Mother's Day", first(SUNDAY, 5, from_day=25), "SE"),
    Custom("Mother's Day", _french_mothers_day, "FR"),
    Custom("Mother's Day", on(5, 26), "PL"),
    Custom("Mother's Day", nth(3, SUNDAY, 10), "AR"),
    Custom("Father's Day", nth(3, SUNDAY, 6), "AR CA CL CO EC FR GB IE JP MX NL PE US ZA"),
    Custom("Father's Day", nth(2, SUNDAY, 8), "BR"),
    Custom("Father's Day", nth(1, SUNDAY, 9), "AU NZ"),
    Custom("Halloween", on(10, 31), "AU CA GB IE NZ US"),
)

KEEP_RAMADAN = "AE AF BD BH BN DJ DZ EG ID IQ IR JO KW LB LY MA MR MV MY OM PK PS QA SA SD SN SO SY TN TR UZ YE"


def ramadan(eid_al_fitr: Festival) -> Festival:
    """The month of fasting, of 29 or 30 days. Its last week is the run-up to the feast."""
    return Festival("Ramadan", eid_al_fitr.days - np.timedelta64(29, "D"), before=3, after=21, lasts=22)
