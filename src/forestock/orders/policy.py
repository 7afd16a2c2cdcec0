"""One item's order: the cheapest, or the smallest that meets its service level, within its own constraints.

Orders are whole packs, so two of them are compared with half a pack to spare, whatever their last binary digits.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.orders.costs import Costs
from forestock.orders.items import Columns, Items, packs_down, packs_up
from forestock.orders.projection import accumulate, period_axis
from forestock.orders.simulation import StockSimulation

# What made an order differ from the need.
CONSTRAINTS = (
    "",
    "pack size",
    "minimum order",
    "capacity",
    "shelf life",
    "delivery days",
    "budget",
    "supplier minimum",
    "warehouse short",
    "held back",
    "cross-dock",
)
UNBOUND, PACK_SIZE, MIN_ORDER, CAPACITY, SHELF_LIFE, DELIVERY_DAYS, BUDGET, SUPPLIER_MINIMUM = range(8)
WAREHOUSE_SHORT, HELD_BACK, CROSS_DOCK = range(8, len(CONSTRAINTS))


@dataclass(frozen=True)
class Choice(Columns):
    """A row for each item."""

    need: Floats  # the order if any amount could be had
    asked: Floats  # the order on its own terms, before what it shares with other items
    order: Floats
    most: Floats  # that the item's own constraints allow
    bound: Ints  # a place in CONSTRAINTS
    conflict: Bools  # more is needed, and not even the smallest order is allowed


def choose(simulation: StockSimulation, costs: Costs) -> Choice:
    """Finds each item's need, rounds it to packs, and cuts it to what fits and can be sold in time."""
    items = costs.items
    half_pack = items.pack_size / 2
    need = _find_need(costs)
    wanted = _round_to_packs(need, costs)

    most_that_fits = packs_down(_find_room(simulation), items.pack_size)
    most_that_sells = np.where(simulation.life > 0, _most_that_sells(costs), 0)
    most = _at_least_minimum(np.minimum(most_that_fits, most_that_sells), items)
    is_cut = most < wanted - half_pack

    # Each reason overrules those before it.
    is_rounded = np.abs(wanted - need) >= items.unit / 2
    bound = np.full(len(items), UNBOUND)
    bound[costs.expires_in_cycle & (wanted > 0)] = SHELF_LIFE
    bound[is_rounded] = PACK_SIZE
    bound[is_rounded & (need < items.min_order) & (items.min_order > items.pack_size)] = MIN_ORDER
    bound[is_cut] = np.where(most_that_fits <= most_that_sells, CAPACITY, SHELF_LIFE)[is_cut]
    bound[~costs.has_cycle.any(1)] = DELIVERY_DAYS  # the next order always comes with the same delivery
    conflict = is_cut & (most == 0)
    most = np.where(items.wait == 0, most, 0)
    order = np.minimum(wanted, most)
    return Choice(need, asked=order.copy(), order=order, most=most, bound=bound, conflict=conflict)


def sample_quantile(values: Floats | Ints, share: Floats | float, is_counted: Bools | None = None) -> Floats:
    """For each item, the least value that at least this share of its counted samples do not exceed.

    `values` and `is_counted` are items by samples. An item with no counted sample gets a negative value.
    """
    samples = values.shape[1]
    counted = samples if is_counted is None else is_counted.sum(1)
    if is_counted is not None:  # the others are sorted to the front, and skipped
        values = np.where(is_counted, values, values.min(initial=0) - 1)
    place = (samples - counted) + np.ceil(share * counted - 1e-9).astype(int) - 1
    return np.asarray(np.sort(values, 1)[np.arange(len(values)), np.clip(place, 0, samples - 1)])


def _find_need(costs: Costs) -> Floats:
    """For each item, the order if any number of units could be had."""
    items = costs.items
    by_service = items.has_service_level
    enough = costs.order_without_shortage()
    need: Floats = np.zeros(len(items))
    if by_service.any():
        service_level = np.where(by_service, items.service_level, 0)
        enough_that_often = sample_quantile(enough, service_level, costs.has_cycle).clip(0)
        need = packs_up(enough_that_often.astype(float), items.unit)
    if not by_service.all():
        need = np.where(by_service, need, _find_cheapest(costs, at_most=enough.max(1) * ~by_service))
    return need


def _find_cheapest(costs: Costs, at_most: Floats) -> Floats:
    """The cost is convex, so it is lowest where its slope turns. That number of units is found by bisection."""
    unit = costs.items.unit
    negligible = 1e-9 * costs.items.shortage_cost
    low = np.zeros(len(unit))
    high = np.ceil(at_most / unit)
    while (low < high).any():
        middle = (low + high) // 2
        one_more_pays = (costs.slope((middle + 0.5) * unit) < -negligible) & (low < high)
        low = np.where(one_more_pays, middle + 1, low)
        high = np.where(one_more_pays, high, middle)
    return np.asarray(low * unit)


def _round_to_packs(need: Floats, costs: Costs) -> Floats:
    """To an order that the supplier takes: up for a service level, and otherwise whichever way is cheaper."""
    items = costs.items
    above = np.maximum(packs_up(need, items.pack_size), items.min_order) * (need > 0)
    below = _at_least_minimum(packs_down(need, items.pack_size), items)
    has_choice = (above > below) & ~items.has_service_level
    if not has_choice.any():
        return np.asarray(above)
    return np.where(items.has_service_level | (costs.expected(above) < costs.expected(below)), above, below)


def _at_least_minimum(order: Floats, items: Items) -> Floats:
    """An order below the item's minimum becomes none."""
    return np.where(order > items.min_order - items.pack_size / 2, order, 0)


def _find_room(simulation: StockSimulation) -> Floats:
    """The largest order that fits when it arrives, and leaves room for the open orders behind it.

    It may fail to in a share of the samples, the overflow risk.
    """
    items = simulation.position.items
    capacity = items.capacity.astype(np.float32)[:, None]
    if np.isinf(capacity).all():
        return items.capacity
    without = simulation.without
    demand = simulation.demand
    has_arrived = period_axis(0, simulation.periods) >= simulation.cycle.arrives

    # In each period, the order may be as large as the free space, and what has been sold of it before.
    after_deliveries = without.stock + demand - without.short + (0 if without.waste is None else without.waste)
    sold_of_order = accumulate(np.minimum(without.short, demand) * has_arrived)
    room = (capacity - after_deliveries.clip(0)).clip(0)
    room[1:] += sold_of_order[:-1]

    # An order that comes only after the projection meets the stock with which that ends.
    room[-1] = np.where(has_arrived[-1], room[-1], (capacity - without.stock[-1]).clip(0))
    has_arrived[-1] = True
    tightest = np.where(has_arrived, room, np.inf).min(0)
    return -sample_quantile(-tightest, 1 - simulation.position.overflow_risk).astype(float)


def _most_that_sells(costs: Costs) -> Floats:
    """No pack is bought that is sure to expire unopened."""
    if costs.wasted_beyond is None:
        return np.full(len(costs.items), np.inf)
    return packs_up((costs.wasted_beyond / costs.arriving).max(1).astype(float), costs.items.pack_size)
