"""The usual time of each leg: a plan from the known numbers, times an effect of its labels, its nodes and its lane."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.keys import LINK, Keys
from forestock.transit.pooling import prior_size

FOLDS = 8  # runs of shipments, each of which gets its usual times from the others
ALL_FOLDS = -1  # effects are learned in a column for each fold left out, and in this last one from all the data
MOST_CROSSED_LABELS = 4  # known labels that also have an effect at each origin
_CLIPPING_BY_ROUND = (6, 3)  # in median residuals, so that one lost parcel does not move its lane
_REWEIGHTINGS = 6


@stored_as(keys="keys", sizes="sizes")
@dataclass(frozen=True)
class Effect:
    keys: Keys
    sizes: Floats  # and a last 0, for keys that were not seen


@dataclass(frozen=True)
class UsualTimes:
    """For each shipment. Times are log(1 + minutes / unit)."""

    plan: Floats  # from the known numbers alone
    level: Floats  # with the effects
    effects: Floats  # shipments by effects: the mean over its legs
    legs_seen: Floats  # by its least used lane


@stored_as(unit="unit", plan_weights="weights", centre="centre", effects="effects", legs_seen="seen")
@dataclass(frozen=True)
class Level:
    unit: float  # minutes
    plan_weights: Floats
    centre: float  # the median log ratio of time to plan
    effects: list[Effect]  # in the order of _effect_labels
    legs_seen: Floats  # for each key of the last effect, which is the lane's

    @staticmethod
    def fit(cases: Cases, unit: float, fold: Ints, recency: Floats) -> tuple[Level, UsualTimes]:
        """From each shipment's fold and weight. Also the cases' own usual times, each learned without its fold."""
        log = cases.log
        is_only_leg = log.leg_counts[log.shipment_of] == 1
        minutes = np.where(is_only_leg, cases.minutes[log.shipment_of], cases.leg_minutes)
        timed = np.isfinite(minutes)
        plan_weights = _fit_plan(_plan_terms(cases)[timed], minutes[timed])
        plan = _plan_terms(cases) @ plan_weights
        log_ratio = np.log1p(minutes / unit) - np.log1p(plan / unit)
        centre = float(np.median(log_ratio[timed]))

        leg_fold = fold[log.shipment_of]
        takes_part = leg_fold[:, None] != np.arange(FOLDS + 1)
        weights = (takes_part * (timed * recency[log.shipment_of])[:, None]).astype(np.float32)
        fits = [_EffectFit(labels, weights) for labels in _effect_labels(cases)]
        _backfit(fits, filled(log_ratio - centre), timed)

        lanes = fits[-1]
        effects = [Effect(fit.keys, fit.sizes[:, ALL_FOLDS]) for fit in fits]
        level = Level(unit, plan_weights, centre, effects, lanes.weight_sums[:, ALL_FOLDS])
        out_of_fold = np.stack([fit.sizes[fit.group, leg_fold] for fit in fits], 1)
        return level, level._add_up(cases, out_of_fold, lanes.weight_sums[lanes.group, leg_fold])

    def usual_times(self, cases: Cases) -> UsualTimes:
        groups = [effect.keys.find(labels) for labels, effect in zip(_effect_labels(cases), self.effects, strict=True)]
        sizes = np.stack([effect.sizes[group] for effect, group in zip(self.effects, groups, strict=True)], 1)
        return self._add_up(cases, sizes, self.legs_seen[groups[-1]])

    def _add_up(self, cases: Cases, effects: Floats, legs_seen: Floats) -> UsualTimes:
        """From legs by effects, and the legs that each leg's lane has seen."""
        log = cases.log
        plan = (_plan_terms(cases) * self.plan_weights).sum(1) / self.unit
        level = np.expm1(np.log1p(plan) + self.centre + effects.sum(1)).clip(0)
        return UsualTimes(
            plan=np.log1p(log.sum_legs(plan)),
            level=np.log1p(log.sum_legs(level)),
            effects=log.sum_legs(effects) / log.leg_counts[:, None],
            legs_seen=np.minimum.reduceat(legs_seen, log.first_leg),
        )


