"""How much of today's stock will expire unsold, however far off its dates are."""

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.orders.items import Position
from forestock.orders.matching import sums_before
from forestock.orders.network.lots import DATED, lots_in_stock


def demand_within(mean: Floats, item: Ints, periods: Ints) -> Floats:
    """Of these items in so many periods. `mean` is items by periods; beyond its end, its average goes on."""
    horizon = mean.shape[1]
    so_far = np.pad(mean.cumsum(1, dtype=float), ((0, 0), (1, 0)))
    return np.asarray(so_far[item, periods.clip(0, horizon)] + (periods - horizon).clip(0) * so_far[item, -1] / horizon)


def expected_expiry(position: Position, mean: Floats) -> Floats:
    """For each item, if it sells its `mean`, oldest first."""
    lots = lots_in_stock(position)
    lots = lots.take(lots.last < DATED // 2)
    unsold = sums_before(lots.item, lots.quantity) + lots.quantity - demand_within(mean, lots.item, lots.last + 1)
    # What an older lot wastes is not sold in place of a later one, so the largest gap is the waste of them all.
    expiring = np.zeros(len(position.items))
    np.maximum.at(expiring, lots.item, unsold)
    return expiring
