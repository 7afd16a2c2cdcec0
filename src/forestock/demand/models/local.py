"""Methods that look at one series alone. Each runs over all series at once and answers from any origin."""

from collections.abc import Callable

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, forward_fill, last_true
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.windows import Spans

Predictor = Callable[[Rows], Floats]
"""NaN where the method has nothing to go on."""

DAMPING = 0.9  # of a trend, each period
TUNING_PERIODS = 200  # the last ones, by whose errors each series gets its smoothing constants
ETS_ALPHAS = [0.05, 0.15, 0.15, 0.4, 0.4, 0.8]  # each is tried with the beta below it
ETS_BETAS = [0, 0, 0.1, 0, 0.1, 0.05]
THETA_ALPHAS = [0.05, 0.15, 0.4, 0.8]
INTERMITTENT_ALPHA = 0.1


def smooth(
    values: Floats, alpha: Floats | float, beta: Floats | None = None, trust: Floats | None = None
) -> tuple[Floats, Floats]:
    """Exponential smoothing of series by periods: the level and damped trend after each period, as periods by series.

    Gaps teach nothing, and a value teaches only by its `trust`. Without a `beta` the trends are empty.
    Until 1 / alpha values are seen, the level is their mean, so that the first one has no undue weight.
    """
    known = np.ascontiguousarray(~np.isnan(values).T)
    seen = known.cumsum(0, dtype=np.float32)
    gain = np.maximum(np.float32(1) / np.maximum(seen, 1), np.asarray(alpha, np.float32)) * known
    if trust is not None:
        gain *= trust.T
    levels = np.ascontiguousarray(filled(values).T)
    if beta is None:
        trends = levels[:0]
        _smooth_in_place(levels, gain)
    else:
        trends = (gain * (seen > 3) * beta).astype(np.float32)
        _smooth_with_trend_in_place(levels, gain, trends)
    levels[seen == 0] = np.nan
    return levels, trends


def _smooth_in_place(values: Floats, gain: Floats) -> None:
    """Each period's values become its levels. Both arrays are periods by series."""
    values *= gain
    kept = np.subtract(1, gain, out=gain)
    level = np.zeros(values.shape[1], np.float32)
    for now, kept_now in zip(values, kept, strict=True):
        now += kept_now * level
        level = now


def _smooth_with_trend_in_place(values: Floats, level_gain: Floats, trend_gain: Floats) -> None:
    """Each period's values become its levels, and its trend gains its trends. All are periods by series."""
    level = trend = np.zeros(values.shape[1], np.float32)
    for now, gain, new_trend in zip(values, level_gain, trend_gain, strict=True):
        trend = trend * np.float32(DAMPING)
        expected = level + trend
        now -= expected  # the error
        new_trend *= now
        new_trend += trend
        now *= gain
        now += expected
        level = now
        trend = new_trend


def _adjusted(lookback: Lookback) -> tuple[Floats, Floats | None]:
    """Sales without their season, and how far each can be trusted: a quiet hour says little of the level."""
    if lookback.grain.cycle == 1:
        return lookback.base, None
    return lookback.base / lookback.weights, np.minimum(2 * lookback.weights, 1)


def _best_constants(lookback: Lookback, alphas: list[float], betas: list[float] | None = None) -> tuple[Floats, Floats]:
    """For each series, the alpha and beta with the least absolute error over its recent past."""
    values, trust = _adjusted(lookback)
    series = len(values)
    alpha = np.array(alphas, np.float32)
    beta = np.array(betas or [0] * len(alphas), np.float32)
    # Each candidate gets a copy of the series, so that one pass tries them all.
    copies = np.tile(values[:, -TUNING_PERIODS:], (len(alpha), 1))
    trust = None if trust is None else np.tile(trust[:, -TUNING_PERIODS:], (len(alpha), 1))
    levels, trends = smooth(copies, alpha.repeat(series), beta.repeat(series) if betas else None, trust)
    lead = min(3, lookback.panel.horizon)
    forecasts = levels[:-lead] + trends[:-lead] * _damped(lead) if betas else levels[:-lead]
    errors = filled(np.abs(copies.T[lead:] - forecasts)).sum(0)
    best = errors.reshape(len(alpha), series).argmin(0)
    return alpha[best], beta[best]


def _damped(step: Ints | int) -> Floats:
    """How many periods' worth of trend so many steps add up to."""
    return np.asarray(DAMPING * (1 - DAMPING ** np.asarray(step, np.float32)) / (1 - DAMPING))