class _EffectFit:
    """One effect while it is learned. Its arrays have a column for each fold left out, and one for ALL_FOLDS."""

    def __init__(self, labels: pl.Series, weights: Floats) -> None:
        from scipy.sparse import csr_array

        legs = len(labels)
        self.keys = Keys.of(labels)
        self.group = self.keys.find(labels)
        self.weights = weights
        self.members = csr_array((np.ones(legs, np.float32), (self.group, np.arange(legs))), (len(self.keys) + 1, legs))
        self.weight_sums: Floats = self.members @ weights
        self.sizes: Floats = np.zeros(self.weight_sums.shape, np.float32)
        self.prior: float | None = None  # taken from the first round

    def refit(self, residuals: Floats, timed: Bools, clipping: int) -> None:
        """Each key's size becomes the shrunken mean of what the other effects leave. The residuals change in place."""
        limit = clipping * (np.median(np.abs(residuals[timed, ALL_FOLDS])) + 0.002)
        unexplained = residuals.clip(-limit, limit) + self.sizes[self.group]
        if self.prior is None:
            self.prior = prior_size(unexplained[timed, ALL_FOLDS], self.group[timed])
        sizes = self.members @ (unexplained * self.weights) / (self.weight_sums + np.float32(self.prior))
        residuals -= (sizes - self.sizes)[self.group]
        self.sizes = sizes


def _backfit(fits: list[_EffectFit], target: Floats, timed: Bools) -> None:
    residuals = np.repeat(target.astype(np.float32)[:, None], FOLDS + 1, 1)
    for clipping in _CLIPPING_BY_ROUND:
        for fit in fits:
            fit.refit(residuals, timed, clipping)


def planned_log_times(cases: Cases) -> Floats:
    """The log time of each shipment, from its known numbers alone."""
    terms = cases.log.sum_legs(_plan_terms(cases))
    return np.asarray(np.log1p(terms @ _fit_plan(terms, cases.log.minutes_so_far)))


def _plan_terms(cases: Cases) -> Floats:
    """Legs by terms: a time for every leg, one more for the first, and the known numbers."""
    is_first = cases.log.position == 0
    return np.column_stack([np.ones(len(is_first)), is_first, filled(cases.known_numbers).clip(0)])


def _fit_plan(terms: Floats, minutes: Floats) -> Floats:
    """The weight of each term, for the least absolute relative error, by reweighted least squares."""
    scale = np.maximum(terms.mean(0), 1e-9)
    terms = terms / scale
    row_weights = np.ones(len(minutes))
    for _ in range(_REWEIGHTINGS):
        gram = (terms * row_weights[:, None]).T @ terms
        weights = _solve_without_negatives(gram, terms.T @ (row_weights * minutes))
        plan = terms @ weights + 0.05 * minutes.mean() + 1
        row_weights = 1 / plan / np.maximum(np.abs(minutes - plan), 0.1 * plan)
    return np.asarray(weights / scale)


def _solve_without_negatives(gram: Floats, target: Floats) -> Floats:
    """A term that would shorten the time is dropped, so that plans stay positive."""
    used = np.ones(len(target), bool)
    while True:
        weights: Floats = np.linalg.lstsq(gram * np.outer(used, used), target * used, 1e-10)[0] * used
        if weights.min() >= 0:
            return weights
        used[weights.argmin()] = False


def _effect_labels(cases: Cases) -> list[pl.Series]:
    """For each effect, the key of each leg. They go from the broadest to the lane, and saved models rely on them."""
    log = cases.log
    labels = [pl.Series(codes[log.shipment_of]).cast(pl.String) + LINK for codes in cases.known_labels.T]
    # A node is one thing at the start or end of a route, and another on the way.
    is_first = log.position == 0
    is_last = np.arange(len(log.legs)) == log.last_leg[log.shipment_of]
    origins = _as_digits(is_first) + log.legs["origin"]
    destinations = _as_digits(is_last) + log.legs["destination"]
    labels_at_origins = [label + log.legs["origin"] for label in labels[:MOST_CROSSED_LABELS]]
    return [*labels, origins, destinations, *labels_at_origins, log.lanes]


def _as_digits(flags: Bools) -> pl.Series:
    return pl.Series(flags.astype(np.int8)).cast(pl.String)
