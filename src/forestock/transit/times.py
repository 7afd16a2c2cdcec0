"""Distributions of minutes, one for each shipment: as a grid of quantiles, or as a mixture of Gaussians."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from forestock import scores
from forestock.arrays import Bools, Floats, Ints, chunks, divide, in_parallel

KNOTS = 100
LEVELS = (np.arange(KNOTS) + 0.5) / KNOTS
NORMAL = NormalDist()  # the default needs it for a few numbers, which is not worth importing scipy.special for
SCORES = np.array([NORMAL.inv_cdf(level) for level in LEVELS])


def _rows(values: ArrayLike, length: int) -> Floats:
    """The same values for every shipment, or a row for each."""
    values = np.atleast_2d(np.asarray(values, float))
    return np.broadcast_to(values, (length, values.shape[1]))


@dataclass(frozen=True)
class Grid:
    """Each knot holds a hundredth of the chance. Between knots the law is linear, and past the last exponential."""

    knots: Floats  # shipments by KNOTS, rising
    step: int = 0  # if set, times are whole multiples of it, and nothing arrives between knots

    def __len__(self) -> int:
        return len(self.knots)

    @staticmethod
    def point(minutes: Floats) -> "Grid":
        return Grid(np.broadcast_to(np.maximum(minutes, 0)[:, None], (len(minutes), KNOTS)))

    def take(self, rows: Ints | Bools | slice) -> "Grid":
        return replace(self, knots=self.knots[rows])

    def grid(self) -> "Grid":
        return self

    def in_steps(self, step: int) -> "Grid":
        return Grid(np.round(self.knots / step) * step, step) if step else self

    def mean(self) -> Floats:
        return np.asarray(self.knots.mean(1, dtype=float))

    def _tail(self) -> Floats:
        return (self.knots[:, -1:] - self.knots[:, -3:-2]) / math.log(5)

    def quantiles(self, levels: ArrayLike) -> Floats:
        levels = _rows(levels, len(self))
        if self.step:
            return np.take_along_axis(self.knots, np.ceil(levels * KNOTS - 1 - 1e-9).clip(0).astype(int), 1)
        place = np.minimum(levels * KNOTS - 0.5, KNOTS - 1)
        below = np.clip(place, 0, KNOTS - 2).astype(int)
        low, high = (np.take_along_axis(self.knots, below + side, 1) for side in (0, 1))
        beyond = np.log(np.maximum(0.5 / KNOTS / np.maximum(1 - levels, 1e-12), 1))
        return np.asarray(np.maximum(low + (high - low) * (place - below) + self._tail() * beyond, 0))

    def cdf(self, minutes: ArrayLike) -> Floats:
        """The chance of taking at most so long."""
        minutes = _rows(minutes, len(self))
        passed = np.zeros(minutes.shape, int)
        for jump in (64, 32, 16, 8, 4, 2, 1):  # a binary search in every row at once
            tried = np.minimum(passed + jump, KNOTS)
            passed = np.where(np.take_along_axis(self.knots, tried - 1, 1) <= minutes, tried, passed)
        if self.step:
            return passed / KNOTS
        below = np.clip(passed - 1, 0, KNOTS - 2)
        low, high = (np.take_along_axis(self.knots, below + side, 1) for side in (0, 1))
        inside = (below + 0.5 + divide(minutes - low, high - low, -1.0)) / KNOTS
        tail = 1 - 0.5 / KNOTS * np.exp(-divide(np.maximum(minutes - high, 0), self._tail(), np.inf))
        return np.where(passed == KNOTS, tail, inside.clip(0) * (minutes >= 0))

    def smooth(self) -> "Mixture":
        """A density: a kernel on each knot, as wide as its gap to the nearer of the knots four places away."""
        near = np.arange(KNOTS)
        before = np.where(near < 4, np.inf, self.knots - self.knots[:, np.maximum(near - 4, 0)])
        after = np.where(near >= KNOTS - 4, np.inf, self.knots[:, np.minimum(near + 4, KNOTS - 1)] - self.knots)
        widths = np.maximum(np.minimum(before, after), np.maximum(0.4 * self.step, 0.5 + 0.004 * self.knots))
        widths[:, [0, -1]] = np.maximum(widths[:, [0, -1]], 0.5 * self.knots[:, [0, -1]])  # for what has not been seen
        return Mixture(np.full(self.knots.shape, 1 / KNOTS), self.knots, widths)

    def crps(self, actual: Floats) -> Floats:
        return scores.quantile_crps(self.knots, LEVELS, actual)

    def log_density(self, actual: Floats) -> Floats:
        return self.smooth().log_density(actual)

    def widened(self, factor: Floats) -> "Grid":
        """Stretched about the median, in proportion, so that no time turns negative."""
        middle = np.log1p(self.knots[:, KNOTS // 2, None])
        stretched = np.expm1(middle + factor[:, None] * (np.log1p(self.knots) - middle)).clip(0)
        return Grid(np.where(factor[:, None] == 1, self.knots, stretched)).in_steps(self.step)

    def after(self, elapsed: Floats) -> "Grid":
        """Given that more than `elapsed` has passed. One that is later than nearly all gets an exponential wait."""
        passed, waited = self.cdf(elapsed[:, None]), np.maximum(elapsed, 0)[:, None]
        usual = self.quantiles(np.minimum(passed, 0.999) * (1 - LEVELS) + LEVELS)
        overdue = waited + self.step - np.maximum(self._tail(), 0.25 * waited) * np.log1p(-LEVELS)
        knots = np.where(passed > 0.995, overdue, np.maximum(usual, waited))
        return Grid(np.where(elapsed[:, None] < 0, self.knots, knots)).in_steps(self.step)


@dataclass(frozen=True)
class Mixture:
    """Shipments by components. What would lie below zero arrives at once."""

    weights: Floats
    means: Floats
    deviations: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Ints | Bools | slice) -> "Mixture":
        return Mixture(self.weights[rows], self.means[rows], self.deviations[rows])

    def mean(self) -> Floats:
        return np.asarray(np.maximum((self.weights * self.means).sum(1), 0))

    def cdf(self, minutes: ArrayLike) -> Floats:
        from scipy.special import ndtr

        minutes = _rows(minutes, len(self))
        parts = zip(self.weights.T, self.means.T, self.deviations.T, strict=True)
        total = sum(weight[:, None] * ndtr((minutes - mean[:, None]) / width[:, None]) for weight, mean, width in parts)
        return np.asarray(np.minimum(total, 1) * (minutes >= 0))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """By bisection."""
        levels = _rows(levels, len(self))

        def solve(rows: slice) -> Floats:
            part = self.take(rows)
            low, width = np.zeros(levels[rows].shape), (part.means + 7 * part.deviations).max(1, keepdims=True).clip(0)
            for _ in range(24):
                width = width / 2
                low = low + width * (part.cdf(low + width) < levels[rows])
            return low

        return np.concatenate([levels[:0], *in_parallel(solve, chunks(len(self), 50_000 // levels.shape[1]))])

    def grid(self) -> Grid:
        """By interpolation between points around each component, which is much quicker than bisection."""
        around = np.linspace(-3.2, 3.2, max(120 // self.means.shape[1], 3))
        points = (self.means[..., None] + self.deviations[..., None] * around).reshape(len(self), -1)
        points = np.sort(points.clip(0), 1)
        apart = 2 * np.arange(len(self))[:, None]  # one rising line through all rows
        chances = self.cdf(points)
        chances[:, 0], chances[:, -1] = 0, 1
        return Grid(np.interp(LEVELS + apart, (chances + apart).ravel(), points.ravel()))

    def in_steps(self, step: int) -> "Times":
        return self.grid().in_steps(step) if step else self

    def crps(self, actual: Floats) -> Floats:
        return scores.mixture_crps(self.weights, self.means, self.deviations, actual)

    def log_density(self, actual: Floats) -> Floats:
        return scores.mixture_log_density(self.weights, self.means, self.deviations, actual)

    def widened(self, factor: Floats) -> "Mixture":
        growth = ((1 + self.means.clip(0)) / (1 + self.mean()[:, None])) ** (factor[:, None] - 1)
        return Mixture(self.weights, self.means * growth, self.deviations * growth * factor[:, None])


Times: TypeAlias = Grid | Mixture
