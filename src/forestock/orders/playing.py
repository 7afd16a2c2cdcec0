"""A policy played through a stretch of periods: past ones in a replay, and expected ones in a schedule.

At each order it sees its own stock and open orders, never their arrival. A moment is a period at whose start some item
may order. Period 0 starts with the first order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.arrivals import draw_open_arrivals, lead_times, on_delivery_days
from forestock.orders.fills import shares_played
from forestock.orders.items import NEVER, Lots, OpenOrders, Position, packs_down
from forestock.orders.network.lots import dated_lots, has_dates, lots_sent, with_time_to_travel
from forestock.orders.network.tree import gathered, layers, trees_of
from forestock.orders.policy import sample_quantile
from forestock.orders.projection import Supply, project
from forestock.orders.transfers import Transfers

Policy = Callable[[Position], Floats]
"""Gives an order for each item of a position."""
LanesAt = Callable[[int], Floats]
TransferPolicy = Callable[[Position], Transfers]


@dataclass(frozen=True)
class Script:
    """What happens, the same for every policy."""

    position: Position  # the terms, the first stock and open orders, and the lead times as they really are
    demand: Floats  # periods by items
    step: int  # periods between moments
    since: Ints  # for each item, the period from which it orders
    arrives: Ints  # moments by items: the period in which an order of that moment comes
    shares: Floats  # moments by items: how much of it does

    @staticmethod
    def of(
        position: Position, demand: Floats, since: Ints, seed: int | None, lanes_at: LanesAt | None = None
    ) -> Script:
        """Lead times are drawn from each item's lane, as it was in that period. Without a seed, they are the usual."""
        items = position.items
        step = int(np.gcd.reduce(items.review))
        period = np.arange(0, len(demand), step)[:, None]
        draws = 0.5 if seed is None else np.random.default_rng(seed).random((len(period), len(items)))
        ready = period + lead_times(position.lanes, items.lane, draws)
        if lanes_at is not None:
            for moment, own_draws in enumerate(np.broadcast_to(draws, ready.shape)):
                ready[moment] = moment * step + lead_times(lanes_at(moment * step), items.lane, own_draws)
        arrives = on_delivery_days(ready, items.delivery_days[None], position.weekdays)
        since = gathered(items.source, np.where(items.sells, since, NEVER), np.minimum).astype(int)
        return Script(
            position, demand * items.sells, step, since, arrives, shares_played(items.fill, len(period), seed)
        )

    @property
    def periods(self) -> Ints:
        """Of the moments."""
        return np.arange(len(self.arrives)) * self.step

    @property
    def placing(self) -> Bools:
        """Moments by items: the item orders then."""
        return self.is_placing(self.periods[:, None])

    def is_placing(self, period: Ints | int) -> Bools:
        return np.asarray((period % self.position.items.review == 0) & (period >= self.since))


@dataclass(frozen=True)
class UnderWay(OpenOrders):
    """With what only the script knows. Periods are the script's."""

    arrives: Ints
    last: Ints  # period in which it can be sold


