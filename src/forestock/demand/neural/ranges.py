"""A network's own deviations are corrected, and given their shape, by its errors on held-out periods."""

import math
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, divide
from forestock.demand.calibration import Calibration, Errors, calibrate, neighbours
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.neural.windows import held_out
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import Rows, at
from forestock.stored import stored_as


@stored_as(gains="gains", correction="correction", calibration="calibration")
@dataclass(frozen=True)
class Ranges:
    gains: Floats  # on the mean of a Student-t, which skewed sales exceed, and of a negative binomial
    correction: Linear
    calibration: Calibration

    def __call__(self, answers: Floats) -> tuple[Floats, Floats]:
        """The mean and its spread."""
        return answers[0] * self.gains[answers[3].astype(int)], _spread(self.correction, answers)


def _traits(answers: Floats) -> Floats:
    """Traits by cells. The first is the logarithm of the spread that the network's own deviation implies."""
    mean, deviation, _, counted = answers
    own = np.log(2 * np.tanh(0.4 * divide(deviation, mean, 9)) + 1e-3)
    far = np.broadcast_to(np.log(np.linspace(0, math.e, mean.shape[1] + 2)[1:-1]), mean.shape)
    return np.array([own, counted, far * -own.clip(-2, 0), np.log(mean + 1e-3).clip(-3, 4)], np.float32).reshape(4, -1)


def _spread(correction: Linear, answers: Floats) -> Floats:
    traits = _traits(answers)
    spread = np.exp(traits[0] + correction(traits)).reshape(answers.shape[1:])
    return np.asarray(spread.clip(np.where(answers[2], 1.8, 0.003), 2), np.float32)


def fit_ranges(history: Panel, rows: Rows, answers: Floats, odds: Floats, tilted: bool) -> Ranges:
    """`tilted` says that training weighed periods by their sales, which biases any mean."""
    sold = at(history.sales, rows.series, np.minimum(rows.target, history.length - 1))
    scored = held_out(history)[rows.target] & (sold == sold)
    window = np.nonzero(scored)[0]
    series, period, actual = rows.series[window, 0], rows.target[scored], sold[scored]
    mean, counted = answers[0][scored] + np.float32(1e-9), answers[3][scored].astype(int)
    weight, evidence = mean / odds[window], len(np.unique(series * history.length + period))

    ratio = divide(np.bincount(counted, actual / odds[window], 2), np.bincount(counted, weight, 2), 1).clip(0.5, 1.5)
    trust = np.bincount(counted, minlength=2) * evidence / (len(mean) + 1)
    gains = (1 + (ratio - 1) * trust / (trust + 100) * [1, tilted]).astype(np.float32)
    mean = mean * gains[counted]

    traits, none = _traits(answers)[:, scored.ravel()], np.zeros(4)
    misses, ridge = (np.abs(actual - mean) / mean).clip(0, 50), np.r_[np.full(4, 30), 3] / (evidence + 1)
    correction = fit_linear(traits, misses, weight, traits[0], Loss(), ridge, none, none.astype(int))
    errors = Errors(actual, mean, _spread(correction, answers)[scored], weight, series, period)
    return Ranges(gains, correction, calibrate(errors, neighbours(window)))
