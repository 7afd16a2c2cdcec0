"""A warehouse that cannot last until its next purchase comes keeps stock for the later order days.

Its supply is shared as if each store were to be sent all of its share now. No store gets more than that today. So a
unit is not sent to one that may never sell it, or sells it for little, while another is sure to need it next week.
"""

from dataclasses import replace

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.orders.items import packs_up
from forestock.orders.network.claims import fair_shares
from forestock.orders.network.reach import last_order_day
from forestock.orders.network.stores import Stores
from forestock.orders.projection import Supply
from forestock.orders.simulation import find_supply


def most_to_send(stores: Stores, supply: Supply, restocked: Ints) -> Floats:
    """For each store, or inf. `supply` is the warehouses', and `restocked` the period in which their purchase comes."""
    items = stores.position.items
    supplied = supply.arriving[:-1].mean(2, dtype=float).cumsum(0) - stores.by_warehouse(stores.sent_before)
    tightest = _tightest_period(stores, supply, supplied, restocked)
    stock = supplied[tightest, np.arange(len(tightest))].clip(0)
    order_day = last_order_day(items, tightest[stores.warehouse])
    has_later_day = stores.by_warehouse((order_day > 0) * 1.0) > 0
    no_limit = np.full(len(items), np.inf)
    if not has_later_day.any():
        return no_limit

    demand = stores.demand_until(order_day[:, None] + stores.reach)
    needed = demand - _own_cover(stores, order_day) - stores.buffer
    claims = stores.claims.needing(needed, demand.mean(1).clip(0) + items.unit)
    nothing = np.zeros(len(items))
    is_short = has_later_day & (stores.by_warehouse(claims.units_worth(nothing).clip(0)) > stock)
    if not is_short.any():
        return no_limit
    shares = packs_up(
        fair_shares(claims, stores.warehouse, stock, nothing, no_limit) - items.unit / 100, items.pack_size
    )
    return np.where(is_short[stores.warehouse], np.maximum(shares, items.min_order * (shares > 0)), no_limit)


def _tightest_period(stores: Stores, supply: Supply, supplied: Floats, restocked: Ints) -> Ints:
    """For each warehouse, the order day before its purchase comes on which its supply is farthest behind."""
    period = np.arange(len(supplied))[:, None]
    served_until = last_order_day(stores.position.items, period) + np.rint(stores.reach.mean(1)).astype(int)
    behind = stores.by_warehouse(stores.mean_until(served_until).T).T - supplied
    can_wait = (period < restocked) & (period > 0)
    if supply.expiring is not None:  # nothing is kept past its date
        expiring = supply.expiring[:-1].mean(2)
        can_wait &= expiring.cumsum(0) - expiring <= 0
    return np.asarray(np.where(can_wait, behind, -np.inf).argmax(0))


def _own_cover(stores: Stores, order_day: Ints) -> Floats:
    """Stores by samples: the demand that the warehouse need not or cannot supply."""
    position = stores.position
    periods = len(stores.demand)
    earlier = replace(position, open=position.open.take(position.open.placed != 0))
    until = (order_day + stores.reach.max(1)).clip(1, periods)
    is_in_time = np.arange(periods)[:, None] < until
    own = (find_supply(earlier, periods).arriving[:-1].mean(2) * is_in_time).sum(0)[:, None]
    if not position.backorders:  # what is missing before a shipment can come is lost
        own = np.maximum(own, stores.demand_until(stores.cycle.arrives) * position.items.sells[:, None])
    return np.asarray(own + stores.sent_before[:, None], np.float32)
