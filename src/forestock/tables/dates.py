"""Dates as people write them. The order of day and month is settled from the whole column."""

import re
import unicodedata
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from statistics import median

import polars as pl

_LOCALES = ("en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "fi", "pl", "cs", "ro", "hu", "tr", "ru", "id")
_FILLERS = {"de", "del", "of", "st", "nd", "rd", "th", "er", "m", "г"}
_CLOCK = (
    r"^(?P<day>.+?)[\st,]+(?P<early>上午|下午)? ?(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<late>[ap])?(?:\.? ?m\.?)? ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?"
    r"(?: ?[a-z]{3,4}|\[.*\])?$"
)
_EXCEL_ZERO = date(1899, 12, 30)
STAMP = pl.Datetime("us")


class Ambiguous(Exception):
    """The column reads equally well with the day first and with the month first."""


def _words(text: str) -> list[str]:
    return re.findall(
        r"[^\W\d_]+", "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    )


@cache
def _names(locale: str) -> dict[str, int]:
    """Month names to their numbers, and weekday names to 0."""
    from babel import Locale

    words, names = Locale(locale), {}
    for table, is_month in ((words.days, False), (words.months, True)):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in table[context][width].items():
                    word = max(_words(name.lower()), key=len, default="")
                    names[word] = number * is_month
    for length in (3, 4):  # spreadsheets cut names short in their own way, such as "Sept"
        for word, number in list(names.items()):
            if number and len({n for other, n in names.items() if n and other[:length] == word[:length]}) == 1:
                names.setdefault(word[:length], number)
    return names


def _language(texts: list[str]) -> dict[str, int]:
    """The names of the language that explains the most words."""
    words = {word for text in texts for word in _words(text) if len(word) > 2 and word.isalpha() and word < "⺀"}
    best: dict[str, int] = {}
    for locale in _LOCALES if words - _FILLERS - {"week"} else ():
        if len(words & _names(locale).keys()) > len(words & best.keys()):
            best = _names(locale)
        if words - _FILLERS <= best.keys():
            break
    return best


def _date(year: str, month: str | int, day: str | int) -> date | None:
    if len(year) not in (2, 4) or len(str(day)) > 2:
        return None
    try:
        return date(int(year) + (0 if len(year) == 4 else 2000 if int(year) < 70 else 1900), int(month), int(day))
    except (ValueError, OverflowError):
        return None


def _readings(text: str, names: dict[str, int]) -> tuple[date | None, ...]:
    """The date with the year, the day and the month first. All three agree if the text leaves no doubt."""
    text = re.sub(r"\(.*?\)|(星期|周)[一二三四五六日天]", "", text).strip(" '*")
    if week := re.fullmatch(
        r"(\d{4})[ /年-]*(?:w|wk|cw|kw|week|第)? ?(\d\d?)(?:周|(?<=w\d\d)(?:-([1-7]))?|(?<=w\d))", text
    ):
        try:
            return (date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1)),) * 3
        except ValueError:
            return (None,) * 3
    words = [word for word in _words(re.sub("[年月日号份]", " ", text)) if word not in _FILLERS]
    parts = re.findall(r"[0-9]+", text)
    months = [names[word] for word in words if names.get(word)]
    only: date | None = None
    if any(word not in names for word in words):
        pass
    elif months and len(parts) == 1:
        only = _date(parts[0], months[-1], 1)
    elif months and len(parts) == 2:
        only = _date(parts[0], months[-1], parts[1]) if len(parts[0]) == 4 else _date(parts[1], months[-1], parts[0])
    elif months:
        pass
    elif re.fullmatch(r"[2-7]\d{4}(\.0*)?", text):
        only = _EXCEL_ZERO + timedelta(int(parts[0]))
    elif re.fullmatch(r"(19|20)\d{4}(\d\d)?(\.0*)?", text):
        only = _date(text[:4], text[4:6], parts[0][6:] or 1)
    elif len(parts) == 2 and sorted(map(len, parts)) in ([1, 4], [2, 4]) and max(parts, key=len)[:2] in ("19", "20"):
        only = _date(max(parts, key=len), min(parts, key=len), 1)
    elif len(parts) == 3 and (len(parts[0]) == 4 or "年" in text):
        only = _date(parts[0], parts[1], parts[2])
    elif len(parts) == 3:
        first, second, third = parts
        return _date(first, second, third), _date(third, second, first), _date(third, first, second)
    return (only,) * 3


def _without_clock(texts: list[str]) -> list[str]:
    return [re.sub(r"[\st]+\d+:\d\d.*$", "", unicodedata.normalize("NFKC", text).lower()) for text in texts]


def _may_have_year(text: str) -> bool:
    return bool(re.search(r"(?<![\d_])(\d\d|(19|20)\d\d)\b", text)) and len(text) < 40


def looks_like_dates(texts: list[str]) -> list[bool]:
    texts = _without_clock(texts)
    names = _language(list(filter(_may_have_year, texts)))
    return [any(_readings(text, names)) for text in texts]


