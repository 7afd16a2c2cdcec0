"""A second opinion where offers move sales a lot: trees that see the offers and a steady level, and nothing recent.

The main model judges the level from recent sales with their lift taken out. Where lifts are large, their errors
pass for changes of level. These trees err in other ways, so a geometric mean of the two beats either.
"""

from dataclasses import dataclass

import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, divide, in_parallel
from forestock.demand.models.design import Design
from forestock.demand.models.driver_features import DEEP, OFFERS_SAY, STEADY_LEVEL
from forestock.demand.models.features import Reader
from forestock.demand.models.losses import Loss
from forestock.demand.models.training import TrainingSet
from forestock.demand.models.trees import grow_trees, tree_inputs, tree_scores
from forestock.demand.patterns.lookback import LIFT, RIVAL_LIFT
from forestock.stored import stored_as

MOST_SHARE = 0.35  # up to this, their share is the variance of the lift's logarithm
SLACK = 1.02  # held-out errors flatter the main model, whose lifts saw every row
ROUNDS = 30
# Splits are not random: a tree that must fall with the price cannot take back another's step in the wrong place.
SETTINGS = {"learning_rate": 0.3, "num_leaves": 24, "feature_fraction": 0.7, "extra_trees": False}


@stored_as(features="features", halves="halves", share="share")
@dataclass(frozen=True)
class Offers:
    features: tuple[str, ...]
    halves: tuple[Booster, ...]
    share: float  # in the geometric mean

    def factor(self, design: Design, mean: Floats) -> Floats:
        """What each row's `mean`, which is the main model's forecast, is to be multiplied by."""
        x = tree_inputs(design, self.features)
        opinion = _unlifted(design) * np.exp(np.mean([tree_scores(half, x) for half in self.halves], 0))
        (say,) = design.matrix([OFFERS_SAY])
        return np.asarray(divide(opinion, mean, 1) ** (self.share * say), np.float32)


def _unlifted(design: Design) -> Floats:
    """The first guess at the steady level, with the offers' lift left for the trees to find."""
    steady_level, lift, rival_lift = design.matrix([STEADY_LEVEL, LIFT, RIVAL_LIFT])
    return np.asarray(design.shape * np.exp(steady_level - lift - rival_lift) / design.scale)


def fit_offers(training: TrainingSet, held_out: Floats, seed: int) -> Offers | None:
    """`held_out` is the main model's forecast of each training row. None if offers are mild, or the trees do harm."""
    folds = training.folds
    depth = float(np.hstack([fold.design.matrix([LIFT]) for fold in folds]).var())
    if depth < DEEP:
        return None
    features = folds[0].design.read_by(Reader.OFFERS)
    names = tuple(feature.name for feature in features)

    def fit_half(side: int) -> Booster:
        design = folds[side].design
        label = folds[side].actual / _unlifted(design)
        settings = SETTINGS | Loss().objective() | {"seed": seed + side}
        return grow_trees(tree_inputs(design, names), label, features, settings, ROUNDS)

    halves = tuple(in_parallel(fit_half, (0, 1)))
    tests = zip(folds, reversed(halves), training.by_fold(held_out), strict=True)
    factor = np.concatenate([Offers(names, (half,), 1).factor(fold.design, mean) for fold, half, mean in tests])
    # They get the largest of these shares that does not raise the error.
    shares = min(depth, MOST_SHARE) * np.array([1, 0.75, 0.5, 0.25, 0])
    errors = np.array([training.weight @ np.abs(training.actual - held_out * factor**share) for share in shares])
    harmless = errors <= SLACK * errors[-1]
    share = float(shares[harmless.argmax()])
    return Offers(names, halves, share) if share else None
