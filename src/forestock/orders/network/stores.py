"""The stores of a few warehouses, with paths of demand on which they sell together."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.paths import even_paths
from forestock.orders.arrivals import SAMPLES, Cycle, draw_cycles, even_draws
from forestock.orders.items import Position
from forestock.orders.network.claims import Claims
from forestock.orders.projection import accumulate, in_period

FIRST_STREAM = 80  # of `even_draws`; those before it are the lead times'
CYCLE_STREAM = 70
STREAMS_AT_ONCE = 64


def joint_paths(forecast: Forecast, periods: int, place: Ints, correlation: float) -> Floats:
    """Periods by series by samples. `place` numbers the series within their tree.

    Each series has its usual even paths, in an order of its own. In a share of the samples it keeps the common order,
    which rises with demand, and so any two series are high or low together as often as `correlation` says.
    """
    paths = even_paths(forecast.between(0, periods), SAMPLES)
    blocks = range(int(place.max()) // STREAMS_AT_ONCE + 1)
    order = np.vstack([_orders_of_samples(block, correlation) for block in blocks])[place]
    cells = (order + SAMPLES * np.arange(len(place))[:, None]).ravel()
    return paths.reshape(periods, -1).take(cells, 1).reshape(paths.shape)


@lru_cache(256)
def _orders_of_samples(block: int, correlation: float) -> Ints:
    """Streams by samples."""
    streams = FIRST_STREAM + block * STREAMS_AT_ONCE + np.arange(STREAMS_AT_ONCE)
    is_common = np.random.default_rng(block).random((STREAMS_AT_ONCE, SAMPLES)) < correlation**0.5
    # The other samples change places among themselves.
    shuffled = np.where(is_common, 1, even_draws(streams)).argsort(1, kind="stable")
    order = np.empty(shuffled.shape, np.int16)
    np.put_along_axis(order, shuffled, is_common.argsort(1, kind="stable"), 1)
    return order


@dataclass(frozen=True)
class Stores:
    """One layer of some trees, sorted by warehouse."""

    position: Position  # on echelon terms
    warehouse: Ints  # of each, numbered from 0
    demand: Floats  # periods by stores by samples
    claims: Claims
    life: Ints  # of what is sent to each
    # For a store that is a warehouse itself, and otherwise 0:
    buffer: Floats  # by samples: what it can fail to send before a customer goes without
    most_owed: Floats  # the most that its own stores would ask for at once

    def by_warehouse(self, values: Floats) -> Floats:
        """From a row for each store to their sums."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.warehouse, prepend=-1)))

    @cached_property
    def cycle(self) -> Cycle:
        """Of each one's first order."""
        return draw_cycles(self.position)

    @cached_property
    def sent_before(self) -> Floats:
        """Orders that were placed earlier today. The warehouse's stock, counted this morning, still has them."""
        orders = self.position.open
        return orders.take(orders.placed == 0).totals(len(self.position.items))

    @cached_property
    def demand_before(self) -> Floats:
        """Periods by stores by samples, and one more period."""
        return accumulate(np.concatenate([np.zeros_like(self.demand[:1]), self.demand]))

    @cached_property
    def mean_before(self) -> Floats:
        """The same, as the mean over the samples."""
        return np.asarray(self.demand_before.mean(2))

    @cached_property
    def reach(self) -> Ints:
        """Stores by samples, or by 1 if all agree: the periods that an order covers, from the day it is placed."""
        items = self.position.items
        arrives, following = (periods - items.wait[:, None] for periods in self.cycle)
        reach = np.minimum(following, arrives + self.life[:, None].clip(1))
        if self.position.backorders:  # each period of the cycle has its cost, so each sample takes one of them
            sooner = (even_draws(np.array([CYCLE_STREAM])) * (reach - arrives).clip(0)).astype(int)
            reach = reach - sooner * ~items.has_service_level[:, None]
        return reach[:, :1] if (reach == reach[:, :1]).all() else reach

    def demand_until(self, period: Ints) -> Floats:
        """Stores by samples: from today until this period, which is stores by samples or by 1."""
        period = period.clip(0, len(self.demand))
        if period.shape[1] == 1:
            return np.asarray(self.demand_before[period[:, 0], np.arange(len(period))])
        return in_period(self.demand_before, period)

    def mean_until(self, period: Ints) -> Floats:
        """The mean of the same. Stores are the last axis."""
        return np.asarray(self.mean_before[period.clip(0, len(self.demand)), np.arange(len(self.warehouse))])
