"""Stock along paths of demand. Arrays are periods by items by samples; a replay has one sample, the real one."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.orders.items import NEVER, Items, Lots


@dataclass(frozen=True)
class Projection:
    stock: Floats  # at the end of each period
    short: Floats  # lost in each period, or with backorders owed at its end
    waste: Floats | None  # thrown away at its end; None if nothing can expire


@dataclass(frozen=True)
class Supply:
    """Both arrays have one more period, for all that happens after the projection."""

    arriving: Floats  # at the start of each period
    expiring: Floats | None  # at its end: deliveries at their original size, whatever has been sold of them
    owed: Floats  # to customers today, for each item; it is part of what arrives in period 0, as a negative

    @staticmethod
    def on_hand(items: Items, lots: Lots, periods: int, samples: int) -> Supply:
        """Today's stock, as if it arrived in period 0."""
        arriving = np.zeros((periods + 1, len(items), samples), np.float32)
        arriving[0] = items.on_hand[:, None]
        owed = -arriving[0, :, :1].clip(None, 0)
        if not len(lots) and (items.shelf_life == NEVER).all():
            return Supply(arriving, None, owed)
        expiring = _expiry_of_stock(items, lots, periods).astype(np.float32)
        return Supply(arriving, np.repeat(expiring[..., None], samples, axis=2), owed)

    def copy(self) -> Supply:
        return Supply(self.arriving.copy(), None if self.expiring is None else self.expiring.copy(), self.owed)

    def add(self, item: Ints, quantity: Floats, arrives: Ints, shelf_life: Ints) -> None:
        """Adds deliveries in place. `arrives` is deliveries by samples, as `quantity` may be too."""
        periods, items, samples = self.arriving.shape
        place_in_period = item[:, None] * samples + np.arange(samples)
        amounts = np.broadcast_to(np.c_[quantity], place_in_period.shape).astype(np.float32).ravel()

        def add_to(flow: Floats, period: Ints) -> None:
            place = np.minimum(period, periods - 1).astype(int) * (items * samples) + place_in_period
            np.add.at(flow.reshape(-1), place.ravel(), amounts)

        add_to(self.arriving, arrives)
        if self.expiring is not None:
            add_to(self.expiring, arrives + shelf_life[:, None].clip(1) - 1)


def _expiry_of_stock(items: Items, lots: Lots, periods: int) -> Floats:
    """Periods by items: how much of today's stock has its last day in each."""
    expiring = np.zeros((periods + 1, len(items)))
    np.add.at(expiring, (lots.last.clip(0, periods), lots.item), lots.quantity)
    beyond_lots = items.on_hand - expiring.sum(0)
    # What has no date is taken as fresh today.
    last_if_fresh = (items.shelf_life - 1).clip(0, periods)
    expiring[last_if_fresh, np.arange(len(items))] += beyond_lots.clip(0)
    # Where lots have their original size, as much as has been sold of them comes off the oldest.
    sold = (-beyond_lots).clip(0)
    expired_so_far = (expiring.cumsum(0) - sold).clip(0)
    return np.asarray(np.diff(expired_so_far, axis=0, prepend=0))


def project(demand: Floats, supply: Supply, backorders: bool) -> Projection:
    """In each period, deliveries come first, then demand, and then what has expired is thrown away."""
    stock = np.empty_like(demand)
    short = np.empty_like(demand)
    waste = None if supply.expiring is None else np.empty_like(demand)
    balance = np.zeros(demand.shape[1:], np.float32)  # the stock less what is missing
    still_good = np.zeros(demand.shape[1:], np.float32)  # the deliveries so far that have not expired, sold or not
    if backorders:
        still_good += supply.owed  # what is owed today was never a delivery
    for period in range(len(demand)):
        balance = balance + supply.arriving[period]
        balance -= demand[period]
        np.maximum(balance, 0, out=stock[period])
        np.subtract(stock[period], balance, out=short[period])
        if waste is not None and supply.expiring is not None:
            # The oldest is sold first, so whatever exceeds the deliveries that are still good has expired.
            still_good += supply.arriving[period] - supply.expiring[period]
            np.maximum(stock[period] - still_good.clip(0), 0, out=waste[period])
            stock[period] -= waste[period]
        balance = stock[period] - short[period] if backorders else stock[period]
    return Projection(stock, short, waste)


class RunningStock:
    """As `project`, a period at a time, for stock whose later deliveries depend on how it runs."""

    def __init__(self, supply: Supply, most_owed: Floats | None) -> None:
        """Demand that is missing beyond `most_owed`, which has a value for each item, is lost. With None, none is."""
        self.supply = supply
        self.balance = np.zeros(supply.arriving.shape[1:], np.float32)
        self._coming: Floats = supply.arriving[:-1].sum(0)
        self._still_good: Floats = self.balance + supply.owed
        self._lowest = None if most_owed is None else -most_owed.astype(np.float32)[:, None]

    def position(self) -> Floats:
        """Items by samples: the balance, and all that is on its way."""
        return np.asarray(self.balance + self._coming)

    def expect(self, quantity: Floats, arrives: Ints, shelf_life: Ints) -> None:
        """Adds a delivery for each item. Only `quantity` has samples."""
        item = np.arange(len(quantity))
        beyond = len(self.supply.arriving) - 1
        self.supply.arriving[np.minimum(arrives, beyond), item] += quantity
        self._coming += quantity
        if self.supply.expiring is not None:
            self.supply.expiring[(arrives + shelf_life - 1).clip(0, beyond), item] += quantity

    def run(self, period: int, demand: Floats) -> None:
        arriving = self.supply.arriving[period]
        self._coming -= arriving
        self.balance += arriving
        self.balance -= demand
        if self._lowest is not None:
            np.maximum(self.balance, self._lowest, out=self.balance)
        if self.supply.expiring is not None:
            self._still_good += arriving - self.supply.expiring[period]
            np.minimum(self.balance, self._still_good.clip(0), out=self.balance)


def accumulate(values: Floats) -> Floats:
    """Sums over the periods so far, in place. It is several times quicker than cumsum along the first axis."""
    for period in range(1, len(values)):
        values[period] += values[period - 1]
    return values


def in_period(values: Floats, period: Ints) -> Floats:
    """Items by samples: each one's value in a period of its own."""
    cells = values[0].size
    place = period.astype(int) * cells + np.arange(cells).reshape(period.shape)
    return np.asarray(values.reshape(-1)[place])


def period_axis(start: int, stop: int) -> Ints:
    """These periods, shaped to be compared with an array of items by samples."""
    return np.arange(start, stop, dtype=np.int16)[:, None, None]
