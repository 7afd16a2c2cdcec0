"""A forecast is a distribution. Quantiles, sample paths and totals are views of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.stored import stored_as

LEVELS = np.r_[0.001, 0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99, 0.999]
SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
SHARES = np.diff(np.r_[0, (LEVELS[1:] + LEVELS[:-1]) / 2, 1]).astype(np.float32)  # of probability, around each level


def interpolate(grid: Floats, scores: Floats) -> Floats:
    """Quantiles at these normal scores, which have the grid's leading axes or none. The tails go on straight."""
    below = (np.searchsorted(SCORES, scores) - 1).clip(0, len(SCORES) - 2)
    share = ((scores - SCORES[below]) / np.diff(SCORES)[below]).astype(np.float32)

    def quantiles_at(levels: Ints) -> Floats:
        return grid[..., levels] if scores.ndim == 1 else np.take_along_axis(grid, levels, -1)

    low = quantiles_at(below)
    high = quantiles_at(below + 1)
    return np.asarray(np.maximum(low + share * (high - low), 0))


def persistent(noise: Floats, lasting: Floats, fading: Floats, decay: float) -> Floats:
    """Normal scores that persist as a Forecast's do: series by periods by samples.

    `noise` is independent, with two rows for each period and one more.
    """
    level = noise[:, :1]  # stays over the horizon
    wave = noise[:, 1::2].copy()  # fades
    fresh = noise[:, 2::2]  # is new each period
    for period in range(1, wave.shape[1]):
        wave[:, period] = decay * wave[:, period - 1] + (1 - decay**2) ** 0.5 * wave[:, period]
    lasting = lasting[:, None, None].astype(np.float32)
    fading = fading[:, None, None].astype(np.float32)
    rest = (1 - lasting - fading).clip(0)
    return np.asarray(lasting**0.5 * level + fading**0.5 * wave + rest**0.5 * fresh)


@stored_as(
    mean="mean",
    grid="grid",
    whole="whole",
    lasting="lasting",
    fading="fading",
    decay="decay",
    shared="shared",
    adjustments="adjustments",
)
@dataclass(frozen=True)
class Forecast:
    """Demand for each series and period ahead. Errors are joined by a Gaussian copula."""

    mean: Floats  # series by periods
    grid: Floats  # series by periods by LEVELS; not yet rounded
    whole: Bools  # the series is sold in whole units
    lasting: Floats  # for each series, the share of its errors' variance that stays over the horizon
    fading: Floats  # and the share that fades by `decay` each period; the rest is new each period
    decay: float
    shared: float  # the correlation of two series' errors in one period
    adjustments: dict[str, Floats] = field(default_factory=dict)  # the units that each added to the mean

    def take(self, series: Ints | slice) -> Forecast:
        """Of these series alone."""
        return replace(
            self,
            mean=self.mean[series],
            grid=self.grid[series],
            whole=self.whole[series],
            lasting=self.lasting[series],
            fading=self.fading[series],
            adjustments={name: units[series] for name, units in self.adjustments.items()},
        )

    def with_mean(self, mean: Floats) -> Forecast:
        """Moved to another mean, with its ranges in proportion."""
        grid = self.grid * divide(mean, self.mean, 0)[..., None]
        empty = self.mean <= 0
        grid[empty] = mean[empty][:, None]
        return replace(self, mean=mean, grid=grid)

    def between(self, start: int, stop: int) -> Forecast:
        adjustments = {name: units[:, start:stop] for name, units in self.adjustments.items()}
        return replace(self, mean=self.mean[:, start:stop], grid=self.grid[:, start:stop], adjustments=adjustments)

    def _rounded(self, values: Floats) -> Floats:
        values[self.whole] = values[self.whole].round()
        return values

    def quantiles(self, levels: Sequence[float]) -> Floats:
        """Series by periods by levels, which must rise."""
        values = interpolate(self.grid, np.array([NormalDist().inv_cdf(level) for level in levels]))
        return self._rounded(np.maximum.accumulate(values, -1))  # rounding must not make near-equal ones cross

    def paths(self, samples: int, seed: int = 0, first: int = 0) -> Floats:
        """Series by periods by samples. `first` numbers the first series, so that parts of a panel differ."""
        common = self._scores(np.random.default_rng(seed), 1, samples)
        own = self._scores(np.random.default_rng([seed, first, 1]), len(self.mean), samples)
        scores = common * np.float32(self.shared**0.5) + own * np.float32((1 - self.shared) ** 0.5)
        return self._rounded(interpolate(self.grid, scores))

    def _scores(self, random: np.random.Generator, series: int, samples: int) -> Floats:
        noise = random.standard_normal((series, 2 * self.mean.shape[1] + 1, samples), np.float32)
        return persistent(noise, self.lasting, self.fading, self.decay)

    def deviation(self) -> Floats:
        """The standard deviation for each series and period."""
        centre = (self.grid @ SHARES)[..., None]
        return np.asarray(np.sqrt((self.grid - centre) ** 2 @ SHARES))
