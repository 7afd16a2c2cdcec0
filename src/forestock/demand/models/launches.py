"""Products and stores with a launch date and little or no history: forecast from their like, then handed over.

A Gaussian process on the logarithm of the level relates a launch to past launches and to what sells now,
through shared keys and attributes, similar names and numbers, and nearness in time.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.demand.panel import GRAPH, PRICES, Panel
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import ahead
from forestock.tables import UNKNOWN, roles

MOST = 500  # past launches, and established series, to learn from
HANDOVER = 3.0  # periods of its own sales after which a series counts as much as its like


@dataclass(frozen=True)
class Examples:
    series: Ints
    start: Ints  # of the stretch whose level is meant
    launch: Floats  # 1 for a launch, 0 for an established series lately


def with_launches(forecast: Forecast, look: Lookback, history: Panel) -> Forecast:
    span = history.grain.windows[4] if history.grain.year > 12 else 3
    seen = (history.sales == history.sales).sum(1)
    launched = history.launch_periods()
    new = np.flatnonzero((seen == 0) | ((seen < span) & (launched > history.length - 2 * span)))
    new = new[(forecast.mean[new] > 0).any(1)]
    sold = history.sales > 0
    start = np.where(sold.any(1), sold.argmax(1), history.length)
    past = np.flatnonzero((start >= span) & (start <= history.length - span))
    current: Ints = np.flatnonzero((start < history.length - 2 * span) & (seen >= span) & sold[:, -span:].any(1))
    if not len(new) or not len(past) + len(current):
        return forecast
    past = past[np.argsort(-start[past], kind="stable")[:MOST]]
    # A past launch that also stood there with its level now would give its own answer away, and narrow the ranges.
    current = _most_relevant(history, np.setdiff1d(current, past), new)
    known = Examples(
        np.r_[past, current],
        np.r_[start[past], np.full(len(current), history.length - span)],
        np.r_[np.ones(len(past)), np.zeros(len(current))],
    )
    wanted = Examples(
        new, np.where(seen[new] > 0, start[new], np.maximum(launched[new], history.length)), np.ones(len(new))
    )

    curves = np.take_along_axis(look.base[known.series], known.start[:, None] + np.arange(span), 1)
    levels = filled(mean(curves))
    floor = 0.3 * float(np.median(levels)) + 1e-9
    centre, deviation, scores = _regress(history, known, wanted, np.log(levels + floor))
    centre, deviation = _with_predecessors(history, look, new, centre, deviation, floor)

    age = (history.length + np.arange(history.horizon) - wanted.start[:, None]).clip(0, span - 1)
    shape = _curve(curves[: len(past)], levels[: len(past)], history.grain.week)[age] * look.shaped(
        1, ahead(history, new)
    ).reshape(age.shape)
    shape *= forecast.mean[new] > 0
    level = (np.exp(centre[:, None] + deviation[:, None] * scores) @ SHARES - floor).clip(floor / 10)
    expected = level[:, None] * shape
    deviation = np.minimum(deviation * (1 + floor / level), 1.8)  # of the level itself, without the floor
    # A period's sales vary around a level that is itself unsure.
    noise = np.median(look.noise[known.series] / np.maximum(levels, floor) ** 0.5) / np.sqrt(expected + 1e-9)
    grid = _skewed(np.log1p(np.minimum(noise, 20)) + deviation[:, None] ** 2, scores) * expected[..., None]
    share = (HANDOVER / (HANDOVER + seen[new]) * (1 - seen[new] / span))[:, None]
    means, grids, lasting, fading = (
        forecast.mean.copy(),
        forecast.grid.copy(),
        forecast.lasting.copy(),
        forecast.fading.copy(),
    )
    means[new] += share * (expected - means[new])
    grids[new] += share[..., None] * (grid - grids[new])
    unsure = deviation**2 / (deviation**2 + np.log1p(np.minimum(noise, 20)).min(1))
    lasting[new] += share[:, 0] * (unsure - lasting[new])
    fading[new] = np.minimum(fading[new], 1 - lasting[new])
    adjustments = forecast.adjustments | {"launch": means - forecast.mean}
    return replace(forecast, mean=means, grid=grids, lasting=lasting, fading=fading, adjustments=adjustments)


def _skewed(variance: Floats, scores: Floats) -> Floats:
    """Quantiles of a variable with mean 1, whose logarithm has this variance and the shape of these scores."""
    values = np.exp(np.sqrt(variance)[..., None] * scores)
    return np.asarray(values / (values @ SHARES)[..., None])


def _curve(curves: Floats, levels: Floats, week: int) -> Floats:
    """The usual shape of a launch, with mean 1; flat if there have been few."""
    shapes = divide(curves, levels[:, None]).clip(0, 5)
    sums, counts = filled(shapes).sum(0) + 3, (shapes == shapes).sum(0) + 3
    # A launch is dated by its first sale, so that period is no guide.
    sums[0], counts[0] = sums[1], counts[1]
    kernel = np.exp(-0.5 * ((np.arange(len(sums))[:, None] - np.arange(len(sums))) / (week / 3)) ** 2)
    curve = kernel @ sums / (kernel @ counts)
    return np.asarray(curve / curve.mean())


def _most_relevant(history: Panel, current: Ints, new: Ints) -> Ints:
    """If there are too many, those that share the rarest labels with a new series."""
    score = np.random.default_rng(0).random(len(current)) * 1e-6
    for column in history.series.select(pl.col(pl.String)).columns:
        group = history.groups(column)
        score += (np.isin(group[current], group[new]) / np.bincount(group)[group[current]]) * np.random.default_rng(
            1
        ).random(len(current))
    return np.sort(current[np.argsort(-score)[:MOST]])


def _grams(name: str) -> set[str]:
    """Words, and pairs of characters for scripts that have no spaces."""
    words = re.findall(r"[^\W\d_]+", name.lower())
    return {
        part for word in words for part in ([word] if word.isascii() else [*word, *map(str.__add__, word, word[1:])])
    }


def _kernels(history: Panel, examples: Examples, rows: slice) -> list[Floats]:
    """Ways in which examples are alike: each is a matrix of all of them by `rows` of them."""
    from scipy.sparse import csr_array

    series, kernels = history.series[examples.series] if history.series.width else history.series, []
    vectors = series.select(pl.selectors.numeric() & pl.selectors.starts_with(GRAPH))
    for key in history.keys:
        if (own := vectors.select(pl.selectors.starts_with(f"{GRAPH}{key} "))).width:
            unit = divide(matrix := filled(own.to_numpy()), np.linalg.norm(matrix, axis=1, keepdims=True), 0)
            kernels.append(np.exp(4 * (unit @ unit[rows].T - 1)) * np.outer(unit.any(1), unit[rows].any(1)))
    for column in series.drop(vectors.columns):
        if column.dtype == pl.String and column.n_unique() > 1 and roles.role_of(column.name) != "predecessor":
            code = column.rank("dense").to_numpy()
            kernels.append(((code[:, None] == code[rows]) & (column != UNKNOWN).to_numpy()[:, None]).astype(float))
            if column.n_unique() > 10 and roles.role_of(column.name) != "location":
                grams = [_grams(name) for name in column]
                # A word that only one name has, or none that has sold, tells nothing.
                sold = set().union(*grams[rows])
                uses = Counter(gram for own in dict(zip(column, grams, strict=True)).values() for gram in own)
                grams = [{gram for gram in own if uses[gram] > 1} & sold for own in grams]
                index = {gram: number for number, gram in enumerate(sorted(set().union(*grams)))}
                where = (
                    np.array([(row, index[gram]) for row, own in enumerate(grams) for gram in own], int)
                    .reshape(-1, 2)
                    .T
                )
                if index:
                    rarity = np.log(len(grams) / np.bincount(where[1]))[where[1]] + 1e-3
                    rarity /= np.sqrt(np.bincount(where[0], rarity**2))[where[0]]
                    words = csr_array((rarity, tuple(where)), (len(grams), len(index)))
                    kernels.append((words @ words[rows].T).toarray())
        elif column.dtype.is_numeric() and column.n_unique() > 1 and len(kernels) < 12:
            rank = filled(column.rank().to_numpy().astype(float) / len(column), 0.5)
            kernels.append(np.exp(-0.5 * ((rank[:, None] - rank[rows]) / 0.25) ** 2))
    return kernels


def _regress(history: Panel, known: Examples, wanted: Examples, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean and deviation of each launch's log level, and the quantiles of past launches' standardised errors.

    The kernels' weights maximise the likelihood, by MacKay's updates.
    """
    both = Examples(*(np.r_[getattr(known, name), getattr(wanted, name)] for name in ("series", "start", "launch")))
    ours = slice(len(y))
    launches = both.launch[:, None] * known.launch
    alike = _kernels(history, both, ours)
    apart = (both.start[:, None] - known.start) / history.grain.year
    lately = launches * np.exp(-np.abs(apart))
    kernels = [
        *alike,
        launches,
        lately,
        launches * np.exp(-20 * np.abs(apart)),
        *([lately * np.mean(alike, 0)] if alike else []),
    ]
    price = _log_prices(history, both)
    # All else equal a higher price never sells more, so its slope is fitted apart and held to that.
    slope, noise = 0.0, np.array([y.var() / 4 + 0.01] * 2)
    weights, kind = np.full(len(kernels), y.var() / len(kernels) + 0.01), known.launch.astype(int)
    weights[len(alike) :] = 0.02  # launches are like the rest until some show otherwise
    # The weights are few, so some of the examples settle them. The last step has them all.
    some = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST])
    fewer = np.array([kernel[np.ix_(some, some)] for kernel in kernels])
    for last in [False] * 7 + [True]:
        used, stacked = (some, fewer) if not last else (np.arange(len(y)), np.array(kernels, np.float32))
        covariance = np.tensordot(weights.astype(stacked.dtype), stacked, 1).astype(float) + 10.0
        inverse = np.linalg.inv(covariance[: len(used)] + np.diag(noise[kind[used]]))
        level, cost = y[used] - y.mean(), price[used]
        slope = min(float(cost @ inverse @ level / (cost @ inverse @ cost + 1)), 0)
        pull = inverse @ (level - slope * cost)
        if not last:
            weights *= np.sqrt([(pull @ kernel @ pull + 1) / (np.vdot(inverse, kernel) + 1) for kernel in fewer])
            squares, doubts = (np.bincount(kind[used], values, 2) + 2 for values in (pull**2, inverse.diagonal()))
            noise = np.maximum(noise * np.sqrt(squares / doubts), 1e-3)  # equal levels would drive it to nothing
    noise[1] = noise[1] if kind.sum() >= 5 else noise[0] + 0.04
    cross = covariance[len(y) :]
    own = 10.0 + weights.sum() + noise[1]
    variance = np.maximum(own - np.einsum("ij,ij->i", cross @ inverse, cross), noise[1])
    # Flops are commoner than hits, which a normal shape would miss. These errors each leave their own launch out.
    unsure = 1 / np.sqrt(inverse.diagonal()[kind == 1])
    errors, trust = pull[kind == 1] * unsure, len(unsure) / (len(unsure) + 20)
    scores = SCORES + trust * (np.quantile(errors, LEVELS) - SCORES) if len(errors) else SCORES
    # Where a launch is expected to be large it seldom is larger still, so the upper tail is cut until the sums agree.
    guesses = y[kind == 1] - errors * unsure
    for top in scores[:15:-1] if len(errors) >= 20 else ():
        scores = np.minimum(scores, top + (scores - top) / 2)
        if (np.exp(guesses[:, None] + unsure[:, None] * scores) @ SHARES).sum() <= np.exp(y[kind == 1]).sum():
            break
    return y.mean() + slope * price[len(y) :] + cross @ pull, np.sqrt(variance.clip(0.2**2, 1.5**2)), scores


def _log_prices(history: Panel, examples: Examples) -> Floats:
    for name in roles.having(
        (name for name, driver in history.drivers.items() if driver.known and not driver.labels), *PRICES
    ):
        driver = history.drivers[name]
        prices = np.log(driver.at(examples.series, np.minimum(examples.start, driver.values.shape[1] - 1)).clip(1e-6))
        return np.asarray(prices - prices[0], float)
    return np.zeros(len(examples.series))


def _with_predecessors(
    history: Panel, look: Lookback, new: Ints, centre: Floats, deviation: Floats, floor: float
) -> tuple[Floats, Floats]:
    """A product that replaces another starts near that one's level in the same place."""
    source = history.predecessors()[new]
    sold = history.sales[source] > 0
    last = history.length - 1 - sold[:, ::-1].argmax(1)
    level = look.level.mean(source.clip(0), last - history.block + 1, last)
    told = (source >= 0) & sold.any(1)
    return np.where(told, np.log(filled(level) + floor) - 0.35**2 / 2, centre), np.where(told, 0.35, deviation)
