"""Columns of dates and times as local clock times. days.py reads the day itself."""

import re
import unicodedata
from datetime import date

import polars as pl

from forestock.tables.days import EXCEL_ZERO, find_month_names, read_day, read_days

STAMP = pl.Datetime("us")

_ISO_DAY = r"^\d{4}-\d\d-\d\d$"
_ISO_TIME = r"^\d{4}-\d\d-\d\d[ t]\d\d:\d\d:\d\d$"
_DAY_AND_CLOCK = (
    r"^(?P<day>.+?)[\st,]+"
    r"(?P<half_before>上午|下午)? ?"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half_after>[ap])?(?:\.? ?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
    r"(?: ?[a-z]{3,4}|\[.*\])?$"  # the name of a zone, which is passed over
)
_EXCEL_SERIALS = (20_000, 80_000)  # 1954 to 2119
_UNIX_SECONDS = (3e8, 4e9)  # 1979 to 2096


def looks_like_dates(texts: list[str]) -> list[bool]:
    """Whether each text is a date in some order of its parts."""
    texts = _without_clock(texts)
    names = find_month_names([text for text in texts if _may_have_year(text)])
    return [any(read_day(text, names)) for text in texts]


def at_least(texts: list[str], enough: float) -> bool:
    """Whether so many of them are dates. Months in other languages are slow to load, so a cheap count goes first."""
    may_be = [text for text in _without_clock(texts) if _may_have_year(text) or not re.search("[a-z]{3}", text)]
    return len(may_be) >= enough and sum(looks_like_dates(texts)) >= enough


def _without_clock(texts: list[str]) -> list[str]:
    return [re.sub(r"[\st]+\d+:\d\d.*$", "", unicodedata.normalize("NFKC", text).lower()) for text in texts]


def _may_have_year(text: str) -> bool:
    return bool(re.search(r"(?<![\d_])(\d\d|(19|20)\d\d)\b", text)) and len(text) < 40


def is_month(text: pl.Series) -> pl.Series:
    """Whether tidy text that is a date names only a month: 2024-07, 07/2024, 202407 or Jul-24."""
    numbered = r"^(\d{4} ?[-/.年 ] ?\d\d?[月份]*|\d\d?[-/. ]\d{4}|(19|20)\d{4}(\.0*)?)$"
    named = r"^\D*\p{L}{3}\D*(\d\d|\d{4})\D*$|^\d{4}\W*\p{L}{3}\D*$"
    return text.str.contains(f"{numbered}|{named}").fill_null(False)


def parse(text: pl.Series, pattern: str | None, timezone: str | None) -> pl.Series:
    """Tidy text as local clock times, null where it is no date. `pattern` is what --date-format says.

    A time with a zone keeps the clock time as written, unless `timezone` says where the shops are.
    """
    if text.str.contains(_ISO_TIME).all():
        spaced = text.str.replace("t", " ", literal=True)
        return spaced.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    serials = _parse_serials(text, timezone)
    if serials is not None:
        return serials
    text = text.str.replace(r"^(\d{8})t?(\d\d)(\d\d)(\d\d)?(z?)$", "$1 $2:$3$5")  # 20240601T0830
    text = text.str.replace(r"(日)(\d)", "$1 $2")
    parts = text.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    day_pattern = pattern and re.sub(r"[ T]*%[HIT].*", "", pattern)
    days = _parse_days(parts["day"].fill_null(text), day_pattern)
    return parts.with_columns(day=days).select(_clock_time(timezone).cast(STAMP)).to_series()


def _parse_serials(text: pl.Series, timezone: str | None) -> pl.Series | None:
    """Excel's days since 1899, or Unix seconds or milliseconds. None unless the whole column is one of these."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count() or text.null_count() == len(text):
        return None
    if numbers.is_between(*_EXCEL_SERIALS).all():
        unix_days = numbers + (EXCEL_ZERO - date(1970, 1, 1)).days
        return ((unix_days * 86_400).round() * 1e6).cast(pl.Int64).cast(STAMP)
    for per_second in (1, 1000):
        seconds = numbers / per_second
        if seconds.is_between(*_UNIX_SECONDS).all():
            return local((seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")), timezone)
    return None


def _parse_days(text: pl.Series, pattern: str | None) -> pl.Series:
    """Polars reads those in the user's pattern or as 2024-06-01, and Python each distinct one of the rest."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    days = distinct.set(~distinct.str.contains(_ISO_DAY), None).str.to_date("%Y-%m-%d", strict=False)
    if pattern:
        days = distinct.str.to_date(pattern, strict=False).fill_null(days)
    rest = days.is_null().arg_true()
    if len(rest):
        days = days.scatter(rest, pl.Series(read_days(distinct.gather(rest).to_list()), dtype=pl.Date))
    return text.replace_strict(distinct, days, default=None, return_dtype=pl.Date).cast(STAMP)


def _clock_time(timezone: str | None) -> pl.Expr:
    """From the groups of _DAY_AND_CLOCK, once the day has been parsed."""

    def number(group: str) -> pl.Expr:
        return pl.col(group).cast(pl.Int64).fill_null(0)

    half = pl.coalesce("half_after", "half_before")
    hour_of_24 = number("hour") % 12 + 12 * half.is_in(["p", "下午"])
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(hour_of_24)
    minute = number("minute")
    since_midnight = pl.duration(seconds=hour * 3600 + minute * 60 + number("second"))
    as_written = pl.when((hour <= 24) & (minute < 60)).then(pl.col("day") + since_midnight)
    if not timezone:
        return as_written
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    utc = as_written - pl.duration(minutes=(number("zone_hours") * 60 + number("zone_minutes")) * sign)
    converted = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    has_zone = pl.coalesce("zone", "sign").is_not_null()
    return pl.when(has_zone).then(converted).otherwise(as_written)


def local(stamps: pl.Series, timezone: str | None) -> pl.Series:
    """Typed dates or times as local clock times."""
    if getattr(stamps.dtype, "time_zone", None):
        if timezone:
            stamps = stamps.dt.convert_time_zone(timezone)
        stamps = stamps.dt.replace_time_zone(None)
    return stamps.cast(STAMP)
