"""The pace as last known, and how it moves a model's answers for later requests."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.stored import stored_as
from forestock.transit.clock import DAY
from forestock.transit.drift.evidence import to_log_time, to_minutes
from forestock.transit.drift.filter import carry_on, pace_quantiles
from forestock.transit.drift.seasons import Seasons
from forestock.transit.keys import Keys
from forestock.transit.log import Log
from forestock.transit.times import KNOTS, LEVELS, NORMAL_SCORES, Grid, Times

# Each of these, times the knots' numbers, goes round them in an order that pairs evenly with the others.
_STRIDES = (61, 27, 83)
_NEGLIGIBLE = 0.01
_ROUNDING_OF_WAITS = 1.25  # requests whose waits are within this factor share one calculation


def tier_labels(log: Log) -> tuple[pl.Series, pl.Series, pl.Series]:
    """A shipment's pace is the sum of everyone's, its origin's and its route's."""
    return pl.repeat("", len(log), eager=True), log.origins, log.routes


@stored_as(keys="keys", chances="chances", assumed="assumed", settled="settled")
@dataclass(frozen=True)
class Tier:
    """The groups that are followed: they have enough shipments, and their pace has moved."""

    keys: Keys
    chances: Floats  # TEMPERAMENTS by groups by PACES
    assumed: Floats  # the pace of each group that the model's answers have in them
    settled: Floats  # the deviation of the pace where it was known best. The model's ranges allow for that much

    def keep(self, groups: Bools) -> Tier:
        keys = Keys.of(self.keys.names.filter(groups))
        return Tier(keys, self.chances[:, groups], self.assumed[groups], self.settled[groups])

    def shifts(self, groups: Ints, minutes: float) -> Floats:
        """Groups by KNOTS: the quantiles of how far the pace may be from the assumed one, so much later."""
        paces = pace_quantiles(carry_on(self.chances[:, groups], minutes), LEVELS)
        median = paces[:, KNOTS // 2 - 1 : KNOTS // 2 + 1].mean(1, keepdims=True)
        allowed_for: Floats = self.settled[groups, None] * NORMAL_SCORES
        doubt: Floats = np.sqrt(((paces - median) ** 2 - allowed_for**2).clip(0))
        shifts: Floats = median - self.assumed[groups, None] + np.sign(NORMAL_SCORES) * doubt
        return np.where(np.abs(shifts) < _NEGLIGIBLE, 0, shifts)


@stored_as(now="now", step="step", tiers="tiers", seasons="seasons")
@dataclass(frozen=True)
class Pace:
    now: float
    step: int  # of the log that it was learned from
    tiers: list[Tier]  # in the order of `tier_labels`
    seasons: Seasons

    def apply(self, times: Times, log: Log, requested: Floats) -> Times:
        """With each request's season, and with the doubt about the pace, which grows with the time since `now`."""
        days = np.maximum((requested - self.now) / DAY, 1)
        waits = DAY * _ROUNDING_OF_WAITS ** np.round(np.log(days) / np.log(_ROUNDING_OF_WAITS))
        shifts = np.repeat(self.seasons.pace(log.origins, requested)[:, None], KNOTS, 1)
        for tier, labels, stride in zip(self.tiers, tier_labels(log), _STRIDES, strict=True):
            group = tier.keys.find(labels)
            pairing = (np.arange(KNOTS) * stride + KNOTS // 2) % KNOTS
            for wait in np.unique(waits[group >= 0]):
                rows = np.flatnonzero((waits == wait) & (group >= 0))
                groups, place = np.unique(group[rows], return_inverse=True)
                shifts[rows] += tier.shifts(groups, float(wait))[:, pairing][place]
        return shifted(times.grid(), shifts, self.step) if shifts.any() else times


def shifted(times: Grid, paces: Floats, step: int) -> Grid:
    """`paces` has a row for each shipment, and one column or KNOTS."""
    moved = to_minutes(to_log_time(times.knots, step) + paces, step)
    return Grid(np.sort(np.where(paces == 0, times.knots, moved), 1))
