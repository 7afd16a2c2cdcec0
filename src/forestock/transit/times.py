"""Distributions of minutes, one for each shipment: as a grid of quantiles, or as a mixture of Gaussians.

Both kinds answer the same questions. Levels and minutes may be the same for every shipment, or a row for each.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from forestock import scores
from forestock.arrays import Bools, Floats, Ints, chunks, divide, in_parallel

KNOTS = 100
LEVELS = (np.arange(KNOTS) + 0.5) / KNOTS  # of the knots
NORMAL = NormalDist()  # the default needs it for a few numbers, which is not worth importing scipy.special for
NORMAL_SCORES = np.array([NORMAL.inv_cdf(level) for level in LEVELS])

_TAIL_CHANCE = 0.5 / KNOTS  # of taking longer than the last knot
_KERNEL_REACH = 4  # knots
_BISECTIONS = 24


def _row_for_each(values: ArrayLike, shipments: int) -> Floats:
    values = np.atleast_2d(np.asarray(values, float))
    return np.broadcast_to(values, (shipments, values.shape[1]))


@dataclass(frozen=True)
class Grid:
    """Each knot holds a hundredth of the chance. Between knots the law is linear, and past the last exponential."""

    knots: Floats  # shipments by KNOTS, rising
    step: int = 0  # if set, times are whole multiples of it, and nothing arrives between knots

    def __len__(self) -> int:
        return len(self.knots)

    @staticmethod
    def point(minutes: Floats) -> Grid:
        """Point forecasts, all of whose quantiles are the same."""
        return Grid(np.broadcast_to(np.maximum(minutes, 0)[:, None], (len(minutes), KNOTS)))

    def take(self, rows: Ints | Bools | slice) -> Grid:
        return replace(self, knots=self.knots[rows])

    def grid(self) -> Grid:
        return self

    def in_steps(self, step: int) -> Grid:
        """Rounded to multiples of `step` minutes, unless that is 0."""
        return Grid(np.round(self.knots / step) * step, step) if step else self

    def mean(self) -> Floats:
        return np.asarray(self.knots.mean(1, dtype=float))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Shipments by levels."""
        levels = _row_for_each(levels, len(self))
        if self.step:
            knot = np.ceil(levels * KNOTS - 1 - 1e-9).clip(0).astype(int)
            return self._at(knot)
        place = np.minimum(levels * KNOTS - 0.5, KNOTS - 1)  # a knot's number, with a fraction
        below = np.clip(place, 0, KNOTS - 2).astype(int)
        low = self._at(below)
        high = self._at(below + 1)
        between = low + (high - low) * (place - below)
        into_tail = np.log(np.maximum(_TAIL_CHANCE / np.maximum(1 - levels, 1e-12), 1))
        return np.asarray(np.maximum(between + self._tail_scale() * into_tail, 0))

    def cdf(self, minutes: ArrayLike) -> Floats:
        """Shipments by minutes: the chance of taking at most so long."""
        minutes = _row_for_each(minutes, len(self))
        passed = self._count_knots_up_to(minutes)
        if self.step:
            return passed / KNOTS
        below = np.clip(passed - 1, 0, KNOTS - 2)
        low = self._at(below)
        high = self._at(below + 1)
        between = (below + 0.5 + divide(minutes - low, high - low, -1.0)) / KNOTS
        into_tail = divide(np.maximum(minutes - high, 0), self._tail_scale(), np.inf)
        in_tail = 1 - _TAIL_CHANCE * np.exp(-into_tail)
        return np.where(passed == KNOTS, in_tail, between.clip(0) * (minutes >= 0))

    def smooth(self) -> Mixture:
        """A density: a kernel on each knot, as wide as its gap to the nearer of the knots four places away."""
        knots = self.knots
        earlier: Ints = np.arange(KNOTS) - _KERNEL_REACH
        later: Ints = np.arange(KNOTS) + _KERNEL_REACH
        before: Floats = knots[:, np.maximum(earlier, 0)]
        after: Floats = knots[:, np.minimum(later, KNOTS - 1)]
        gap_before: Floats = np.where(earlier < 0, np.inf, knots - before)
        gap_after: Floats = np.where(later >= KNOTS, np.inf, after - knots)
        least_width: Floats = np.maximum(0.4 * self.step, 0.5 + 0.004 * knots)
        nearer_gap: Floats = np.minimum(gap_before, gap_after)
        widths: Floats = np.maximum(nearer_gap, least_width)
        outermost = [0, -1]  # these stand for what has not been seen, so they are wide
        widths[:, outermost] = np.maximum(widths[:, outermost], 0.5 * knots[:, outermost])
        return Mixture(np.full(knots.shape, 1 / KNOTS), knots, widths)

    def crps(self, actual: Floats) -> Floats:
        return scores.quantile_crps(self.knots, LEVELS, actual)

    def log_density(self, actual: Floats) -> Floats:
        return self.smooth().log_density(actual)

    def widened(self, factor: Floats) -> Grid:
        """Stretched about the median by each shipment's factor, in log time, so that no time turns negative."""
        median = np.log1p(self.knots[:, KNOTS // 2, None])
        stretched = np.expm1(median + factor[:, None] * (np.log1p(self.knots) - median)).clip(0)
        return Grid(np.where(factor[:, None] == 1, self.knots, stretched)).in_steps(self.step)

    def longer_than(self, elapsed: Floats) -> Grid:
        """Given that each shipment takes more than `elapsed`. A negative one says nothing.

        One that is later than nearly all gets an exponential wait.
        """
        chance_passed = self.cdf(elapsed[:, None])
        waited = np.maximum(elapsed, 0)[:, None]
        remaining = self.quantiles(np.minimum(chance_passed, 0.999) * (1 - LEVELS) + LEVELS)
        mean_wait = np.maximum(self._tail_scale(), 0.25 * waited)
        overdue = waited + self.step - mean_wait * np.log1p(-LEVELS)
        knots = np.where(chance_passed > 0.995, overdue, np.maximum(remaining, waited))
        return Grid(np.where(elapsed[:, None] < 0, self.knots, knots)).in_steps(self.step)

    def _at(self, knot: Ints) -> Floats:
        return np.take_along_axis(self.knots, knot, 1)

    def _tail_scale(self) -> Floats:
        """Shipments by 1. Over the last three knots, the chance of taking longer falls to a fifth."""
        return (self.knots[:, -1:] - self.knots[:, -3:-2]) / math.log(5)

    def _count_knots_up_to(self, minutes: Floats) -> Ints:
        """A binary search in every row at once."""
        passed = np.zeros(minutes.shape, int)
        for jump in (64, 32, 16, 8, 4, 2, 1):
            tried = np.minimum(passed + jump, KNOTS)
            passed = np.where(self._at(tried - 1) <= minutes, tried, passed)
        return passed


@dataclass(frozen=True)
class Mixture:
    """Each array is shipments by components. What would lie below zero arrives at once."""

    weights: Floats
    means: Floats
    deviations: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Ints | Bools | slice) -> Mixture:
        return Mixture(self.weights[rows], self.means[rows], self.deviations[rows])

    def mean(self) -> Floats:
        return np.asarray(np.maximum((self.weights * self.means).sum(1), 0))

    def cdf(self, minutes: ArrayLike) -> Floats:
        """Shipments by minutes: the chance of taking at most so long."""
        from scipy.special import ndtr

        minutes = _row_for_each(minutes, len(self))
        chances = sum(
            weight[:, None] * ndtr((minutes - mean[:, None]) / deviation[:, None])
            for weight, mean, deviation in zip(self.weights.T, self.means.T, self.deviations.T, strict=True)
        )
        return np.asarray(np.minimum(chances, 1) * (minutes >= 0))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Shipments by levels, by bisection."""
        levels = _row_for_each(levels, len(self))

        def bisect(rows: slice) -> Floats:
            part = self.take(rows)
            low: Floats = np.zeros(levels[rows].shape)
            width: Floats = (part.means + 7 * part.deviations).max(1, keepdims=True).clip(0)
            for _ in range(_BISECTIONS):
                width = width / 2
                is_below: Bools = part.cdf(low + width) < levels[rows]
                low = low + width * is_below
            return low

        parts = in_parallel(bisect, chunks(len(self), 50_000 // levels.shape[1]))
        return np.concatenate([levels[:0], *parts])  # the empty one gives the shape if there are no shipments

    def grid(self) -> Grid:
        """By interpolation between points around each component, which is much quicker than bisection."""
        components = self.means.shape[1]
        around = np.linspace(-3.2, 3.2, max(120 // components, 3))  # in deviations
        points = (self.means[..., None] + self.deviations[..., None] * around).reshape(len(self), -1)
        points = np.sort(points.clip(0), 1)
        chances = self.cdf(points)
        chances[:, 0] = 0
        chances[:, -1] = 1
        # Lifting each row above the last makes one rising line, so that one interpolation serves them all.
        lift = 2 * np.arange(len(self))[:, None]
        return Grid(np.interp(LEVELS + lift, (chances + lift).ravel(), points.ravel()))

    def in_steps(self, step: int) -> Times:
        """Rounded to multiples of `step` minutes, unless that is 0."""
        return self.grid().in_steps(step) if step else self

    def crps(self, actual: Floats) -> Floats:
        return scores.mixture_crps(self.weights, self.means, self.deviations, actual)

    def log_density(self, actual: Floats) -> Floats:
        return scores.mixture_log_density(self.weights, self.means, self.deviations, actual)

    def widened(self, factor: Floats) -> Mixture:
        """Stretched about the mean by each shipment's factor, in log time."""
        ratio_to_mean = (1 + self.means.clip(0)) / (1 + self.mean()[:, None])
        growth = ratio_to_mean ** (factor[:, None] - 1)
        return Mixture(self.weights, self.means * growth, self.deviations * growth * factor[:, None])


Times = Grid | Mixture
