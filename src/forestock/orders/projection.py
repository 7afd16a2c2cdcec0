"""Stock along paths of demand. Arrays are periods by items by samples; a replay has one sample, the real one."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.orders.items import NEVER, Items, Lots


@dataclass(frozen=True)
class Projection:
    stock: Floats  # at the end of each period
    short: Floats  # lost in each period, or with backorders owed at its end
    waste: Floats | None  # thrown away at its end


@dataclass(frozen=True)
class Supply:
    arriving: Floats  # at the start of each period, with one more period for all that comes later
    expiring: Floats | None  # of all that ever arrived, at its original size

    @staticmethod
    def of(items: Items, lots: Lots, periods: int, samples: int) -> "Supply":
        """The stock on hand."""
        arriving = np.zeros((periods + 1, len(items), samples), np.float32)
        arriving[0] = items.on_hand[:, None]
        if not len(lots) and (items.shelf_life == NEVER).all():
            return Supply(arriving, None)
        expiring = np.zeros((periods + 1, len(items)))
        np.add.at(expiring, (lots.last.clip(0, periods), lots.item), lots.quantity)
        # What has no date is taken as fresh today.
        undated = items.on_hand - expiring.sum(0)
        expiring[(items.shelf_life - 1).clip(0, periods), np.arange(len(items))] += undated.clip(0)
        # Lots at their original size: as much as has been sold of them comes off the oldest.
        expiring = np.diff((expiring.cumsum(0) + undated.clip(None, 0)).clip(0), axis=0, prepend=0)
        return Supply(arriving, np.repeat(expiring[..., None].astype(np.float32), samples, 2))

    def add(self, item: Ints, quantity: Floats, arrives: Ints, life: Ints) -> None:
        """Deliveries, each with a period for each sample. `life` has a value for each item."""
        periods, items, samples = self.arriving.shape
        cell = item[:, None] * samples + np.arange(samples)
        amounts = np.repeat(quantity.astype(np.float32), samples)
        for flow, when in ((self.arriving, arrives), (self.expiring, arrives + life[item, None] - 1)):
            if flow is not None:
                place = np.minimum(when, periods - 1).astype(int) * (items * samples) + cell
                np.add.at(flow.reshape(-1), place.ravel(), amounts)


def project(demand: Floats, supply: Supply, backorders: bool) -> Projection:
    stock, short = np.empty_like(demand), np.empty_like(demand)
    waste = None if supply.expiring is None else np.empty_like(demand)
    level, fresh = np.zeros((2, *demand.shape[1:]), np.float32)
    if backorders:
        fresh -= supply.arriving[0].clip(None, 0)  # what is owed today was never a delivery
    for period in range(len(demand)):
        level = level + supply.arriving[period]
        level -= demand[period]
        np.maximum(level, 0, out=stock[period])
        np.subtract(stock[period], level, out=short[period])
        if waste is not None and supply.expiring is not None:
            # The oldest is sold first, so whatever exceeds the deliveries that are still good has expired.
            fresh += supply.arriving[period] - supply.expiring[period]
            np.maximum(stock[period] - fresh.clip(0), 0, out=waste[period])
            stock[period] -= waste[period]
        level = stock[period] - short[period] if backorders else stock[period]
    return Projection(stock, short, waste)


def running(values: Floats) -> Floats:
    """Sums over the periods so far, in place. It is several times quicker than cumsum along the first axis."""
    for period in range(1, len(values)):
        values[period] += values[period - 1]
    return values


def at(values: Floats, period: Ints) -> Floats:
    """Each sample's value in a period of its own."""
    cells = values[0].size
    return np.asarray(values.reshape(-1)[period.astype(int) * cells + np.arange(cells).reshape(period.shape)])
