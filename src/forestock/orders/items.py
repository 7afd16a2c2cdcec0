"""What is to be ordered: each item's terms, its stock, and what is on its way. Period 0 starts with the order."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.stored import stored_as

NEVER = 1 << 20  # periods
YESTERDAY = -1  # the period before the order
# Goods sold loose are ordered to this precision, or to the finer one if they sell less than a unit in a period.
LOOSE_UNIT = 0.01
FINE_LOOSE_UNIT = 0.001
OUTSIDE = -1  # the source of an item that is bought from a supplier


@dataclass(frozen=True)
class Columns:
    """A table whose fields are arrays of one length."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Ints | Bools | slice) -> Self:
        return replace(self, **{column.name: getattr(self, column.name)[rows] for column in fields(self)})

    def __add__(self, other: Self) -> Self:
        """These rows, and then the other's."""
        names = [column.name for column in fields(self)]
        return replace(self, **{name: np.r_[getattr(self, name), getattr(other, name)] for name in names})


# What holds for an item unless more is said. Version 1 of a workspace had none of these columns.
USUAL = {
    "product": 0,
    "source": OUTSIDE,
    "sells": True,
    "wait": 0,
    "payment_terms": 0.0,
    "transfer_cost": np.nan,
    "transfer_time": 0,
    "fill": 1.0,
}
_AS_USUAL: Any = None


