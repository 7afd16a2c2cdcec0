"""The past times of each route. One with few borrows from its origin, and that from everyone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, chunks
from forestock.stored import stored_as
from forestock.transit.keys import Keys
from forestock.transit.log import Log
from forestock.transit.times import KNOTS, LEVELS, Grid

if TYPE_CHECKING:
    from forestock.transit.cases import Cases

MOST = 300_000  # of the latest shipments


def group_knots(values: Floats, group: Ints, groups: int) -> Floats:
    """Each group's quantiles. They are values that occurred, so that a gap between two peaks stays empty."""
    sizes = np.bincount(group, minlength=groups)
    places = (sizes.cumsum() - sizes)[:, None] + (sizes[:, None] * LEVELS).astype(int)
    return np.asarray(values[np.lexsort((values, group))].take(places, mode="clip"), np.float32)


def pooled(own: Floats, other: Floats, share: Floats) -> Floats:
    """The knots of a draw from `own` with the chance `share`, and otherwise from `other`."""
    parts, counts = [], np.arange(1, 2 * KNOTS + 1, dtype=np.float32)
    for rows in chunks(len(own), 1024):
        # Floats above zero sort as their bits do, so the last bit can say whose knot it is: no argsort is needed.
        both = np.hstack([own[rows].astype("f4").view("i4") | 1, other[rows].astype("f4").view("i4") & ~1])
        both.sort(1)
        chance = share[rows, None].astype(np.float32)
        reached = (2 * chance - 1) * (both & 1).cumsum(1, dtype=np.float32) + (1 - chance) * counts
        copies = np.diff(np.maximum.accumulate((reached + 0.5).astype(np.int8), 1), prepend=np.int8(0))
        parts.append((both & ~1).view("f4").ravel().repeat(copies.ravel()).reshape(-1, KNOTS))
    return np.concatenate([own[:0], *parts])


def prior_size(values: Floats, group: Ints) -> float:
    """How many values a group needs before they count as much as what is around it: noise over signal."""
    sizes = np.bincount(group)
    used = sizes > 0
    groups, total = int(used.sum()), len(values)
    if groups < 2 or total < groups + 3:
        return 2.0
    means = np.bincount(group, values) / np.maximum(sizes, 1)
    within = ((values - means[group]) ** 2).sum() / (total - groups)
    between = (sizes * (means - values.mean()) ** 2).sum() / (groups - 1) - within
    return float(np.clip(within * (total - (sizes**2).sum() / total) / (groups - 1) / max(between, 1e-12), 0.2, 1e4))


@stored_as(keys="keys", knots="knots")
@dataclass(frozen=True)
class Tier:
    keys: Keys
    knots: Floats


@stored_as(everyone="everyone", tiers="tiers")
@dataclass(frozen=True)
class History:
    everyone: Floats
    tiers: list[Tier]

    @staticmethod
    def fit(cases: "Cases", seed: int) -> "History":
        cases = cases.latest(MOST)
        return History.of(cases.log, cases.minutes)

    def predict(self, cases: "Cases") -> Grid:
        return Grid(self.knots(cases.log))

    @staticmethod
    def of(log: Log, minutes: Floats) -> "History":
        group = np.zeros(len(log), int)
        knots = everyone = group_knots(minutes, group, 1)
        tiers = []
        for labels in _keys(log):
            keys, outer = Keys.of(labels), group
            group = keys.find(labels)
            rank = pl.DataFrame({"x": minutes, "outer": outer}).select((pl.col("x").rank() - 0.5).over("outer"))
            place = rank.to_series().to_numpy() / np.bincount(outer)[outer] - 0.5
            prior = min(prior_size(place, group), 2 * prior_size(np.abs(place) - _means(np.abs(place), outer), group))
            sizes, around = np.bincount(group), np.zeros(len(keys), int)
            around[group] = outer
            knots = pooled(group_knots(minutes, group, len(keys)), knots[around], sizes / (sizes + prior))
            tiers.append(Tier(keys, knots))
        return History(everyone, tiers)

    def knots(self, log: Log) -> Floats:
        knots = self.everyone.repeat(len(log), 0)
        for tier, labels in zip(self.tiers, _keys(log), strict=True):
            group = tier.keys.find(labels)
            knots[group >= 0] = tier.knots[group[group >= 0]]
        return knots


def _keys(log: Log) -> tuple[pl.Series, pl.Series]:
    return log.origins, log.routes


def _means(values: Floats, group: Ints) -> Floats:
    return np.asarray((np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group])


def completed(log: Log) -> Floats:
    """Minutes, with each shipment under way given a draw from the times of its like that took longer still.

    Repeating this converges on the Kaplan-Meier estimate, route by route.
    """
    minutes, waiting = log.minutes.astype(float), log.under_way
    if waiting.any():
        late, bounds = log.keep(waiting), log.minutes[waiting]
        # Evenly spread draws, in an order that does not depend on the file's.
        turn = np.lexsort((bounds, late.routes.rank("dense").to_numpy())).argsort()
        draws = (turn * 0.618034 + 0.5) % 1
        recent = log.ready >= np.sort(log.ready)[-min(len(log), 50_000)]
        for _ in range(min(2 + int(20 * waiting.mean()), 8)):
            history = History.of(log.keep(recent), minutes[recent])
            minutes[waiting] = Grid(history.knots(late), log.step).after(bounds).quantiles(draws[:, None])[:, 0]
    return minutes
