"""A warehouse sends its oldest lots first. They keep their dates, so a store has less time to sell them."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.orders.arrivals import lead_times
from forestock.orders.items import NEVER, Lots, Position
from forestock.orders.matching import match_in_order, sums_before
from forestock.orders.network.tree import gathered, layers

DATED = NEVER // 2  # the shelf life of goods that have none, but come in lots with a date


def has_dates(position: Position) -> Bools:
    """The items whose stock can expire, or that draw on one whose stock can."""
    items = position.items
    is_dated = items.is_perishable | (np.bincount(position.lots.item, minlength=len(items)) > 0)
    for stores in layers(items.source)[1:]:
        is_dated[stores] |= is_dated[items.source[stores]]
    return is_dated


def lots_in_stock(position: Position) -> Lots:
    """All that is on hand, by item and oldest first. What has no date is fresh."""
    items = position.items
    on_hand = items.on_hand.clip(0)
    undated = on_hand - position.lots.totals(len(items))
    lots = position.lots + Lots(np.arange(len(items)), undated.clip(0), items.shelf_life - 1)
    lots = lots.take(np.lexsort((lots.last, lots.item)))
    # Where lots have their original size, what has been sold comes off the oldest.
    sold = (-undated).clip(0)[lots.item]
    left = np.minimum(sums_before(lots.item, lots.quantity) + lots.quantity - sold, lots.quantity)
    return replace(lots, quantity=left).take(left > 0)


def dated_lots(position: Position) -> Lots:
    """The same for the items that have dates. Whatever then leaves their stock comes off the oldest."""
    lots = lots_in_stock(position)
    return lots.take(has_dates(position)[lots.item])


def lots_sent(position: Position, sent: Floats, pace: Floats) -> Lots:
    """The lots that make up each store's shipment. The oldest go to the stores with the highest `pace` of sales."""
    items = position.items
    stores = np.flatnonzero(items.is_drawn & (sent > 0))
    stores = stores[np.lexsort((-pace[stores], items.source[stores]))]
    warehouses = np.unique(items.source[stores])
    stock = lots_in_stock(position)
    stock = stock.take(np.isin(stock.item, warehouses) & (stock.last >= _shortest_trips(position)[stock.item]))
    # Whatever is sent beyond the stock has come today.
    come_today = np.bincount(items.source[stores], sent[stores], len(items))[warehouses]
    stock += Lots(warehouses, come_today, items.shelf_life[warehouses] - 1)
    stock = stock.take(np.argsort(stock.item, kind="stable"))
    lot, store, quantity = match_in_order(stock.item, stock.quantity, items.source[stores], sent[stores])
    return Lots(stores[store], quantity, stock.last[lot])


def life_on_arrival(position: Position, rate: Floats) -> Ints:
    """For each item, the periods in which today's order can be sold. `rate` is each item's own demand in a period.

    A store counts on the lot in the middle of what its warehouse usually sends.
    """
    items = position.items
    if not len(position.lots) and not items.is_perishable.any():
        return items.shelf_life
    flow = gathered(items.source, rate * items.sells)
    usual = lots_sent(position, (flow * items.review).clip(items.unit), flow)
    warehouse = items.source[usual.item]
    usual = replace(usual, item=warehouse).take(np.lexsort((usual.last, warehouse)))
    is_in_first_half = sums_before(usual.item, usual.quantity) <= usual.totals(len(items))[usual.item] / 2
    last = np.zeros(len(items), int)
    np.maximum.at(last, usual.item[is_in_first_half], usual.last[is_in_first_half])

    life = last[items.source] + 1 - usual_lead_times(position)
    return np.where(items.is_drawn & (life < DATED // 2), np.minimum(life, items.shelf_life), items.shelf_life)


def with_time_to_travel(position: Position) -> Position:
    """A warehouse's goods count as expired once they can no longer reach a store in time."""
    items = position.items
    trip = _shortest_trips(position)
    is_dated = has_dates(position)
    gets_dated_lots = items.is_drawn & is_dated[items.source]
    shelf_life = np.where(gets_dated_lots, DATED, NEVER)
    shelf_life = np.where(items.is_perishable, (items.shelf_life - trip).clip(1), shelf_life)

    stock = lots_in_stock(position)
    stock = replace(stock, last=stock.last - trip[stock.item]).take(is_dated[stock.item])
    too_old = stock.take(stock.last < 0).totals(len(items))
    position = position.with_items(on_hand=items.on_hand - too_old, shelf_life=shelf_life)
    return replace(position, lots=stock.take((stock.last >= 0) & (stock.last < DATED // 2)))


def usual_lead_times(position: Position) -> Ints:
    return lead_times(position.lanes, position.items.lane, 0.5)


def _shortest_trips(position: Position) -> Ints:
    """For each warehouse, the usual lead time to its nearest store, or 0 if it sells. For other items it is 0."""
    items = position.items
    trip = np.where(items.sells, 0, NEVER)
    np.minimum.at(trip, items.source[items.is_drawn], usual_lead_times(position)[items.is_drawn])
    return np.where(items.is_warehouse, trip, 0)
