"""Moves between stores: from those with a surplus or with stock that will expire, to those that will run out.

Each store offers its stock in steps of rising cost, and bids for more in steps of falling worth. For each product, the
best offers go to the best bids for as long as the bid pays for the offer and the move.
"""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats, Ints, divide
from forestock.demand.distribution import Forecast
from forestock.orders.arrivals import LATEST_PERIOD, SAMPLES, draw_cycles
from forestock.orders.batches import simulate_in_batches
from forestock.orders.costs import LONGEST_STAY
from forestock.orders.expiry import expected_expiry
from forestock.orders.items import NEVER, YESTERDAY, Amounts, Columns, Items, OpenOrders, Position, packs_down
from forestock.orders.matching import match_in_order
from forestock.orders.network.lots import dated_lots, lots_in_stock
from forestock.orders.policy import sample_quantile
from forestock.orders.projection import Projection, accumulate, period_axis
from forestock.orders.simulation import Deliveries, StockSimulation

# The steps end at these quantiles of what a store can spare, or will lack.
LEVELS = np.array([0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99])
SURPLUS_STEPS = np.array([0.25, 0.5, 0.75])  # shares of what is sure to be spare


@dataclass(frozen=True)
class Transfers(Amounts):
    """`item` is the store that gets the quantity."""

    giver: Ints
    last: Ints  # period in which the oldest of it can be sold
    gain: Floats  # expected, after the cost of the move


NO_TRANSFERS = Transfers(np.zeros(0, int), np.zeros(0), np.zeros(0, int), np.zeros(0, int), np.zeros(0))


@dataclass(frozen=True)
class Ladder(Columns):
    """Items by steps."""

    units: Floats  # up to the end of each step
    gain: Floats  # of the store, for each unit within it


def may_transfer(items: Items) -> Ints:
    """The stores that may give or take. What a warehouse holds, it sends as orders."""
    return np.flatnonzero(~items.is_warehouse & ~np.isnan(items.transfer_cost))


