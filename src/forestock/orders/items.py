"""What is to be ordered: each item's terms, its stock, and what is on its way. Period 0 starts with the order."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.stored import stored_as

NEVER = 1 << 20  # periods
ANY_DAY = 0b1111111


@dataclass(frozen=True)
class Columns:
    """Arrays of one length."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Any) -> Self:
        return replace(self, **{one.name: getattr(self, one.name)[rows] for one in fields(self)})

    def __add__(self, other: Self) -> Self:
        joined = {one.name: np.r_[getattr(self, one.name), getattr(other, one.name)] for one in fields(self)}
        return replace(self, **joined)


@stored_as(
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
)
@dataclass(frozen=True)
class Items(Columns):
    series: Ints  # in the forecast
    on_hand: Floats
    lane: Ints  # which distribution of lead times
    supplier: Ints
    review: Ints
    holding_cost: Floats  # where only a service level is given, the three costs are those that it implies
    shortage_cost: Floats
    waste_cost: Floats
    priced: Bools  # the costs are the user's own
    service_level: Floats  # NaN: the lowest expected cost decides
    unit: Floats  # the smallest amount: 1, or a small one for goods sold loose
    pack_size: Floats
    min_order: Floats  # a whole number of packs, at least one
    capacity: Floats  # inf where there is none
    shelf_life: Ints
    delivery_days: Ints  # a bit for each weekday with deliveries, Monday lowest
    unit_cost: Floats  # of buying a unit; NaN where it is not given, and then no constraint is in money
    supplier_minimum: Floats

    def completed(self, whole: Bools, level: Floats, selling_price: Floats | None) -> "Items":
        """With what the terms left open and only the sales can tell: units, packs and implied costs.

        The arguments have a value for each series.
        """
        whole = whole[self.series] & (self.pack_size == self.pack_size.round())
        unit = np.where(whole, 1, np.where(level[self.series] < 1, 0.001, 0.01))
        pack = np.where(self.pack_size > 0, self.pack_size, unit)
        worth = (
            self.unit_cost
            if selling_price is None
            else filled(selling_price[self.series].astype(float), self.unit_cost)
        )
        shortage = filled(self.shortage_cost, np.where(worth > 0, worth, 1))
        holding = filled(
            self.holding_cost, shortage.clip(1e-9) * (1 - self.service_level) / self.service_level / self.review
        )
        return replace(
            self,
            unit=unit,
            pack_size=pack,
            min_order=np.maximum(packs_up(self.min_order, pack), pack),
            shortage_cost=shortage,
            holding_cost=holding,
            waste_cost=filled(self.waste_cost, filled(self.unit_cost, shortage)),
        )


@dataclass(frozen=True)
class Amounts(Columns):
    item: Ints
    quantity: Floats

    def moved(self, place: Ints) -> Self:
        """With the items numbered anew, and in that order. Those placed at -1 are left out."""
        item = place[self.item]
        return replace(self, item=item).take(np.argsort(item, kind="stable")[(item < 0).sum() :])

    def between(self, piece: slice) -> Self:
        part = self.take(slice(*np.searchsorted(self.item, [piece.start, piece.stop])))
        return replace(part, item=part.item - piece.start)

    def totals(self, items: int) -> Floats:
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


@stored_as(
    items="items",
    lots="lots",
    open="open",
    lanes="lanes",
    weekdays="weekdays",
    backorders="backorders",
    overflow_risk="overflow_risk",
    budget="budget",
)
@dataclass(frozen=True)
class Position:
    """All that an order depends on, but for the forecast."""

    items: Items
    lots: Lots
    open: OpenOrders
    lanes: Floats  # lanes by periods: the chance of a lead time no longer than that
    weekdays: Ints  # of the periods from 0 on; the pattern repeats
    backorders: bool
    overflow_risk: float
    budget: float

    def take(self, rows: Ints) -> "Position":
        """These items, with their lots and open orders in the same order."""
        place = np.full(len(self.items), -1)
        place[rows] = np.arange(len(rows))
        return replace(self, items=self.items.take(rows), lots=self.lots.moved(place), open=self.open.moved(place))

    def between(self, piece: slice) -> "Position":
        """The same for neighbouring items, once they have been put in order."""
        return replace(self, items=self.items.take(piece), lots=self.lots.between(piece), open=self.open.between(piece))


def _slack(packs: Floats) -> Floats:
    """2.1 in packs of 0.3 is 7 packs, whatever the last binary digit says."""
    return np.asarray(np.minimum(1e-6 * (np.abs(packs) + 1), 0.1))


def packs_up(amount: Floats, pack: Floats) -> Floats:
    return np.asarray(np.ceil(amount / pack - _slack(amount / pack)).clip(0) * pack)


def packs_down(amount: Floats, pack: Floats) -> Floats:
    return np.asarray(np.floor(amount / pack + _slack(amount / pack)).clip(0) * pack)