def seasonal_naive(lookback: Lookback) -> Predictor:
    """The last known value a whole number of seasons before; failing that, the last known value."""
    sales = lookback.panel.sales
    series, length = sales.shape
    season = lookback.grain.cycle if lookback.grain.cycle > 1 else lookback.grain.year
    if season > length:
        season = 1
    # An empty season in front shifts the periods, so that each has what was known a season before it.
    padded = np.pad(sales, ((0, 0), (season, -length % season)), constant_values=np.nan)
    by_place = padded.reshape(series, -1, season).swapaxes(1, 2)
    season_before = np.ascontiguousarray(forward_fill(by_place).swapaxes(1, 2)).reshape(series, -1)
    last_known = forward_fill(sales)

    def predict(rows: Rows) -> Floats:
        alike = at(season_before, rows.series, rows.target + season * (1 + -rows.step // season))
        return filled(alike, at(last_known, rows.series, rows.origin))

    return predict


def moving_average(lookback: Lookback) -> Predictor:
    """The seasonally adjusted mean of the last 7 days (hourly), 28 days, 13 weeks or 12 months."""

    def predict(rows: Rows) -> Floats:
        overall = divide(*lookback.window(rows, lookback.panel.length))
        recent = divide(*lookback.window(rows, Spans.of(lookback.grain).recent), overall)
        return lookback.shaped(recent, rows)

    return predict


def exponential_smoothing(lookback: Lookback) -> Predictor:
    """A level, a damped trend and a multiplicative season."""
    values, trust = _adjusted(lookback)
    alpha, beta = _best_constants(lookback, ETS_ALPHAS, ETS_BETAS)
    levels, trends = smooth(values, alpha, beta, trust)

    def predict(rows: Rows) -> Floats:
        trend: Floats = at(trends, rows.origin, rows.series)
        level: Floats = at(levels, rows.origin, rows.series) + trend * _damped(rows.step)
        return lookback.shaped(level.clip(0), rows)

    return predict


def theta(lookback: Lookback) -> Predictor:
    """Simple smoothing plus half of the least-squares slope, on the seasonally adjusted series."""
    values, trust = _adjusted(lookback)
    alphas, _ = _best_constants(lookback, THETA_ALPHAS)
    levels, _ = smooth(values, alphas, trust=trust)

    # The slope is brought up to date once a week, which is as good and saves passes over the whole history.
    week = lookback.grain.week
    padding = (week - 1, -(values.shape[1] + week - 1) % week)
    weeks = np.pad(values, ((0, 0), padding), constant_values=np.nan).reshape(len(values), -1, week)
    seen = (~np.isnan(weeks)).sum(2)
    sold = filled(weeks).sum(2, dtype=float)
    time = week * np.arange(weeks.shape[1], dtype=float)
    running_sums = [term.cumsum(1) for term in (seen, seen * time, seen * time**2, sold, sold * time)]

    def predict(rows: Rows) -> Floats:
        n, sum_t, sum_tt, sum_y, sum_ty = (at(sums, rows.series, rows.origin // week) for sums in running_sums)
        slope = divide(n * sum_ty - sum_t * sum_y, n * sum_tt - sum_t * sum_t, 0) * (n >= 8)
        alpha = alphas[rows.series]
        drift = slope / 2 * (rows.step - 1 + (1 - (1 - alpha) ** n) / alpha)
        return lookback.shaped((at(levels, rows.origin, rows.series) + drift).clip(0), rows)

    return predict


def _sizes_of_sales(lookback: Lookback) -> Floats:
    """Periods by series: the smoothed size of a sale, over the periods that had one."""
    values, _ = _adjusted(lookback)
    sizes, _ = smooth(np.where(lookback.base > 0, values, np.nan), INTERMITTENT_ALPHA)
    return sizes


def _intermittent(lookback: Lookback, rates: Floats) -> Predictor:
    """From rates that are periods by series. Nothing sold so far is a forecast of zero."""

    def predict(rows: Rows) -> Floats:
        started = rows.origin >= lookback.panel.first[rows.series]
        return lookback.shaped(np.where(started, filled(at(rates, rows.origin, rows.series)), np.nan), rows)

    return predict


def croston(lookback: Lookback) -> Predictor:
    """The smoothed size of a sale over the smoothed time between sales, less its known bias (Syntetos and Boylan)."""
    sold = lookback.base > 0
    seen = (~np.isnan(lookback.base)).cumsum(1, dtype=np.float32)
    previous_sale = np.pad(last_true(sold)[:, :-1], ((0, 0), (1, 0)), constant_values=-1)
    gaps = seen - np.where(previous_sale < 0, 0, np.take_along_axis(seen, previous_sale.clip(0), 1))
    interval, _ = smooth(np.where(sold, gaps, np.nan), INTERMITTENT_ALPHA)
    correction = np.where(interval > 1, np.float32(1 - INTERMITTENT_ALPHA / 2), np.float32(1))
    return _intermittent(lookback, _sizes_of_sales(lookback) / interval * correction)


def tsb(lookback: Lookback) -> Predictor:
    """Teunter, Syntetos and Babai: the smoothed size of a sale times its chance, which fades when sales stop."""
    sold = np.where(np.isnan(lookback.base), np.float32(np.nan), lookback.base > 0)
    chance, _ = smooth(sold, INTERMITTENT_ALPHA)
    return _intermittent(lookback, _sizes_of_sales(lookback) * chance)


METHODS: dict[str, Callable[[Lookback], Predictor]] = {
    "seasonal-naive": seasonal_naive,
    "moving-average": moving_average,
    "ets": exponential_smoothing,
    "theta": theta,
    "croston": croston,
    "tsb": tsb,
}