def find_transfers(position: Position, forecast: Forecast, orders: Floats, next_delivery: Ints) -> Transfers:
    """Among stores that may all transfer. The last two are today's plan without any transfers."""
    items = position.items
    lots = lots_in_stock(position)
    oldest = np.full(len(items), NEVER)
    np.minimum.at(oldest, lots.item, lots.last)
    # The oldest goes first, so a store whose oldest lot would expire on the way gives nothing.
    may_give = oldest >= items.transfer_time
    expiring = expected_expiry(position, forecast.mean[items.series]) * may_give
    # What is moved so as not to expire must be sold by its date.
    sell_by = np.full(items.product.max() + 1, LATEST_PERIOD)
    np.minimum.at(sell_by, items.product[expiring > 0], oldest[expiring > 0])

    def find_ladders(simulation: StockSimulation, rows: Ints) -> tuple[Ladder, Ladder]:
        bids = _find_bids(simulation, orders[rows], sell_by[items.product[rows]])
        return _find_offers(simulation, expiring[rows]), bids

    # A store whose warehouse is empty waits longer than its terms say.
    delay = next_delivery - sample_quantile(draw_cycles(position).following, 0.5)
    deliveries = Deliveries(items.shelf_life, (delay.clip(0) // items.review).astype(np.int16)[:, None])
    done = simulate_in_batches(position, forecast, find_ladders, deliveries)
    offers = done.join(lambda ladders: ladders[0])
    offers = replace(offers, units=offers.units * may_give[:, None])
    moves = _match(items, offers, done.join(lambda ladders: ladders[1]))
    return replace(moves, last=oldest[moves.giver])


def after_transfers(position: Position, transfers: Transfers) -> Position:
    """The units have left their givers, oldest first, and are open orders of their takers."""
    items = position.items
    due = items.transfer_time[transfers.item].astype(float)
    coming = OpenOrders(transfers.item, transfers.quantity, np.full(len(transfers), YESTERDAY), due)
    position = replace(position, lots=dated_lots(position), open=position.open + coming)
    return position.with_items(on_hand=items.on_hand - np.bincount(transfers.giver, transfers.quantity, len(items)))


def _find_offers(simulation: StockSimulation, expiring: Floats) -> Ladder:
    """A store can spare what it would have left until its next delivery, even without today's order."""
    items = simulation.position.items
    without = simulation.without
    left = without.stock if without.waste is None else without.stock + accumulate(without.waste.copy())
    is_before_next = period_axis(0, simulation.periods) < simulation.cycle.following
    spare = np.where(is_before_next, left, np.inf).min(0).clip(expiring[:, None], items.on_hand.clip(0)[:, None])

    units = _quantiles(spare)
    units = np.sort(np.column_stack([expiring, units[:, :1] * SURPLUS_STEPS, units]))
    # Under a service level, it gives no more than leaves it at that level.
    keeps_level = sample_quantile(spare, np.where(items.has_service_level, 1 - items.service_level, 1))
    units = packs_down(np.minimum(units, keeps_level[:, None]), items.unit[:, None])

    middle = _middles(units)
    risk = (spare[:, None] < middle[..., None]).mean(2)
    # A unit that leaves is not held until the store would have needed it.
    rate = simulation.mean_demand.mean(1, keepdims=True)
    stay = divide((spare.mean(1, keepdims=True) - middle).clip(0), rate, np.inf)
    stay = np.minimum(stay, LONGEST_STAY * items.review[:, None])
    held = np.where(items.priced, items.holding_cost, 0)[:, None] * stay
    saved = np.where(middle < expiring[:, None], items.waste_cost[:, None], held)
    return Ladder(units, saved - items.shortage_cost[:, None] * risk)


def _find_bids(simulation: StockSimulation, order: Floats, sell_by: Ints) -> Ladder:
    """First for the sales that today's order cannot save. Then, for nothing, to take the place of that order."""
    items = simulation.position.items
    period = period_axis(0, simulation.periods)
    can_help = (period >= items.transfer_time[:, None]) & (period <= sell_by[:, None])
    can_help = can_help & (period < simulation.cycle.following)

    def lacking(projection: Projection) -> Floats:
        short = projection.short * can_help
        return np.asarray(short.max(0) if simulation.owes else short.sum(0))

    with_order = lacking(simulation.with_order(order))
    units = packs_down(_quantiles(with_order), items.unit[:, None])
    risk = (with_order[:, None] > _middles(units)[..., None]).mean(2)
    gain = items.shortage_cost[:, None] * risk - (items.holding_cost * items.review)[:, None] * (1 - risk)
    units = np.maximum.accumulate(units * (gain > 0), axis=1)

    usually_lacking = packs_down(np.median(lacking(simulation.without), 1), items.unit)
    in_all = np.maximum(units[:, -1], np.minimum(usually_lacking, units[:, -1] + order))
    gain = np.column_stack([gain, np.zeros(len(items))]) - items.transfer_cost[:, None]
    return Ladder(np.column_stack([units, in_all]), gain)


def _quantiles(samples: Floats) -> Floats:
    """Items by LEVELS."""
    return np.sort(samples, 1)[:, (LEVELS * SAMPLES).astype(int)].astype(float)


def _middles(units: Floats) -> Floats:
    return np.asarray(units - np.diff(units, prepend=0) / 2)


def _match(items: Items, offers: Ladder, bids: Ladder) -> Transfers:
    def best_first(ladder: Ladder) -> tuple[Ints, Floats, Floats]:
        """The item, units and gain of each step."""
        units = np.diff(ladder.units, prepend=0)
        item, step = np.nonzero(units > 0)
        order = np.lexsort((-ladder.gain[item, step], items.product[item]))
        return item[order], units[item, step][order], ladder.gain[item, step][order]

    giver, offered, giver_gain = best_first(offers)
    taker, wanted, taker_gain = best_first(bids)
    offer, bid, quantity = match_in_order(items.product[giver], offered, items.product[taker], wanted)
    gain = giver_gain[offer] + taker_gain[bid]
    quantity = quantity * ((gain > 1e-9) & (giver[offer] != taker[bid]))
    taken = np.bincount(taker[bid], quantity, len(items))
    gain_of_unit = divide(np.bincount(taker[bid], quantity * gain, len(items)), taken, 0)
    net = taken - np.bincount(giver[offer], quantity, len(items))

    # The same amounts are moved in few trips if the largest givers serve the largest takers.
    largest_first = np.lexsort((-np.abs(net), items.product))
    givers, takers = largest_first[net[largest_first] < 0], largest_first[net[largest_first] > 0]
    offer, bid, quantity = match_in_order(items.product[givers], -net[givers], items.product[takers], net[takers])
    quantity = packs_down(quantity, np.maximum(items.unit[givers[offer]], items.unit[takers[bid]]))
    moves = Transfers(
        takers[bid], quantity, givers[offer], np.full(len(bid), NEVER), quantity * gain_of_unit[takers[bid]]
    )
    return moves.take(quantity > 0)
