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
from forestock.transit.models.history import group_knots
from forestock.transit.times import KNOTS, LEVELS, NORMAL, SCORES, Grid, Mixture

TREE_LEVELS = (0.02, *(tenth / 10 for tenth in range(1, 10)), 0.98)


def _means(values: Floats, group: Ints, groups: int) -> Floats:
    """With a last NaN, for groups that were not seen."""
    return divide(np.bincount(group, filled(values), groups + 1), np.bincount(group, values == values, groups + 1))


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
    def fit(cases: Cases, seed: int) -> "Average":
        log = cases.log
        routes, lanes = Keys.of(log.routes), Keys.of(log.lanes)
        by_route = _means(cases.minutes, routes.find(log.routes), len(routes))
        by_lane = _means(log["minutes"], lanes.find(log.lanes), len(lanes))
        return Average(routes, by_route, lanes, by_lane, float(cases.minutes.mean()))

    def predict(self, cases: Cases) -> Grid:
        by_lanes = cases.log.sums(self.by_lane[self.lanes.find(cases.log.lanes)])
        return Grid.point(filled(self.by_route[self.routes.find(cases.log.routes)], filled(by_lanes, self.overall)))


@stored_as(average="average", centres="centres", sizes="sizes", widths="widths")
@dataclass(frozen=True)
class Kernels:
    """A Gaussian on each past time of the route, or on its percentiles if it has more than a hundred.

    A route with fewer than two gets the times of all routes, in proportion to the historical average.
    """

    average: Average
    centres: Floats  # routes by KNOTS, as shares of the route's mean; the last row is for the others
    sizes: Ints
    widths: Floats

    @staticmethod
    def fit(cases: Cases, seed: int) -> "Kernels":
        average = Average.fit(cases, seed)
        route = average.routes.find(cases.log.routes)
        shares, enough = divide(cases.minutes, average.by_route[route], 1.0), np.bincount(route)[route] > 1
        others = shares[enough] if enough.any() else divide(cases.minutes, average.overall, 1.0)
        shares, route = np.append(shares, others), np.append(route, np.full(len(others), len(average.routes)))
        sizes, knots = np.bincount(route), group_knots(shares, route, len(average.routes) + 1)
        deviation = np.sqrt(divide(np.bincount(route, (shares - 1) ** 2), sizes - 1, 0.0))
        quartiles = (knots[:, 74] - knots[:, 24]) / 1.34
        silverman = 0.9 * np.where(quartiles > 0, np.minimum(deviation, quartiles), deviation) * sizes**-0.2
        return Kernels(average, knots, sizes, np.maximum(silverman, 0.005))

    def predict(self, cases: Cases) -> Mixture:
        route, mean = self.average.routes.find(cases.log.routes), self.average.predict(cases).knots[:, :1] + 1e-3
        route = np.where(self.sizes[route] > 1, route, -1)
        size = np.minimum(self.sizes[route], KNOTS)[:, None]
        # A hundred knots repeat fewer values unevenly, so each knot takes its part of its value's weight.
        value = (size * LEVELS).astype(int) + KNOTS * np.arange(len(cases))[:, None]
        weights = 1 / np.bincount(value.ravel())[value] / size
        return Mixture(weights, self.centres[route] * mean, (self.widths[route, None] * mean).repeat(KNOTS, 1))


@stored_as(trees="trees")
@dataclass(frozen=True)
class Boosted:
    """LightGBM on the flat features: one model of the mean, or one of log time for each of TREE_LEVELS."""

    trees: list[Booster]

    @staticmethod
    def fit(cases: Cases, seed: int, quantiles: bool) -> "Boosted":
        settings = {"learning_rate": 0.06, "min_data_in_leaf": 30, "verbosity": -1, "force_col_wise": True}
        settings |= {"seed": seed, "num_threads": threads(), "feature_fraction": 0.8, "feature_pre_filter": False}
        features, target = (
            np.hstack([cases.flat, cases.labels]),
            np.log1p(cases.minutes) if quantiles else cases.minutes,
        )
        labels = list(range(cases.flat.shape[1], features.shape[1]))
        data = lightgbm.Dataset(features, target, categorical_feature=labels, params=settings)
        losses = [{"objective": "quantile", "alpha": level} for level in TREE_LEVELS] if quantiles else [{}]
        return Boosted([lightgbm.train(settings | loss, data, 200) for loss in losses])

    def predict(self, cases: Cases) -> Grid:
        features = np.hstack([cases.flat, cases.labels])
        answers = np.sort(np.column_stack([np.asarray(trees.predict(features)) for trees in self.trees]), 1)
        if len(self.trees) == 1:
            return Grid.point(answers[:, 0])
        # Straight lines in normal scores, also past the ends.
        known = np.array([NORMAL.inv_cdf(level) for level in TREE_LEVELS])
        below = (np.searchsorted(known, SCORES) - 1).clip(0, len(known) - 2)
        share = (SCORES - known[below]) / np.diff(known)[below]
        return Grid(np.expm1(answers[:, below] + share * np.diff(answers, axis=1)[:, below]).clip(0))
