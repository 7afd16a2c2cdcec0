"""Ranges from errors that the model did not train on, pooled over forecasts that are equally uncertain."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.stored import stored_as

# Spread is the expected absolute error over the mean. It nears 2 where sales are rare.
SPREADS = np.array([0.01, 0.025, 0.05, 0.08, 0.12, 0.17, 0.24, 0.33, 0.45, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0])
PRIOR_ROWS = 20  # the weight of a textbook shape beside the observed errors
CLASSES = np.array([0.2, 0.5, 1.0])  # of spread, each with its own persistence


@dataclass(frozen=True)
class Errors:
    """Held-out forecasts beside what sold, on any scale."""

    actual: Floats
    mean: Floats
    spread: Floats
    weight: Floats
    series: Ints
    period: Ints


@stored_as(ratios="ratios", lasting="lasting", fading="fading", decay="decay", shared="shared")
@dataclass(frozen=True)
class Calibration:
    ratios: Floats  # SPREADS by LEVELS: quantiles of actual over mean
    lasting: Floats  # for each class of spread; see Forecast
    fading: Floats
    decay: float
    shared: float

    def ranges(self, mean: Floats, spread: Floats) -> Floats:
        grid = ratios_at(self.ratios, spread)
        grid *= mean[..., None]
        return grid

    def forecast(self, mean: Floats, spread: Floats, whole: Bools, grid: Floats | None = None) -> Forecast:
        """With these quantiles, if a model has its own."""
        kind = np.searchsorted(CLASSES, divide((spread * mean).sum(1), mean.sum(1), 2))
        grid = self.ranges(mean, spread) if grid is None else grid
        return Forecast(mean, grid, whole, self.lasting[kind], self.fading[kind], self.decay, self.shared)


def ratios_at(ratios: Floats, spread: Floats) -> Floats:
    """A table of SPREADS by LEVELS, read between its rows."""
    place = np.interp(spread, SPREADS, np.arange(len(SPREADS))).astype(np.float32)
    below, ratios = place.astype(int).clip(0, len(SPREADS) - 2), ratios.astype(np.float32)
    grid = np.diff(ratios, axis=0).take(below, 0)
    grid *= (place - below).astype(np.float32)[..., None]
    grid += ratios.take(below, 0)
    return np.asarray(grid)


def _textbook() -> Floats:
    """For when errors are too few: normal variables cut at zero, with mean 1 and each spread."""
    values = np.maximum(np.r_[np.linspace(-3, 4, 150), np.geomspace(4, 100, 150)][:, None] + SCORES, 0)
    values /= (values @ SHARES)[:, None]
    return np.asarray(values[np.abs(np.abs(values - 1) @ SHARES - SPREADS[:, None]).argmin(1)])


TEXTBOOK = _textbook()


def _weighted_quantiles(values: Floats, weights: Floats) -> Floats:
    order = np.argsort(values, kind="stable")
    total = weights[order].cumsum(dtype=float)
    return np.asarray(np.interp(LEVELS * total[-1], total - weights[order] / 2, values[order]))


def neighbours(origin: Ints) -> tuple[Ints, Ints]:
    """Pairs for `calibrate`, where the errors of one series and origin share a number and lie side by side."""
    first = np.arange(len(origin))
    second = np.minimum(first + np.random.default_rng(0).geometric(0.15, len(origin)), len(origin) - 1)
    paired = (origin[first] == origin[second]) & (first != second)
    return first[paired], second[paired]


def calibrate(errors: Errors, pairs: tuple[Ints, Ints]) -> Calibration:
    """`pairs` are rows of the errors that share a series and an origin, and so show how errors persist."""
    usable = np.flatnonzero(errors.mean > 1e-6)
    usable = usable[np.argsort(errors.spread[usable], kind="stable")]
    ratio, spread, weight = errors.actual[usable] / errors.mean[usable], errors.spread[usable], errors.weight[usable]
    _, once = np.unique(errors.series * (errors.period.max(initial=0) + 1) + errors.period, return_index=True)
    ratios = TEXTBOOK.copy()
    for index, centre in enumerate(SPREADS if len(usable) else ()):
        # Its own neighbourhood, widened to enough rows.
        edges = (centre + SPREADS[[max(index - 1, 0), min(index + 1, len(SPREADS) - 1)]]) / 2
        low, middle, high = np.searchsorted(spread, [edges[0], centre, edges[1]])
        enough = max(1000, len(usable) // 20)
        start = int(np.clip(middle - enough // 2, 0, max(len(usable) - enough, 0)))
        near = slice(min(low, start), max(high, start + enough))
        # Errors scale with the spread, except that a zero stays a zero where zeros are common.
        scaled = 1 + (ratio[near] - 1) * centre / spread[near]
        scaled = np.where((ratio[near] == 0) & (np.minimum(spread[near], centre) > 0.4), 0, scaled.clip(0))
        alike = np.exp(-np.abs(np.median(spread[near]) - centre) / 0.3) if centre > 0.4 else 1
        evidence = min(len(scaled), len(once)) * alike**3
        ratios[index] += (
            (_weighted_quantiles(scaled, weight[near]) - ratios[index]) * evidence / (evidence + PRIOR_ROWS)
        )
    # Cutting at zero lifts a range's own mean, and paths must add up to the forecast.
    ratios = np.maximum.accumulate(ratios, 1)
    ratios /= (ratios @ SHARES).clip(0.7)[:, None]
    # Errors in units of their spread, cut so that no spike decides a correlation.
    scores = divide(errors.actual - errors.mean, errors.spread * errors.mean, 0).clip(-2.5, 2.5)
    lasting, fading, decay = _persistence(errors, scores, pairs)
    return Calibration(ratios, lasting, fading, decay, _shared(errors.period[once], scores[once]))


def _persistence(errors: Errors, scores: Floats, pairs: tuple[Ints, Ints]) -> tuple[Floats, Floats, float]:
    """Fit correlation = lasting + fading * decay ** lag for each class, on a grid."""
    first, second = pairs
    kind = np.searchsorted(CLASSES, errors.spread[first])
    lag = np.abs(errors.period[first] - errors.period[second])
    size = (len(CLASSES) + 1, lag.max(initial=0) + 1)
    cell = kind * size[1] + lag

    def summed(values: Floats) -> Floats:
        return np.asarray(np.bincount(cell, values, size[0] * size[1]), float).reshape(size)

    together, apart = summed(scores[first] * scores[second]), summed((scores[first] ** 2 + scores[second] ** 2) / 2)
    together, apart = (part + part.sum(0) * 0.02 for part in (together, apart))  # a thin class leans on the others
    shares = np.array([pair for pair in product(np.arange(0, 0.95, 0.02), repeat=2) if sum(pair) < 0.97])
    best = []
    for decay in (0.5, 0.75, 0.9):
        curves = shares[:, :1] + shares[:, 1:] * decay ** np.arange(size[1])
        # With few errors, the fit stays near a mild persistence.
        loss = curves**2 @ apart.T - 2 * curves @ together.T + 10 * ((shares - 0.05) ** 2).sum(1, keepdims=True)
        best.append((loss.min(0).sum(), decay, shares[loss.argmin(0)]))
    _, decay, chosen = min(best, key=lambda fit: fit[0])
    return chosen[:, 0], chosen[:, 1], decay


def _shared(period: Ints, scores: Floats) -> float:
    """The correlation of different series' errors in one period."""
    rows, sums, squares = np.bincount(period), np.bincount(period, scores), np.bincount(period, scores**2)
    return float(divide((sums**2 - squares).sum(), (squares * (rows - 1)).sum(), 0).clip(0, 0.9))
