"""What stores will draw from their warehouses: their later orders, played on their joint paths of demand.

On a later order day, a store orders up to a level, in its packs. The level is the demand until its next delivery that
is exceeded with just the risk that it aims at. Until today's purchase comes, the warehouse sends what it has. From then
on it sends all that is asked, since that is what the purchase is to be measured against.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, divide
from forestock.orders.arrivals import SAMPLES, Cycle, even_draws
from forestock.orders.network.lots import usual_lead_times
from forestock.orders.network.reach import last_order_day
from forestock.orders.network.stores import Stores
from forestock.orders.projection import RunningStock, Supply
from forestock.orders.simulation import find_supply

BUFFER_STREAM = 8


@dataclass(frozen=True)
class Draws:
    """The first two are periods by warehouses by samples."""

    asked: Floats
    newly_asked: Floats  # less what was asked for before and not sent; negative where those sales have been lost
    buffer: Floats  # warehouses by samples: what the stores can go without in the cycle before a customer does
    most_asked: Floats  # for each warehouse, on one order day


@dataclass(frozen=True)
class Levels:
    """What each store goes by on one order day."""

    demand: Floats  # by sorted samples: until its next delivery
    level: Floats  # by 1: of its stock and open orders together
    most: Floats  # by 1: the largest order, which is that for an empty shelf
    slack: Floats  # by 1: a smaller gap to the level is not worth a pack


def play_draws(stores: Stores, supply: Supply, cycle: Cycle, asked_today: Floats, sent_today: Floats) -> Draws:
    """`supply` and `cycle` are the warehouses'. The last two have a value for each store."""
    items = stores.position.items
    warehouse = stores.warehouse
    periods = len(supply.arriving) - 1
    held = RunningStock(supply, most_owed=None)
    shelves = _open_shelves(stores, sent_today)
    trip = usual_lead_times(stores.position)

    asked = np.zeros((periods, *cycle.arrives.shape), np.float32)
    newly_asked = asked.copy()
    unmet = np.zeros((len(items), SAMPLES), np.float32)
    drawn_in_cycle = unmet.copy()
    # After each store's last order in the cycle: its stock and open orders, and the sorted demand that those must meet.
    covered = unmet.copy()
    to_cover = unmet.copy()
    most_asked = np.zeros(len(items))
    last_in_cycle = last_order_day(items, np.median(cycle.following, 1).astype(int)[warehouse] - 1)

    for period in range(periods):
        drawn = np.zeros(cycle.arrives.shape, np.float32)
        is_ordering = last_order_day(items, np.array(period)) == period
        if period == 0:
            asked[0] = newly_asked[0] = stores.by_warehouse(asked_today + stores.sent_before)[:, None]
            drawn += stores.by_warehouse(sent_today + stores.sent_before)[:, None]
            unmet += (asked_today - sent_today)[:, None]
        elif is_ordering.any():
            levels = _find_levels(stores, period)
            position = shelves.position()
            wanted = _order_up_to(stores, levels, position) * is_ordering[:, None]
            asked[period] = stores.by_warehouse(wanted)
            newly_asked[period] = asked[period] - stores.by_warehouse(unmet * is_ordering[:, None])

            is_restocked = period >= cycle.arrives
            available = (held.balance + supply.arriving[period]).clip(0)
            drawn = np.where(is_restocked, asked[period], np.minimum(asked[period], available))
            sent = wanted * divide(drawn, asked[period], 0)[warehouse]
            unmet[is_ordering] = (wanted - sent)[is_ordering]
            shelves.expect(sent, period + trip, stores.life)

            drawn_in_cycle += wanted * (is_restocked & (period < cycle.following))[warehouse]
            is_last = last_in_cycle == period
            if is_last.any():
                covered[is_last] = np.maximum(position + wanted, levels.level)[is_last]
                to_cover[is_last] = levels.demand[is_last]
            most_asked = np.maximum(most_asked, np.where(is_ordering, levels.most[:, 0], 0))
        held.run(period, drawn)
        shelves.run(period, stores.demand[period])

    buffer = _find_buffer(stores, covered, to_cover, drawn_in_cycle)
    return Draws(asked, newly_asked, buffer, stores.by_warehouse(np.maximum(most_asked, asked_today)))


