"""What each further unit is worth to a store, and who gets the units when a warehouse has too few.

A unit is worth what it saves if it is needed, less what it costs if it is left over. A shortage is shared at the one
worth at which the stores' claims add up to the stock. Stores with the same aim then run the same risk.
"""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.costs import Costs
from forestock.orders.items import Columns, Items, packs_down
from forestock.orders.matching import sums_before
from forestock.orders.simulation import StockSimulation

POINTS = 128  # of each claim's distribution
BISECTIONS = 40
# Units that are sure to be needed, or sure not to be, differ by this much risk, so that they are spread by demand.
TIE = 1e-3


@dataclass(frozen=True)
class Claims(Columns):
    """A row for each store."""

    needed: Floats  # by POINTS: the rising quantiles of the units that would get it through
    scale: Floats  # its usual demand in that time
    saving: Floats  # of a unit that is needed
    cost: Floats  # of one that is not

    @property
    def aim(self) -> Floats:
        """The risk of running out at which one more unit is worth nothing."""
        return np.asarray(self.cost / (self.cost + self.saving))

    def needing(self, samples: Floats, scale: Floats) -> Claims:
        """With the same worth, for another need. `samples` is stores by samples."""
        step = samples.shape[1] // POINTS
        return replace(self, needed=np.sort(samples, 1)[:, step // 2 :: step].copy(), scale=scale)

    def units_worth(self, worth: Floats) -> Floats:
        """For each store, how many units are worth at least this much to it."""
        risk = (worth + self.cost) / (self.cost + self.saving)
        place = ((1 - risk) * POINTS - 0.5).clip(0, POINTS - 1)
        below = np.minimum(place.astype(int), POINTS - 2)
        store = np.arange(len(self))
        low = self.needed[store, below].astype(float)
        units = low + (place - below) * (self.needed[store, below + 1] - low)
        beyond = ((risk.clip(0, 1) - risk) / TIE).clip(-1, 1)
        return np.asarray(units + self.scale * beyond / (1 + 1e-9 - np.abs(beyond)))

    def worth_of(self, start: Floats, stop: Floats) -> Floats:
        """For each store, the mean worth of the units from `start` to `stop`."""
        risk = (self.needed - start[:, None]).clip(0, (stop - start)[:, None]).mean(1) / (stop - start)
        middle = (start + stop) / 2
        beyond = (middle.clip(self.needed[:, 0], self.needed[:, -1]) - middle) / self.scale
        risk += TIE * beyond / (1 + np.abs(beyond))
        return np.asarray(risk * (self.cost + self.saving) - self.cost)


def find_claims(simulation: StockSimulation, costs: Costs) -> Claims:
    """For today's order."""
    items = costs.items
    saving = costs.worth_of_sale * (items.review if simulation.position.backorders else 1)
    chance_to_expire = np.minimum(items.review / simulation.life.clip(1), 1) ** 2
    cost = items.holding_cost * items.review + items.waste_cost * chance_to_expire
    saving = np.where(items.has_service_level, items.shortage_cost, saving).clip(1e-9)
    cost = np.where(items.has_service_level, saving * (1 / items.service_level - 1), cost).clip(1e-12)
    scale = simulation.demand_to_cover.mean(1).clip(0) + items.unit
    return Claims(np.zeros((len(items), 0)), scale, saving, cost).needing(costs.order_without_shortage(), scale)


def on_equal_footing(claims: Claims, items: Items, warehouse: Ints) -> Claims:
    """Stores with a service level are to run the same risk, whatever the goods sell for in each."""
    by_service = items.has_service_level
    usual = divide(np.bincount(warehouse, claims.saving * by_service), np.bincount(warehouse, by_service))
    factor = np.where(by_service, usual[warehouse] / claims.saving, 1)
    return replace(claims, saving=claims.saving * factor, cost=claims.cost * factor)


def fair_shares(claims: Claims, warehouse: Ints, stock: Floats, least: Floats, most: Floats) -> Floats:
    """Each store's share of its warehouse's `stock`, within these bounds and in any fraction of a unit."""
    stakes = 2 * TIE * (claims.cost + claims.saving)
    low = np.zeros(len(stock))
    high = np.zeros(len(stock))
    np.minimum.at(low, warehouse, -claims.cost - stakes)
    np.maximum.at(high, warehouse, claims.saving + stakes)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_too_much = (
            np.bincount(warehouse, claims.units_worth(middle[warehouse]).clip(least, most), len(stock)) > stock
        )
        low = np.where(is_too_much, middle, low)
        high = np.where(is_too_much, high, middle)
    return claims.units_worth(high[warehouse]).clip(least, most)


def share_stock(claims: Claims, items: Items, warehouse: Ints, stock: Floats, least: Floats, most: Floats) -> Floats:
    """The same in whole packs, and never below a minimum order. The stores must be sorted by warehouse."""
    is_short = np.bincount(warehouse, most, len(stock)) > stock + 1e-6
    sent = np.where(is_short[warehouse], least, most)
    while True:
        _, is_open = _next_steps(items, warehouse, stock, sent, most)
        if not is_open.any():
            return np.asarray(sent)
        shares = packs_down(fair_shares(claims, warehouse, stock, sent, np.where(is_open, most, sent)), items.pack_size)
        sent = np.where(shares > items.min_order - items.pack_size / 2, np.maximum(shares, sent), sent)

        # What rounding down has left goes where the next pack is worth most.
        step, is_open = _next_steps(items, warehouse, stock, sent, most)
        worth = claims.worth_of(sent, sent + step).round(9)
        queue = np.lexsort((-worth, warehouse))
        queue = queue[is_open[queue]]
        left = stock - np.bincount(warehouse, sent, len(stock))
        fits = sums_before(warehouse[queue], step[queue]) + step[queue] <= left[warehouse[queue]] + 1e-6
        sent[queue[fits]] += step[queue[fits]]


def _next_steps(items: Items, warehouse: Ints, stock: Floats, sent: Floats, most: Floats) -> tuple[Floats, Bools]:
    """The least that each store could be sent on top, and whether it wants that and the warehouse has it."""
    step = np.where(sent > 0, items.pack_size, items.min_order)
    left = stock - np.bincount(warehouse, sent, len(stock))
    return step, (sent + step < most + items.pack_size / 2) & (step <= left[warehouse] + 1e-6)
