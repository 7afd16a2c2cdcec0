"""A policy played through past periods. At each order it sees its own stock and open orders, never their arrival."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, mean
from forestock.orders.arrivals import lead_times, on_delivery_days
from forestock.orders.items import NEVER, Lots, OpenOrders, Position
from forestock.orders.projection import Supply, project

Policy = Callable[[Position], Floats]


@dataclass(frozen=True)
class ReplayData:
    """What happened, the same for every policy. Period 0 starts with the first order."""

    position: Position  # the terms, the first stock, and the lead times as they really are
    demand: Floats  # periods by items
    step: int  # periods between the moments at which any item orders
    placing: Bools  # moments by items
    arrives: Ints

    @staticmethod
    def of(position: Position, demand: Floats, since: Ints, seed: int) -> "ReplayData":
        """An item orders from the period `since` on. Lead times are drawn from its lane."""
        items = position.items
        step = int(np.gcd.reduce(items.review))
        moments = np.arange(0, len(demand), step)[:, None]
        draws = np.random.default_rng(seed).random((len(moments), len(items)))
        ready = moments + lead_times(position.lanes, items.lane, draws)
        arrives = on_delivery_days(ready, items.delivery_days[None], position.weekdays)
        return ReplayData(position, demand, step, (moments % items.review == 0) & (moments >= since), arrives)

    @property
    def counted(self) -> Bools:
        """Periods by items. Until its first delivery, an item's stock owes nothing to the policy."""
        return np.asarray(np.arange(len(self.demand))[:, None] >= np.where(self.placing, self.arrives, NEVER).min(0))


class PolicyRun:
    """One policy's shelves, and its record so far."""

    def __init__(self, world: ReplayData) -> None:
        self.world, self.on_hand = world, world.position.items.on_hand
        self.orders = np.zeros(world.arrives.shape)
        self.stock, self.short, self.waste = np.zeros((3, *world.demand.shape), np.float32)

    def turn(self, moment: int, policy: Policy, lanes: Floats | None = None) -> None:
        """Order, then sell until the next moment. `lanes` are the lead times as they were known then."""
        world, now = self.world, moment * self.world.step
        items = replace(world.position.items, on_hand=self.on_hand)
        when, item = np.nonzero(self.orders[:moment])
        quantity, arrives = self.orders[when, item], world.arrives[when, item] - now
        lots = Lots(item, quantity, arrives + items.shelf_life[item] - 1).take(
            (arrives < 0) & (items.shelf_life[item] < NEVER)
        )
        fresh = np.flatnonzero(items.shelf_life < NEVER)  # the first stock
        lots += Lots(fresh, world.position.items.on_hand[fresh], items.shelf_life[fresh] - 1 - now)
        seen = replace(
            world.position,
            items=items,
            lots=lots.take(lots.last >= 0),
            open=OpenOrders(item, quantity, when * world.step - now, np.full(len(item), np.nan)).take(arrives >= 0),
            lanes=world.position.lanes if lanes is None else lanes,
            weekdays=np.roll(world.position.weekdays, -now),
        )
        if len(ordering := np.flatnonzero(world.placing[moment])):
            self.orders[moment, ordering] = policy(seen.take(ordering))

        span = slice(now, now + world.step)
        supply = Supply.of(items, seen.lots, len(world.demand[span]), 1)
        when, item = np.nonzero((self.orders > 0) & (world.arrives >= now))
        supply.add(item, self.orders[when, item], world.arrives[when, item, None] - now, items.shelf_life)
        done = project(world.demand[span, :, None], supply, seen.backorders)
        self.stock[span], self.short[span] = done.stock[..., 0], done.short[..., 0]
        self.waste[span] = 0 if done.waste is None else done.waste[..., 0]
        self.on_hand = (done.stock[-1, :, 0] - done.short[-1, :, 0] * seen.backorders).astype(float)

    def record(self) -> pl.DataFrame:
        """A row for each item."""
        world, items, counted = self.world, self.world.position.items, self.world.counted
        stock, short, waste, missed, demand = (
            (values * counted).sum(0, dtype=float)
            for values in (self.stock, self.short, self.waste, np.minimum(self.short, world.demand), world.demand)
        )
        # An order's cycle runs from its arrival to that of the first later order.
        periods, arrives = len(world.demand), np.where(world.placing, world.arrives, NEVER)
        following = np.r_[np.minimum.accumulate(arrives[::-1])[::-1][1:], np.full((1, len(items)), NEVER)]
        cycles = (arrives < following) & (following <= periods)
        out = np.pad((self.short > items.unit / 4).cumsum(0), ((1, 0), (0, 0)))
        start, stop = (np.take_along_axis(out, edge.clip(0, periods), 0) for edge in (arrives, following))
        # The first order only makes up for the first stock.
        moment, sums = np.arange(len(arrives))[:, None] * world.step, np.pad(world.demand.cumsum(0), ((1, 0), (0, 0)))
        steady = world.placing & (world.placing.cumsum(0) > 1)
        sold = sums[moment[:, 0]] - np.take_along_axis(sums, (moment - items.review).clip(0), 0)
        ordered, sold = (np.where(steady, values, np.nan).T for values in (self.orders, sold))
        columns = {
            "holding_cost": np.where(items.priced, items.holding_cost * stock, np.nan),
            "shortage_cost": np.where(items.priced, items.shortage_cost * short, np.nan),
            "waste_cost": np.where(items.priced, items.waste_cost * waste, np.nan),
            "demand": demand,
            "missed": missed,
            "waste": waste,
            "stock": divide(stock, counted.sum(0), 0),
            "cycles": cycles.sum(0),
            "stockouts": (cycles & (stop > start)).sum(0),
            "order_variance": mean((ordered - mean(ordered, keepdims=True)) ** 2),
            "demand_variance": mean((sold - mean(sold, keepdims=True)) ** 2),
        }
        return pl.DataFrame(columns, nan_to_null=True)


def summary() -> list[pl.Expr]:
    """Of any group of records."""
    costs = [
        pl.when(pl.col(name).count() > 0).then(pl.sum(name)) for name in ("holding_cost", "shortage_cost", "waste_cost")
    ]
    figures = {
        "cost": costs[0] + costs[1] + costs[2],
        "holding_cost": costs[0],
        "shortage_cost": costs[1],
        "fill_rate": 1 - pl.sum("missed") / pl.sum("demand"),
        "service_level": 1 - pl.sum("stockouts") / pl.sum("cycles"),
        "stock": pl.sum("stock"),
        "waste": pl.sum("waste"),
        "bullwhip": pl.when(pl.sum("demand_variance") > 0).then(pl.sum("order_variance") / pl.sum("demand_variance")),
    }
    return [figure.fill_nan(None).round(4).alias(name) for name, figure in figures.items()]
