"""The samples of a few items: their demand, their deliveries, and their stock without today's order."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.paths import even_paths
from forestock.orders.arrivals import SAMPLES, Cycle, draw_cycles, draw_open_arrivals
from forestock.orders.fills import draw_shares
from forestock.orders.items import Columns, Position
from forestock.orders.projection import Projection, Supply, accumulate, in_period, project


def periods_after_cycle(position: Position) -> Ints:
    """How far beyond its cycle each item looks for a fall in demand: another cycle, and at least a week."""
    week = max(len(position.weekdays), 2)
    return np.maximum(position.items.review, week)


@dataclass(frozen=True)
class Demand:
    """What is asked of each item: by its customers or, in a warehouse, by its stores."""

    paths: Floats  # periods by items by samples; they must reach the latest next delivery of each item
    mean: Floats  # items by periods, which reach further
    persisting: Floats  # for each item, the share of its errors' variance that outlasts a period

    @staticmethod
    def of(forecast: Forecast, periods: int) -> Demand:
        paths = even_paths(forecast.between(0, periods), SAMPLES)
        return Demand(paths, forecast.mean, forecast.lasting + forecast.fading)


@dataclass(frozen=True)
class Deliveries(Columns):
    """What a warehouse can make worse than an item's terms say. A row for each item."""

    life: Ints  # periods in which today's order can be sold, since it comes from older lots
    missed: Ints  # by samples: how many of the next orders find the warehouse empty

    @staticmethod
    def as_ordered(position: Position) -> Deliveries:
        return Deliveries(position.items.shelf_life, np.zeros((len(position.items), 1), np.int16))

    def cycle(self, position: Position) -> Cycle:
        arrives, following = draw_cycles(position)
        if self.missed.any():
            following = (following + self.missed * position.items.review[:, None]).astype(np.int16)
        return Cycle(arrives, following)


def find_supply(position: Position, periods: int) -> Supply:
    """The stock and the open orders."""
    items = position.items
    supply = Supply.on_hand(items, position.lots, periods, SAMPLES)
    if len(position.open):
        orders = position.open
        quantity = orders.quantity[:, None] * draw_shares(items.fill[orders.item], orders.placed)
        supply.add(orders.item, quantity, draw_open_arrivals(position), items.shelf_life[orders.item])
    return supply


class StockSimulation:
    def __init__(self, position: Position, demand: Demand, deliveries: Deliveries) -> None:
        self.position = position
        self.demand = demand.paths
        self.mean_demand = demand.mean
        self.persisting = demand.persisting
        self.periods = len(demand.paths)
        self.life = deliveries.life
        self.cycle = deliveries.cycle(position)
        # Items by samples: all demand from today until the next delivery.
        self.demand_to_cover = in_period(accumulate(self.demand.copy()), (self.cycle.following - 1).clip(0))
        self.supply = find_supply(position, self.periods)
        self.without = project(self.demand, self.supply, self.owes)

    def with_order(self, order: Floats) -> Projection:
        """The stock on the same paths as `without`, if each item's order is placed today."""
        item = np.flatnonzero(order)
        supply = self.supply.copy()
        quantity = order[item, None] * draw_shares(self.position.items.fill[item])
        supply.add(item, quantity, self.cycle.arrives[item], self.life[item])
        return project(self.demand, supply, self.owes)

    # A warehouse answers these differently.

    @property
    def owes(self) -> bool:
        """Whether what is missing stays to be delivered."""
        return self.position.backorders

    @property
    def serving(self) -> Cycle:
        """The periods whose demand today's order answers for."""
        return self.cycle

    @property
    def onward_time(self) -> Floats | float:
        """For each item, the periods from its own shelf to a customer's."""
        return 0.0

    def felt(self, missing: Floats) -> Floats:
        """Of the units that have been missing so far, those that a customer goes without."""
        return missing

    def shortage(self, projection: Projection) -> Floats:
        """Periods by items by samples: the units that cost a shortage in each."""
        return projection.short