class PolicyRun:
    """One policy's shelves, and its record so far."""

    def __init__(self, script: Script) -> None:
        self.script = script
        position = script.position
        self.on_hand = position.items.on_hand.astype(float)
        self.fill = position.items.fill  # as a planner knows it
        self.orders = np.zeros(script.arrives.shape)  # moments by items
        self.moved_in = np.zeros(len(self.on_hand))  # by transfers, in all
        # Periods by items, as in a Projection.
        self.stock = np.zeros(script.demand.shape, np.float32)
        self.short = np.zeros(script.demand.shape, np.float32)
        self.waste = np.zeros(script.demand.shape, np.float32)

        self._has_dates = has_dates(position)
        self._lots = dated_lots(position)  # at their original size
        orders = position.open
        arrives = sample_quantile(draw_open_arrivals(position), 0.5).astype(int) if len(orders) else orders.placed
        last = arrives + position.items.shelf_life[orders.item] - 1
        self.first_open = UnderWay(orders.item, orders.quantity, orders.placed, orders.due, arrives, last)
        self._under_way = self.first_open

    def turn(
        self, moment: int, policy: Policy, lanes: Floats | None = None, transfer: TransferPolicy | None = None
    ) -> None:
        """Order, then sell until the next moment. `lanes` are the lead times as they were known then."""
        now = moment * self.script.step
        is_placing = self.script.is_placing(now)
        # A tree is planned whole, even if only a part of it orders.
        rows = trees_of(self.script.position.items.source, np.flatnonzero(is_placing))
        rows = rows[now >= self.script.since[rows]]
        orders = np.zeros(len(is_placing))
        if len(rows):
            if transfer is not None:
                self._move(transfer(self.position_at(now, lanes).take(rows)), rows, now)
            orders[rows] = policy(self.position_at(now, lanes).take(rows))
        self._place(orders * is_placing, moment)
        self._sell(now)

    def position_at(self, now: int, lanes: Floats | None = None) -> Position:
        """What a planner would know at the start of this period, with periods counted from it."""
        position = self.script.position
        orders = self._under_way
        return replace(
            position.with_items(on_hand=self.on_hand, fill=self.fill, wait=-now % position.items.review),
            lots=replace(self._lots, last=self._lots.last - now),
            open=OpenOrders(orders.item, orders.quantity, placed=orders.placed - now, due=orders.due - now),
            lanes=position.lanes if lanes is None else lanes,
            weekdays=np.roll(position.weekdays, -now),
        )

    def _move(self, transfers: Transfers, rows: Ints, now: int) -> None:
        """`transfers` are among these items."""
        giver, taker = rows[transfers.giver], rows[transfers.item]
        arrives = now + self.script.position.items.transfer_time[taker]
        self.on_hand = self.on_hand - np.bincount(giver, transfers.quantity, len(self.on_hand))
        self.moved_in += np.bincount(taker, transfers.quantity, len(self.on_hand))
        placed = np.full(len(taker), now - 1)  # it takes nothing from today's stock of a warehouse
        self._under_way += UnderWay(taker, transfers.quantity, placed, arrives * 1.0, arrives, now + transfers.last)

    def _place(self, orders: Floats, moment: int) -> None:
        """From the top, since a warehouse may send on what comes today."""
        script = self.script
        items = script.position.items
        now = moment * script.step
        arrives = script.arrives[moment]
        for depth, layer in enumerate(layers(items.source)):
            if depth:
                sent = self._send(layer, orders, now)
                orders[layer] = sent.totals(len(items))[layer]
            else:
                item = layer[orders[layer] > 0]
                sent = Lots(item, orders[item], np.full(len(item), NEVER))
            last = np.minimum(now + sent.last, arrives[sent.item] + items.shelf_life[sent.item] - 1)
            no_dates = np.full(len(sent), np.nan)
            placed = np.full(len(sent), now)
            self._under_way += UnderWay(sent.item, sent.quantity, placed, no_dates, arrives[sent.item], last)
        self.orders[moment] = orders

    def _send(self, stores: Ints, orders: Floats, now: int) -> Lots:
        """Takes these stores' orders from their warehouses. Where more is ordered than is there, all get less."""
        items = self.script.position.items
        warehouse = items.source[stores]
        under_way = self._under_way
        is_sending = np.bincount(warehouse, minlength=len(items)) > 0
        has_come = (under_way.arrives == now) & is_sending[under_way.item]
        self.on_hand = self.on_hand + self._receive(has_come).totals(len(items))
        if now == 0:  # orders that were placed earlier on the first day have not left yet
            earlier = self.first_open.take((self.first_open.placed == 0) & np.isin(self.first_open.item, stores))
            self.on_hand -= np.minimum(
                np.bincount(items.source[earlier.item], earlier.quantity, len(items)), self.on_hand.clip(0)
            )
        if len(self._lots):
            too_old = (self.on_hand - with_time_to_travel(self.position_at(now)).items.on_hand) * is_sending
            self.waste[now] += too_old
            self.on_hand -= too_old

        asked = np.bincount(warehouse, orders[stores], len(items))
        share = divide(self.on_hand.clip(0) + 1e-6, asked, 1)[warehouse]
        cut = packs_down(orders[stores] * share, items.pack_size[stores])
        cut *= cut > items.min_order[stores] - items.pack_size[stores] / 2
        sent = np.zeros(len(items))
        sent[stores] = np.where(share < 1, cut, orders[stores])

        item = np.flatnonzero(sent)
        lots = Lots(item, sent[item], np.full(len(item), NEVER))
        if len(self._lots):
            lots = lots_sent(self.position_at(now), sent, pace=sent)
        self.on_hand -= np.bincount(warehouse, sent[stores], len(items))
        return lots

    def _receive(self, has_come: Bools) -> UnderWay:
        """These orders are no longer under way. The caller adds them to the stock."""
        delivered = self._under_way.take(has_come)
        self._under_way = self._under_way.take(~has_come)
        share = self.script.shares[delivered.placed.clip(0) // self.script.step, delivered.item]
        is_short = (share < 1) & np.isnan(delivered.due)  # a transfer has a date, and comes whole
        short = packs_down(delivered.quantity * share, self.script.position.items.unit[delivered.item])
        delivered = replace(delivered, quantity=np.where(is_short, short, delivered.quantity))
        self._lots += Lots(delivered.item, delivered.quantity, delivered.last).take(self._has_dates[delivered.item])
        return delivered

    def _sell(self, now: int) -> None:
        """Plays the script's demand and arrivals, from the period `now` until the next moment."""
        script = self.script
        position = self.position_at(now)
        periods = slice(now, now + script.step)
        demand = script.demand[periods, :, None]  # as the only sample
        supply = Supply.on_hand(position.items, position.lots, len(demand), samples=1)
        coming = self._receive(self._under_way.arrives < periods.stop)
        supply.add(coming.item, coming.quantity, coming.arrives[:, None] - now, coming.last + 1 - coming.arrives)

        played = project(demand, supply, position.backorders)
        self.stock[periods] = played.stock[..., 0]
        self.short[periods] = played.short[..., 0]
        self.waste[periods] += 0 if played.waste is None else played.waste[..., 0]
        owed = played.short[-1, :, 0] if position.backorders else 0
        self.on_hand = (played.stock[-1, :, 0] - owed).astype(float)
        self._lots = self._lots.take(self._lots.last >= periods.stop)


def from_the_stores_up(rule: Policy) -> Policy:
    """For a rule that looks at one item at a time: a warehouse orders once its stores' orders are off its stock."""

    def policy(position: Position) -> Floats:
        items = position.items
        orders = rule(position)
        for stores in layers(items.source)[:0:-1]:
            drawn = np.bincount(items.source[stores], orders[stores] * (items.wait[stores] == 0), len(items))
            position = position.with_items(on_hand=position.items.on_hand - drawn)
            orders = rule(position)
        return orders

    return policy
