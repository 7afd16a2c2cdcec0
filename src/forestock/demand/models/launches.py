"""Products and stores with a launch date and little or no history: forecast from their like, then handed over."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, mean
from forestock.demand.distribution import SHARES, Forecast
from forestock.demand.models.launch_levels import MOST_EXAMPLES, Examples, predict_log_levels
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import ahead
from forestock.demand.windows import Spans

HANDOVER = 3.0  # periods of its own sales after which a series counts as much as its like


class FromTheirLike(NamedTuple):
    """The forecast of new series, going by others alone. See Forecast."""

    mean: Floats
    grid: Floats
    lasting: Floats


def with_launches(forecast: Forecast, lookback: Lookback, history: Panel) -> Forecast:
    """The forecast with each new series moved towards its like, the less the more it has sold itself."""
    span = Spans.of(history.grain).recent if history.grain.year > 12 else 3  # periods that a launch lasts
    seen = (~np.isnan(history.sales)).sum(1)
    launch_period = history.launch_periods()
    is_new = (seen == 0) | ((seen < span) & (launch_period > history.length - 2 * span))
    new = np.flatnonzero(is_new)
    new = new[(forecast.mean[new] > 0).any(1)]
    if not len(new):
        return forecast
    sold = history.sales > 0
    first_sale = np.where(sold.any(1), sold.argmax(1), history.length)
    known = _examples(history, new, first_sale, seen, span)
    if not len(known):
        return forecast
    start = np.where(seen[new] > 0, first_sale[new], np.maximum(launch_period[new], history.length))
    wanted = Examples(new, start, np.ones(len(new)))
    like = _forecast_from_their_like(lookback, history, known, wanted, span, can_sell=forecast.mean[new] > 0)

    share = HANDOVER / (HANDOVER + seen[new]) * (1 - seen[new] / span)
    means = forecast.mean.copy()
    means[new] += share[:, None] * (like.mean - means[new])
    grid = forecast.grid.copy()
    grid[new] += share[:, None, None] * (like.grid - grid[new])
    lasting = forecast.lasting.copy()
    lasting[new] += share * (like.lasting - lasting[new])
    fading = forecast.fading.copy()
    fading[new] = np.minimum(fading[new], 1 - lasting[new])
    adjustments = forecast.adjustments | {"launch": means - forecast.mean}
    return replace(forecast, mean=means, grid=grid, lasting=lasting, fading=fading, adjustments=adjustments)


def _examples(history: Panel, new: Ints, first_sale: Ints, seen: Ints, span: int) -> Examples:
    """The latest past launches, and then the last stretch of established series."""
    past = np.flatnonzero((first_sale >= span) & (first_sale <= history.length - span))
    past = past[np.argsort(-first_sale[past], kind="stable")[:MOST_EXAMPLES]]
    still_sells = (history.sales[:, -span:] > 0).any(1)
    established: Ints = np.flatnonzero((first_sale < history.length - 2 * span) & (seen >= span) & still_sells)
    # A past launch that also stood there with its level now would give its own answer away, and narrow the ranges.
    established = _most_relevant(history, np.setdiff1d(established, past), new)
    lately = np.full(len(established), history.length - span)
    return Examples(past, first_sale[past], np.ones(len(past))) + Examples(established, lately, np.zeros(len(lately)))


def _most_relevant(history: Panel, established: Ints, new: Ints) -> Ints:
    """If there are too many, those that share the rarest labels with a new series."""
    relevance = np.random.default_rng(0).random(len(established)) * 1e-6
    luck = np.random.default_rng(1).random(len(established))  # so that no one group takes every place
    for column in history.series.select(pl.col(pl.String)).columns:
        group = history.groups(column)
        shares_a_label = np.isin(group[established], group[new])
        relevance += shares_a_label / np.bincount(group)[group[established]] * luck
    return np.sort(established[np.argsort(-relevance)[:MOST_EXAMPLES]])


def _forecast_from_their_like(
    lookback: Lookback, history: Panel, known: Examples, wanted: Examples, span: int, can_sell: Bools
) -> FromTheirLike:
    """`can_sell` is the wanted series by the periods ahead."""
    curves = np.take_along_axis(lookback.base[known.series], known.start[:, None] + np.arange(span), 1)
    levels = filled(mean(curves))
    floor = 0.3 * float(np.median(levels)) + 1e-9  # so that a flop has a logarithm
    centre, deviation, scores = predict_log_levels(history, known, wanted, np.log(levels + floor))
    level = (np.exp(centre[:, None] + deviation[:, None] * scores) @ SHARES - floor).clip(floor / 10)
    deviation = np.minimum(deviation * (1 + floor / level), 1.8)  # of the level itself, without the floor

    launched = known.is_launch > 0
    age = (history.length + np.arange(history.horizon) - wanted.start[:, None]).clip(0, span - 1)
    shape = _launch_curve(curves[launched], levels[launched], history.grain.week)[age]
    shape = shape * lookback.shaped(1, ahead(history, wanted.series)).reshape(age.shape) * can_sell
    expected = level[:, None] * shape

    # A period's sales vary around a level that is itself unsure. Both are variances of the logarithm.
    noise = np.median(lookback.noise[known.series] / np.maximum(levels, floor) ** 0.5) / np.sqrt(expected + 1e-9)
    by_chance = np.log1p(np.minimum(noise, 20))
    of_level = deviation**2
    grid = _skewed_quantiles(by_chance + of_level[:, None], scores) * expected[..., None]
    return FromTheirLike(expected, grid, lasting=of_level / (of_level + by_chance.min(1)))


def _launch_curve(curves: Floats, levels: Floats, week: int) -> Floats:
    """From sales that are launches by age, the usual shape of a launch. It has mean 1, and is flat if they are few."""
    shapes = divide(curves, levels[:, None]).clip(0, 5)
    sums = filled(shapes).sum(0) + 3
    counts = (~np.isnan(shapes)).sum(0) + 3
    # A launch is dated by its first sale, so that period is no guide.
    sums[0] = sums[1]
    counts[0] = counts[1]
    age = np.arange(len(sums))
    smoother = np.exp(-0.5 * ((age[:, None] - age) / (week / 3)) ** 2)
    curve = smoother @ sums / (smoother @ counts)
    return np.asarray(curve / curve.mean())


def _skewed_quantiles(variance: Floats, scores: Floats) -> Floats:
    """Of a variable with mean 1, whose logarithm has this variance and the shape of these scores."""
    values = np.exp(np.sqrt(variance)[..., None] * scores)
    return np.asarray(values / (values @ SHARES)[..., None])