def at_least(texts: list[str], enough: float) -> bool:
    """Whether so many of them are dates. Months in other languages are slow to load, so a cheap count goes first."""
    may_be = [text for text in _without_clock(texts) if _may_have_year(text) or not re.search("[a-z]{3}", text)]
    return len(may_be) >= enough and sum(looks_like_dates(texts)) >= enough


def is_month(text: pl.Series) -> pl.Series:
    """Whether tidy text that is a date names only a month: 2024-07, 07/2024, 202407 or Jul-24."""
    numbered = r"^(\d{4} ?[-/.年 ] ?\d\d?[月份]*|\d\d?[-/. ]\d{4}|(19|20)\d{4}(\.0*)?)$"
    named = r"^\D*\p{L}{3}\D*(\d\d|\d{4})\D*$|^\d{4}\W*\p{L}{3}\D*$"
    return text.str.contains(f"{numbered}|{named}").fill_null(False)


def _settle(texts: list[str]) -> list[date | None]:
    """Read distinct days in the one order that suits them all."""
    names = _language(texts)
    orders = [list(order) for order in zip(*(_readings(text, names) for text in texts), strict=True)] or [[]]
    fewest = min(order.count(None) for order in orders)
    left = [order for order in orders if order.count(None) == fewest]
    if all(order == left[0] for order in left):
        return left[0]
    if all(re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", text) for text in texts):  # nobody writes the month first with points
        return orders[1]

    def gaps(order: list[date | None]) -> list[int]:
        return [(late - early).days for early, late in pairwise(sorted({day for day in order if day}))] or [1]

    # The wrong order bunches the dates, or scatters them over decades.
    left = [order for order in left if median(gaps(order)) < 300] or left
    unevenness = [max(gaps(order)) / median(gaps(order)) for order in left]
    left = [order for order, uneven in zip(left, unevenness, strict=True) if uneven < 5 * min(unevenness)]
    left = [order for order in left if sum(gaps(order)) < max(3650, 2 * min(sum(gaps(o)) for o in left))]
    if any(order != left[0] for order in left):
        raise Ambiguous(next(text for text, *days in zip(texts, *left, strict=True) if len(set(days)) > 1))
    return left[0]


def _days(text: pl.Series, pattern: str | None) -> pl.Series:
    distinct = text.drop_nulls().unique(maintain_order=True)
    days = distinct.set(~distinct.str.contains(r"^\d{4}-\d\d-\d\d$"), None).str.to_date("%Y-%m-%d", strict=False)
    if pattern:
        days = distinct.str.to_date(pattern, strict=False).fill_null(days)
    rest = days.is_null().arg_true()
    if len(rest):
        days = days.scatter(rest, pl.Series(_settle(distinct.gather(rest).to_list()), dtype=pl.Date))
    return text.replace_strict(distinct, days, default=None, return_dtype=pl.Date).cast(STAMP)


def parse(text: pl.Series, pattern: str | None, timezone: str | None) -> pl.Series:
    """Tidy text as local clock times, null where it is no date.

    A time with a zone keeps the clock time as written, unless `timezone` says where the shops are.
    """
    if text.str.contains(r"^\d{4}-\d\d-\d\d[ t]\d\d:\d\d:\d\d$").all():
        return text.str.replace("t", " ", literal=True).str.to_datetime(
            "%Y-%m-%d %H:%M:%S", time_unit="us", strict=False
        )
    number = text.cast(pl.Float64, strict=False)
    if number.null_count() == text.null_count() < len(text):
        if number.is_between(20_000, 80_000).all():
            seconds = ((number + (_EXCEL_ZERO - date(1970, 1, 1)).days) * 86_400).round()
            return (seconds * 1e6).cast(pl.Int64).cast(STAMP)
        for per_second in (1, 1000):
            if (number / per_second).is_between(3e8, 4e9).all():
                return local((number / per_second * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")), timezone)
    text = text.str.replace(r"^(\d{8})t?(\d\d)(\d\d)(\d\d)?(z?)$", "$1 $2:$3$5").str.replace(r"(日)(\d)", "$1 $2")
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    day_pattern = pattern and re.sub(r"[ T]*%[HIT].*", "", pattern)
    parts = parts.with_columns(day=_days(parts["day"].fill_null(text), day_pattern))
    hour, minute, second, zh, zm = (
        pl.col(n).cast(pl.Int64).fill_null(0) for n in ("hour", "minute", "second", "zh", "zm")
    )
    half = pl.coalesce("late", "early")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.is_in(["p", "下午"]))
    clock: pl.Expr = pl.when((hour <= 24) & (minute < 60)).then(
        pl.col("day") + pl.duration(seconds=hour * 3600 + minute * 60 + second)
    )
    if timezone:
        offset = pl.duration(minutes=(zh * 60 + zm) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1))
        moved = (clock - offset).dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)
        clock = pl.when(pl.coalesce("zone", "sign").is_not_null()).then(moved).otherwise(clock)
    return parts.select(clock.cast(STAMP)).to_series()


def local(stamps: pl.Series, timezone: str | None) -> pl.Series:
    """Typed dates or times as local clock times."""
    if getattr(stamps.dtype, "time_zone", None):
        stamps = (stamps.dt.convert_time_zone(timezone) if timezone else stamps).dt.replace_time_zone(None)
    return stamps.cast(STAMP)
