"""Lengths of time as people write them: 14, 14d, 2 weeks, 3mo, or a bare number under "Lead time (days)"."""

import math
import re
import unicodedata
from dataclasses import dataclass

from forestock.messages import Flag, InputError, Text
from forestock.tables.schema import plain

MAX_HORIZON = 10_000
HOURS = {"minute": 1 / 60, "hour": 1, "day": 24, "week": 168, "month": 730.5, "year": 8766}
HOURS["working day"] = HOURS["week"] / 5
_MONTHS_VARY_BY = 60  # hours, either side of their mean
_SPELLINGS = {
    "minute": "min mins minute minutes 分钟",
    "hour": "h hr hrs hour hours 小时",
    "working day": "workday workdays workingday workingdays businessday businessdays 工作日 个工作日",
    "day": "d day days calendardays tag tage dia dias jour jours 天 日 天数",
    "week": "w wk wks week weeks woche wochen semanas semaines 周 星期 周数",
    "month": "mo mos mth mths month months monat monate meses mois 月 个月 月数",
    "year": "y yr yrs year years jahr jahre 年",
}
UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}


@dataclass(frozen=True)
class Duration:
    number: float
    unit: str | None  # None: periods of the sales

    def periods(self, every: str) -> float:
        """In periods of this length. Months vary, so a month is 30 days and 31 days are one month."""
        if self.unit in (None, every):
            return self.number
        periods = self.number * HOURS[self.unit or every] / HOURS[every]
        hours_from_whole = abs(periods - round(periods)) * HOURS[every]
        if {"month", "year"} & {self.unit, every} and hours_from_whole <= _MONTHS_VARY_BY:
            return round(periods) or periods
        return round(periods, 9)


def parse(text: str) -> Duration | None:
    """None if the text is no duration. A mark before three digits could group thousands, so it is none."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    found = re.fullmatch(r"([0-9]{1,9}(?:[.,][0-9]{1,2}|\.[0-9]{4,})?)([^0-9]*)", text)
    if not found:
        return None
    number, rest = found.groups()
    spelling = re.sub(r"[\s-]|\(s\)|\.$", "", rest)
    if rest and spelling not in UNITS:
        return None
    return Duration(float(number.replace(",", ".")), UNITS.get(spelling))


def of_option(value: object, flag: str) -> Duration:
    """From a number of periods, text with a unit, or a timedelta. `flag` is such as --lead-time."""
    if hasattr(value, "total_seconds"):
        return Duration(value.total_seconds() / 3600, "hour")
    if not isinstance(value, bool):
        try:
            return Duration(float(value), None)  # type: ignore[arg-type]
        except TypeError, ValueError:
            if duration := parse(str(value)):
                return duration
    option = Flag(flag.removeprefix("--").replace("-", "_"))
    raise InputError(
        Text('"{value}" is not a length of time.', value=str(value)),
        Text("Give {flag} a number of periods, or 14d, 2w or 3mo.", flag=option),
    )


def readings_of_header(header: str) -> list[tuple[str, str | None]]:
    """Each way to take a header as a name and a unit: "Lead time (days)" and LEADTIMEDAYS are leadtime in days."""
    whole = plain(re.sub(r"[()\[\]（）]", " ", header)).replace("_", "")
    readings: list[tuple[str, str | None]] = [
        (whole.removesuffix(ending), unit)
        for spelling, unit in UNITS.items()
        for ending in (spelling, f"in{spelling}", f"per{spelling}")
        if whole.endswith(ending)
    ]
    in_brackets = re.findall(r"[(\[（](.*?)[)\]）]", header)
    named = [UNITS[word] for text in in_brackets for word in plain(text).split("_") if word in UNITS]
    return [*readings, (header, named[0] if named else None)]


def parse_horizon(value: object) -> Duration | None:
    """--horizon, if it is given. The sales may have periods shorter than months, in which it is checked again."""
    if value is None:
        return None
    horizon = of_option(value, "--horizon")
    horizon_periods(horizon, "month")
    return horizon


def horizon_periods(horizon: Duration | None, every: str) -> int | None:
    """In whole periods, if there is one. A span of time is covered in full."""
    if horizon is None:
        return None
    periods = horizon.periods(every)
    is_bare_fraction = horizon.unit is None and periods % 1 != 0
    if not 0 < periods <= MAX_HORIZON or is_bare_fraction:
        raise InputError(
            Text("A horizon of {horizon} cannot be forecast.", horizon=format(periods, "g")),
            Text("Give --horizon a whole number of periods from 1 to {most:,}.", most=MAX_HORIZON),
        )
    return math.ceil(periods)