def _open_shelves(stores: Stores, sent_today: Floats) -> RunningStock:
    supply = find_supply(stores.position, len(stores.demand))
    item = np.flatnonzero(sent_today)
    supply.add(item, sent_today[item], stores.cycle.arrives[item], stores.life[item])
    return RunningStock(supply, None if stores.position.backorders else stores.most_owed)


def _find_levels(stores: Stores, period: int) -> Levels:
    position = stores.position
    items = position.items
    demand = stores.demand_until(period + stores.reach) - stores.demand_before[period] - stores.buffer
    demand.sort(1)
    place = np.ceil((1 - stores.claims.aim) * SAMPLES - 1e-6).astype(int) - 1
    level = demand[np.arange(len(items)), place.clip(0, SAMPLES - 1)]

    start = stores.mean_before[period]
    before_arrival = stores.mean_until(period + usual_lead_times(position)) - start
    in_all = stores.mean_until(period + np.rint(stores.reach.mean(1)).astype(int)) - start
    most = np.full(len(items), np.inf)
    if not position.backorders:
        # Sales that are lost before the order comes are not made up. Safety stock grows with the root of demand.
        in_cycle = (in_all - before_arrival).clip(0)
        most = in_cycle + (level - in_all).clip(0) * np.sqrt(divide(in_cycle, in_all, 1)) + stores.most_owed
    most = np.minimum(most, items.capacity)
    level = np.minimum(level, items.capacity + before_arrival)

    safety = (level - demand[:, SAMPLES // 2]).clip(0)
    slack = np.where(items.has_service_level, 0, np.minimum(items.min_order / 2, safety)).clip(items.unit / 2)
    return Levels(demand, *(values.astype(np.float32)[:, None] for values in (level, most, slack)))


def _order_up_to(stores: Stores, levels: Levels, position: Floats) -> Floats:
    """Stores by samples."""
    items = stores.position.items
    pack = items.pack_size.astype(np.float32)[:, None]
    gap = np.minimum(levels.level - position, levels.most)
    wanted: Floats = np.ceil((gap - np.minimum(levels.slack, pack / 2)) / pack) * pack
    np.maximum(wanted, items.min_order.astype(np.float32)[:, None], out=wanted)
    wanted *= gap > levels.slack
    return wanted


def _find_buffer(stores: Stores, covered: Floats, to_cover: Floats, drawn: Floats) -> Floats:
    """Warehouses by samples: the shortage at which the stores start to lose sales.

    A shortage is shared so that the stores run the same risk, and each sample draws the risk that comes true. The
    buffer is what the stores can give up before they run that risk, in whole packs.
    """
    claims = stores.claims
    # The draws pair evenly with how much is drawn in all.
    rank = stores.by_warehouse(drawn).argsort(1, kind="stable").argsort(1)
    chance = even_draws(np.array([BUFFER_STREAM]))[0].astype(np.float32)[rank]
    # A store to which a sale is worth less gives up its stock sooner.
    most_saved = np.zeros(len(chance))
    np.maximum.at(most_saved, stores.warehouse, claims.saving)
    rise = (1 - claims.aim) * most_saved[stores.warehouse] / claims.saving
    risk: Floats = claims.aim[:, None] + chance[stores.warehouse] * rise[:, None]

    place = ((1 - risk) * SAMPLES).astype(int).clip(0, SAMPLES - 1)
    spare = (covered - np.take_along_axis(to_cover, place, 1)).clip(0)
    pack = stores.position.items.pack_size.astype(np.float32)[:, None]
    given_up = np.where(risk > 1, np.inf, np.floor(spare / pack + 1e-3) * pack)
    # What a store holds already cannot go to another. An only store bears the whole shortage anyway.
    has_siblings = np.bincount(stores.warehouse)[stores.warehouse] > 1
    given_up[has_siblings] = np.minimum(given_up, drawn)[has_siblings]
    return stores.by_warehouse(given_up).astype(np.float32)
