"""The two rules that planners use today. Each orders up to a level, from recent sales."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, filled, mean
from forestock.orders.items import Position, packs_down, packs_up


@dataclass(frozen=True)
class Recent:
    """Demand in one period."""

    mean: Floats
    variance: Floats

    @staticmethod
    def of(sales: Floats) -> "Recent":
        average = mean(sales, keepdims=True)
        return Recent(filled(average[:, 0]).astype(float), filled(mean((sales - average) ** 2)).astype(float))

    def of_items(self, position: Position) -> "Recent":
        return Recent(self.mean[position.items.series], self.variance[position.items.series])


def lead_moments(position: Position) -> tuple[Floats, Floats]:
    """Each item's mean lead time, and its variance."""
    chances, periods = np.diff(position.lanes, prepend=0), np.arange(position.lanes.shape[1])
    average, lane = chances @ periods, position.items.lane
    return average[lane], (chances @ periods**2 - average**2).clip(0)[lane]


def days_of_cover(position: Position, recent: Recent, times: float, cover: float | None = None) -> Floats:
    """Up to `cover` periods of sales, or to so many `times` the lead time and review period together."""
    recent = recent.of_items(position)
    periods = lead_moments(position)[0] + position.items.review if cover is None else cover
    return _up_to(position, recent, times * periods * recent.mean)


def safety_stock(position: Position, recent: Recent, service: float | None = None) -> Floats:
    """The textbook's normal formula, with the variance of demand and of the lead time."""
    from scipy.special import ndtri

    items, recent, (lead, variance) = position.items, recent.of_items(position), lead_moments(position)
    critical = items.shortage_cost / (
        items.shortage_cost + items.holding_cost * (1 if position.backorders else items.review)
    )
    z = ndtri(np.clip(service or filled(items.service_level, critical), 1e-6, 1 - 1e-6))
    periods = lead + items.review
    deviation = np.sqrt(periods * recent.variance + recent.mean**2 * variance)
    return _up_to(position, recent, periods * recent.mean + z * deviation)


def _up_to(position: Position, recent: Recent, level: Floats) -> Floats:
    """Within the constraints, as a spreadsheet would keep them."""
    items, on_its_way = position.items, lead_moments(position)[0] * recent.mean
    have = items.on_hand + position.open.totals(len(items))
    need = (np.minimum(level, on_its_way + items.shelf_life * recent.mean) - have) / items.unit
    order = packs_up(need.round() * items.unit, items.pack_size)
    order = np.where(order > 0, np.maximum(order, items.min_order), 0)
    order = np.minimum(order, packs_down(items.capacity - (have - on_its_way).clip(0), items.pack_size))
    if np.isfinite(position.budget) and order @ items.unit_cost > position.budget:
        order = packs_down(order * position.budget / (order @ items.unit_cost), items.pack_size)
    order = order * (order > items.min_order - items.pack_size / 2)
    spent = np.bincount(items.supplier, order * filled(items.unit_cost))[items.supplier]
    return np.asarray(order * (spent >= items.supplier_minimum))
