"""Demand that is multiplied by one of a few factors, each with its chance."""

import numpy as np

from forestock.arrays import Floats, chunks
from forestock.demand.distribution import LEVELS, SHARES

CELLS = 10_000  # that are sorted at a time
PERSISTENCE_STEPS = 20  # series with the same rounded share have their paths drawn together


def mixed(grid: Floats, factors: Floats, chances: Floats) -> Floats:
    """The quantiles of the product. `grid` is cells by LEVELS, and the others are cells by factors."""
    # A factor without a chance must not stretch the tails.
    likeliest = np.take_along_axis(factors, chances.argmax(1)[:, None], 1)
    factors = np.where(chances > 0, factors, likeliest)
    quantiles = np.empty_like(grid)
    for cells in chunks(len(grid), CELLS):
        values = (factors[cells, :, None] * grid[cells, None]).reshape(len(grid[cells]), -1)
        weights = (chances[cells, :, None] * SHARES).reshape(values.shape)
        quantiles[cells] = _weighted_quantiles(values, weights)
    return quantiles


def _weighted_quantiles(values: Floats, weights: Floats) -> Floats:
    order = values.argsort(1)
    values = np.take_along_axis(values, order, 1)
    weights = np.take_along_axis(weights, order, 1)
    reached = weights.cumsum(1, dtype=float) - weights / 2
    wanted = LEVELS.clip(reached[:, :1], reached[:, -1:])
    row = 2 * np.arange(len(values))[:, None]  # sets the rows apart, so that one call interpolates them all
    return np.asarray(np.interp(wanted + row, (reached + row).ravel(), values.ravel()))


def rounded_share(share: Floats) -> Floats:
    """A share of the errors' variance, rounded down."""
    return np.asarray(np.floor(share * PERSISTENCE_STEPS + 1e-6) / PERSISTENCE_STEPS)
