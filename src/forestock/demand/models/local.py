"""Methods that look at one series alone. Each runs over all series at once and answers from any origin."""

from collections.abc import Callable

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, forward_fill, last_true
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import Rows, at

Predictor = Callable[[Rows], Floats]
"""NaN where the method has nothing to go on."""

DAMPING = 0.9


def smooth(
    values: Floats, alpha: Floats | float, beta: Floats | None = None, trust: Floats | None = None
) -> tuple[Floats, Floats]:
    """Exponential smoothing with a damped trend: the level and trend after each period. Gaps teach nothing.

    Until 1 / alpha values are seen, the level is their mean, so that the first one has no undue weight.
    """
    known = np.ascontiguousarray((values == values).T)
    seen = known.cumsum(0, dtype=np.float32)
    gain = np.maximum(np.float32(1) / np.maximum(seen, 1), np.asarray(alpha, np.float32)) * known
    if trust is not None:
        gain *= trust.T
    levels = np.ascontiguousarray(filled(values).T)
    level = np.zeros(len(values), np.float32)
    if beta is None:
        trends = levels[:0]
        levels *= gain
        np.subtract(1, gain, out=gain)
        for now, keep in zip(levels, gain, strict=True):
            now += keep * level
            level = now
    else:
        trends, trend = (gain * (seen > 3) * beta).astype(np.float32), level
        for now, rate, slope in zip(levels, gain, trends, strict=True):
            trend = trend * np.float32(DAMPING)
            level = level + trend
            now -= level
            slope *= now
            slope += trend
            now *= rate
            now += level
            level, trend = now, slope
    levels[seen == 0] = np.nan
    return levels, trends


def _adjusted(look: Lookback) -> tuple[Floats, Floats | None]:
    """Sales without their season, and how far each can be trusted: a quiet hour says little of the level."""
    if look.grain.cycle == 1:
        return look.base, None
    return look.base / look.weights, np.minimum(2 * look.weights, 1)


def _best(look: Lookback, alphas: list[float], betas: list[float] | None = None) -> tuple[Floats, Floats]:
    """For each series, the smoothing constants with the least absolute error over its recent past."""
    values, trust = _adjusted(look)
    values, series = values[:, -200:], len(values)
    alpha, beta = np.array(alphas, np.float32), np.array(betas or [0] * len(alphas), np.float32)
    tiled = np.tile(values, (len(alpha), 1))
    trust = None if trust is None else np.tile(trust[:, -200:], (len(alpha), 1))
    levels, trends = smooth(tiled, alpha.repeat(series), beta.repeat(series) if betas else None, trust)
    lead = min(3, look.panel.horizon)
    guess = levels[:-lead] + (trends[:-lead] * _damped(lead) if betas else 0)
    best = filled(np.abs(tiled.T[lead:] - guess)).sum(0).reshape(len(alpha), series).argmin(0)
    return alpha[best], beta[best]


def _damped(step: Ints | int) -> Floats:
    return np.asarray(DAMPING * (1 - DAMPING ** np.asarray(step, np.float32)) / (1 - DAMPING))


