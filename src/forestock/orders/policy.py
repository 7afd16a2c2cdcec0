"""One item's order: the cheapest, or the smallest that meets its service level, within its own constraints."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.orders.costs import Costs
from forestock.orders.items import Columns, packs_down, packs_up
from forestock.orders.projection import Projection, running

# What made an order differ from the need.
BOUND = ("", "pack size", "minimum order", "capacity", "shelf life", "delivery days", "budget", "supplier minimum")
FREE, PACK, MINIMUM, CAPACITY, LIFE, DAYS, BUDGET, SUPPLIER = range(len(BOUND))


@dataclass(frozen=True)
class Choice(Columns):
    need: Floats  # the order if any amount could be had
    order: Floats
    most: Floats  # that the constraints allow
    bound: Ints
    conflict: Bools  # more is needed, and not even the smallest order is allowed


def share_of(values: Floats | Ints, share: Floats | float, counted: Bools | None = None) -> Floats:
    """For each item, the least value that at least this share of its counted samples do not exceed."""
    samples = values.shape[1]
    number = samples if counted is None else counted.sum(1)
    ordered = np.sort(values if counted is None else np.where(counted, values, values.min(initial=0) - 1), 1)
    place = samples - number + np.ceil(share * number - 1e-9).astype(int) - 1
    return np.asarray(ordered[np.arange(len(values)), np.clip(place, 0, samples - 1)])


def room(costs: Costs, without: Projection, demand: Floats, arrives: Ints, risk: float) -> Floats:
    """The largest order that fits when it arrives and leaves room for the open orders behind it, at this risk."""
    capacity = costs.items.capacity.astype(np.float32)[:, None]
    if np.isinf(capacity).all():
        return costs.items.capacity
    arrived = np.arange(len(demand), dtype=np.int16)[:, None, None] >= arrives
    start = without.stock + demand - without.short + (0 if without.waste is None else without.waste)
    sold = running(np.minimum(without.short, demand) * arrived)  # of the order, by the end of each period
    fits = (capacity - start.clip(0)).clip(0)
    fits[1:] += sold[:-1]
    fits[-1] = np.where(arrived[-1], fits[-1], (capacity - without.stock[-1]).clip(0))
    arrived[-1] = True
    return -share_of(-np.where(arrived, fits, np.inf).min(0), 1 - risk).astype(float)


def choose(costs: Costs, room: Floats) -> Choice:
    items, needed = costs.items, costs.needed if costs.needed.ndim == 2 else costs.needed.max(0)
    by_service = items.service_level == items.service_level
    need: Floats = np.zeros(len(items))
    if by_service.any():
        enough = share_of(needed, np.where(by_service, items.service_level, 0), costs.counted).clip(0)
        need = packs_up(enough.astype(float), items.unit)
    if not by_service.all():
        need = np.where(by_service, need, _cheapest(costs, needed.max(1) * ~by_service))

    above = np.maximum(packs_up(need, items.pack_size), items.min_order) * (need > 0)
    below = packs_down(need, items.pack_size)
    below *= below > items.min_order - items.pack_size / 2
    order = above
    if ((above > below) & ~by_service).any():
        order = np.where(by_service | (costs(above) < costs(below)), above, below)
    bound = np.where(np.abs(order - need) < items.unit / 2, FREE, PACK)
    bound[(bound == PACK) & (need < items.min_order) & (items.min_order > items.pack_size)] = MINIMUM

    fits = packs_down(room, items.pack_size)
    sells = np.full(len(items), np.inf)
    if costs.sellable is not None:  # no pack is bought that is sure to expire unopened
        sells = packs_up(costs.sellable.max(1).astype(float), items.pack_size)
    most = np.minimum(fits, sells)
    most = np.where(most > items.min_order - items.pack_size / 2, most, 0)
    limited = most < order - items.pack_size / 2
    bound = np.where(limited, np.where(fits <= sells, CAPACITY, LIFE), bound)
    bound[(bound == FREE) & costs.perishes & (order > 0)] = LIFE
    bound[~costs.counted.any(1)] = DAYS
    return Choice(need, np.minimum(order, most), most, bound, limited & (most == 0))


def _cheapest(costs: Costs, most: Floats) -> Floats:
    """The cost is convex, so this is where its slope turns. Units are counted by bisection."""
    unit = costs.items.unit
    low, high = np.zeros(len(unit)), np.ceil(most / unit)
    while (low < high).any():
        middle = (low + high) // 2
        falling = (costs.slope((middle + 0.5) * unit) < -1e-9 * costs.items.shortage_cost) & (low < high)
        low, high = np.where(falling, middle + 1, low), np.where(falling, high, middle)
    return np.asarray(low * unit)
