"""The global model: a regression that corrects the first guess, and boosted trees for what it leaves."""

from dataclasses import dataclass, replace

import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, divide, in_parallel
from forestock.demand.models.design import Design
from forestock.demand.models.features import Feature
from forestock.demand.models.losses import Loss, label_weights, likeliest_exponent
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.models.training import Fold
from forestock.demand.models.trees import grow, inputs_of, scores_of
from forestock.stored import stored_as


@stored_as(linear="linear", trees="trees")
@dataclass(frozen=True)
class Half:
    linear: Linear
    trees: Booster | None


@stored_as(of_linear="of_linear", of_trees="of_trees", loss="loss", halves="halves", trust="trust", gain="gain")
@dataclass(frozen=True)
class Global:
    of_linear: tuple[str, ...]  # the features that each stage reads
    of_trees: tuple[str, ...]
    loss: Loss
    halves: tuple[Half, ...]
    trust: float  # in the trees, by their held-out error
    gain: float = 1.0  # undoes the bias of weighting by the label

    def __call__(self, design: Design) -> Floats:
        scores = [first + self.trust * rest for first, rest in self.scores(design, self.halves)]
        return np.asarray(
            self.gain * np.mean([self.loss.mean(score, design.shape, design.volatility) for score in scores], 0)
        )

    def scores(self, design: Design, halves: tuple[Half, ...]) -> list[tuple[Floats, Floats]]:
        """For each half, the score that the regression gives and what the trees add."""
        found: list[tuple[Floats, Floats]] = []
        linear, x = design.matrix(self.of_linear), _tree_inputs(design, self.of_trees)
        _, start = self.loss.prepared(design.shape, design.shape)
        for half in halves:
            x[:, -1] = first = start + half.linear(linear)
            found.append((first, scores_of(half.trees, x)))
        return found


def _tree_inputs(design: Design, names: tuple[str, ...]) -> Floats:
    """The last column is left for the regression's score."""
    return inputs_of(design, [*names, ""])


def _loss(name: str, folds: list[Fold]) -> Loss:
    if name == "box-cox":
        ratios = np.concatenate([fold.y / fold.design.shape for fold in folds])
        return Loss(exponent=likeliest_exponent(ratios, np.concatenate([fold.weight for fold in folds])))
    return {"tweedie": Loss(), "poisson": Loss(power=1.0), "log": Loss(exponent=0.0)}[name]


def fit_global(folds: list[Fold], loss_name: str, lds: bool, effort: float, seed: int) -> tuple[Global, Floats]:
    """The model, and its held-out forecast for the rows of both folds."""
    linear, trees, loss = folds[0].design.read_by("l"), folds[0].design.read_by("tc"), _loss(loss_name, folds)
    model = Global(tuple(f.name for f in linear), tuple(f.name for f in trees), loss, (), 1.0)
    signs, prior, shared = (np.array([getattr(f, name) for f in linear]) for name in ("sign", "prior", "shared"))
    # Erratic series teach less, as they would under an absolute loss.
    weights = [fold.weight * (np.exp(fold.design.volatility) + 0.03) ** -0.4 for fold in folds]
    labels, starts = zip(*(loss.prepared(fold.y, fold.design.shape) for fold in folds), strict=True)

    def fit_half(side: int) -> tuple[Half, Floats, Floats]:
        fold, label = folds[side], labels[side]
        weight = (weights[side] * (label_weights(fold.y * fold.design.scale) if lds else 1)).astype(np.float32)
        ridge = 30 / (fold.targets + 1) + (2 + 100 * np.r_[shared, 0]) / (fold.periods + 1)
        x = fold.design.matrix(model.of_linear)
        half = Half(fit_linear(x, label, weight, starts[side], loss, ridge, prior, signs), None)
        if fold.targets >= 200 and fold.y.any():
            inputs = _tree_inputs(fold.design, model.of_trees)
            inputs[:, -1] = first = starts[side] + half.linear(x)
            settings = loss.objective() | {
                "learning_rate": 0.2 * effort**-0.25,
                "num_leaves": int(np.clip(fold.targets // 500, 4, 63)),
                "feature_fraction": 0.35,
                "seed": seed + side,
            }
            read, rounds = [*trees, Feature("regression", first, "t", sign=1)], round(30 * effort**0.5)
            half = replace(half, trees=grow(inputs, label, weight / weight.mean(), first, read, settings, rounds))
        return half, *model.scores(folds[1 - side].design, (half,))[0]

    fits = in_parallel(fit_half, (0, 1))
    first, rest = (np.concatenate([fits[1][part], fits[0][part]]) for part in (1, 2))
    label, weight, y = np.concatenate(labels), np.concatenate(weights), np.concatenate([fold.y for fold in folds])
    shape, volatility = (
        np.concatenate([getattr(fold.design, name) for fold in folds]) for name in ("shape", "volatility")
    )
    # The average of two halves has less noise than one, so it deserves a little more trust than either earned.
    trust = min(
        min((0, 0.25, 0.5, 0.75, 1), key=lambda share: loss.total(label, first + share * rest, weight)) + 0.15, 1.1
    )
    loss = loss.with_residuals(label - first - trust * rest, volatility)
    held_out = loss.mean(first + trust * rest, shape, volatility)
    gain = float(divide(weight @ y, weight @ held_out, 1)) if lds or loss.exponent is not None else 1.0
    return Global(model.of_linear, model.of_trees, loss, (fits[0][0], fits[1][0]), trust, gain), gain * held_out
