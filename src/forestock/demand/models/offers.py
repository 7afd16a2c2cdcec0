"""A second opinion where offers move sales a lot: trees that see the offers and a steady level, and nothing recent.

The main model judges the level from recent sales with their lift taken out. Where lifts are large, their errors
pass for changes of level. These trees err in other ways, so a geometric mean of the two beats either.
"""

from dataclasses import dataclass

import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, divide, in_parallel
from forestock.demand.models.design import Design
from forestock.demand.models.driver_features import DEEP
from forestock.demand.models.losses import Loss
from forestock.demand.models.training import Fold
from forestock.demand.models.trees import grow, inputs_of, scores_of
from forestock.stored import stored_as

MOST = 0.35  # of their share, which is the variance of the lift's logarithm
SLACK = 1.02  # held-out errors flatter the main model, whose lifts saw every row
# Splits are not random: a tree that must fall with the price cannot take back another's step in the wrong place.
SETTINGS = {"learning_rate": 0.3, "num_leaves": 24, "feature_fraction": 0.7, "extra_trees": False}


@stored_as(features="features", halves="halves", share="share")
@dataclass(frozen=True)
class Offers:
    features: tuple[str, ...]
    halves: tuple[Booster, ...]
    share: float

    def factor(self, design: Design, mean: Floats) -> Floats:
        """On the main model's forecast."""
        x = inputs_of(design, self.features)
        own = _unlifted(design) * np.exp(np.mean([scores_of(half, x) for half in self.halves], 0))
        return np.asarray(divide(own, mean, 1) ** (self.share * design.matrix(["offers' say"])[0]), np.float32)


def _unlifted(design: Design) -> Floats:
    """The first guess at the steady level, with the offers' lift left for the trees to find."""
    steady, lift, rivalry = design.matrix(["steady level", "lift", "rival lift"])
    return np.asarray(design.shape * np.exp(steady - lift - rivalry) / design.scale)


def fit_offers(folds: list[Fold], mean: Floats, y: Floats, weight: Floats, seed: int) -> Offers | None:
    """`mean` is the main model's held-out forecast of `y`. None if offers are mild, or if the trees do harm."""
    depth = float(np.hstack([fold.design.matrix(["lift"]) for fold in folds]).var())
    if depth < DEEP:
        return None
    features = folds[0].design.read_by("oc")
    names = tuple(feature.name for feature in features)

    def fit_half(side: int) -> Booster:
        design = folds[side].design
        x, label = inputs_of(design, names), folds[side].y / _unlifted(design)
        settings = SETTINGS | Loss().objective() | {"seed": seed + side}
        return grow(x, label, None, None, features, settings, 30)

    halves = tuple(in_parallel(fit_half, (0, 1)))
    held_out = zip(folds, halves[::-1], np.split(mean, [len(folds[0].y)]), strict=True)
    ratio = np.concatenate([Offers(names, (half,), 1).factor(fold.design, own) for fold, half, own in held_out])
    shares = min(depth, MOST) * np.array([1, 0.75, 0.5, 0.25, 0])
    errors = np.array([weight @ np.abs(y - mean * ratio**share) for share in shares])
    share = float(shares[(errors <= SLACK * errors[-1]).argmax()])
    return Offers(names, halves, share) if share else None
