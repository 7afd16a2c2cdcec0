"""How far ahead a tree is simulated. A warehouse's order serves its stores' later orders, which look further."""

import numpy as np

from forestock.arrays import Ints
from forestock.orders.arrivals import periods_to_cover
from forestock.orders.batches import periods_to_project
from forestock.orders.items import Items, Position
from forestock.orders.network.tree import layers, roots


def last_order_day(items: Items, period: Ints) -> Ints:
    """Each item's latest up to this period, or its first if there is none. Items are the last axis."""
    return np.asarray(items.wait + (period - items.wait).clip(0) // items.review * items.review)


def next_order_day(items: Items, period: Ints) -> Ints:
    """Each item's first from this period on. Items are the last axis."""
    return last_order_day(items, period + items.review - 1)


def periods_of_trees(position: Position) -> Ints:
    """Items by depths: the periods of demand that each layer of the item's tree needs, and 0 below its last."""
    items = position.items
    root = roots(items.source)
    by_depth = layers(items.source)
    cover = periods_to_cover(position) - items.wait
    own = periods_to_project(position)
    periods = np.zeros((len(items), len(by_depth)), int)
    for depth, layer in enumerate(by_depth):
        needed = own.copy()
        if depth:
            above = periods[root[layer], depth - 1]
            until_served = last_order_day(items.take(layer), above - 1) + cover[layer]
            needed[layer] = np.maximum.reduce([own[layer], above, until_served])
        for stores in by_depth[depth + 1 : depth + 2]:
            # A warehouse's cycle lasts until the stores next draw.
            warehouse = items.source[stores]
            next_draw = np.full(len(items), np.iinfo(int).max)
            np.minimum.at(next_draw, warehouse, next_order_day(items.take(stores), own[warehouse]))
            needed[warehouse] = np.maximum(needed, next_draw)[warehouse]
        np.maximum.at(periods[:, depth], root[layer], needed[layer])
    return np.asarray(periods[root])
