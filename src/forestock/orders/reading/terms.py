"""Costs and constraints: from a column of the stock file, or else from the option of the same name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.messages import InputError
from forestock.options import names
from forestock.options.orders import Ordering
from forestock.orders.items import ANY_DAY
from forestock.orders.reading import columns
from forestock.tables import Table
from forestock.tables.coded import one_spelling

MAX_PERIODS = 2000  # of a lead time or a review period

Rule = tuple[Callable[[Floats], Bools], str]
_AMOUNT: Rule = (lambda x: (x >= 0) & (x < np.inf), "a number from 0")
_POSITIVE: Rule = (lambda x: (x > 0) & (x < np.inf), "a number above 0")
RULES: dict[str, Rule] = {
    "lead_time": (lambda x: (x >= 0) & (x <= MAX_PERIODS), f"a number of periods from 0 to {MAX_PERIODS:,}"),
    "review": (lambda x: (x >= 1) & (x <= MAX_PERIODS) & (x == x.round()), f"a whole number from 1 to {MAX_PERIODS:,}"),
    "holding_cost": _POSITIVE,
    "shortage_cost": _AMOUNT,
    "service_level": (lambda x: (x > 0) & (x < 1), "a share between 0 and 1, such as 0.95"),
    "pack_size": _AMOUNT,
    "min_order": _AMOUNT,
    "capacity": _AMOUNT,
    "shelf_life": (lambda x: (x >= 1) & (x < np.inf), "a number of periods from 1"),
    "unit_cost": _AMOUNT,
    "waste_cost": _AMOUNT,
    "supplier_minimum": _AMOUNT,
    "budget": _AMOUNT,
    "overflow_risk": (lambda x: (x >= 0) & (x <= 0.5), "a chance from 0 to 0.5"),
    "cover": _POSITIVE,
}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CHINESE = dict(zip("一二三四五六日天", "12345677", strict=True))


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def check_terms(options: Any) -> None:
    for name, (allowed, text) in RULES.items():
        value = options.get(name)
        if value is not None and not (isinstance(value, int | float | np.number) and allowed(np.array(float(value)))):
            raise InputError(f"{flag(name)} cannot be {options[name]}.", f"Give it {text}.")
    if "delivery_days" in options and not weekday_bits(",".join(names(options["delivery_days"]))):
        raise InputError(f'"{options["delivery_days"]}" are not weekdays.', "Give --delivery-days such as mon,thu.")


def weekday_bits(text: str) -> int:
    """From "Mon, Thu", "mon-fri", "1 4" or "周一、周四"; 0 if it is none of these."""
    text = re.sub(r"周|星期", " ", text.casefold()).translate(str.maketrans(_CHINESE))
    bits = 0
    for part in re.findall(r"\w+(?:-\w+)?", re.sub(r"\s*(-|–|至|到|\bto\b)\s*", "-", re.sub(r"\band\b", " ", text))):
        ends = [
            [day for day, name in enumerate(WEEKDAYS) if word == str(day + 1) or name.startswith(word)]
            for word in part.split("-")
        ]
        if part == "daily":
            return ANY_DAY
        if any(len(found) != 1 for found in ends):
            return 0
        bits |= sum(1 << (ends[0][0] + step) % 7 for step in range((ends[-1][0] - ends[0][0]) % 7 + 1))
    return bits


@dataclass(frozen=True)
class Rows:
    """A stock file whose rows belong to numbered items. An item may have several rows, or none."""

    table: Table
    item: Ints
    items: int

    def one_each(self, header: str, values: Floats) -> Floats:
        given = np.flatnonzero(values == values)
        each = np.full(self.items, np.nan)
        each[self.item[given[::-1]]] = values[given[::-1]]
        if len(differs := given[each[self.item[given]] != values[given]]):
            raise self.table.error(
                f'This item is listed again with another "{header}".',
                "Give all of its rows the same value.",
                differs[0],
            )
        return each

    def term(self, name: str, options: Any) -> Floats:
        """NaN where neither the row nor an option gives it."""
        otherwise = float(options.get(name, np.nan))
        if (header := columns.find(self.table, name)) is None:
            return np.full(self.items, otherwise)
        values, (allowed, text) = columns.numbers(self.table, header), RULES[name]
        if name == "service_level":
            values = np.where(values >= 50, values / 100, values)  # per cent
        if (bad := (values == values) & ~allowed(values)).any():
            cause = f'"{header}" cannot be {values[bad][0]:g} ({bad.sum():,} in all).'
            raise self.table.error(
                cause, f"Give it {text}, or rename the column if it means something else.", bad.argmax()
            )
        return filled(self.one_each(header, values), otherwise)

    def days(self, options: Ordering) -> Ints:
        otherwise = weekday_bits(",".join(names(options.get("delivery_days")))) or ANY_DAY
        if (header := columns.find(self.table, "delivery_days")) is None:
            return np.full(self.items, otherwise)
        coded = self.table.labels(header)
        bits = np.array([weekday_bits(text) if text else np.nan for text in coded.values], float)[coded.codes]
        if (bits == 0).any():
            cause = f'"{self.table.cells[header][int((bits == 0).argmax())]}" in column "{header}" are not weekdays.'
            raise self.table.error(cause, "Write them as mon,thu or mon-fri.", (bits == 0).argmax())
        return filled(self.one_each(header, bits), otherwise).astype(int)

    def suppliers(self) -> pl.Series:
        if (header := columns.find(self.table, "supplier")) is None:
            return pl.Series("supplier", [None], pl.String).gather(np.zeros(self.items, int))
        coded = self.table.labels(header)
        labels = one_spelling(coded, self.table.notes)
        rank = self.one_each(header, labels.rank("dense").cast(pl.Float64).to_numpy()[coded.codes] - 1)
        distinct = labels.drop_nulls().unique().sort().extend_constant(None, 1)
        return distinct.gather(filled(rank, len(distinct) - 1).astype(int)).alias("supplier")
