"""Evenly spread futures, the same for every series. They suit answers about one series at a time, and are quick."""

from functools import lru_cache

import numpy as np

from forestock.arrays import Floats
from forestock.demand.distribution import LEVELS, Forecast, interpolate


def even_paths(forecast: Forecast, samples: int) -> Floats:
    """Periods by series by samples. A series' paths do not depend on which others are there."""
    series, periods = forecast.mean.shape
    paths = np.empty((periods, series, samples), np.float32)
    kinds, kind = np.unique(forecast.lasting + 1j * forecast.fading, return_inverse=True)
    for number, shares in enumerate(kinds):
        chosen = slice(None) if len(kinds) == 1 else kind == number
        weights = _weights(float(shares.real), float(shares.imag), forecast.decay, periods, samples)
        paths[:, chosen] = forecast.grid[chosen].swapaxes(0, 1).astype(np.float32) @ weights
    np.maximum(paths, 0, out=paths)
    if forecast.whole.all():
        np.rint(paths, out=paths)
    elif forecast.whole.any():
        paths[:, forecast.whole] = paths[:, forecast.whole].round()
    return paths


@lru_cache(32)
def _weights(lasting: float, fading: float, decay: float, periods: int, samples: int) -> Floats:
    """Periods by LEVELS by samples: a path is a weighted sum of the quantiles, so one product gives them all."""
    from scipy.special import ndtri

    even = ndtri((np.arange(samples) + 0.5) / samples)
    lag = np.abs(np.arange(periods) - np.arange(periods)[:, None])
    correlation = np.where(lag == 0, 1, lasting + fading * decay**lag)
    # The sum over all periods matters most, so it rises evenly from the first sample to the last.
    along = correlation.sum(1) / correlation.sum() ** 0.5
    sizes, directions = np.linalg.eigh(correlation - np.outer(along, along))
    noise = np.random.default_rng(0).standard_normal((samples // 2, periods))
    noise = np.stack([noise, -noise], 1).reshape(samples, periods)
    if 4 * periods <= samples:  # no chance correlations
        noise = noise @ np.linalg.inv(np.linalg.cholesky(noise.T @ noise / samples)).T
    scores = np.outer(along, even) + (directions * sizes.clip(0) ** 0.5) @ directions.T @ noise.T
    scores = even[scores.argsort(1).argsort(1)]  # and each period by itself is exact
    # One is added so that the negative weights of the tails are not cut at zero.
    weights = interpolate(np.eye(len(LEVELS)) + 1, scores.ravel()) - 1
    return np.ascontiguousarray(weights.reshape(-1, periods, samples).swapaxes(0, 1), np.float32)
