"""The past times of each route. One with few borrows from its origin, and that from everyone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.stored import stored_as
from forestock.transit.keys import Keys
from forestock.transit.log import Log
from forestock.transit.pooling import even_draws, group_knots, group_means, pool_knots, prior_size
from forestock.transit.times import Grid

MOST_TO_COMPLETE_FROM = 50_000  # of the latest shipments


@stored_as(keys="keys", knots="knots")
@dataclass(frozen=True)
class Tier:
    keys: Keys  # of origins, or of routes
    knots: Floats  # keys by KNOTS


@dataclass(frozen=True)
class PastTimes:
    everyone: Floats  # 1 by KNOTS
    tiers: list[Tier]  # of origins, and then of routes

    @classmethod
    def of(cls, log: Log, minutes: Floats) -> Self:
        """From the minutes that each shipment took."""
        outer_group = np.zeros(len(log), int)
        everyone = group_knots(minutes, outer_group, 1)
        outer_knots = everyone
        tiers = []
        for labels in _tier_labels(log):
            keys = Keys.of(labels)
            group = keys.find(labels)
            sizes = np.bincount(group)
            own_share = sizes / (sizes + _prior_size_of_tier(minutes, group, outer_group))
            outer_of_key = np.zeros(len(keys), int)
            outer_of_key[group] = outer_group
            knots = pool_knots(group_knots(minutes, group, len(keys)), outer_knots[outer_of_key], own_share)
            tiers.append(Tier(keys, knots))
            outer_group = group
            outer_knots = knots
        return cls(everyone, tiers)

    def knots(self, log: Log) -> Floats:
        """Shipments by KNOTS, from the finest tier that has seen each."""
        knots = self.everyone.repeat(len(log), 0)
        for tier, labels in zip(self.tiers, _tier_labels(log), strict=True):
            group = tier.keys.find(labels)
            seen = group >= 0
            knots[seen] = tier.knots[group[seen]]
        return knots


def complete_minutes(log: Log) -> Floats:
    """Each shipment's minutes. One under way is given a draw from the times of its like that took longer still.

    Repeating this converges on the Kaplan-Meier estimate, route by route.
    """
    minutes = log.minutes_so_far.astype(float)
    under_way = log.under_way
    if not under_way.any():
        return minutes
    unfinished = log.keep(under_way)
    waited = log.minutes_so_far[under_way]
    # The draws go round in an order that does not depend on the file's.
    turns = np.lexsort((waited, unfinished.routes.rank("dense").to_numpy())).argsort()
    draws = even_draws(turns, offset=0.5)
    recent = log.requested >= np.sort(log.requested)[-min(len(log), MOST_TO_COMPLETE_FROM)]
    rounds = min(2 + int(20 * under_way.mean()), 8)
    for _ in range(rounds):
        past = PastTimes.of(log.keep(recent), minutes[recent])
        longer = Grid(past.knots(unfinished), log.step).longer_than(waited)
        minutes[under_way] = longer.quantiles(draws[:, None])[:, 0]
    return minutes


def _tier_labels(log: Log) -> tuple[pl.Series, pl.Series]:
    return log.origins, log.routes


def _prior_size_of_tier(minutes: Floats, group: Ints, outer_group: Ints) -> float:
    """Small if the groups within an outer group differ, whether in how long they take or in how much they vary."""
    frame = pl.DataFrame({"minutes": minutes, "outer": outer_group})
    rank = frame.select((pl.col("minutes").rank() - 0.5).over("outer")).to_series().to_numpy()
    place = rank / np.bincount(outer_group)[outer_group] - 0.5  # from -0.5 for the quickest to 0.5 for the slowest
    extremity = np.abs(place) - group_means(np.abs(place), outer_group)[outer_group]
    return min(prior_size(place, group), 2 * prior_size(extremity, group))
