"""Evenly spread futures, the same for every series. They suit answers about one series at a time, and are quick."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints, chunks, divide, in_parallel
from forestock.demand.distribution import LEVELS, Forecast, interpolate, persistent

LONG = 400  # periods beyond which a table of weights would take too much room
CELLS = 1_000_000  # of the paths that a thread holds at a time


class PathKind(NamedTuple):
    """All that the normal scores of a set of paths depend on. See Forecast for the first three."""

    lasting: float
    fading: float
    decay: float
    periods: int
    samples: int


def even_paths(forecast: Forecast, samples: int) -> Floats:
    """Periods by series by samples. A series' paths do not depend on which others are there."""
    series, periods = forecast.mean.shape
    paths = np.empty((periods, series, samples), np.float32)
    # Series whose errors persist alike share their scores. One complex number holds both shares.
    kinds, kind_of_series = np.unique(forecast.lasting + 1j * forecast.fading, return_inverse=True)
    for number, kind in enumerate(kinds):
        chosen = slice(None) if len(kinds) == 1 else kind_of_series == number
        grid = forecast.grid[chosen].swapaxes(0, 1).astype(np.float32)
        path_kind = PathKind(float(kind.real), float(kind.imag), forecast.decay, periods, samples)
        if periods > LONG:
            paths[:, chosen] = interpolate(grid, _scores(path_kind)[:, None])
        else:
            paths[:, chosen] = grid @ _weights(path_kind)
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
    if samples <= 3 * len(noise):
        return noise
    return np.linalg.solve(np.linalg.cholesky(noise @ noise.T / samples), noise)


@lru_cache(8)
def _scores(path_kind: PathKind) -> Floats:
    """Normal scores, as periods by samples."""
    from scipy.special import ndtri

    samples = path_kind.samples
    even = ndtri((np.arange(samples) + 0.5) / samples)
    noise = _noise(path_kind.periods, samples)[None]
    scores = persistent(noise, np.array([path_kind.lasting]), np.array([path_kind.fading]), path_kind.decay)[0]
    # The sum over all periods matters most, so it rises evenly from the first sample to the last.
    total = scores.sum(0) / scores.sum(0).std()
    scores += np.outer(scores @ total / samples, even - total)
    # Each period then takes the even scores in the order of its own, so that by itself it is exact.
    ranks = scores.argsort(1).argsort(1)
    return np.asarray(even[ranks])


@lru_cache(16)
def _weights(path_kind: PathKind) -> Floats:
    """Periods by LEVELS by samples: a path is a weighted sum of the quantiles, so one product gives them all."""
    # One is added so that the negative weights of the tails are not cut at zero.
    weights = interpolate(np.eye(len(LEVELS)) + 1, _scores(path_kind).ravel()) - 1
    return np.ascontiguousarray(weights.reshape(-1, path_kind.periods, path_kind.samples).swapaxes(0, 1), np.float32)


def over_time(forecast: Forecast, starts: Sequence[int] | Ints = (0,), samples: int = 1000) -> Forecast:
    """The totals of the stretches that begin at these periods. Their ranges come from paths, so errors persist."""
    series, periods = forecast.mean.shape
    mean = np.add.reduceat(forecast.mean, starts, 1)

    def quantiles_of_totals(chunk: slice) -> Floats:
        stretches = np.split(even_paths(forecast.take(chunk), samples), starts)[1:]
        totals = np.sort(np.stack([stretch.sum(0) for stretch in stretches], 1))
        totals *= divide(mean[chunk], totals.mean(-1), 1).clip(0.9, 1.1)[..., None]
        return totals[..., (LEVELS * samples).astype(int)]

    grid = np.concatenate(in_parallel(quantiles_of_totals, chunks(series, CELLS // (samples * periods))))
    # In a total, the lasting share of the errors adds up in full and the fading share in part.
    length = periods / len(starts)
    lasting = forecast.lasting * length
    fading = np.minimum((1 + forecast.decay) / (1 - forecast.decay), length) * forecast.fading
    variance = lasting + fading + 1 - forecast.lasting - forecast.fading
    decay = forecast.decay**length
    return replace(forecast, mean=mean, grid=grid, lasting=lasting / variance, fading=fading / variance, decay=decay)
