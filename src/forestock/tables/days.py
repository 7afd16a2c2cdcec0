"""Days as people write them, without their time. The order of day and month is settled from the whole column."""

import re
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from forestock.tables.schema import without_accents

EXCEL_ZERO = date(1899, 12, 30)

_LOCALES = ("en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "fi", "pl", "cs", "ro", "hu", "tr", "ru", "id")
_FILLERS = {"de", "del", "of", "st", "nd", "rd", "th", "er", "m", "г"}
_FIRST_CHINESE_CHARACTER = "\u2e80"
_WEEKDAY = 0  # in place of a month's number

_ASIDE = r"\(.*?\)|(星期|周)[一二三四五六日天]"
_ISO_WEEK = r"(\d{4})[ /年-]*(?:w|wk|cw|kw|week|第)? ?(\d\d?)(?:周|(?<=w\d\d)(?:-([1-7]))?|(?<=w\d))"
_EXCEL_SERIAL = r"[2-7]\d{4}(\.0*)?"
_RUN_TOGETHER = r"(19|20)\d{4}(\d\d)?(\.0*)?"  # 20240601 or 202406
_WITH_POINTS = r"\d\d?\.\d\d?\.\d{4}"

MonthNames = dict[str, int]  # of one language, with its weekdays
Days = list[date | None]


class Ambiguous(Exception):
    """The column reads equally well with the day first and with the month first. The argument is an example."""


class Readings(NamedTuple):
    """One text in each order of its parts, None where that gives no date."""

    year_first: date | None
    day_first: date | None
    month_first: date | None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", without_accents(text))


@cache
def _names_in(locale: str) -> MonthNames:
    from babel import Locale

    language = Locale(locale)
    names = {}
    for listed, is_month in ((language.days, False), (language.months, True)):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in listed[context][width].items():
                    word = max(_words(name.lower()), key=len, default="")
                    names[word] = number if is_month else _WEEKDAY
    for length in (3, 4):  # spreadsheets cut names short in their own way, such as "Sept"
        months = {word: number for word, number in names.items() if number != _WEEKDAY}
        for word, number in months.items():
            start = word[:length]
            if {months[other] for other in months if other[:length] == start} == {number}:
                names.setdefault(start, number)
    return names


def find_month_names(texts: list[str]) -> MonthNames:
    """Those of the language that explains the most words."""
    words = {
        word
        for text in texts
        for word in _words(text)
        if len(word) > 2 and word.isalpha() and word < _FIRST_CHINESE_CHARACTER
    }
    best: MonthNames = {}
    if not words - _FILLERS - {"week"}:
        return best
    for locale in _LOCALES:
        names = _names_in(locale)
        if len(words & names.keys()) > len(words & best.keys()):
            best = names
        if words - _FILLERS <= best.keys():  # each further language takes time to load
            break
    return best


def read_day(text: str, names: MonthNames) -> Readings:
    """From text in lower case. All three readings agree if it leaves no doubt."""
    text = re.sub(_ASIDE, "", text).strip(" '*")
    if week := re.fullmatch(_ISO_WEEK, text):
        return _beyond_doubt(_day_in_week(int(week[1]), int(week[2]), int(week[3] or 1)))
    words = [word for word in _words(re.sub("[年月日号份]", " ", text)) if word not in _FILLERS]
    if any(word not in names for word in words):
        return _beyond_doubt(None)
    figures = re.findall(r"[0-9]+", text)
    if months := [names[word] for word in words if names[word] != _WEEKDAY]:
        return _beyond_doubt(_day_in_named_month(months[-1], figures))
    return _read_figures(text, figures)


def _beyond_doubt(day: date | None) -> Readings:
    return Readings(day, day, day)


def _day_in_week(year: int, week: int, weekday: int) -> date | None:
    try:
        return date.fromisocalendar(year, week, weekday)
    except ValueError:
        return None


def _day_in_named_month(month: int, figures: list[str]) -> date | None:
    match figures:
        case [year]:
            return _date(year, month, 1)
        case [year, day] if len(year) == 4:
            return _date(year, month, day)
        case [day, year]:
            return _date(year, month, day)
    return None


def _read_figures(text: str, figures: list[str]) -> Readings:
    """A date without the name of a month."""
    if re.fullmatch(_EXCEL_SERIAL, text):
        return _beyond_doubt(EXCEL_ZERO + timedelta(int(figures[0])))
    if re.fullmatch(_RUN_TOGETHER, text):
        return _beyond_doubt(_date(text[:4], text[4:6], figures[0][6:] or 1))
    if len(figures) == 2:
        month, year = sorted(figures, key=len)
        if len(month) <= 2 and len(year) == 4 and year.startswith(("19", "20")):
            return _beyond_doubt(_date(year, month, 1))
    if len(figures) != 3:
        return _beyond_doubt(None)
    first, second, third = figures
    if len(first) == 4 or "年" in text:
        return _beyond_doubt(_date(first, second, third))
    return Readings(_date(first, second, third), _date(third, second, first), _date(third, first, second))


def _date(year: str, month: str | int, day: str | int) -> date | None:
    """A year of two digits lies between 1970 and 2069."""
    if len(year) not in (2, 4) or len(str(day)) > 2:
        return None
    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year < 70 else 1900
    try:
        return date(full_year, int(month), int(day))
    except ValueError, OverflowError:
        return None


def read_days(texts: list[str]) -> Days:
    """Reads distinct days in the one order that suits them all, or raises Ambiguous."""
    names = find_month_names(texts)
    readings = [read_day(text, names) for text in texts]
    day_first = [reading.day_first for reading in readings]
    orders = [[reading.year_first for reading in readings], day_first, [reading.month_first for reading in readings]]
    fewest_failures = min(order.count(None) for order in orders)
    orders = [order for order in orders if order.count(None) == fewest_failures]
    if all(order == orders[0] for order in orders):
        return orders[0]
    if all(re.fullmatch(_WITH_POINTS, text) for text in texts):  # nobody writes the month first with points
        return day_first
    orders = _evenly_spaced(orders)
    for text, *days in zip(texts, *orders, strict=True):
        if len(set(days)) > 1:
            raise Ambiguous(text)
    return orders[0]


def _evenly_spaced(orders: list[Days]) -> list[Days]:
    """The orders that give a likely calendar. A wrong one bunches the dates, or scatters them over decades."""
    orders = [order for order in orders if median(_gaps(order)) < 300] or orders  # not about a year apart
    least_unevenness = min(map(_unevenness, orders))
    orders = [order for order in orders if _unevenness(order) < 5 * least_unevenness]
    shortest_span = min(sum(_gaps(order)) for order in orders)
    longest_allowed = max(10 * 365, 2 * shortest_span)
    return [order for order in orders if sum(_gaps(order)) < longest_allowed]


def _gaps(order: Days) -> list[int]:
    """The days between one date and the next."""
    days = sorted({day for day in order if day})
    return [(late - early).days for early, late in pairwise(days)] or [1]


def _unevenness(order: Days) -> float:
    gaps = _gaps(order)
    return max(gaps) / median(gaps)
