"""The rivals in GMDNet's paper that need no network: the historical average, LightGBM, and a kernel density."""

from dataclasses import dataclass

import lightgbm
import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, Ints, divide, filled
from forestock.resources import threads
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.keys import Keys
from forestock.transit.pooling import group_knots
from forestock.transit.times import KNOTS, LEVELS, NORMAL, NORMAL_SCORES, Grid, Mixture

TREE_LEVELS = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98)
ROUNDS = 200
BOOSTING = {
    "learning_rate": 0.06,
    "min_data_in_leaf": 30,
    "verbosity": -1,
    "force_col_wise": True,
    "feature_fraction": 0.8,
    "feature_pre_filter": False,
}
LEAST_BANDWIDTH = 0.005  # of a route's mean


@stored_as(routes="routes", by_route="by_route", lanes="lanes", by_lane="by_lane", overall="overall")
@dataclass(frozen=True)
class Average:
    """The route's mean time, else the sum of its lanes' means, else the mean of all."""

    routes: Keys
    by_route: Floats
    lanes: Keys
    by_lane: Floats
    overall: float

    @staticmethod
    def fit(cases: Cases, seed: int) -> Average:
        log = cases.log
        routes = Keys.of(log.routes)
        lanes = Keys.of(log.lanes)
        by_route = _means_of_known(cases.minutes, routes.find(log.routes), len(routes))
        by_lane = _means_of_known(log["minutes"], lanes.find(log.lanes), len(lanes))
        return Average(routes, by_route, lanes, by_lane, float(cases.minutes.mean()))

    def predict(self, cases: Cases) -> Grid:
        log = cases.log
        by_route = self.by_route[self.routes.find(log.routes)]
        by_lanes = log.sum_legs(self.by_lane[self.lanes.find(log.lanes)])
        return Grid.point(filled(by_route, filled(by_lanes, self.overall)))


def _means_of_known(values: Floats, group: Ints, groups: int) -> Floats:
    """For each group, and with a last NaN for those that were not seen."""
    sums = np.bincount(group, filled(values), groups + 1)
    return divide(sums, np.bincount(group, ~np.isnan(values), groups + 1))


@stored_as(average="average", centres="centres", sizes="sizes", bandwidths="widths")
@dataclass(frozen=True)
class Kernels:
    """A Gaussian on each past time of the route, or on its percentiles if it has more than a hundred.

    A route with fewer than two gets the times of all routes, in proportion to the historical average.
    """

    average: Average
    centres: Floats  # routes by KNOTS, as ratios to the route's mean; the last row is for the others
    sizes: Ints
    bandwidths: Floats

    @staticmethod
    def fit(cases: Cases, seed: int) -> Kernels:
        average = Average.fit(cases, seed)
        route = average.routes.find(cases.log.routes)
        ratios = divide(cases.minutes, average.by_route[route], 1.0)
        has_company = np.bincount(route)[route] > 1
        for_others = ratios[has_company] if has_company.any() else divide(cases.minutes, average.overall, 1.0)
        ratios = np.append(ratios, for_others)
        route = np.append(route, np.full(len(for_others), len(average.routes)))

        sizes = np.bincount(route)
        knots = group_knots(ratios, route, len(average.routes) + 1)
        # Silverman's rule of thumb.
        deviation = np.sqrt(divide(np.bincount(route, (ratios - 1) ** 2), sizes - 1, 0.0))
        by_quartiles = (knots[:, 74] - knots[:, 24]) / 1.34
        bandwidths = 0.9 * np.where(by_quartiles > 0, np.minimum(deviation, by_quartiles), deviation) * sizes**-0.2
        return Kernels(average, knots, sizes, np.maximum(bandwidths, LEAST_BANDWIDTH))

    def predict(self, cases: Cases) -> Mixture:
        mean = self.average.predict(cases).knots[:, :1] + 1e-3
        route = self.average.routes.find(cases.log.routes)
        route = np.where(self.sizes[route] > 1, route, -1)
        # A hundred knots repeat fewer values unevenly, so each knot takes its part of its value's weight.
        values = np.minimum(self.sizes[route], KNOTS)[:, None]
        value_of_knot = (values * LEVELS).astype(int) + KNOTS * np.arange(len(cases))[:, None]
        repeats = np.bincount(value_of_knot.ravel())[value_of_knot]
        deviations = (self.bandwidths[route, None] * mean).repeat(KNOTS, 1)
        return Mixture(1 / repeats / values, self.centres[route] * mean, deviations)


@stored_as(trees="trees")
@dataclass(frozen=True)
class Boosted:
    """LightGBM on the shipments' features: one model of the mean, or one of log time for each of TREE_LEVELS."""

    trees: list[Booster]

    @staticmethod
    def fit(cases: Cases, seed: int, quantiles: bool) -> Boosted:
        boosting = BOOSTING | {"seed": seed, "num_threads": threads()}
        features = _features_and_labels(cases)
        label_columns = list(range(cases.features.shape[1], features.shape[1]))
        target = np.log1p(cases.minutes) if quantiles else cases.minutes
        data = lightgbm.Dataset(features, target, categorical_feature=label_columns, params=boosting)
        losses = [{"objective": "quantile", "alpha": level} for level in TREE_LEVELS] if quantiles else [{}]
        return Boosted([lightgbm.train(boosting | loss, data, ROUNDS) for loss in losses])

    def predict(self, cases: Cases) -> Grid:
        features = _features_and_labels(cases)
        answers = np.sort(np.column_stack([trees.predict(features, num_threads=1) for trees in self.trees]), 1)
        if len(self.trees) == 1:
            return Grid.point(answers[:, 0])
        # Straight lines in normal scores, also past the ends.
        tree_scores = np.array([NORMAL.inv_cdf(level) for level in TREE_LEVELS])
        below = (np.searchsorted(tree_scores, NORMAL_SCORES) - 1).clip(0, len(tree_scores) - 2)
        fraction = (NORMAL_SCORES - tree_scores[below]) / np.diff(tree_scores)[below]
        log_knots = answers[:, below] + fraction * np.diff(answers, axis=1)[:, below]
        return Grid(np.expm1(log_knots).clip(0))


def _features_and_labels(cases: Cases) -> Floats:
    return np.hstack([cases.features, cases.known_labels])
