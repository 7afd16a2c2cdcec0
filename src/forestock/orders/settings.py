"""How to order, as the user said it: the inputs, the shared constraints, and the terms of rows that have none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats
from forestock.messages import Flag, InputError, Text
from forestock.options import names, sources
from forestock.options.orders import PlanOptions, ReplayOptions, Terms
from forestock.orders.weekdays import ANY_DAY, weekday_bits
from forestock.tables import Dialect, Source, durations

MAX_PERIODS = 2000  # of a lead time or a review period
DURATIONS = ("lead_time", "review", "shelf_life", "cover", "payment_terms", "transfer_time")
USUAL_OVERFLOW_RISK = 0.02


@dataclass(frozen=True)
class Rule:
    """Which values a term may have, in an option or in a table's column."""

    allows: Callable[[Floats], Bools]
    wanted: Text  # goes on from "Give it"


_FROM_ZERO = Rule(lambda x: (x >= 0) & (x < np.inf), Text("a number from 0"))
_ABOVE_ZERO = Rule(lambda x: (x > 0) & (x < np.inf), Text("a number above 0"))
_PERIODS = Rule(
    lambda x: (x >= 0) & (x <= MAX_PERIODS),
    Text("a number of periods from 0 to {most:,}", most=MAX_PERIODS),
)
RULES = {
    "lead_time": _PERIODS,
    "review": Rule(
        lambda x: (x >= 1) & (x <= MAX_PERIODS) & (x == x.round()),
        Text("a whole number from 1 to {most:,}", most=MAX_PERIODS),
    ),
    "holding_cost": _ABOVE_ZERO,
    "shortage_cost": _FROM_ZERO,
    "service_level": Rule(lambda x: (x > 0) & (x < 1), Text("a share between 0 and 1, such as 0.95")),
    "pack_size": _FROM_ZERO,
    "min_order": _FROM_ZERO,
    "capacity": _FROM_ZERO,
    "shelf_life": Rule(lambda x: (x >= 1) & (x < np.inf), Text("a number of periods from 1")),
    "unit_cost": _FROM_ZERO,
    "waste_cost": _FROM_ZERO,
    "supplier_minimum": _FROM_ZERO,
    "payment_terms": _FROM_ZERO,
    "transfer_cost": _FROM_ZERO,
    "transfer_time": _PERIODS,
    "budget": _FROM_ZERO,
    "overflow_risk": Rule(lambda x: (x >= 0) & (x <= 0.5), Text("a chance from 0 to 0.5")),
    "cover": _ABOVE_ZERO,
}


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
    budget: float  # inf where there is none
    backorders: bool
    overflow_risk: float

    @staticmethod
    def of(options: PlanOptions | ReplayOptions) -> OrderSettings:
        """Checks all that can be checked before the period of the sales is known."""
        terms = {name: _parse_term(name, value) for name, value in options.items() if name in RULES}
        open_status = options.get("open_status")  # a replay has no such option
        return OrderSettings(
            dialect=Dialect.of(options).for_other_tables(),
            stock=options.get("stock"),
            shipments=options.get("shipments"),
            open_orders=options.get("open_orders"),
            open_status=tuple(names(open_status)) if isinstance(open_status, Sequence) else (),
            attributes=tuple(sources(options.get("attributes"))),
            terms=terms,
            delivery_days=_parse_delivery_days(options),
            budget=options.get("budget", np.inf),
            backorders=options.get("backorders", False),
            overflow_risk=options.get("overflow_risk", USUAL_OVERFLOW_RISK),
        )

    def term(self, name: str, every: str) -> float:
        """Its value, with a length of time in periods of the sales; NaN if it is not given."""
        if name == "delivery_days":
            return self.delivery_days
        value = self.terms.get(name, np.nan)
        if isinstance(value, durations.Duration):
            return _check_term(name, in_periods(name, value, every))
        return value


def in_periods(name: str, duration: durations.Duration, every: str) -> float:
    """The length of the term `name` in periods of the sales. A bare number stays as it is, to be checked."""
    periods = duration.periods(every)
    if not duration.unit or periods <= 0:
        return periods
    if name == "review":  # orders are placed between periods, so a review that ends inside one lasts to its end
        return float(np.ceil(periods))
    if name == "shelf_life":  # a delivery can be sold at least in the period in which it comes
        return max(periods, 1)
    return periods


def _parse_term(name: str, value: object) -> float | durations.Duration:
    """A length of time with a unit is checked later, in periods."""
    if name not in DURATIONS:
        return _check_term(name, float(str(value)))
    duration = durations.of_option(value, str(Flag(name)))
    return duration if duration.unit else _check_term(name, duration.number)


def _check_term(name: str, value: float) -> float:
    """The value, if its rule allows it."""
    rule = RULES[name]
    if not rule.allows(np.array(value)):
        cause = Text("{flag} cannot be {value:g}.", flag=Flag(name), value=value)
        raise InputError(cause, Text("Give it {wanted}.", wanted=rule.wanted))
    return value


def _parse_delivery_days(options: Terms) -> int:
    if "delivery_days" not in options:
        return ANY_DAY
    days = ",".join(names(options["delivery_days"]))
    bits = weekday_bits(days)
    if not bits:
        raise InputError(Text('"{days}" are not weekdays.', days=days), Text("Give --delivery-days such as mon,thu."))
    return bits
