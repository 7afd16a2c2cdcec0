"""How to order, as the user said it: the inputs, the shared constraints, and the terms of rows that have none."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats
from forestock.messages import Flag, InputError, Term, Text
from forestock.options import names, sources
from forestock.options.orders import PlanOptions, ReplayOptions, Terms
from forestock.orders.items import ANY_DAY
from forestock.tables import Dialect, Source, durations

MAX_PERIODS = 2000  # of a lead time or a review period
DURATIONS = ("lead_time", "review", "shelf_life", "cover")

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


@dataclass(frozen=True)
class OrderSettings:
    dialect: Dialect
    stock: Source | None
    shipments: Source | None
    open_orders: Source | None
    open_status: tuple[str, ...]
    attributes: tuple[Source, ...]  # which may have terms too
    terms: dict[str, float | durations.Duration]  # those that were given, under their names in RULES
    delivery_days: int  # a bit for each weekday
    budget: float
    backorders: bool
    overflow_risk: float

    @staticmethod
    def of(options: PlanOptions | ReplayOptions) -> "OrderSettings":
        """Checks all that can be checked before the period of the sales is known."""
        given = {name: _parse_term(name, value) for name, value in options.items() if name in RULES}
        return OrderSettings(
            dialect=Dialect.of(options).for_other_tables(),
            stock=options.get("stock"),
            shipments=options.get("shipments"),
            open_orders=options.get("open_orders"),
            open_status=tuple(names(options.get("open_status"))),  # type: ignore[arg-type]
            attributes=tuple(sources(options.get("attributes"))),
            terms=given,
            delivery_days=_parse_delivery_days(options),
            budget=options.get("budget", np.inf),
            backorders=options.get("backorders", False),
            overflow_risk=options.get("overflow_risk", 0.02),
        )

    def term(self, name: str, every: str) -> float:
        """Its value, with a length of time in periods of the sales; NaN if it is not given."""
        if name == "delivery_days":
            return self.delivery_days
        value = self.terms.get(name, np.nan)
        if isinstance(value, durations.Duration):
            return _allowed(name, in_periods(name, value, every))
        return value


def _parse_term(name: str, value: object) -> float | durations.Duration:
    if name in DURATIONS:
        duration = durations.of_option(value, str(Flag(name)))
        return duration if duration.unit else _allowed(name, duration.number)
    return _allowed(name, float(str(value)))


def _allowed(name: str, value: float) -> float:
    is_allowed, wanted = RULES[name]
    if not is_allowed(np.array(value)):
        cause = Text("{flag} cannot be {value:g}.", flag=Flag(name), value=value)
        raise InputError(cause, Text("Give it {wanted}.", wanted=Term(wanted)))
    return value


def _parse_delivery_days(options: Terms) -> int:
    if "delivery_days" not in options:
        return ANY_DAY
    days = ",".join(names(options["delivery_days"]))
    if not (bits := weekday_bits(days)):
        raise InputError(Text('"{days}" are not weekdays.', days=days), Text("Give --delivery-days such as mon,thu."))
    return bits


def in_periods(name: str, duration: durations.Duration, every: str) -> float:
    """Orders are placed between periods, so a review that ends inside one lasts to its end."""
    periods = duration.periods(every)
    if duration.unit and periods > 0 and name == "review":
        return float(np.ceil(periods))
    return max(periods, 1) if duration.unit and periods > 0 and name == "shelf_life" else periods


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
