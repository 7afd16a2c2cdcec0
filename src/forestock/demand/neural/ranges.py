"""A network's own deviations are corrected, and given their shape, by its errors on held-out periods.

A spread here is the mean absolute error, relative to the mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.demand.calibration import Calibration, Errors, calibrate, neighbours
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.neural.sampling import held_out_periods
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import Rows, at
from forestock.stored import stored_as

LEAST_SPREAD = 0.003
LEAST_DORMANT_SPREAD = 1.8
MOST_SPREAD = 2
MOST_MISS = 50  # a relative error counts for no more, so that one freak sale does not widen every range
GAIN_LIMITS = 0.5, 1.5
GAIN_PRIOR = 100  # held-out periods, at which a gain is believed by half
TRAIT_COUNT = 4
SLOPE_PRIOR = 30  # periods' worth of belief that the network's own spread needs no correction
INTERCEPT_PRIOR = 3


@dataclass(frozen=True)
class Answers:
    """What a network says, in units. Each array is windows by periods ahead."""

    mean: Floats
    deviation: Floats
    is_dormant: Bools
    is_counted: Bools  # whether its output is a negative binomial


@stored_as(gains="gains", correction="correction", calibration="calibration")
@dataclass(frozen=True)
class Ranges:
    gains: Floats  # on the mean of a Student-t, which skewed sales exceed, and on that of a negative binomial
    correction: Linear  # of the logarithm of the spread
    calibration: Calibration

    def correct_mean(self, mean: Floats, is_counted: Bools) -> Floats:
        return np.asarray(mean * self.gains[is_counted.astype(int)])

    def spread(self, answers: Answers) -> Floats:
        """Windows by periods ahead."""
        return _corrected_spread(self.correction, answers)


def _traits(answers: Answers) -> Floats:
    """What the correction reads: traits by cells. A saved model knows them by their order."""
    mean = answers.mean
    # For a narrow normal this is 0.8 deviations over the mean, and it never exceeds the largest spread, 2.
    log_own_spread = np.log(2 * np.tanh(0.4 * divide(answers.deviation, mean, 9)) + 1e-3)
    # About 0 on average over the horizon. It counts for more where the spread is small, and has room to grow.
    log_distance = np.broadcast_to(np.log(np.linspace(0, math.e, mean.shape[1] + 2)[1:-1]), mean.shape)
    growth = log_distance * -log_own_spread.clip(-2, 0)
    log_mean = np.log(mean + 1e-3).clip(-3, 4)
    return np.array([log_own_spread, answers.is_counted, growth, log_mean], np.float32).reshape(TRAIT_COUNT, -1)


def _corrected_spread(correction: Linear, answers: Answers) -> Floats:
    traits = _traits(answers)
    log_own_spread = traits[0]
    spread = np.exp(log_own_spread + correction(traits)).reshape(answers.mean.shape)
    least = np.where(answers.is_dormant, LEAST_DORMANT_SPREAD, LEAST_SPREAD)
    return np.asarray(spread.clip(least, MOST_SPREAD), np.float32)


def fit_ranges(history: Panel, rows: Rows, answers: Answers, odds: Floats, favoured_rare_sales: bool) -> Ranges:
    """From a network's answers for held-out windows, each of which was drawn with these odds."""
    sales = at(history.sales, rows.series, np.minimum(rows.target, history.length - 1))
    is_scored = held_out_periods(history)[rows.target] & ~np.isnan(sales)
    # From here on, an array has an entry for each scored cell.
    window = np.nonzero(is_scored)[0]
    series = rows.series[window, 0]
    period = rows.target[is_scored]
    actual = sales[is_scored]
    mean = answers.mean[is_scored] + np.float32(1e-9)
    output = answers.is_counted[is_scored].astype(int)
    weight = mean / odds[window]
    evidence = len(np.unique(series * history.length + period))  # windows overlap, and a period counts once

    gains = _fit_gains(output, actual / odds[window], weight, evidence, favoured_rare_sales)
    mean = mean * gains[output]

    traits = _traits(answers)[:, is_scored.ravel()]
    misses = (np.abs(actual - mean) / mean).clip(0, MOST_MISS)
    ridge = np.r_[np.full(TRAIT_COUNT, SLOPE_PRIOR), INTERCEPT_PRIOR] / (evidence + 1)
    no_slopes = np.zeros(TRAIT_COUNT)
    any_signs = np.zeros(TRAIT_COUNT, int)
    correction = fit_linear(traits, misses, weight, traits[0], Loss(), ridge, no_slopes, any_signs)
    errors = Errors(actual, mean, _corrected_spread(correction, answers)[is_scored], weight, series, period)
    return Ranges(gains, correction, calibrate(errors, neighbours(window)))


def _fit_gains(output: Ints, sold: Floats, forecast: Floats, evidence: int, favoured_rare_sales: bool) -> Floats:
    """What sold over what was forecast, for output 0 (Student-t) and 1 (negative binomial), drawn towards 1."""
    ratios = divide(np.bincount(output, sold, 2), np.bincount(output, forecast, 2), 1).clip(*GAIN_LIMITS)
    periods = np.bincount(output, minlength=2) * evidence / (len(output) + 1)
    gains = 1 + (ratios - 1) * periods / (periods + GAIN_PRIOR)
    if not favoured_rare_sales:
        gains[1] = 1  # a negative binomial's mean is biased only by weighing periods by their sales
    return np.asarray(gains, np.float32)
