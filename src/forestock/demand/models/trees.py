"""LightGBM, set to be quick and to give the same result on any number of cores."""

from collections.abc import Mapping, Sequence

import numpy as np
from lightgbm import Booster, Dataset

from forestock.arrays import Floats
from forestock.demand.models.design import Design
from forestock.demand.models.features import Feature

SETTINGS = {
    "min_data_in_leaf": 40,
    "lambda_l2": 30,
    "max_delta_step": 1.5,
    "extra_trees": True,
    "max_bin": 31,
    "min_data_per_group": 50,
    "cat_smooth": 30,
    "bin_construct_sample_cnt": 3000,
    "enable_bundle": False,
    "is_enable_sparse": False,
    "feature_pre_filter": False,
    "metric": "none",
    # Two halves grow side by side, and the result does not depend on the machine's cores.
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


def tree_inputs(design: Design, names: Sequence[str], spare: int = 0) -> Floats:
    """Rows by features, and then `spare` columns for the caller to fill."""
    return np.ascontiguousarray(design.matrix(names, spare).T)


def grow_trees(
    x: Floats,
    label: Floats,
    features: Sequence[Feature],
    settings: Mapping[str, object],
    rounds: int,
    weight: Floats | None = None,
    start: Floats | None = None,
) -> Booster:
    """`x` is rows by these features. The trees add to the scores of `start`."""
    params = {**SETTINGS, **settings, "monotone_constraints": [feature.sign for feature in features]}
    categories = [place for place, feature in enumerate(features) if feature.is_category]
    rows = Dataset(x, label, weight=weight, init_score=start, categorical_feature=categories, params=params)
    booster = Booster(params, rows)
    for _ in range(rounds):
        booster.update()
    return booster.free_dataset()


def tree_scores(trees: Booster | None, x: Floats) -> Floats:
    """What the trees add to each row's score: nothing, if there are none."""
    scores = trees.predict(x, raw_score=True, num_threads=1) if trees and len(x) else np.zeros(len(x))
    return np.asarray(scores, np.float32)
