"""A policy played through past periods. At each order it sees its own stock and open orders, never their arrival.

A moment is a period at whose start some item may order. Period 0 starts with the first order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, mean
from forestock.orders.arrivals import lead_times, on_delivery_days
from forestock.orders.items import NEVER, Lots, OpenOrders, Position
from forestock.orders.projection import Supply, project

Policy = Callable[[Position], Floats]
"""Gives an order for each item of a position."""


@dataclass(frozen=True)
class ReplayData:
    """What happened, the same for every policy."""

    position: Position  # the terms, the first stock, and the lead times as they really are
    demand: Floats  # periods by items
    step: int  # periods between moments
    placing: Bools  # moments by items: the item orders then
    arrives: Ints  # moments by items: the period in which that order comes

    @staticmethod
    def of(position: Position, demand: Floats, since: Ints, seed: int) -> ReplayData:
        """An item orders from the period `since` on. Lead times are drawn from its lane."""
        items = position.items
        step = int(np.gcd.reduce(items.review))
        period = np.arange(0, len(demand), step)[:, None]
        draws = np.random.default_rng(seed).random((len(period), len(items)))
        ready = period + lead_times(position.lanes, items.lane, draws)
        arrives = on_delivery_days(ready, items.delivery_days[None], position.weekdays)
        placing = (period % items.review == 0) & (period >= since)
        return ReplayData(position, demand, step, placing, arrives)

    @property
    def deliveries(self) -> Ints:
        """As `arrives`, but NEVER where the item does not order."""
        return np.where(self.placing, self.arrives, NEVER)

    @property
    def counted(self) -> Bools:
        """Periods by items. Until its first delivery, an item's stock owes nothing to the policy."""
        return np.asarray(np.arange(len(self.demand))[:, None] >= self.deliveries.min(0))


