"""From a mean and a few quantiles to a whole distribution, whose tails an order depends on.

A shape is the quantiles, at the forecast's LEVELS, of a negative binomial distribution. The one that lies nearest to
the given quantiles is taken, and bent so that it goes through them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.distribution import LEVELS, SCORES, SHARES, interpolate

MEANS = np.geomspace(1e-3, 1e5, 161)
# The coefficients of variation beyond Poisson's.
DISPERSIONS = np.array([0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.7, 1, 1.4, 2, 3])
ROUNDING = np.float32(0.49)  # a whole quantile stands for any number this near
# Quantiles disagree with their mean if they move it by more than so many deviations, and so many whole units.
TOLERATED_DEVIATIONS = 0.15
TOLERATED_UNITS = 0.05


class BentShape(NamedTuple):
    dispersion: Ints  # which of the DISPERSIONS fits best
    grid: Floats  # forecasts by LEVELS
    mean_shift: Floats  # by how much the bending moved the mean


def usual_grid(mean: Floats, is_whole: Bools) -> Floats:
    """For a mean that has no quantiles. The result has one more axis, of LEVELS."""
    return _shapes_with_mean(mean, is_whole)[..., len(DISPERSIONS) // 2, :]


def fit_grid(mean: Floats, quantiles: Floats, levels: Floats, is_whole: Bools) -> tuple[Floats, Bools]:
    """Forecasts by LEVELS, and the forecasts whose quantiles had to be moved to fit their mean.

    `quantiles` are forecasts by `levels`.
    """
    bent = _bend_nearest_shape(mean, quantiles, levels, is_whole)
    grid = bent.grid
    is_certain = (quantiles == mean[:, None]).all(1)
    grid[is_certain] = mean[is_certain, None]

    # Someone who changes only the mean in a spreadsheet means the whole forecast to move.
    mean_of_quantiles = mean + bent.mean_shift
    deviation = np.sqrt(_weighted_sums((grid.clip(0) - mean_of_quantiles[:, None]) ** 2, SHARES))
    tolerance = TOLERATED_DEVIATIONS * deviation + TOLERATED_UNITS * is_whole
    is_moved = (np.abs(bent.mean_shift) > tolerance) & ~is_certain
    unedited = _bend_nearest_shape(mean_of_quantiles[is_moved].clip(0), quantiles[is_moved], levels, is_whole[is_moved])
    shapes = _shapes_with_mean(mean[is_moved], is_whole[is_moved])
    grid[is_moved] = shapes[np.arange(len(shapes)), unedited.dispersion]
    return grid, is_moved


def _bend_nearest_shape(mean: Floats, quantiles: Floats, levels: Floats, is_whole: Bools) -> BentShape:
    from scipy.special import ndtri

    scores = ndtri(levels)
    shapes = _shapes_with_mean(mean, is_whole)
    at_levels = interpolate(shapes, scores)  # forecasts by DISPERSIONS by levels
    slack = np.where(is_whole[:, None] & (quantiles % 1 == 0), ROUNDING, 0)[:, None]
    gaps = at_levels.clip(quantiles[:, None] - slack, quantiles[:, None] + slack) - at_levels
    dispersion = np.abs(gaps).sum(2).argmin(1)

    # The gap at each given level fades out towards the levels next to it.
    spread = np.array([np.interp(SCORES, scores, one_level) for one_level in np.eye(len(scores))], np.float32)
    forecasts = np.arange(len(mean))
    nearest = shapes[forecasts, dispersion]
    grid = np.maximum.accumulate(nearest + _weighted_sums(gaps[forecasts, dispersion], spread), axis=1)
    return BentShape(dispersion, grid, _weighted_sums(grid.clip(0) - nearest.clip(0), SHARES))


def _weighted_sums(values: Floats, weights: Floats) -> Floats:
    """A matrix product rounds a row by its place among the others. With digits to spare, that does not show."""
    return np.asarray(values.astype(np.float64) @ weights.astype(np.float64), np.float32)


def _shapes_with_mean(mean: Floats, is_whole: Bools) -> Floats:
    """With two more axes, DISPERSIONS and LEVELS. Goods sold loose are like very large counts, scaled down."""
    count_mean = np.where(is_whole, mean.clip(MEANS[0], MEANS[-1]), MEANS[-1])
    below = (np.searchsorted(MEANS, count_mean) - 1).clip(0, len(MEANS) - 2)
    towards_next = ((count_mean - MEANS[below]) / np.diff(MEANS)[below]).astype(np.float32)[..., None, None]
    shapes = _all_shapes()[below] * (1 - towards_next) + _all_shapes()[below + 1] * towards_next
    return np.asarray(shapes * (mean / count_mean).astype(np.float32)[..., None, None])


@cache
def _all_shapes() -> Floats:
    """MEANS by DISPERSIONS by LEVELS: quantiles of negative binomial counts, as the numbers that round to them."""
    from scipy.special import btdtrib

    mean = MEANS[:, None, None]
    nearly_poisson = 1e-4 / np.maximum(mean, 1)
    successes = 1 / np.maximum(DISPERSIONS[:, None] ** 2, nearly_poisson)
    return np.asarray(btdtrib(successes, LEVELS, successes / (successes + mean)) - 0.5, np.float32)
