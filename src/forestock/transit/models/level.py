"""The usual time of each leg: a plan from the known numbers, times an effect of its labels, its nodes and its lane."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.keys import LINK, Keys
from forestock.transit.models.history import prior_size

BLOCKS = 8


@stored_as(keys="keys", sizes="sizes")
@dataclass(frozen=True)
class Effect:
    keys: Keys
    sizes: Floats  # and a last 0, for keys that were not seen


@dataclass(frozen=True)
class Usual:
    """For each shipment, in log(1 + minutes / unit)."""

    plan: Floats
    level: Floats
    effects: Floats
    seen: Floats  # how many legs its least used lane has had


@stored_as(unit="unit", weights="weights", centre="centre", effects="effects", seen="seen")
@dataclass(frozen=True)
class Level:
    unit: float
    weights: Floats
    centre: float
    effects: list[Effect]
    seen: Floats  # for each key of the last effect, which is the lane's

    @staticmethod
    def fit(cases: Cases, unit: float, block: Ints, recency: Floats) -> tuple["Level", Usual]:
        """Also the usual times of the cases themselves, each learned without its own block."""
        from scipy.sparse import csr_array

        log = cases.log
        minutes = np.where(log.lengths[log.owner] == 1, cases.minutes[log.owner], cases.leg_minutes)
        known = np.isfinite(minutes)
        weights = _plan_weights(_terms(cases)[known], minutes[known])
        plan = _terms(cases) @ weights
        rest = np.log1p(minutes / unit) - np.log1p(plan / unit)
        centre, block, rows = float(np.median(rest[known])), block[log.owner], np.arange(len(minutes))
        # A column for each block left out, and a last one for all the data.
        counted = ((block[:, None] != np.arange(BLOCKS + 1)) * (known * recency[log.owner])[:, None]).astype("f4")
        misses = np.repeat(filled(rest - centre).astype("f4")[:, None], BLOCKS + 1, 1)
        names = [(keys := Keys.of(labels), keys.find(labels)) for labels in _keys(cases)]
        members = [csr_array((np.ones(len(rows), "f4"), (g, rows)), (len(keys) + 1, len(rows))) for keys, g in names]
        sizes, priors = [np.zeros((len(keys) + 1, BLOCKS + 1), "f4") for keys, _ in names], list[float]()
        counts = [member @ counted for member in members]
        for limit in (6, 3):  # backfitting, with misses clipped so that one lost parcel does not move its lane
            for i, (_, group) in enumerate(names):
                most = limit * (np.median(np.abs(misses[known, -1])) + 0.002)
                pulls = misses.clip(-most, most) + sizes[i][group]
                priors.append(prior_size(pulls[known, -1], group[known]) if len(priors) == i else 0)
                new = members[i] @ (pulls * counted) / (counts[i] + np.float32(priors[i]))
                misses -= (new - sizes[i])[group]
                sizes[i] = new
        effects = [Effect(keys, size[:, -1]) for (keys, _), size in zip(names, sizes, strict=True)]
        level = Level(unit, weights, centre, effects, counts[-1][:, -1])
        apart = np.stack([size[group, block] for (_, group), size in zip(names, sizes, strict=True)], 1)
        return level, level._added(cases, apart, counts[-1][names[-1][1], block])

    def usual(self, cases: Cases) -> Usual:
        groups = [effect.keys.find(labels) for labels, effect in zip(_keys(cases), self.effects, strict=True)]
        sizes = np.stack([effect.sizes[group] for effect, group in zip(self.effects, groups, strict=True)], 1)
        return self._added(cases, sizes, self.seen[groups[-1]])

    def _added(self, cases: Cases, effects: Floats, seen: Floats) -> Usual:
        log, plan = cases.log, (_terms(cases) * self.weights).sum(1) / self.unit
        level = np.expm1(np.log1p(plan) + self.centre + effects.sum(1)).clip(0)
        means, least = log.sums(effects) / log.lengths[:, None], np.minimum.reduceat(seen, log.first)
        return Usual(np.log1p(log.sums(plan)), np.log1p(log.sums(level)), means, least)


def planned(cases: Cases) -> Floats:
    """The log time of each shipment, from its known numbers alone."""
    terms = cases.log.sums(_terms(cases))
    return np.log1p(terms @ _plan_weights(terms, cases.log.minutes))


def _terms(cases: Cases) -> Floats:
    first = cases.log.position == 0
    return np.column_stack([np.ones(len(first)), first, filled(cases.numbers).clip(0)])


def _plan_weights(terms: Floats, minutes: Floats) -> Floats:
    """Least absolute relative error. A term that would shorten the time is dropped, so that plans stay positive."""
    scale = np.maximum(terms.mean(0), 1e-9)
    terms, weight, used = terms / scale, np.ones(len(minutes)), np.ones(terms.shape[1], bool)
    for _ in range(6):
        gram, target = (terms * weight[:, None]).T @ terms, terms.T @ (weight * minutes)
        while True:
            found = np.linalg.lstsq(gram * np.outer(used, used), target * used, 1e-10)[0] * used
            if found.min() >= 0:
                break
            used[found.argmin()] = False
        plan = terms @ found + 0.05 * minutes.mean() + 1
        weight, used = 1 / plan / np.maximum(np.abs(minutes - plan), 0.1 * plan), np.ones_like(used)
    return np.asarray(found / scale)


def _keys(cases: Cases) -> list[pl.Series]:
    """From the broadest to the lane. A node is one thing at the start or end of a route, and another on the way."""
    log = cases.log
    labels = [pl.Series(column[log.owner]).cast(pl.String) + LINK for column in cases.labels.T]
    ends = [(log.position == 0, "origin"), (np.arange(len(log.legs)) == log.last[log.owner], "destination")]
    nodes = [pl.Series(outer.astype(np.int8)).cast(pl.String) + log.legs[end] for outer, end in ends]
    return [*labels, *nodes, *(label + log.legs["origin"] for label in labels[:4]), log.lanes]
