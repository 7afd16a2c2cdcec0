"""Ranges from errors that the model did not train on, pooled over forecasts that are equally uncertain.

A forecast's spread is its expected absolute error over its mean. It nears 2 where sales are rare.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.stored import stored_as

LEAST_SPREAD, MOST_SPREAD = 0.003, 2
SPREADS = np.array([0.01, 0.025, 0.05, 0.08, 0.12, 0.17, 0.24, 0.33, 0.45, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0])
SPORADIC = 0.4  # the spread from which periods without a sale are common
PRIOR_ROWS = 20  # the weight of a textbook shape beside the observed errors
CLASS_EDGES = np.array([0.2, 0.5, 1.0])  # of spread; each class has its own persistence
DECAYS = (0.5, 0.75, 0.9)  # that are tried


@dataclass(frozen=True)
class Errors:
    """Held-out forecasts beside what sold, on any scale. Each array has a value for each row."""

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
        """The quantiles of forecasts of any shape, with LEVELS as one more axis."""
        grid = ratios_at(self.ratios, spread)
        grid *= mean[..., None]
        return grid

    def forecast(self, mean: Floats, spread: Floats, whole: Bools, grid: Floats | None = None) -> Forecast:
        """From means and spreads that are series by periods, and the `grid` of quantiles if a model has its own."""
        spread_of_series = divide((spread * mean).sum(1), mean.sum(1), MOST_SPREAD)
        classes = np.searchsorted(CLASS_EDGES, spread_of_series)
        grid = self.ranges(mean, spread) if grid is None else grid
        return Forecast(mean, grid, whole, self.lasting[classes], self.fading[classes], self.decay, self.shared)


def ratios_at(ratios: Floats, spread: Floats) -> Floats:
    """A table of SPREADS by LEVELS, read between its rows."""
    ratios = ratios.astype(np.float32)
    place = np.interp(spread, SPREADS, np.arange(len(SPREADS))).astype(np.float32)
    below = place.astype(int).clip(0, len(SPREADS) - 2)
    grid = np.diff(ratios, axis=0).take(below, 0)
    grid *= (place - below).astype(np.float32)[..., None]
    grid += ratios.take(below, 0)
    return np.asarray(grid)


def _textbook() -> Floats:
    """SPREADS by LEVELS, for when errors are too few: normal variables cut at zero, with mean 1."""
    centres = np.r_[np.linspace(-3, 4, 150), np.geomspace(4, 100, 150)]
    candidates = np.maximum(centres[:, None] + SCORES, 0)
    candidates /= (candidates @ SHARES)[:, None]
    spreads = np.abs(candidates - 1) @ SHARES
    return np.asarray(candidates[np.abs(spreads - SPREADS[:, None]).argmin(1)])


TEXTBOOK = _textbook()


def neighbours(origin: Ints) -> tuple[Ints, Ints]:
    """Pairs for `calibrate`, where the errors of one series and origin share a number and lie side by side."""
    first = np.arange(len(origin))
    second = np.minimum(first + np.random.default_rng(0).geometric(0.15, len(origin)), len(origin) - 1)
    paired = (origin[first] == origin[second]) & (first != second)
    return first[paired], second[paired]


def calibrate(errors: Errors, pairs: tuple[Ints, Ints]) -> Calibration:
    """`pairs` are rows of the errors that share a series and an origin, and so show how errors persist."""
    # One outcome may be forecast from several origins. These rows have each once.
    _, distinct = np.unique(errors.series * (errors.period.max(initial=0) + 1) + errors.period, return_index=True)
    # Errors in units of their spread, cut so that no spike decides a correlation.
    scores = divide(errors.actual - errors.mean, errors.spread * errors.mean, 0).clip(-2.5, 2.5)
    persistence = _fit_persistence(errors, scores, pairs)
    return Calibration(
        ratios=_fit_ratios(errors, len(distinct)),
        lasting=persistence.lasting,
        fading=persistence.fading,
        decay=persistence.decay,
        shared=_correlation_within_periods(errors.period[distinct], scores[distinct]),
    )


def _fit_ratios(errors: Errors, outcomes: int) -> Floats:
    """SPREADS by LEVELS: the textbook's, moved towards the observed quantiles as far as there is evidence."""
    usable = np.flatnonzero(errors.mean > 1e-6)
    usable = usable[np.argsort(errors.spread[usable], kind="stable")]
    ratio = errors.actual[usable] / errors.mean[usable]
    spread = errors.spread[usable]
    weight = errors.weight[usable]
    ratios = TEXTBOOK.copy()
    for index, centre in enumerate(SPREADS if len(usable) else ()):
        near = _neighbourhood(spread, index)
        # Errors scale with the spread, except that a zero stays a zero where zeros are common.
        scaled = 1 + (ratio[near] - 1) * centre / spread[near]
        stays_zero = (ratio[near] == 0) & (np.minimum(spread[near], centre) > SPORADIC)
        scaled = np.where(stays_zero, 0, scaled.clip(0))
        likeness = np.exp(-np.abs(np.median(spread[near]) - centre) / 0.3) if centre > SPORADIC else 1
        evidence = min(len(scaled), outcomes) * likeness**3
        observed = _weighted_quantiles(scaled, weight[near])
        ratios[index] += (observed - ratios[index]) * evidence / (evidence + PRIOR_ROWS)
    ratios = np.maximum.accumulate(ratios, 1)
    # Cutting at zero lifts a range's own mean, and paths must add up to the forecast.
    ratios /= (ratios @ SHARES).clip(0.7)[:, None]
    return ratios


