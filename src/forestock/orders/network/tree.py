"""A product's network is a tree: the item that is bought from outside, and all that draw on it, to any depth."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.orders.items import NEVER, OUTSIDE, Items, Position
from forestock.orders.weekdays import ANY_DAY

# Of the stock-outs that a service level allows, a warehouse's shortages may cause this share.
WAREHOUSE_RISK = 0.2
# A unit at one of several stores cannot help the others. So however dear the warehouse's own room is, sending a unit
# early saves at most this share of what the store pays to hold it.
MOST_RELIEF = 0.7


def depths(source: Ints) -> Ints:
    """For each item, how many warehouses lie between it and its supplier."""
    depth = np.zeros(len(source), int)
    above = source
    while (above != OUTSIDE).any():
        depth += above != OUTSIDE
        above = np.where(above == OUTSIDE, OUTSIDE, source[above])
    return depth


def layers(source: Ints) -> list[Ints]:
    """The items at each depth, from those that are bought to the stores that lie farthest below."""
    depth = depths(source)
    return [np.flatnonzero(depth == level) for level in range(depth.max(initial=0) + 1)]


def roots(source: Ints) -> Ints:
    """For each item, the one at the top of its tree, which may be itself."""
    root = np.arange(len(source))
    for layer in layers(source)[1:]:
        root[layer] = root[source[layer]]
    return root


def trees_of(source: Ints, items: Ints) -> Ints:
    """All items of the trees that these are in."""
    root = roots(source)
    return np.flatnonzero(np.isin(root, root[items]))


def gathered(source: Ints, values: Floats | Ints, how: np.ufunc = np.add) -> Floats:
    """Each item's row of `values`, combined with those of all items below it."""
    result = np.array(values, float)
    for layer in layers(source)[:0:-1]:
        how.at(result, source[layer], result[layer])
    return result


def is_in_network(items: Items) -> Bools:
    return items.is_drawn | items.is_warehouse


def is_cross_dock(items: Items) -> Bools:
    """A warehouse with a capacity of 0 passes on whatever comes."""
    return items.is_warehouse & (items.capacity == 0)


def with_stores_aims(items: Items) -> Items:
    """A warehouse that sells nothing has no aim of its own. It takes the terms that it lacks from its stores.

    This gives it a series, and all else that `Items.completed` needs to treat it as any item.
    """

    def inherited(values: Floats | Ints, how: np.ufunc) -> Floats:
        return gathered(items.source, np.where(items.sells, values, np.nan), how)

    def if_it_sells(own: Floats, stores: Floats) -> Floats:
        return np.where(items.sells, own, stores)

    # A warehouse that ordered more often than its stores draw would always leave their next draw to a later order.
    review = items.review.copy()
    for stores in layers(items.source)[:0:-1]:
        shortest = np.full(len(items), NEVER)
        np.minimum.at(shortest, items.source[stores], review[stores])
        review = np.where((shortest < NEVER) & ~items.sells, np.maximum(review, shortest), review)
    # What a cross-dock buys is held in its stores.
    holding_cost = np.where(items.capacity == 0, np.nan, items.holding_cost)
    return replace(
        items,
        review=review,
        series=if_it_sells(items.series.astype(float), inherited(items.series, np.fmin)).astype(int),
        holding_cost=if_it_sells(items.holding_cost, filled(holding_cost, inherited(items.holding_cost, np.fmin))),
        shortage_cost=if_it_sells(items.shortage_cost, inherited(items.shortage_cost, np.fmax)),
        service_level=if_it_sells(items.service_level, inherited(items.service_level, np.fmax)),
        priced=inherited(items.priced.astype(int), np.fmin) > 0,
    )


def with_counters(position: Position) -> Position:
    """Each warehouse that also sells gets a counter: a store without stock or lead time, which draws every period.

    The warehouse's customers then compete for its stock like any store's. The counters follow the other items.
    """
    items = position.items
    selling = np.flatnonzero(items.is_warehouse & items.sells)
    if not len(selling):
        return position
    counters = items.take(selling)
    zeros = np.zeros(len(selling), int)
    counters = replace(
        counters,
        source=selling,
        on_hand=counters.on_hand.clip(None, 0),  # what is owed to customers
        lane=zeros + len(position.lanes),
        review=zeros + 1,
        wait=zeros,
        # A service level holds for the warehouse's whole cycle, so each period gets a part of the risk.
        service_level=1 - (1 - counters.service_level) / counters.review,
        pack_size=counters.unit,
        min_order=counters.unit,
        capacity=zeros + np.inf,
        delivery_days=zeros + ANY_DAY,
    )
    is_split = items.is_warehouse & items.sells
    on_hand = np.where(is_split, items.on_hand.clip(0), items.on_hand)
    items = replace(items, sells=items.sells & ~is_split, on_hand=on_hand)
    at_once = np.ones((1, position.lanes.shape[1]))
    return replace(position, items=items + counters, lanes=np.vstack([position.lanes, at_once]))


def with_echelon_terms(position: Position) -> Position:
    """The terms on which each item decides what to ask for.

    A unit that a store takes early is one that its warehouse need not hold. So the store counts only what holding
    costs it beyond that, as in Clark and Scarf's echelon stock.
    """
    items = position.items
    is_warehouse = items.is_warehouse
    holding_above = np.where(items.is_drawn, items.holding_cost[items.source], 0)
    has_siblings = np.bincount(items.source[items.is_drawn], minlength=len(items))[items.source] > 1
    relief = np.minimum(holding_above, items.holding_cost * np.where(has_siblings, MOST_RELIEF, 0.99))

    def of_stores(values: Floats) -> Floats:
        return gathered(items.source, np.where(is_warehouse, np.nan, values), np.fmax)

    # With lost sales, the shortage cost stands against a whole cycle of holding.
    periods = 1 if position.backorders else items.review
    risk = 1 - of_stores(items.service_level)
    share_of_risk = np.where(is_warehouse, WAREHOUSE_RISK, 1) * np.where(items.is_drawn, 1 - WAREHOUSE_RISK, 1)
    share_of_risk *= np.where(is_warehouse, WAREHOUSE_RISK ** (_heights(items.source) - 1.0), 1)
    return position.with_items(
        holding_cost=items.holding_cost - relief,
        shortage_cost=of_stores(items.shortage_cost) + relief * periods,
        service_level=1 - risk * share_of_risk,
        capacity=np.where(is_cross_dock(items), np.inf, items.capacity),
    )


def _heights(source: Ints) -> Ints:
    """For each item, the most steps down to a store."""
    depth = depths(source)
    return np.asarray(gathered(source, depth, np.maximum).astype(int) - depth)
