"""What an order of any size would cost, read off one projection of the stock without it.

On each path, the q-th unit of the order is sold once the demand that would otherwise go unmet, counted from the order's
arrival, reaches q. So those running sums say how long each unit is held and whether it is needed in its cycle.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.items import NEVER, Items
from forestock.orders.projection import Projection, at, running

LONGEST = 50  # cycles for which a unit that nobody wants any more is held


@dataclass(frozen=True)
class Costs:
    """Each array holds thresholds, with items and samples as its last axes. Sums are over samples."""

    items: Items
    counted: Bools  # items by samples: the order is not overtaken
    perishes: Bools  # for each item: the order is likely to expire before the next one comes
    held: Floats  # for each period of the cycle: units beyond this are in stock at its end
    needed: Floats  # units up to this save a sale in the cycle, or with backorders in each of its periods
    worth: Floats  # of a sale that is saved
    unwanted: Floats  # units beyond this outlast a fall in demand after the cycle,
    selling: Floats  # and are then sold at this rate
    sellable: Floats | None  # units beyond this expire

    def slope(self, order: Floats) -> Floats:
        """What one more unit adds to the cost."""
        q = order.astype(np.float32)[:, None]
        slope = self.items.holding_cost * _count(self.held < q) - self.worth * _count(self.needed > q)
        slope += self.items.holding_cost * np.minimum((q - self.unwanted).clip(0) / self.selling, self._longest).sum(1)
        if self.sellable is not None:
            slope += self.items.waste_cost * _count(self.sellable < q)
        return np.asarray(slope / self.counted.shape[1])

    def __call__(self, order: Floats) -> Floats:
        q = order.astype(np.float32)[:, None]
        late = (q - self.unwanted).clip(0)
        soon = np.minimum(late, self._longest * self.selling)
        held = _total(q - self.held) + _total(soon**2 / (2 * self.selling) + (late - soon) * self._longest)
        cost = self.items.holding_cost * held + self.worth * _total(self.needed - q)
        if self.sellable is not None:
            cost += self.items.waste_cost * _total(q - self.sellable)
        return np.asarray(cost / self.counted.shape[1])

    @property
    def _longest(self) -> Floats:
        return (LONGEST * self.items.review[:, None]).astype(np.float32)


def _count(mask: Bools) -> Ints:
    if mask.ndim == 3:
        mask = mask.view(np.uint8).sum(0, dtype=np.uint8 if len(mask) < 256 else np.uint16)
    return np.asarray(mask.sum(1, dtype=np.int32))


def _total(values: Floats) -> Floats:
    values = np.maximum(values, 0)
    return np.asarray((values.sum(0) if values.ndim == 3 else values).sum(1, dtype=float))


def costs_of(
    items: Items,
    without: Projection,
    arrives: Ints,
    following: Ints,
    demand: Floats,
    rates: tuple[Floats, Floats],
    persisting: Floats,
    backorders: bool,
) -> Costs:
    """`demand` is that until the next delivery, on each path. `rates` are the mean demand in the cycle and after it."""
    periods, counted = len(without.stock), arrives < following
    first = min(int(arrives.min()), periods - 1)
    period = np.arange(first, periods, dtype=np.int16)[:, None, None]
    arrived = period >= arrives
    unmet = without.short[first:] * arrived
    if not backorders:
        running(unmet)
    expires = arrives + items.shelf_life[:, None]
    stop = np.minimum(following, expires).astype(np.int16)
    span = max(int(stop.max()) - first, 1)
    inside = arrived[:span] & (period[:span] < stop)
    last = (stop - 1 - first).clip(0)
    at_last = at(unmet, last) * counted

    during, after = (rate[:, None].astype(np.float32) for rate in rates)
    usual = demand.mean(1, keepdims=True)
    # What is left displaces the next order at no cost, unless it is more than the next cycle could use.
    useful = (usual + 2 * demand.std(1, keepdims=True) + items.unit[:, None]) * divide(after, during, 1)
    unwanted = at_last + (useful - at(without.stock[first:], last)).clip(0)
    unwanted = np.where(counted & (after < during) & (expires > following), unwanted, np.inf).astype(np.float32)

    sellable = None
    if (items.shelf_life < NEVER).any():
        # Past the projection, each path sells on at a pace between its own and the forecast's.
        steady = (3 * items.unit[:, None] + 0.5 * usual).astype(np.float32)
        later = (expires - periods).clip(0) * after * (demand + steady) / (usual + steady)
        sellable = at(unmet, (expires - 1 - first).clip(0, len(unmet) - 1)) + (later - without.stock[-1]).clip(0)
        sellable = np.where(items.shelf_life[:, None] < NEVER, sellable, np.inf).astype(np.float32)

    return Costs(
        items,
        counted,
        2 * (expires < following).sum(1) > counted.sum(1),
        np.where(inside, unmet[:span], np.float32(np.inf)),
        unmet[:span] * inside if backorders else at_last,
        items.shortage_cost * (1 if backorders else _kept(items, arrives, following, demand, persisting)),
        unwanted,
        np.maximum(after, np.float32(1e-9)),
        sellable,
    )


def _kept(items: Items, arrives: Ints, following: Ints, demand: Floats, persisting: Floats) -> Floats:
    """The share of a lost sale's cost that one more unit really saves.

    A unit that is sold in this cycle is missing in the next, and the next order is placed before that is known. The
    longer the lead time beside the cycle, and the more that errors persist, the likelier it is that a cycle that runs
    out is followed by another. The constants fit the best fixed share in simulations of steady demand.
    """
    blind = 1 - (1 - arrives.mean(1) / following.mean(1).clip(1)) * (1 - persisting * (arrives > 0).mean(1))
    busy = (demand > 0).mean(1)
    short = items.holding_cost * items.review / (items.holding_cost * items.review + items.shortage_cost)
    return np.asarray(1 / (1 + 1.6 * blind**2 * short**0.15 * busy))