def _neighbourhood(sorted_spreads: Floats, index: int) -> slice:
    """The rows that lie nearest to one of SPREADS, widened to enough rows."""
    centre = SPREADS[index]
    lower_edge = (centre + SPREADS[max(index - 1, 0)]) / 2
    upper_edge = (centre + SPREADS[min(index + 1, len(SPREADS) - 1)]) / 2
    low, middle, high = np.searchsorted(sorted_spreads, [lower_edge, centre, upper_edge])
    enough = max(1000, len(sorted_spreads) // 20)
    start = int(np.clip(middle - enough // 2, 0, max(len(sorted_spreads) - enough, 0)))
    return slice(min(low, start), max(high, start + enough))


def _weighted_quantiles(values: Floats, weights: Floats) -> Floats:
    """At LEVELS."""
    order = np.argsort(values, kind="stable")
    running = weights[order].cumsum(dtype=float)
    return np.asarray(np.interp(LEVELS * running[-1], running - weights[order] / 2, values[order]))


class Persistence(NamedTuple):
    lasting: Floats  # for each class of spread
    fading: Floats
    decay: float
    loss: float


def _fit_persistence(errors: Errors, scores: Floats, pairs: tuple[Ints, Ints]) -> Persistence:
    """Fits correlation = lasting + fading * decay ** lag for each class of spread, by trying a grid."""
    first, second = pairs
    lag = np.abs(errors.period[first] - errors.period[second])
    lags = lag.max(initial=0) + 1
    classes = len(CLASS_EDGES) + 1
    cell = np.searchsorted(CLASS_EDGES, errors.spread[first]) * lags + lag

    def by_class_and_lag(values: Floats) -> Floats:
        sums = np.asarray(np.bincount(cell, values, classes * lags), float).reshape(classes, lags)
        return np.asarray(sums + sums.sum(0) * 0.02)  # a thin class leans on the others

    products = by_class_and_lag(scores[first] * scores[second])
    squares = by_class_and_lag((scores[first] ** 2 + scores[second] ** 2) / 2)
    # Each candidate is a lasting and a fading share.
    candidates = np.array([pair for pair in product(np.arange(0, 0.95, 0.02), repeat=2) if sum(pair) < 0.97])
    # With few errors, the fit stays near a mild persistence.
    penalty = 10 * ((candidates - 0.05) ** 2).sum(1, keepdims=True)
    fits = []
    for decay in DECAYS:
        curves = candidates[:, :1] + candidates[:, 1:] * decay ** np.arange(lags)
        loss = curves**2 @ squares.T - 2 * curves @ products.T + penalty  # candidates by classes
        best = candidates[loss.argmin(0)]
        fits.append(Persistence(best[:, 0], best[:, 1], decay, loss.min(0).sum()))
    return min(fits, key=lambda fit: fit.loss)


def _correlation_within_periods(period: Ints, scores: Floats) -> float:
    """The correlation of different series' errors in one period."""
    rows = np.bincount(period)
    sums = np.bincount(period, scores)
    squares = np.bincount(period, scores**2)
    return float(divide((sums**2 - squares).sum(), (squares * (rows - 1)).sum(), 0).clip(0, 0.9))
