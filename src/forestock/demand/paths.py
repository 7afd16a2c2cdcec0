"""Evenly spread futures, the same for every series. They suit answers about one series at a time, and are quick."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from forestock.arrays import Floats, Ints, chunks, divide, in_parallel
from forestock.demand.distribution import LEVELS, Forecast, interpolate, persistent

LONG = 400  # periods beyond which a table of weights would take too much room


def even_paths(forecast: Forecast, samples: int) -> Floats:
    """Periods by series by samples. A series' paths do not depend on which others are there."""
    series, periods = forecast.mean.shape
    paths = np.empty((periods, series, samples), np.float32)
    kinds, kind = np.unique(forecast.lasting + 1j * forecast.fading, return_inverse=True)
    for number, shares in enumerate(kinds):
        chosen = slice(None) if len(kinds) == 1 else kind == number
        grid = forecast.grid[chosen].swapaxes(0, 1).astype(np.float32)
        errors = float(shares.real), float(shares.imag), forecast.decay, periods, samples
        paths[:, chosen] = interpolate(grid, _scores(*errors)[:, None]) if periods > LONG else grid @ _weights(*errors)
    np.maximum(paths, 0, out=paths)
    if forecast.whole.all():
        np.rint(paths, out=paths)
    elif forecast.whole.any():
        paths[:, forecast.whole] = paths[:, forecast.whole].round()
    return paths


@lru_cache(8)
def _noise(periods: int, samples: int) -> Floats:
    """For `persistent`. Each draw has its opposite and, if there are enough, no two rows correlate by chance."""
    noise = np.random.default_rng(0).standard_normal((2 * periods + 1, samples // 2))
    noise = np.stack([noise, -noise], 2).reshape(-1, samples)
    return np.linalg.solve(np.linalg.cholesky(noise @ noise.T / samples), noise) if 3 * len(noise) < samples else noise


@lru_cache(8)
def _scores(lasting: float, fading: float, decay: float, periods: int, samples: int) -> Floats:
    from scipy.special import ndtri

    even = ndtri((np.arange(samples) + 0.5) / samples)
    scores = persistent(_noise(periods, samples)[None], np.array([lasting]), np.array([fading]), decay)[0]
    # The sum over all periods matters most, so it rises evenly from the first sample to the last.
    total = scores.sum(0) / scores.sum(0).std()
    scores += np.outer(scores @ total / samples, even - total)
    return np.asarray(even[scores.argsort(1).argsort(1)])  # and each period by itself is exact


@lru_cache(16)
def _weights(lasting: float, fading: float, decay: float, periods: int, samples: int) -> Floats:
    """Periods by LEVELS by samples: a path is a weighted sum of the quantiles, so one product gives them all."""
    # One is added so that the negative weights of the tails are not cut at zero.
    weights = interpolate(np.eye(len(LEVELS)) + 1, _scores(lasting, fading, decay, periods, samples).ravel()) - 1
    return np.ascontiguousarray(weights.reshape(-1, periods, samples).swapaxes(0, 1), np.float32)


def over_time(forecast: Forecast, starts: Sequence[int] | Ints = (0,), samples: int = 1000) -> Forecast:
    """The totals of the stretches that begin at these periods. Their ranges come from paths, so errors persist."""
    mean, periods = np.add.reduceat(forecast.mean, starts, 1), forecast.mean.shape[1]

    def totals(part: slice) -> Floats:
        paths = even_paths(forecast.take(part), samples)
        sums = np.sort(np.stack([stretch.sum(0) for stretch in np.split(paths, starts)[1:]], 1))
        sums *= divide(mean[part], sums.mean(-1), 1).clip(0.9, 1.1)[..., None]
        return sums[..., (LEVELS * samples).astype(int)]

    grid = np.concatenate(in_parallel(totals, chunks(len(mean), 1_000_000 // (samples * periods))))
    length, lasting, fading, decay = periods / len(starts), forecast.lasting, forecast.fading, forecast.decay
    kept = np.minimum((1 + decay) / (1 - decay), length) * fading
    variance = lasting * length + kept + 1 - lasting - fading
    return replace(
        forecast, mean=mean, grid=grid, lasting=lasting * length / variance, fading=kept / variance, decay=decay**length
    )
