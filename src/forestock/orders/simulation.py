"""The samples of a few items: their demand, their deliveries, and their stock without today's order."""

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.paths import even_paths
from forestock.orders.arrivals import SAMPLES, draw_cycles, draw_open_arrivals
from forestock.orders.items import Position
from forestock.orders.projection import Projection, Supply, accumulate, in_period, project


def periods_after_cycle(position: Position) -> Ints:
    """How far beyond its cycle each item looks for a fall in demand: another cycle, and at least a week."""
    week = max(len(position.weekdays), 2)
    return np.maximum(position.items.review, week)


class StockSimulation:
    """`periods` must reach the latest next delivery of each item."""

    def __init__(self, position: Position, forecast: Forecast, periods: int) -> None:
        items = position.items
        self.position = position
        self.forecast = forecast.take(items.series)
        self.periods = periods
        self.cycle = draw_cycles(position)
        # Periods by items by samples.
        self.demand = even_paths(self.forecast.between(0, periods), SAMPLES)
        # Items by samples: all demand from today until the next delivery.
        self.demand_to_cover = in_period(accumulate(self.demand.copy()), (self.cycle.following - 1).clip(0))
        self.supply = Supply.on_hand(items, position.lots, periods, SAMPLES)
        if len(position.open):
            self.supply.add(position.open.item, position.open.quantity, draw_open_arrivals(position), items.shelf_life)
        self.without = project(self.demand, self.supply, position.backorders)

    def with_order(self, order: Floats) -> Projection:
        """The stock on the same paths as `without`, if each item's order is placed today."""
        item = np.flatnonzero(order)
        supply = self.supply.copy()
        supply.add(item, order[item], self.cycle.arrives[item], self.position.items.shelf_life)
        return project(self.demand, supply, self.position.backorders)
