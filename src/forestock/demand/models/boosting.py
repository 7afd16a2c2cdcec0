"""The global model: a regression that corrects the first guess, and boosted trees for what it leaves."""

from dataclasses import dataclass, replace

import numpy as np
from lightgbm import Booster, Dataset

from forestock.arrays import Floats, in_parallel
from forestock.demand.models.design import Design
from forestock.demand.models.regression import POWER, Linear, deviance, fit_linear
from forestock.demand.models.training import Fold


@dataclass(frozen=True)
class Half:
    linear: Linear
    trees: Booster | None


@dataclass(frozen=True)
class Global:
    of_linear: tuple[str, ...]  # the features that each stage reads
    of_trees: tuple[str, ...]
    halves: tuple[Half, ...]
    trust: float  # in the trees, by their held-out error

    def __call__(self, design: Design) -> Floats:
        return np.asarray(
            np.mean([np.exp(first + self.trust * rest) for first, rest in self.scores(design, self.halves)], 0)
        )

    def scores(self, design: Design, halves: tuple[Half, ...]) -> list[tuple[Floats, Floats]]:
        """For each half, the logarithm that the regression gives and what the trees add."""
        found, linear, x = [], design.matrix(self.of_linear), _tree_inputs(design, self.of_trees)
        for half in halves:
            x[:, -1] = first = np.log(design.shape) + half.linear(linear)
            rest = half.trees.predict(x, raw_score=True, num_threads=1) if half.trees and len(x) else np.zeros(len(x))
            found.append((first, np.asarray(rest, np.float32)))
        return found


def _tree_inputs(design: Design, names: tuple[str, ...]) -> Floats:
    """Rows by features; the last is left for the regression's score."""
    return np.ascontiguousarray(design.matrix([*names, ""]).T)


def fit_global(folds: list[Fold], effort: float, seed: int) -> tuple[Global, Floats]:
    """The model, and its held-out forecast for the rows of both folds."""
    linear, trees = folds[0].design.read_by("l"), folds[0].design.read_by("tc")
    model = Global(tuple(f.name for f in linear), tuple(f.name for f in trees), (), 1.0)
    # Erratic series teach less, as they would under an absolute loss.
    weights = [fold.weight * (np.exp(fold.design.features["volatility"].values) + 0.03) ** -0.4 for fold in folds]

    def fit_half(side: int) -> tuple[Half, Floats, Floats]:
        fold, weight, design = folds[side], weights[side].astype(np.float32), folds[side].design
        shared = np.array([feature.shared for feature in linear] + [False])
        ridge = 30 / (fold.targets + 1) + (0.5 + 100 * shared) / (fold.periods + 1)
        x, start = design.matrix(model.of_linear), np.log(design.shape)
        half = Half(
            fit_linear(
                x, fold.y, weight, start, ridge, np.array([f.sign for f in linear]), np.array([f.prior for f in linear])
            ),
            None,
        )
        if fold.targets >= 200 and fold.y.any():
            inputs = _tree_inputs(design, model.of_trees)
            inputs[:, -1] = first = start + half.linear(x)
            settings = _settings(fold.targets, [feature.sign for feature in trees] + [1], seed + side, effort)
            categories = [place for place, feature in enumerate(trees) if feature.use == "c"]
            data = Dataset(
                inputs,
                fold.y,
                weight=weight / weight.mean(),
                init_score=first,
                categorical_feature=categories,
                params=settings,
            )
            booster = Booster(settings, data)
            for _ in range(round(60 * effort**0.5)):
                booster.update()
            half = replace(half, trees=booster.free_dataset())
        return half, *model.scores(folds[1 - side].design, (half,))[0]

    fits = in_parallel(fit_half, (0, 1))
    first, rest = (np.concatenate([fits[1][part], fits[0][part]]) for part in (1, 2))
    y, weight = np.concatenate([fold.y for fold in folds]), np.concatenate(weights)
    # The average of two halves has less noise than one, so it deserves a little more trust than either earned.
    trust = min((0, 0.25, 0.5, 0.75, 1), key=lambda share: deviance(y, first + share * rest, weight)) + 0.15
    return replace(model, halves=(fits[0][0], fits[1][0]), trust=min(trust, 1.1)), np.exp(
        first + min(trust, 1.1) * rest
    )


def _settings(targets: int, signs: list[int], seed: int, effort: float) -> dict[str, object]:
    return {
        "objective": "tweedie",
        "tweedie_variance_power": POWER,
        "learning_rate": 0.11 * effort**-0.25,
        "num_leaves": int(np.clip(targets // 500, 4, 63)),
        "min_data_in_leaf": 40,
        "lambda_l2": 30,
        "max_delta_step": 1.5,
        "feature_fraction": 0.5,
        "extra_trees": True,
        "max_bin": 31,
        "min_data_per_group": 50,
        "cat_smooth": 30,
        "monotone_constraints": signs,
        "bin_construct_sample_cnt": 3000,
        "enable_bundle": False,
        "is_enable_sparse": False,
        "feature_pre_filter": False,
        "metric": "none",
        # The halves run side by side, and the result does not depend on the machine's cores.
        "num_threads": 1,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed,
        "verbosity": -1,
    }
