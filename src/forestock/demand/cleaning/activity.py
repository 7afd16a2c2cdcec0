"""What each location as a whole sold, which is the evidence that it was open or shut."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, group_sums
from forestock.demand.panel import Panel
from forestock.tables import roles
from forestock.tables.keys import match

LEAST_CHANCE = 1e-9  # of a day without a sale, even for what has never had one


@dataclass(frozen=True)
class LocationActivity:
    """The sales of all of each location's series, for a panel that holds only some of them.

    The matrices are locations by the periods of the uncut panel. Sales without a location key have a single row.
    """

    sellers: Floats | Ints  # how many series sold something
    volume: Floats  # the units that those series sold
    locations: pl.Series  # each row's label under the location key

    def between(self, start: int, stop: int) -> LocationActivity:
        return LocationActivity(self.sellers[:, start:stop], self.volume[:, start:stop], self.locations)


@dataclass(frozen=True)
class LocationEvidence:
    """What is known of a panel's own locations. The matrices are those locations by the panel's periods."""

    sellers: Floats
    volume: Floats
    started: Bools  # the location has opened
    chance_of_no_sale: Floats  # for each location: that on an open day every one of its series happens not to sell


def location_key(panel: Panel) -> list[str]:
    """The key that names the location, in a list that is empty if there is none."""
    return roles.having(panel.keys, "location")[:1]


def evidence_from_series(panel: Panel, location: Ints, sold: Bools, started: Bools) -> LocationEvidence:
    """For a panel with all the series of its locations. `sold` and `started` are series by periods."""
    sellers = group_sums(sold, location)
    open_days = (sellers > 0)[location] & started
    miss_rate = divide((open_days & ~sold).sum(1), open_days.sum(1), 1)
    return LocationEvidence(
        sellers=sellers,
        volume=group_sums(np.where(sold, panel.sales, 0), location),
        started=group_sums(started, location) > 0,
        chance_of_no_sale=np.exp(np.bincount(location, np.log(miss_rate.clip(LEAST_CHANCE)))),
    )


def evidence_from_activity(panel: Panel, location: Ints, activity: LocationActivity) -> LocationEvidence:
    """`activity` has been cut to the panel's periods. A location that it lacks has never sold."""
    row = _rows_of_activity(panel, location, activity)
    is_listed = (row >= 0)[:, None]
    sellers = np.where(is_listed, activity.sellers[row], 0).astype(np.float32)
    return LocationEvidence(
        sellers=sellers,
        volume=np.where(is_listed, activity.volume[row], 0).astype(np.float32),
        started=np.logical_or.accumulate(sellers > 0, axis=1),
        chance_of_no_sale=_chance_of_no_sellers(sellers),
    )


def _rows_of_activity(panel: Panel, location: Ints, activity: LocationActivity) -> Ints:
    """For each of the panel's locations, or -1."""
    if not (key := location_key(panel)):
        return np.zeros(1, int)
    first_series = np.unique(location, return_index=True)[1]
    return match(panel.series.select(key)[first_series], activity.locations.to_frame())


def location_sellers(panel: Panel, periods: slice, activity: LocationActivity | None) -> tuple[Ints, Floats]:
    """Each series' location, and locations by these periods: how many series sold something."""
    location = panel.groups(*location_key(panel))
    if activity is None:
        return location, group_sums(panel.sales[:, periods] > 0, location)
    row = _rows_of_activity(panel, location, activity)
    return location, np.where(row[:, None] >= 0, activity.sellers[row, periods], 0)


def _chance_of_no_sellers(sellers: Floats) -> Floats:
    """For each row, the chance of a zero under the binomial that has the mean and variance of its open periods."""
    open_periods = (sellers > 0).sum(1)
    average = divide(sellers.sum(1, dtype=float), open_periods, 0)
    variance = divide(np.square(sellers, dtype=float).sum(1), open_periods, 0) - average**2
    # As the miss rate nears 1, the binomial becomes a Poisson distribution, which also serves for wider spreads.
    miss_rate = divide(variance, average, 1).clip(LEAST_CHANCE, 0.999)
    series = average / (1 - miss_rate)
    return np.asarray(miss_rate**series)
