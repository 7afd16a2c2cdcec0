"""Every metric, once. Those of tables are polars expressions over `actual`, `mean` and quantile columns."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from forestock.arrays import Floats

DECILES = tuple(level / 10 for level in range(1, 10))


def column_of(level: float) -> str:
    """0.1 is p10, and 0.975 is p97.5."""
    return f"p{round(level * 100, 6):g}"


def sums(levels: Sequence[float] = ()) -> dict[str, pl.Expr]:
    """What the scores are made from. Unlike scores, the sums of several tables add up."""
    actual = pl.col("actual")
    mean = pl.col("mean")
    naive = pl.col("naive_error")
    error = (mean - actual).abs()
    terms = {
        "sales": actual,
        "volume": actual.abs(),
        "excess": mean - actual,
        "error": error,
        "squared": error.pow(2),
        "relative": pl.when(actual != 0).then(error / actual.abs()),
        "selling": actual != 0,
        "symmetric": (2 * error / (actual.abs() + mean)).fill_nan(0),
        "scaled": pl.when(naive > 0).then(error / naive),
        "moving": naive > 0,
        "less": pl.min_horizontal(actual, mean),
        "more": pl.max_horizontal(actual, mean),
    }
    misses = {level: actual - pl.col(column_of(level)) for level in levels}
    if misses:
        pinball = [pl.max_horizontal(level * miss, (level - 1) * miss) for level, miss in misses.items()]
        terms |= {
            "pinball": pl.mean_horizontal(pinball),
            "inside": (misses[min(levels)] >= 0) & (misses[max(levels)] <= 0),
        }
    return {"rows": pl.len().cast(pl.Int64)} | {name: term.cast(pl.Float64).sum() for name, term in terms.items()}


def _points(of: Callable[[str], pl.Expr]) -> dict[str, pl.Expr]:
    """The scores of the mean. `of` gives one of the sums by its name."""
    return {
        "mae": of("error") / of("rows"),
        "rmse": (of("squared") / of("rows")).sqrt(),
        "mape": of("relative") / of("selling"),
        "smape": of("symmetric") / of("rows"),
        "wmape": of("error") / of("volume"),
        "mase": of("scaled") / of("moving"),
        "accuracy": of("less") / of("more"),
        "bias": of("excess") / of("volume"),
    }


def _ranges(of: Callable[[str], pl.Expr]) -> dict[str, pl.Expr]:
    """The scores of the quantiles."""
    return {"wql": 2 * of("pinball") / of("volume"), "coverage": of("inside") / of("rows")}


def point_scores() -> dict[str, pl.Expr]:
    """Of the mean. Shares are fractions, not percentages; `naive_error` is the scale of MASE."""
    return _points(sums().__getitem__)


def range_scores(levels: Sequence[float]) -> dict[str, pl.Expr]:
    """The weighted quantile loss, and the share of actuals between the outermost quantiles."""
    return _ranges(sums(levels).__getitem__)


def r_squared() -> pl.Expr:
    """Of one series' rows, and null if its sales did not vary. Over several, their sizes alone would pass for fit."""
    actual = pl.col("actual").cast(pl.Float64)
    variation = (actual - actual.mean()).pow(2).sum()
    unexplained = (actual - pl.col("mean")).pow(2).sum()
    return 1 - unexplained / pl.when(variation > 1e-12 * actual.pow(2).sum()).then(variation)


def added_up(summed: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Rows of sums, added to one for each group."""
    return summed.group_by(by, maintain_order=True).sum()


def score(summed: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """From sums. A score that is undefined, such as a share of no sales, is null."""
    metrics = _points(pl.col) | _ranges(pl.col)
    defined = [pl.when(metric.is_finite()).then(metric).alias(name) for name, metric in metrics.items()]
    return summed.select(*by, "rows", *defined)


def with_r_squared(scores: pl.DataFrame, medians: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """`medians` has the `r2` of each group that has any."""
    joined = scores.join(medians, by, "left", nulls_equal=True, maintain_order="left")
    return scores.clone().insert_column(scores.columns.index("accuracy"), joined["r2"])


def quantile_crps(quantiles: Floats, levels: ArrayLike, actual: Floats) -> Floats:
    """Twice the mean pinball loss over evenly spaced levels. For a point forecast it is the absolute error.

    `quantiles` is (cases, levels); `actual` and the result are (cases,).
    """
    miss = actual[:, None] - quantiles
    pinball = miss * (np.asarray(levels) - (miss < 0))
    return np.asarray(2 * pinball.mean(1))


def mixture_crps(weights: Floats, means: Floats, deviations: Floats, actual: Floats) -> Floats:
    """Of Gaussian mixtures, in closed form: E|X - y| - E|X - X'| / 2.

    The first three are (cases, components); `actual` and the result are (cases,).
    """
    from scipy.special import erf

    def expected_distance(mean: Floats, variance: Floats) -> Floats:
        """E|Z| of normal variables, weighted over the components."""
        z = mean / np.sqrt(2 * variance)
        return np.asarray((weights * (mean * erf(z) + np.sqrt(2 * variance / np.pi) * np.exp(-z * z))).sum(1))

    variances = deviations**2
    between_draws = sum(
        weight * expected_distance(means - mean[:, None], variances + variance[:, None])
        for weight, mean, variance in zip(weights.T, means.T, variances.T, strict=True)
    )
    return expected_distance(actual[:, None] - means, variances) - between_draws / 2


def mixture_log_density(weights: Floats, means: Floats, deviations: Floats, actual: Floats) -> Floats:
    """Of Gaussian mixtures at what happened, with the shapes of mixture_crps."""
    from scipy.special import logsumexp

    exponents = -0.5 * ((actual[:, None] - means) / deviations) ** 2
    return np.asarray(logsumexp(exponents, axis=1, b=weights / (deviations * np.sqrt(2 * np.pi))))
