"""The global model: a regression that corrects the first guess, and boosted trees for what it leaves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, in_parallel
from forestock.demand.models.design import Design
from forestock.demand.models.features import Feature, Reader
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.models.training import Fold, TrainingSet
from forestock.demand.models.trees import grow_trees, tree_inputs, tree_scores
from forestock.stored import stored_as

TWEEDIE = Loss()
FEWEST_FOR_TREES = 200  # outcomes in a fold
TRUSTS = (0, 0.25, 0.5, 0.75, 1)  # the shares of the trees' score that are tried


@stored_as(linear="linear", trees="trees")
@dataclass(frozen=True)
class Half:
    """What was learned from one fold."""

    linear: Linear
    trees: Booster | None


class Scores(NamedTuple):
    """A half's score for each row is the sum of these."""

    regression: Floats
    trees: Floats


@stored_as(
    linear_features="of_linear", tree_features="of_trees", loss="loss", halves="halves", trust="trust", gain="gain"
)
@dataclass(frozen=True)
class Boosted:
    linear_features: tuple[str, ...]
    tree_features: tuple[str, ...]
    loss: Loss
    halves: tuple[Half, ...]
    trust: float = 1.0  # in the trees, by their held-out error
    gain: float = 1.0  # a factor on every forecast

    def __call__(self, design: Design) -> Floats:
        """The mean of each row, relative to its scale."""
        means = [
            self.loss.mean(scores.regression + self.trust * scores.trees, design.shape, design.volatility)
            for scores in self.scores(design)
        ]
        return np.asarray(self.gain * np.mean(means, 0))

    def scores(self, design: Design) -> list[Scores]:
        """Those of each half."""
        for_linear = design.matrix(self.linear_features)
        for_trees = tree_inputs(design, self.tree_features, spare=1)
        start = self.loss.starting_score(design.shape)
        scores = []
        for half in self.halves:
            regression = start + half.linear(for_linear)
            for_trees[:, -1] = regression
            scores.append(Scores(regression, tree_scores(half.trees, for_trees)))
        return scores


def learning_weights(fold: Fold) -> Floats:
    """Erratic series teach less, as they would under an absolute loss."""
    return fold.weight * (np.exp(fold.design.volatility) + 0.03) ** -0.4


def fit_boosted(
    training: TrainingSet,
    effort: float,
    seed: int,
    loss: Loss = TWEEDIE,
    weigh: Callable[[Fold], Floats] = learning_weights,
) -> tuple[Boosted, Floats]:
    """The model, and its held-out forecast of every training row. `weigh` says how much a fold's rows teach."""
    folds = training.folds
    linear_features = tuple(feature.name for feature in folds[0].design.read_by(Reader.REGRESSION))
    tree_features = tuple(feature.name for feature in folds[0].design.read_by(Reader.TREES))

    def fit_and_test(side: int) -> tuple[Half, Scores]:
        half = _fit_half(folds[side], weigh(folds[side]).astype(np.float32), loss, effort, seed + side)
        (held_out,) = Boosted(linear_features, tree_features, loss, (half,)).scores(folds[1 - side].design)
        return half, held_out

    (first_half, of_second_fold), (second_half, of_first_fold) = in_parallel(fit_and_test, (0, 1))
    regression = np.concatenate([of_first_fold.regression, of_second_fold.regression])
    trees = np.concatenate([of_first_fold.trees, of_second_fold.trees])
    first_guess = np.concatenate([fold.design.shape for fold in folds])
    volatility = np.concatenate([fold.design.volatility for fold in folds])
    weight = np.concatenate([learning_weights(fold) for fold in folds])
    label = loss.label(training.actual, first_guess)

    earned = min(TRUSTS, key=lambda share: loss.total(label, regression + share * trees, weight))
    # The average of two halves has less noise than one, so it deserves a little more trust than either earned.
    trust = min(earned + 0.15, 1.1)
    loss = loss.with_residuals(label - regression - trust * trees, volatility)
    model = Boosted(linear_features, tree_features, loss, (first_half, second_half), trust)
    return model, loss.mean(regression + trust * trees, first_guess, volatility)


def _fit_half(fold: Fold, weight: Floats, loss: Loss, effort: float, seed: int) -> Half:
    design = fold.design
    label = loss.label(fold.actual, design.shape)
    start = loss.starting_score(design.shape)

    features = design.read_by(Reader.REGRESSION)
    x = design.matrix([feature.name for feature in features])
    prior = np.array([feature.prior for feature in features])
    signs = np.array([feature.sign for feature in features])
    linear = fit_linear(x, label, weight, start, loss, _ridge(fold, features), prior, signs)
    if fold.outcomes < FEWEST_FOR_TREES or not fold.actual.any():
        return Half(linear, None)

    # The trees start from the regression's score, and also read it.
    regression = start + linear(x)
    features = design.read_by(Reader.TREES)
    x = tree_inputs(design, [feature.name for feature in features], spare=1)
    x[:, -1] = regression
    features.append(Feature("regression", regression, Reader.TREES, sign=1))
    settings = loss.objective() | {
        "learning_rate": 0.2 * effort**-0.25,
        "num_leaves": int(np.clip(fold.outcomes // 500, 4, 63)),
        "feature_fraction": 0.35,
        "seed": seed,
    }
    rounds = round(30 * effort**0.5)
    return Half(linear, grow_trees(x, label, features, settings, rounds, weight / weight.mean(), regression))


def _ridge(fold: Fold, features: Sequence[Feature]) -> Floats:
    """For each slope and then the intercept. What many series share has only the periods for evidence."""
    shared = np.r_[[feature.shared for feature in features], 0]
    return np.asarray(30 / (fold.outcomes + 1) + (2 + 100 * shared) / (fold.periods + 1))