def _with_usual_columns(stored: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(USUAL, _AS_USUAL) | stored


@stored_as(
    _with_usual_columns,
    series="series",
    on_hand="on_hand",
    lane="lane",
    supplier="supplier",
    review="review",
    holding_cost="holding",
    shortage_cost="shortage",
    waste_cost="waste",
    priced="priced",
    service_level="service",
    unit="unit",
    pack_size="pack",
    min_order="minimum",
    capacity="capacity",
    shelf_life="life",
    delivery_days="days",
    unit_cost="price",
    supplier_minimum="supplier_minimum",
    product="product",
    source="source",
    sells="sells",
    wait="wait",
    payment_terms="payment_terms",
    transfer_cost="transfer_cost",
    transfer_time="transfer_time",
    fill="fill",
)
@dataclass(frozen=True)
class Items(Columns):
    """A row for each product at each location."""

    series: Ints  # in the forecast; for a warehouse that sells nothing, that of one of its stores
    on_hand: Floats
    lane: Ints  # which distribution of lead times
    supplier: Ints
    review: Ints  # periods until the next order
    holding_cost: Floats  # where only a service level is given, the three costs are those that it implies
    shortage_cost: Floats
    waste_cost: Floats
    priced: Bools  # the costs are the user's own
    service_level: Floats  # NaN: the lowest expected cost decides
    unit: Floats  # the smallest amount: 1, or a small one for goods sold loose
    pack_size: Floats
    min_order: Floats  # a whole number of packs, at least one
    capacity: Floats  # inf where there is none
    shelf_life: Ints  # NEVER where there is none
    delivery_days: Ints  # a bit for each weekday with deliveries, Monday lowest
    unit_cost: Floats  # of buying a unit; NaN where it is not given, and then no constraint is in money
    supplier_minimum: Floats
    product: Ints = _AS_USUAL  # a number that it shares with the same product at other locations
    source: Ints = _AS_USUAL  # the item in a warehouse that it is drawn from, or OUTSIDE
    sells: Bools = _AS_USUAL  # to customers of its own
    wait: Ints = _AS_USUAL  # periods until its first order day; if that is not today, it orders nothing today
    payment_terms: Floats = _AS_USUAL  # periods from a delivery until it is paid
    transfer_cost: Floats = _AS_USUAL  # of moving a unit here from another store; NaN where none is moved
    transfer_time: Ints = _AS_USUAL  # periods that this takes
    fill: Floats = _AS_USUAL  # the share of an order that arrives: a 1, or a row of equally likely shares

    def __post_init__(self) -> None:
        for name, usual in USUAL.items():
            if getattr(self, name) is _AS_USUAL:
                object.__setattr__(self, name, np.full(len(self.series), usual))

    @property
    def is_drawn(self) -> Bools:
        """It comes from a warehouse, and so is not bought."""
        return self.source != OUTSIDE

    @property
    def is_warehouse(self) -> Bools:
        """Others draw on it."""
        return np.bincount(self.source[self.is_drawn], minlength=len(self)) > 0

    @property
    def purchase_price(self) -> Floats:
        """What a unit of its order takes from a budget."""
        return np.where(self.is_drawn, 0, self.unit_cost)

    @property
    def has_service_level(self) -> Bools:
        return ~np.isnan(self.service_level)

    @property
    def is_perishable(self) -> Bools:
        return self.shelf_life < NEVER

    def completed(self, whole: Bools, level: Floats, selling_price: Floats | None) -> Items:
        """With what the terms left open and only the sales can tell: units, packs and implied costs.

        The arguments have a value for each series: whether it is sold in whole units, its mean demand, and its price.
        """
        is_whole = whole[self.series] & (self.pack_size == self.pack_size.round())
        loose_unit = np.where(level[self.series] < 1, FINE_LOOSE_UNIT, LOOSE_UNIT)
        unit = np.where(is_whole, 1, loose_unit)
        pack_size = np.where(self.pack_size > 0, self.pack_size, unit)

        # Unless the user says otherwise, a lost sale costs its price, or else what the unit cost, or else 1.
        worth = self.unit_cost
        if selling_price is not None:
            worth = filled(selling_price[self.series].astype(float), self.unit_cost)
        shortage_cost = filled(self.shortage_cost, np.where(worth > 0, worth, 1))
        # At this holding cost, the newsvendor's cheapest order has the given service level.
        implied_holding = shortage_cost.clip(1e-9) * (1 - self.service_level) / self.service_level / self.review
        return replace(
            self,
            unit=unit,
            pack_size=pack_size,
            min_order=np.maximum(packs_up(self.min_order, pack_size), pack_size),
            shortage_cost=shortage_cost,
            holding_cost=filled(self.holding_cost, implied_holding),
            waste_cost=filled(self.waste_cost, filled(self.unit_cost, shortage_cost)),
        )


@dataclass(frozen=True)
class Amounts(Columns):
    """Quantities of items. An item may have several rows, or none."""

    item: Ints
    quantity: Floats

    def renumbered(self, new_number: Ints) -> Self:
        """With each item given its new number, and sorted by those. The items whose new number is -1 are left out."""
        item = new_number[self.item]
        kept = np.flatnonzero(item >= 0)
        return replace(self, item=item).take(kept[np.argsort(item[kept], kind="stable")])

    def between(self, items: slice) -> Self:
        """The rows of these items, which are numbered from 0 again. The rows must be sorted by item."""
        start, stop = np.searchsorted(self.item, [items.start, items.stop])
        part = self.take(slice(start, stop))
        return replace(part, item=part.item - items.start)

    def totals(self, items: int) -> Floats:
        """The quantity of each of so many items."""
        return np.asarray(np.bincount(self.item, self.quantity, items), float)


@stored_as(item="item", quantity="quantity", last="last")
@dataclass(frozen=True)
class Lots(Amounts):
    """Stock with an expiry date. It is sold oldest first, so lots may be given at their original size."""

    last: Ints  # period in which it can be sold


@stored_as(item="item", quantity="quantity", placed="placed", due="due")
@dataclass(frozen=True)
class OpenOrders(Amounts):
    placed: Ints  # 0 is today, -1 the period before
    due: Floats  # NaN where it is not given


NO_LOTS = Lots(np.zeros(0, int), np.zeros(0), np.zeros(0, int))
NO_ORDERS = OpenOrders(np.zeros(0, int), np.zeros(0), np.zeros(0, int), np.zeros(0))


def _with_correlation(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 of a workspace had no networks."""
    return {"correlation": 0.0} | stored


@stored_as(
    _with_correlation,
    items="items",
    lots="lots",
    open="open",
    lanes="lanes",
    weekdays="weekdays",
    backorders="backorders",
    overflow_risk="overflow_risk",
    budget="budget",
    correlation="correlation",
)
@dataclass(frozen=True)
class Position:
    """All that an order depends on, but for the forecast."""

    items: Items
    lots: Lots
    open: OpenOrders
    lanes: Floats  # lanes by periods: the chance of a lead time no longer than that
    weekdays: Ints  # of the periods from 0 on; the pattern repeats
    backorders: bool  # customers wait for what is missing
    overflow_risk: float  # the accepted chance that a delivery does not fit
    budget: float  # inf where there is none
    correlation: float = 0.0  # of one product's demand in two stores, beyond what is forecast

    def take(self, rows: Ints) -> Position:
        """These items, with their lots and open orders in the same order. A warehouse left out becomes a supplier."""
        new_number = np.full(len(self.items), -1)
        new_number[rows] = np.arange(len(rows))
        items = self.items.take(rows)
        return replace(
            self,
            items=replace(items, source=np.where(items.is_drawn, new_number[items.source], OUTSIDE)),
            lots=self.lots.renumbered(new_number),
            open=self.open.renumbered(new_number),
        )

    def between(self, rows: slice) -> Position:
        """A quicker `take` for neighbouring items and their warehouses, once `take` has put the rest in order."""
        items = self.items.take(rows)
        items = replace(items, source=np.where(items.is_drawn, items.source - rows.start, OUTSIDE))
        return replace(self, items=items, lots=self.lots.between(rows), open=self.open.between(rows))

    def with_items(self, **columns: Any) -> Position:
        """With these columns of the items replaced."""
        return replace(self, items=replace(self.items, **columns))


def packs_up(amount: Floats, pack: Floats) -> Floats:
    """The amount rounded up to whole packs, and no less than 0."""
    packs = amount / pack
    return np.asarray(np.ceil(packs - _rounding_slack(packs)).clip(0) * pack)


def packs_down(amount: Floats, pack: Floats) -> Floats:
    """The amount rounded down to whole packs, and no less than 0."""
    packs = amount / pack
    return np.asarray(np.floor(packs + _rounding_slack(packs)).clip(0) * pack)


def _rounding_slack(packs: Floats) -> Floats:
    """2.1 in packs of 0.3 is 7 packs, whatever the last binary digit says."""
    return np.asarray(np.minimum(1e-6 * (np.abs(packs) + 1), 0.1))
