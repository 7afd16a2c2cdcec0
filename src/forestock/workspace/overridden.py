"""A forecast with its overrides, as the orders see it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import gammaincinv

from forestock.arrays import Floats, Ints, divide
from forestock.demand.distribution import LEVELS, SHARES, Forecast
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Kept

PROPORTIONAL = 3  # times the model's mean, up to which ranges grow in proportion
SAMPLE = 500  # series that show how the run's others vary
UNKNOWN_SPREAD = 0.1


@dataclass(frozen=True)
class Usual:
    """How the run's live series vary."""

    spread: float  # the variance beyond that of a count, over the mean squared
    lasting: float
    fading: float

    @staticmethod
    def of(forecast: Forecast) -> Usual:
        sample = forecast.take(slice(None, None, len(forecast.mean) // SAMPLE + 1))
        live = sample.take(np.flatnonzero(sample.mean.min(1) >= 1))
        if not len(live.mean):
            return Usual(UNKNOWN_SPREAD, lasting=0.1, fading=0.1)
        spread = np.median((live.deviation() ** 2 - live.mean) / live.mean**2).clip(0, 1)
        return Usual(float(spread), float(np.median(live.lasting)), float(np.median(live.fading)))


def moved(forecast: Forecast, usual: Usual, mean: Floats) -> Forecast:
    """Ranges follow the mean in proportion, but only so far.

    A dormant item's range is nearly all zeros and a long tail. Blown up to a live item's mean, it would order several
    times as much. So whatever a planner expects beyond a few times the model's mean varies as live series do.
    """
    scaled_mean = np.minimum(mean, PROPORTIONAL * forecast.mean)
    beyond = mean - scaled_mean
    is_beyond = beyond > 1e-6
    if not is_beyond.any():
        return forecast.with_mean(mean)
    grid = forecast.with_mean(scaled_mean).grid
    added = beyond[is_beyond].astype(float)
    shape = 1 / (1 / added + usual.spread)  # of a gamma distribution
    quantiles: Floats = gammaincinv(shape[:, None], LEVELS)
    grid[is_beyond] += quantiles * divide(added, quantiles @ SHARES, 0)[:, None]
    share = divide(beyond.sum(1), mean.sum(1), 0)
    lasting = forecast.lasting + share * (usual.lasting - forecast.lasting)
    fading = forecast.fading + share * (usual.fading - forecast.fading)
    return replace(forecast, mean=mean, grid=grid, lasting=lasting, fading=fading)


@dataclass(frozen=True, kw_only=True)
class OverriddenForecast(SplitForecast):
    untouched: SplitForecast
    usual: Usual

    @staticmethod
    def moving(untouched: SplitForecast, usual: Usual, mean: Floats) -> OverriddenForecast:
        return OverriddenForecast(untouched.parts, untouched.rows, mean, untouched=untouched, usual=usual)

    def select(self, series: Ints) -> Kept[Forecast]:
        return self.untouched.select(series).then(partial(moved, usual=self.usual, mean=self.mean[series]))
