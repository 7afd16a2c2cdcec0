"""A `Forecast` from what most models give: a mean and some quantiles, or sampled futures."""

from collections.abc import Mapping
from numbers import Real
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from forestock.arrays import Floats, divide
from forestock.demand.distribution import LEVELS, SCORES, Forecast
from forestock.demand.panel import Panel
from forestock.messages import InputError, Text

PERSISTENCE_STEPS = 15


def forecast_from_quantiles(
    history: Panel, mean: ArrayLike, quantiles: Mapping[float, ArrayLike], persistence: float = 0.1
) -> Forecast:
    """A forecast from its mean and at least two quantiles, such as `{0.1: low, 0.9: high}`.

    Each array is series by periods ahead, or has one column that holds for every period. Between and beyond the given
    levels, quantiles follow a straight line in normal scores, and are cut at zero. `persistence` is the correlation
    of a series' errors in different periods. It widens the range of a total over time, and so the safety stock.
    """
    are_levels = isinstance(quantiles, Mapping) and all(isinstance(one, Real) and 0 < one < 1 for one in quantiles)
    if not are_levels or len(quantiles) < 2:
        raise InputError(
            Text("A forecast needs quantiles at two or more levels between 0 and 1."),
            Text("Give them as a dict from each level to its array."),
        )
    if not 0 <= persistence <= 1:
        raise InputError(
            Text("A persistence of {persistence} is not a share.", persistence=persistence),
            Text("Give it a number from 0 to 1."),
        )
    levels = sorted(quantiles)
    # Quantiles that were fitted one by one may cross, and sorting them never makes them worse.
    given = np.sort(np.stack([_by_series_and_period(quantiles[level], history) for level in levels], -1))
    scores = np.array([NormalDist().inv_cdf(level) for level in levels])
    below = (np.searchsorted(scores, SCORES) - 1).clip(0, len(scores) - 2)
    share = ((SCORES - scores[below]) / np.diff(scores)[below]).astype(np.float32)
    grid = given[..., below] + share * np.diff(given)[..., below]
    lasting = np.full(len(history), persistence)
    return _forecast(history, _by_series_and_period(mean, history), np.maximum(grid, 0), lasting)


def forecast_from_samples(history: Panel, samples: ArrayLike) -> Forecast:
    """A forecast from sampled futures, as series by periods ahead by samples. Values below zero count as zero.

    Each sample is one path through the horizon, so the samples also show how far a series' errors persist.
    """
    paths = np.maximum(np.asarray(samples, np.float32), 0)
    if paths.ndim != 3 or paths.shape[:2] != (len(history), history.horizon) or paths.shape[2] < 2:
        raise InputError(
            Text("The samples have the shape {shape}.", shape=paths.shape),
            Text(
                "Give {series} series by {periods} periods by two or more samples.",
                series=len(history),
                periods=history.horizon,
            ),
        )
    grid = np.moveaxis(np.quantile(paths, LEVELS, axis=2), 0, -1).astype(np.float32, order="C")
    return _forecast(history, paths.mean(2), grid, _persistence(paths))


def _persistence(paths: Floats) -> Floats:
    """For each series, the correlation between any two periods that would give its total the variance that it has."""
    deviations = paths.std(2, dtype=float)
    if_independent = (deviations**2).sum(1)
    if_in_step = deviations.sum(1) ** 2
    variance = paths.sum(1, dtype=float).var(1)
    correlation = divide(variance - if_independent, if_in_step - if_independent, 0).clip(0, 1)
    # Series of one persistence share the work of drawing paths, so it takes few values. They lie closest near zero.
    return np.asarray((np.round(np.sqrt(correlation) * PERSISTENCE_STEPS) / PERSISTENCE_STEPS) ** 2)


def _by_series_and_period(values: ArrayLike, history: Panel) -> Floats:
    array = np.asarray(values, np.float32)
    shape = (len(history), history.horizon)
    if array.shape not in (shape, (len(history), 1)):
        raise InputError(
            Text("A mean or a quantile has the shape {shape}.", shape=array.shape),
            Text("Give {series} series by {periods} periods, or by one.", series=shape[0], periods=shape[1]),
        )
    return np.broadcast_to(array, shape).copy()


def _forecast(history: Panel, mean: Floats, grid: Floats, lasting: Floats) -> Forecast:
    return Forecast(mean, grid, history.whole_units, lasting, fading=np.zeros(len(history)), decay=0.5, shared=0.0)
