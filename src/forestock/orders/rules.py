"""The two rules that planners use today. Each orders up to a level, from recent sales."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, filled, mean
from forestock.orders.items import Position, packs_down, packs_up
from forestock.orders.network.tree import gathered


@dataclass(frozen=True)
class Recent:
    """For each series, the demand in one period."""

    mean: Floats
    variance: Floats

    @staticmethod
    def of(sales: Floats) -> Recent:
        """From series by periods, with NaN for what is not known."""
        average = mean(sales, keepdims=True)
        variance = mean((sales - average) ** 2)
        return Recent(filled(average[:, 0]).astype(float), filled(variance).astype(float))

    def of_items(self, position: Position) -> Recent:
        """A warehouse goes by the sales of all stores below it."""
        items = position.items
        return Recent(*(gathered(items.source, of[items.series] * items.sells) for of in (self.mean, self.variance)))


def lead_moments(position: Position) -> tuple[Floats, Floats]:
    """Each item's mean lead time, and its variance."""
    chances = np.diff(position.lanes, prepend=0)
    periods = np.arange(position.lanes.shape[1])
    average = chances @ periods
    variance = (chances @ periods**2 - average**2).clip(0)
    return average[position.items.lane], variance[position.items.lane]


def days_of_cover(position: Position, recent: Recent, times: float, cover: float | None = None) -> Floats:
    """Up to `cover` periods of sales, or to so many `times` the lead time and review period together."""
    demand = recent.of_items(position)
    lead_time, _ = lead_moments(position)
    periods = lead_time + position.items.review if cover is None else cover
    return _order_up_to(position, demand, level=times * periods * demand.mean)


def safety_stock(position: Position, recent: Recent, service: float | None = None) -> Floats:
    """The textbook's normal formula, with the variance of demand and of the lead time.

    The service level is `service`, or else each item's own, or else the newsvendor's for its costs.
    """
    from scipy.special import ndtri

    items = position.items
    demand = recent.of_items(position)
    lead_time, lead_time_variance = lead_moments(position)
    # With backorders both costs are for a period. A lost sale costs once, against a whole cycle of holding.
    holding_cost = items.holding_cost if position.backorders else items.holding_cost * items.review
    critical_ratio = items.shortage_cost / (items.shortage_cost + holding_cost)
    service_level = np.clip(service or filled(items.service_level, critical_ratio), 1e-6, 1 - 1e-6)

    periods = lead_time + items.review
    deviation = np.sqrt(periods * demand.variance + demand.mean**2 * lead_time_variance)
    return _order_up_to(position, demand, level=periods * demand.mean + ndtri(service_level) * deviation)


def _order_up_to(position: Position, demand: Recent, level: Floats) -> Floats:
    """What brings the stock and open orders to this level, within the constraints as a spreadsheet would keep them."""
    items = position.items
    lead_time, _ = lead_moments(position)
    sold_before_arrival = lead_time * demand.mean
    held = items.on_hand + position.open.totals(len(items))

    sold_before_expiry = sold_before_arrival + items.shelf_life * demand.mean
    units_needed = (np.minimum(level, sold_before_expiry) - held) / items.unit
    order = packs_up(units_needed.round() * items.unit, items.pack_size)
    order = np.where(order > 0, np.maximum(order, items.min_order), 0)

    room = items.capacity - (held - sold_before_arrival).clip(0)
    order = np.minimum(order, packs_down(room, items.pack_size))
    if np.isfinite(position.budget):
        value = order @ items.purchase_price
        if value > position.budget:  # every purchase is cut by the same share
            order = np.where(items.is_drawn, order, packs_down(order * position.budget / value, items.pack_size))

    # What has fallen below its own minimum, or its supplier's, is not ordered.
    order = order * (order > items.min_order - items.pack_size / 2)
    value_for_supplier = np.bincount(items.supplier, order * filled(items.unit_cost))[items.supplier]
    return np.asarray(order * (value_for_supplier >= items.supplier_minimum))
