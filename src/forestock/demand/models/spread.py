"""How far off a forecast is likely to be: its expected absolute error over its mean."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, in_parallel
from forestock.demand.calibration import LEAST_SPREAD, MOST_SPREAD
from forestock.demand.models.design import Design
from forestock.demand.models.features import Reader
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.models.training import TrainingSet
from forestock.stored import stored_as

DORMANT_SPREAD = 1.8  # at least: dormant series weigh nothing in the fit, yet their ranges must start at zero


@stored_as(features="features", halves="halves")
@dataclass(frozen=True)
class Spread:
    features: tuple[str, ...]
    halves: tuple[Linear, ...]

    def __call__(self, design: Design, mean: Floats) -> Floats:
        """The spread of each row, given its mean relative to the scale."""
        x = _inputs(design, self.features, mean)
        spread = np.exp(_first_guess(design) + np.mean([half(x) for half in self.halves], 0))
        least = np.where(design.features["dormant"].values, np.float32(DORMANT_SPREAD), np.float32(LEAST_SPREAD))
        return np.asarray(spread.clip(least, MOST_SPREAD))


def _first_guess(design: Design) -> Floats:
    """Of the spread's logarithm. With nothing to learn from, a series is as uncertain as it has been volatile."""
    return (design.volatility - 0.2).clip(None, 0.6)


def _inputs(design: Design, names: tuple[str, ...], mean: Floats) -> Floats:
    """Features by rows: the named ones, and then four that follow from the forecast."""
    relative = np.log(mean + 1e-3)
    in_units = np.log(mean * design.scale + 1e-3).clip(-4, 4)
    rows = [design.matrix(names), relative, np.abs(relative), in_units, _first_guess(design)]
    return np.vstack(rows, dtype=np.float32)


def fit_spread(training: TrainingSet, held_out: Floats) -> tuple[Spread, Floats]:
    """From the held-out mean of every training row. Also returns the held-out spread of each."""
    folds = training.folds
    means = training.by_fold(held_out)
    names = tuple(feature.name for feature in folds[0].design.read_by(Reader.SPREAD))

    def fit_and_test(side: int) -> tuple[Linear, Floats]:
        fold = folds[side]
        mean = means[side]
        x = _inputs(fold.design, names, mean)
        offset = np.log(mean + 1e-3) + _first_guess(fold.design)
        ridge = np.r_[np.full(len(x), 30), 3] / (fold.outcomes + 1)
        half = fit_linear(x, np.abs(fold.actual - mean), fold.weight * fold.youth, offset, Loss(), ridge)
        return half, Spread(names, (half,))(folds[1 - side].design, means[1 - side])

    (first_half, of_second_fold), (second_half, of_first_fold) = in_parallel(fit_and_test, (0, 1))
    return Spread(names, (first_half, second_half)), np.concatenate([of_first_fold, of_second_fold])
