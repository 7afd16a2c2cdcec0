"""Every metric, once. Those of tables are polars expressions over `actual`, `mean` and quantile columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from forestock.arrays import Floats

DECILES = tuple(level / 10 for level in range(1, 10))


def column_of(level: float) -> str:
    """0.1 is p10, and 0.975 is p97.5."""
    return f"p{round(level * 100, 6):g}"


def point_scores() -> dict[str, pl.Expr]:
    """Of the mean. Shares are fractions, not percentages; `naive_error` is the scale of MASE."""
    actual, mean = pl.col("actual"), pl.col("mean")
    error, volume = (mean - actual).abs(), actual.abs().sum()
    return {
        "mae": error.mean(),
        "rmse": error.pow(2).mean().sqrt(),
        "mape": (error / actual.abs()).filter(actual != 0).mean(),
        "smape": (2 * error / (actual.abs() + mean)).fill_nan(0).mean(),
        "wmape": error.sum() / volume,
        "mase": (error / pl.col("naive_error")).filter(pl.col("naive_error") > 0).mean(),
        "r2": 1 - error.pow(2).sum() / (actual - actual.mean()).pow(2).sum(),
        "accuracy": pl.min_horizontal(actual, mean).sum() / pl.max_horizontal(actual, mean).sum(),
        "bias": (mean - actual).sum() / volume,
    }


def range_scores(levels: Sequence[float]) -> dict[str, pl.Expr]:
    """The weighted quantile loss, and the share of actuals between the outermost quantiles."""
    actual = pl.col("actual")
    misses = {level: actual - pl.col(column_of(level)) for level in levels}
    pinball = [pl.max_horizontal(level * miss, (level - 1) * miss) for level, miss in misses.items()]
    return {
        "wql": 2 * pl.mean_horizontal(pinball).sum() / actual.abs().sum(),
        "coverage": ((misses[min(levels)] >= 0) & (misses[max(levels)] <= 0)).mean(),
    }


def score(rows: pl.DataFrame, by: Sequence[str], levels: Sequence[float]) -> pl.DataFrame:
    """A score that is undefined, such as a share of no sales, is null."""
    metrics = point_scores() | range_scores(levels)
    table = rows.group_by(by, maintain_order=True).agg(rows=pl.len(), **metrics)
    return table.with_columns(pl.when(pl.col(name).is_finite()).then(name).alias(name) for name in metrics)


def quantile_crps(quantiles: Floats, levels: ArrayLike, actual: Floats) -> Floats:
    """Twice the mean pinball loss over evenly spaced levels. For a point forecast it is the absolute error."""
    miss = actual[:, None] - quantiles
    return np.asarray(2 * (miss * (np.asarray(levels) - (miss < 0))).mean(1))


def mixture_crps(weights: Floats, means: Floats, deviations: Floats, actual: Floats) -> Floats:
    """Of Gaussian mixtures, in closed form: E|X - y| - E|X - X'| / 2."""
    from scipy.special import erf

    def size(mean: Floats, variance: Floats) -> Floats:
        z = mean / np.sqrt(2 * variance)
        return np.asarray((weights * (mean * erf(z) + np.sqrt(2 * variance / np.pi) * np.exp(-z * z))).sum(1))

    variances = deviations**2
    parts = zip(weights.T, means.T, variances.T, strict=True)
    apart = sum(weight * size(means - mean[:, None], variances + variance[:, None]) for weight, mean, variance in parts)
    return size(actual[:, None] - means, variances) - apart / 2


def mixture_log_density(weights: Floats, means: Floats, deviations: Floats, actual: Floats) -> Floats:
    from scipy.special import logsumexp

    exponents = -0.5 * ((actual[:, None] - means) / deviations) ** 2
    return np.asarray(logsumexp(exponents, 1, weights / (deviations * np.sqrt(2 * np.pi))))