def seasonal_naive(look: Lookback) -> Predictor:
    """The last known value a whole number of seasons before; failing that, the last known value."""
    sales = look.panel.sales
    season = look.grain.cycle if look.grain.cycle > 1 else look.grain.year
    season = season if season <= look.panel.length else 1
    padded = np.pad(sales, ((0, 0), (season, -sales.shape[1] % season)), constant_values=np.nan).reshape(
        len(sales), -1, season
    )
    same = np.ascontiguousarray(forward_fill(padded.swapaxes(1, 2)).swapaxes(1, 2)).reshape(len(sales), -1)
    last = forward_fill(sales)
    return lambda rows: filled(
        at(same, rows.series, rows.target + season * (1 + -rows.step // season)), at(last, rows.series, rows.origin)
    )


def moving_average(look: Lookback) -> Predictor:
    """The seasonally adjusted mean of the last 7 days (hourly), 28 days, 13 weeks or 12 months."""

    def predict(rows: Rows) -> Floats:
        recent = divide(*look.window(rows, look.grain.windows[4]), divide(*look.window(rows, look.panel.length)))
        return look.shaped(recent, rows)

    return predict


def exponential_smoothing(look: Lookback) -> Predictor:
    """A level, a damped trend and a multiplicative season."""
    values, trust = _adjusted(look)
    levels, trends = smooth(values, *_best(look, [0.05, 0.15, 0.15, 0.4, 0.4, 0.8], [0, 0, 0.1, 0, 0.1, 0.05]), trust)

    def predict(rows: Rows) -> Floats:
        trend: Floats = at(trends, rows.origin, rows.series)
        level: Floats = at(levels, rows.origin, rows.series) + trend * _damped(rows.step)
        return look.shaped(level.clip(0), rows)

    return predict


def theta(look: Lookback) -> Predictor:
    """Simple smoothing plus half of the least-squares slope, on the seasonally adjusted series."""
    values, trust = _adjusted(look)
    alpha, _ = _best(look, [0.05, 0.15, 0.4, 0.8])
    levels, _ = smooth(values, alpha, trust=trust)
    # The slope is brought up to date once a week, which is as good and saves passes over the whole history.
    week, length = look.grain.week, values.shape[1]
    cut = np.pad(values, ((0, 0), (week - 1, -(length + week - 1) % week)), constant_values=np.nan).reshape(
        len(values), -1, week
    )
    seen, sold, time = (cut == cut).sum(2), filled(cut).sum(2, dtype=float), week * np.arange(cut.shape[1], dtype=float)
    sums = [part.cumsum(1) for part in (seen, seen * time, seen * time**2, sold, sold * time)]

    def predict(rows: Rows) -> Floats:
        n, t, tt, total, ty = (at(part, rows.series, rows.origin // week) for part in sums)
        slope = divide(n * ty - t * total, n * tt - t * t, 0) * (n >= 8)
        rate = alpha[rows.series]
        drift = slope / 2 * (rows.step - 1 + (1 - (1 - rate) ** n) / rate)
        return look.shaped((at(levels, rows.origin, rows.series) + drift).clip(0), rows)

    return predict


def _sizes(look: Lookback) -> Floats:
    return smooth(np.where(look.base > 0, _adjusted(look)[0], np.nan), 0.1)[0]


def _intermittent(look: Lookback, rates: Floats) -> Predictor:
    """Nothing sold so far is a forecast of zero."""

    def predict(rows: Rows) -> Floats:
        started = rows.origin >= look.panel.first[rows.series]
        return look.shaped(np.where(started, filled(at(rates, rows.origin, rows.series)), np.nan), rows)

    return predict


def croston(look: Lookback) -> Predictor:
    """The smoothed size of a sale over the smoothed time between sales, less its known bias (Syntetos and Boylan)."""
    sold, seen = look.base > 0, (look.base == look.base).cumsum(1, dtype=np.float32)
    previous = np.pad(last_true(sold)[:, :-1], ((0, 0), (1, 0)), constant_values=-1)
    gaps = seen - np.where(previous < 0, 0, np.take_along_axis(seen, previous.clip(0), 1))
    between = smooth(np.where(sold, gaps, np.nan), 0.1)[0]
    return _intermittent(look, _sizes(look) / between * np.where(between > 1, np.float32(0.95), np.float32(1)))


def tsb(look: Lookback) -> Predictor:
    """Teunter, Syntetos and Babai: the smoothed size of a sale times its chance, which fades when sales stop."""
    chance = smooth(np.where(look.base == look.base, look.base > 0, np.float32(np.nan)), 0.1)[0]
    return _intermittent(look, _sizes(look) * chance)


METHODS: dict[str, Callable[[Lookback], Predictor]] = {
    "seasonal-naive": seasonal_naive,
    "moving-average": moving_average,
    "ets": exponential_smoothing,
    "theta": theta,
    "croston": croston,
    "tsb": tsb,
}
