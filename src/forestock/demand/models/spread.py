"""How far off a forecast is likely to be: its expected absolute error over its mean."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, in_parallel
from forestock.demand.models.design import Design
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.models.training import Fold
from forestock.stored import stored_as


@stored_as(features="features", halves="halves")
@dataclass(frozen=True)
class Spread:
    features: tuple[str, ...]
    halves: tuple[Linear, ...]

    def __call__(self, design: Design, mean: Floats) -> Floats:
        x = _inputs(design, self.features, mean)
        # Dormant series weigh nothing in the fit, yet their ranges must start at zero.
        least = np.where(design.features["dormant"].values, np.float32(1.8), np.float32(0.003))
        return np.asarray(np.exp(_guess(design) + np.mean([half(x) for half in self.halves], 0)).clip(least, 2))


def _guess(design: Design) -> Floats:
    """With nothing to learn from, a series is as uncertain as it has been volatile."""
    return (design.volatility - 0.2).clip(None, 0.6)


def _inputs(design: Design, names: tuple[str, ...], mean: Floats) -> Floats:
    relative = np.log(mean + 1e-3)
    own = [relative, np.abs(relative), np.log(mean * design.scale + 1e-3).clip(-4, 4), _guess(design)]
    return np.vstack([design.matrix(names), *own], dtype=np.float32)


def fit_spread(folds: list[Fold], means: list[Floats]) -> tuple[Spread, Floats]:
    """From held-out means. Also returns the held-out spread of every row."""
    names = tuple(feature.name for feature in folds[0].design.read_by("s"))

    def fit_half(side: int) -> tuple[Linear, Floats]:
        fold, mean = folds[side], means[side]
        x, offset = _inputs(fold.design, names, mean), np.log(mean + 1e-3) + _guess(fold.design)
        ridge = np.r_[np.full(len(x), 30), 3] / (fold.targets + 1)
        none = np.zeros(len(x))
        half = fit_linear(
            x, np.abs(fold.y - mean), fold.weight * fold.youth, offset, Loss(), ridge, none, none.astype(int)
        )
        return half, Spread(names, (half,))(folds[1 - side].design, means[1 - side])

    (first, of_second), (second, of_first) = in_parallel(fit_half, (0, 1))
    return Spread(names, (first, second)), np.concatenate([of_first, of_second])