class PolicyRun:
    """One policy's shelves, and its record so far."""

    def __init__(self, data: ReplayData) -> None:
        self.data = data
        self.on_hand = data.position.items.on_hand
        self.orders = np.zeros(data.arrives.shape)  # moments by items
        # Periods by items, as in a Projection.
        self.stock = np.zeros(data.demand.shape, np.float32)
        self.short = np.zeros(data.demand.shape, np.float32)
        self.waste = np.zeros(data.demand.shape, np.float32)

    def turn(self, moment: int, policy: Policy, lanes: Floats | None = None) -> None:
        """Order, then sell until the next moment. `lanes` are the lead times as they were known then."""
        position = self._position_at(moment, self.data.position.lanes if lanes is None else lanes)
        ordering = np.flatnonzero(self.data.placing[moment])
        if len(ordering):
            self.orders[moment, ordering] = policy(position.take(ordering))
        self._sell(position, now=moment * self.data.step)

    def _position_at(self, moment: int, lanes: Floats) -> Position:
        """What a planner would know at this moment, with periods counted from it."""
        data = self.data
        now = moment * data.step
        items = data.position.items
        placed_at, item = np.nonzero(self.orders[:moment])
        quantity = self.orders[placed_at, item]
        arrives = data.arrives[placed_at, item] - now
        has_come = arrives < 0

        delivered = Lots(item, quantity, last=arrives + items.shelf_life[item] - 1)
        perishable = np.flatnonzero(items.is_perishable)
        first_stock = Lots(perishable, items.on_hand[perishable], last=items.shelf_life[perishable] - 1 - now)
        lots = delivered.take(has_come & items.is_perishable[item]) + first_stock
        orders = OpenOrders(item, quantity, placed=placed_at * data.step - now, due=np.full(len(item), np.nan))
        return replace(
            data.position,
            items=replace(items, on_hand=self.on_hand),
            lots=lots.take(lots.last >= 0),
            open=orders.take(~has_come),
            lanes=lanes,
            weekdays=np.roll(data.position.weekdays, -now),
        )

    def _sell(self, position: Position, now: int) -> None:
        """Plays the real demand and the real arrivals, from the period `now` until the next moment."""
        data = self.data
        periods = slice(now, now + data.step)
        demand = data.demand[periods, :, None]  # as the only sample
        supply = Supply.on_hand(position.items, position.lots, len(demand), samples=1)
        placed_at, item = np.nonzero((self.orders > 0) & (data.arrives >= now))
        arrives = data.arrives[placed_at, item, None] - now
        supply.add(item, self.orders[placed_at, item], arrives, position.items.shelf_life)

        played = project(demand, supply, position.backorders)
        self.stock[periods] = played.stock[..., 0]
        self.short[periods] = played.short[..., 0]
        self.waste[periods] = 0 if played.waste is None else played.waste[..., 0]
        owed = played.short[-1, :, 0] if position.backorders else 0
        self.on_hand = (played.stock[-1, :, 0] - owed).astype(float)

    def record(self) -> pl.DataFrame:
        """A row for each item, which `summary` adds up."""
        items = self.data.position.items
        counted = self.data.counted

        def total(values: Floats) -> Floats:
            return np.asarray((values * counted).sum(0, dtype=float))

        def if_priced(cost: Floats) -> Floats:
            return np.where(items.priced, cost, np.nan)

        cycles, stockouts = self._count_cycles()
        order_variance, demand_variance = self._variances()
        columns = {
            "holding_cost": if_priced(items.holding_cost * total(self.stock)),
            "shortage_cost": if_priced(items.shortage_cost * total(self.short)),
            "waste_cost": if_priced(items.waste_cost * total(self.waste)),
            "demand": total(self.data.demand),
            "missed": total(np.minimum(self.short, self.data.demand)),  # what is owed for long is missed only once
            "waste": total(self.waste),
            "stock": divide(total(self.stock), counted.sum(0), 0),
            "cycles": cycles,
            "stockouts": stockouts,
            "order_variance": order_variance,
            "demand_variance": demand_variance,
        }
        return pl.DataFrame(columns, nan_to_null=True)

    def _count_cycles(self) -> tuple[Ints, Ints]:
        """For each item, the cycles that ended within the replay, and those of them that had a stock-out."""
        items = self.data.position.items
        periods = len(self.data.demand)
        # An order's cycle runs from its arrival to that of the first later order.
        arrives = self.data.deliveries
        earliest_from_here = np.minimum.accumulate(arrives[::-1])[::-1]
        following = np.vstack([earliest_from_here[1:], np.full((1, len(items)), NEVER)])
        is_cycle = (arrives < following) & (following <= periods)

        short_periods_before = _sums_before(self.short > items.unit / 4)
        at_start = np.take_along_axis(short_periods_before, arrives.clip(0, periods), 0)
        at_end = np.take_along_axis(short_periods_before, following.clip(0, periods), 0)
        return is_cycle.sum(0), (is_cycle & (at_end > at_start)).sum(0)

    def _variances(self) -> tuple[Floats, Floats]:
        """For each item, that of its orders, and that of the demand in the review period before each."""
        data = self.data
        period = np.arange(len(data.placing)) * data.step
        last_review = (period[:, None] - data.position.items.review).clip(0)
        demand_before = _sums_before(data.demand)
        demand_since_review = demand_before[period] - np.take_along_axis(demand_before, last_review, 0)
        # The first order only makes up for the first stock.
        is_steady = data.placing & (data.placing.cumsum(0) > 1)

        def variance(values: Floats) -> Floats:
            by_item = np.where(is_steady, values, np.nan).T
            return mean((by_item - mean(by_item, keepdims=True)) ** 2)

        return variance(self.orders), variance(demand_since_review)


def _sums_before(values: Floats | Bools) -> Floats:
    """Periods by items, and one more period: the sum of all earlier ones."""
    return np.pad(values.cumsum(0), ((1, 0), (0, 0)))


def summary() -> list[pl.Expr]:
    """The figures of any group of records. A cost is null if no item has costs of its own."""

    def cost(name: str) -> pl.Expr:
        return pl.when(pl.col(name).count() > 0).then(pl.sum(name))

    figures = {
        "cost": cost("holding_cost") + cost("shortage_cost") + cost("waste_cost"),
        "holding_cost": cost("holding_cost"),
        "shortage_cost": cost("shortage_cost"),
        "fill_rate": 1 - pl.sum("missed") / pl.sum("demand"),
        "service_level": 1 - pl.sum("stockouts") / pl.sum("cycles"),
        "stock": pl.sum("stock"),
        "waste": pl.sum("waste"),
        "bullwhip": pl.when(pl.sum("demand_variance") > 0).then(pl.sum("order_variance") / pl.sum("demand_variance")),
    }
    return [figure.fill_nan(None).round(4).alias(name) for name, figure in figures.items()]
