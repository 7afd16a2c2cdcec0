"""A warehouse's stock, on the paths of what its stores draw."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.arrivals import Cycle
from forestock.orders.items import Items, Position
from forestock.orders.network.draws import Draws
from forestock.orders.network.lots import usual_lead_times
from forestock.orders.network.reach import next_order_day
from forestock.orders.network.stores import Stores
from forestock.orders.projection import Projection, period_axis
from forestock.orders.simulation import Deliveries, Demand, StockSimulation

EMPTY = 0.5  # a warehouse that lacks this share of what is asked counts as empty
RARE = 0.01  # a longer wait for it than on this share of the paths would only stretch a store's projection


class WarehouseSimulation(StockSimulation):
    """What a warehouse cannot send is asked for again, and costs nothing as long as its stores' own stock lasts."""

    def __init__(
        self, position: Position, deliveries: Deliveries, stores: Stores, of_stores: Demand, draws: Draws
    ) -> None:
        trip = usual_lead_times(stores.position)
        # What is drawn in a period is sold from the end of the trip on.
        periods = of_stores.mean.shape[1]
        sold_later = np.take_along_axis(of_stores.mean, np.minimum(np.arange(periods) + trip[:, None], periods - 1), 1)
        size = of_stores.mean.mean(1) + 1e-9

        def weighted_mean(values: Floats | Ints) -> Floats:
            return divide(stores.by_warehouse(values * size), stores.by_warehouse(size))

        demand = Demand(draws.newly_asked, stores.by_warehouse(sold_later), weighted_mean(of_stores.persisting))
        super().__init__(position, demand, deliveries)
        self.draws = draws
        self._onward_time = weighted_mean(trip)
        next_days = next_order_day(stores.position.items, np.arange(self.periods + 1)[:, None])
        starts = np.flatnonzero(np.diff(stores.warehouse, prepend=-1))
        self._next_draw: Ints = np.minimum.reduceat(next_days.T, starts).clip(None, self.periods).astype(np.int16)

    @property
    def owes(self) -> bool:
        return True

    @property
    def serving(self) -> Cycle:
        """A delivery makes no difference until the stores next draw."""
        return Cycle(*(np.take_along_axis(self._next_draw, ends.clip(None, self.periods), 1) for ends in self.cycle))

    @property
    def onward_time(self) -> Floats:
        return self._onward_time

    def felt(self, missing: Floats) -> Floats:
        return (missing - self.draws.buffer).clip(0)

    def shortage(self, projection: Projection) -> Floats:
        felt = self.felt(projection.short)
        if self.position.backorders:
            return felt
        # A sale is lost only once.
        felt *= period_axis(0, self.periods) >= self.serving.arrives
        return np.diff(np.maximum.accumulate(felt), axis=0, prepend=np.float32(0))

    def delayed(self, items: Items, missed: Ints) -> None:
        """From now on it has these terms, and misses so many of its own next orders."""
        self.position = replace(self.position, items=items)
        following = self.cycle.following + missed * items.review[:, None]
        self.cycle = Cycle(self.cycle.arrives, following.clip(None, self.periods).astype(np.int16))

    def missed_orders(self, order: Floats, stores: Stores) -> Ints:
        """Stores by samples: how many of their next orders in a row find the warehouse empty, if it orders this."""
        is_empty: Bools = self.with_order(order).short > EMPTY * self.draws.asked
        is_empty &= (self.draws.asked > 0) & (period_axis(0, self.periods) < self.cycle.following)
        items = stores.position.items
        missed = np.zeros((len(items), is_empty.shape[2]), np.int16)
        is_waiting = np.ones(missed.shape, bool)
        period = items.wait + items.review
        while is_waiting.any():
            is_waiting &= is_empty[period.clip(None, self.periods - 1), stores.warehouse]
            is_waiting &= (period < self.periods)[:, None] & (is_waiting.mean(1, keepdims=True) > RARE)
            missed += is_waiting
            period = period + items.review
        return missed
