"""The level at which a launch will sell.

A Gaussian process on the logarithm of the level relates a launch to past launches and to what sells now,
through the likeness of the series, and nearness in time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import LEVELS, SCORES, SHARES
from forestock.demand.models.likeness import likeness_kernels
from forestock.demand.panel import PRICES, Panel
from forestock.tables import roles

MOST_EXAMPLES = 500  # of past launches, and of established series
TUNING_STEPS = 7
COMMON_VARIANCE = 10.0  # of the level that all series share: a prior so wide that the data decide
ESTABLISHED, LAUNCH = 0, 1


@dataclass(frozen=True)
class Examples:
    """Stretches of series, each with one level."""

    series: Ints
    start: Ints
    is_launch: Floats  # 1 for a launch, 0 for an established series lately

    def __len__(self) -> int:
        return len(self.series)

    def __add__(self, other: Examples) -> Examples:
        is_launch = np.r_[self.is_launch, other.is_launch]
        return Examples(np.r_[self.series, other.series], np.r_[self.start, other.start], is_launch)


class LogLevels(NamedTuple):
    """A launch's log level at each of LEVELS is its centre plus its deviation times that level's score."""

    centre: Floats
    deviation: Floats
    scores: Floats


class Solution(NamedTuple):
    """A Gaussian process, solved for some examples."""

    covariance: Floats  # without the noise
    precision: Floats  # the inverse of the examples' covariance, with their noise
    price_slope: float
    pull: Floats  # the precision times what the price leaves of the levels


def predict_log_levels(history: Panel, known: Examples, wanted: Examples, log_levels: Floats) -> LogLevels:
    """Those of the wanted examples, from the `log_levels` of the known ones."""
    both = known + wanted
    alike = likeness_kernels(history, both.series, len(known))
    kernels = [*alike, *_launch_kernels(both, known, alike, history.grain.year)]
    price = _log_prices(history, both)
    kind = known.is_launch.astype(int)
    centred = log_levels - log_levels.mean()

    weights = np.full(len(kernels), log_levels.var() / len(kernels) + 0.01)
    weights[len(alike) :] = 0.02  # launches are like the rest until some show otherwise
    noise = np.array([log_levels.var() / 4 + 0.01] * 2)  # of each kind of example
    # The weights are few, so some of the examples settle them.
    some = np.sort(np.random.default_rng(0).permutation(len(known))[:MOST_EXAMPLES])
    their_kernels = np.array([kernel[np.ix_(some, some)] for kernel in kernels])
    for _ in range(TUNING_STEPS):
        solved = _solve(their_kernels, weights, noise[kind[some]], centred[some], price[some])
        weights, noise = _raise_likelihood(solved, their_kernels, weights, noise, kind[some])

    solved = _solve(np.array(kernels, np.float32), weights, noise[kind], centred, price[: len(known)])
    launch_noise = noise[LAUNCH] if kind.sum() >= 5 else noise[ESTABLISHED] + 0.04
    cross = solved.covariance[len(known) :]
    prior_variance = COMMON_VARIANCE + weights.sum() + launch_noise
    variance = np.maximum(prior_variance - np.einsum("ij,ij->i", cross @ solved.precision, cross), launch_noise)
    return LogLevels(
        centre=log_levels.mean() + solved.price_slope * price[len(known) :] + cross @ solved.pull,
        deviation=np.sqrt(variance.clip(0.2**2, 1.5**2)),
        scores=_error_scores(solved, log_levels, np.flatnonzero(kind == LAUNCH)),
    )


def _launch_kernels(both: Examples, known: Examples, alike: list[Floats], year: int) -> list[Floats]:
    """What launches have in common: all of them, those of about one year, of one month, and recent similar ones."""
    launches = both.is_launch[:, None] * known.is_launch
    years_apart = np.abs((both.start[:, None] - known.start) / year)
    lately = launches * np.exp(-years_apart)
    kernels = [launches, lately, launches * np.exp(-20 * years_apart)]
    if alike:
        kernels.append(lately * np.mean(alike, 0))
    return kernels


def _log_prices(history: Panel, examples: Examples) -> Floats:
    """At the start of each example, against the first one's; zeros if no price is known ahead."""
    numbers = [name for name, driver in history.drivers.items() if driver.known and not driver.labels]
    prices = roles.having(numbers, *PRICES)
    if not prices:
        return np.zeros(len(examples))
    driver = history.drivers[prices[0]]
    logs = np.log(driver.at(examples.series, np.minimum(examples.start, driver.values.shape[1] - 1)).clip(1e-6))
    return np.asarray(logs - logs[0], float)


def _solve(kernels: Floats, weights: Floats, noise: Floats, levels: Floats, price: Floats) -> Solution:
    """`kernels` have a column for each of the levels, and a row for each of them and then for any others."""
    covariance = np.tensordot(weights.astype(kernels.dtype), kernels, 1).astype(float) + COMMON_VARIANCE
    precision = np.linalg.inv(covariance[: len(levels)] + np.diag(noise))
    # All else equal a higher price never sells more, so its slope is fitted apart and held to that.
    slope = min(float(price @ precision @ levels / (price @ precision @ price + 1)), 0)
    return Solution(covariance, precision, slope, precision @ (levels - slope * price))


def _raise_likelihood(
    solved: Solution, kernels: Floats, weights: Floats, noise: Floats, kind: Ints
) -> tuple[Floats, Floats]:
    """MacKay's update of the kernels' weights and of the noise: each moves by what it explains over what it should."""
    pull = solved.pull
    explained = [(pull @ kernel @ pull + 1) / (np.vdot(solved.precision, kernel) + 1) for kernel in kernels]
    squares = np.bincount(kind, pull**2, 2) + 2
    expected = np.bincount(kind, solved.precision.diagonal(), 2) + 2
    noise = np.maximum(noise * np.sqrt(squares / expected), 1e-3)  # equal levels would drive it to nothing
    return (weights * np.sqrt(explained)).astype(weights.dtype), noise


def _error_scores(solved: Solution, log_levels: Floats, launches: Ints) -> Floats:
    """At LEVELS, the past launches' standardised errors. Flops are commoner than hits, which a normal shape misses."""
    if not len(launches):
        return SCORES
    # These errors each leave their own launch out.
    deviation = 1 / np.sqrt(solved.precision.diagonal()[launches])
    errors = solved.pull[launches] * deviation
    trust = len(launches) / (len(launches) + 20)
    scores: Floats = SCORES + trust * (np.quantile(errors, LEVELS) - SCORES)
    if len(launches) < 20:
        return scores
    # Where a launch is expected to be large it seldom is larger still, so the upper tail is cut until the sums agree.
    guesses = log_levels[launches] - errors * deviation
    actual_total = np.exp(log_levels[launches]).sum()
    for top in scores[LEVELS > 0.66][::-1]:
        scores = np.minimum(scores, top + (scores - top) / 2)
        if (np.exp(guesses[:, None] + deviation[:, None] * scores) @ SHARES).sum() <= actual_total:
            break
    return scores
