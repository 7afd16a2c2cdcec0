"""Sets of weekdays, such as a supplier's delivery days. A set is a number with a bit for each day, Monday lowest."""

import re

ANY_DAY = 0b1111111
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CHINESE_TO_DIGITS = str.maketrans("一二三四五六日天", "12345677")


def weekday_bits(text: str) -> int:
    """From "Mon, Thu", "mon-fri", "1 4", "daily" or "周一、周四"; 0 if it is none of these."""
    text = re.sub(r"周|星期", " ", text.casefold()).translate(_CHINESE_TO_DIGITS)
    text = re.sub(r"\band\b", " ", text)
    text = re.sub(r"\s*(-|–|至|到|\bto\b)\s*", "-", text)
    bits = 0
    for day_or_range in re.findall(r"\w+(?:-\w+)?", text):
        if day_or_range == "daily":
            return ANY_DAY
        words = day_or_range.split("-")
        first = _parse_weekday(words[0])
        last = _parse_weekday(words[-1])
        if first is None or last is None:
            return 0
        days = (last - first) % 7 + 1  # a range may run over the weekend, as fri-mon does
        for day in range(first, first + days):
            bits |= 1 << (day % 7)
    return bits


def _parse_weekday(word: str) -> int | None:
    """Monday is 0. None unless the word is the number of a day, or the start of just one day's name."""
    found = [day for day, name in enumerate(WEEKDAYS) if word == str(day + 1) or name.startswith(word)]
    return found[0] if len(found) == 1 else None
