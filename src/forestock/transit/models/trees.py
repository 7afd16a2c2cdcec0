"""Boosted trees for the median and for the spread on each side of it, started from a route's level and neighbours.

Times here are log(1 + minutes / unit).
"""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, filled
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.level import FOLDS, Level, UsualTimes
from forestock.transit.models.neighbours import Neighbours, NeighbourTimes
from forestock.transit.pooling import group_knots
from forestock.transit.times import Grid

MOST_SHIPMENTS = 150_000  # the latest ones
HALF_LIFE = 0.75  # a shipment that lies this share of the log before its end counts half
MOST_SHAPES = 6
NETWORK_FEATURES = (
    "hour",
    "weekday",
    "first_in",
    "first_waiting",
    "first_queue",
    "last_queue",
    "queue",
    "lane_waiting",
    "lane_moving",
    "node_in",
    "node_waiting",
)
# How firmly each weight in the start is held to its first guess, which for the backlog is that all of it is waited out.
# Only a log with many long queues can overrule that: a calm one says nothing of jams.
NEIGHBOURS_FIRMNESS = 10
BACKLOG_FIRMNESS = 1000
BOOSTING = {
    "verbosity": -1,
    "num_threads": 1,  # the blend fits two at once, which on logs of this size is quicker than sharing one
    "force_col_wise": True,
    "max_bin": 63,
    "cat_smooth": 30,
    "feature_fraction": 0.5,
    "learning_rate": 0.1,
    "feature_pre_filter": False,
}
_REWEIGHTINGS = 6


def _add_backlog_weight(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 gave the backlog no weight."""
    return {"queueing": 0.0} | stored


@stored_as(
    _add_backlog_weight,
    level="level",
    neighbours="neighbours",
    neighbour_weights="trust",
    median_trees="middle",
    spread_trees="spreads",
    shape_edges="edges",
    shapes="shapes",
    backlog_weight="queueing",
)
@dataclass(frozen=True)
class Trees:
    level: Level
    neighbours: Neighbours
    neighbour_weights: Floats  # in the start: of a constant, and of each of the neighbours' quantiles
    median_trees: Booster  # what to add to the start
    spread_trees: list[Booster]  # the mean distance below the median, and above it
    shape_edges: Floats  # between classes of the median, each with its own shape
    shapes: Floats  # classes by KNOTS, in spreads from the median
    backlog_weight: float  # in the start

    @staticmethod
    def fit(cases: Cases, seed: int) -> Trees:
        cases = cases.latest(MOST_SHIPMENTS)
        size = len(cases)
        unit = _choose_unit(cases)
        target = np.log1p(cases.minutes / unit)
        fold = cases.rank * FOLDS // size
        recency = 0.5 ** ((1 - cases.rank / size) / HALF_LIFE) if cases.has_clock else np.ones(size)

        level, usual = Level.fit(cases, unit, fold, recency)
        neighbours = Neighbours.of(cases, usual.plan, target, fold, recency)
        near = neighbours.find(cases, usual.plan, fold)
        pulls = _pulls_of_neighbours(usual, near)
        delay = _delay_by_backlog(cases, usual, unit)
        neighbour_weights, backlog_weight = _fit_start(pulls, delay, target - usual.level)
        start = _start(usual, pulls, neighbour_weights, backlog_weight * delay)

        features = _tree_features(cases, usual, near, start)
        weight = np.exp(start - start.mean()) * recency  # errors count in minutes, so long shipments count more
        label_columns = list(range(features.shape[1] - cases.known_labels.shape[1], features.shape[1]))
        boosting = BOOSTING | {"seed": seed}
        data = lightgbm.Dataset(
            features, target - start, weight=weight, categorical_feature=label_columns, params=boosting
        )
        rounds = int(np.clip(size**0.5 * 0.5, 10, 120))
        of_median = {"num_leaves": int(np.clip(size / 400, 4, 16)), "min_data_in_leaf": 60, "objective": "l1"}
        median_trees = lightgbm.train(boosting | of_median, data, rounds)
        median = start + _run_trees(median_trees, features)

        residual = target - median
        spread_trees = _fit_spreads(data, residual, weight, boosting, rounds * 4 // 5)
        below, above = (_run_trees(trees, features) for trees in spread_trees)
        shape_edges, shapes = _fit_shapes(median, residual / np.where(residual < 0, below, above))
        return Trees(
            level, neighbours, neighbour_weights, median_trees, spread_trees, shape_edges, shapes, backlog_weight
        )

    def predict(self, cases: Cases) -> Grid:
        usual = self.level.usual_times(cases)
        near = self.neighbours.find(cases, usual.plan)
        delay = self.backlog_weight * _delay_by_backlog(cases, usual, self.level.unit)
        start = _start(usual, _pulls_of_neighbours(usual, near), self.neighbour_weights, delay)
        features = _tree_features(cases, usual, near, start)
        median = start + _run_trees(self.median_trees, features)
        below, above = (_run_trees(trees, features)[:, None] for trees in self.spread_trees)
        shape = self.shapes[np.searchsorted(self.shape_edges, median)]
        knots = median[:, None].astype(np.float32) + shape * np.where(shape < 0, below, above)
        return Grid(np.expm1(knots.clip(0, 20)) * np.float32(self.level.unit))


def _choose_unit(cases: Cases) -> float:
    """In whole days, the log of a same-day delivery would be far from all the rest; a larger unit softens that."""
    step = cases.log.step
    return max(0.3 * float(np.median(cases.minutes)), step) if step else 1.0


def _run_trees(trees: Booster, features: Floats) -> Floats:
    return np.asarray(trees.predict(features, num_threads=1), np.float32)


def _pulls_of_neighbours(usual: UsualTimes, near: NeighbourTimes) -> Floats:
    """Shipments by a constant and how far each quantile lies from the level, which counts less with few neighbours."""
    confidence = near.support / (near.support + 0.5)
    pulls = filled(near.columns - usual.level[:, None]) * confidence[:, None]
    return np.column_stack([np.ones(len(pulls)), pulls])


def _delay_by_backlog(cases: Cases, usual: UsualTimes, unit: float) -> Floats:
    """What the backlog adds to the log time. Trees alone cannot foresee a jam worse than any that they saw."""
    return np.asarray(np.log1p(cases.backlog / unit / np.exp(usual.level)))


def _start(usual: UsualTimes, pulls: Floats, neighbour_weights: Floats, delay: Floats) -> Floats:
    """The guess at the median that the trees correct."""
    return np.asarray(usual.level + (pulls * neighbour_weights).sum(1) + delay)


def _fit_start(pulls: Floats, delay: Floats, target: Floats) -> tuple[Floats, float]:
    """The weights of the neighbours' pulls, which are drawn towards 0, and of the delay, which is drawn towards 1."""
    firmness = np.append(np.full(pulls.shape[1], NEIGHBOURS_FIRMNESS), BACKLOG_FIRMNESS)
    weights = _median_regression(np.column_stack([pulls, delay]), target - delay, firmness)
    return weights[:-1], 1 + float(weights[-1])


def _median_regression(terms: Floats, target: Floats, firmness: Floats) -> Floats:
    """By reweighted least squares, with a ridge of each term's firmness."""
    row_weights = np.ones(len(target))
    for _ in range(_REWEIGHTINGS):
        gram = (terms * row_weights[:, None]).T @ terms + np.diag(firmness)
        weights = np.linalg.solve(gram, terms.T @ (row_weights * target))
        row_weights = 1 / np.maximum(np.abs(target - terms @ weights), 0.02)
    return weights


def _fit_spreads(
    data: lightgbm.Dataset, residual: Floats, weight: Floats, boosting: dict[str, Any], rounds: int
) -> list[Booster]:
    """Trees for the size of the residuals below the median, and for those above. They reuse the binned data."""
    size = len(residual)
    distance = np.abs(residual).clip(1e-3, np.quantile(np.abs(residual), 0.99) + 1e-3)
    of_spread = {
        "num_leaves": int(np.clip(size / 800, 3, 10)),
        "min_data_in_leaf": max(60, size // 100),
        "objective": "gamma",
    }
    spread_trees = []
    for on_this_side in (residual <= 0, residual >= 0):
        data.set_label(distance)
        data.set_weight(np.sqrt(weight) * (on_this_side + 1e-3))
        spread_trees.append(lightgbm.train(boosting | of_spread, data, rounds))
    return spread_trees


def _fit_shapes(median: Floats, scaled_residual: Floats) -> tuple[Floats, Floats]:
    """The edges between classes of the median, and the knots of the scaled residuals in each class."""
    classes = min(MOST_SHAPES, len(median) // 300 + 1)
    edges = np.unique(np.quantile(median, np.arange(1, classes) / classes, method="lower"))
    edges = edges[edges < median.max()]
    return edges, group_knots(scaled_residual, np.searchsorted(edges, median), len(edges) + 1)


def _tree_features(cases: Cases, usual: UsualTimes, near: NeighbourTimes, start: Floats) -> Floats:
    """Shipments by features, with the known labels last. Saved trees read them by their place."""
    other_guesses = np.column_stack([usual.level, usual.plan, near.columns]) - start[:, None]
    columns = [
        start,
        usual.plan,
        other_guesses,
        near.ranges,
        near.support,
        usual.legs_seen,
        usual.effects,
        cases.log.leg_counts,
        cases.known_totals,
    ]
    if cases.has_clock:
        lately_on_lanes = cases.feature("stay") + cases.feature("travel")
        lately_on_route = cases.feature("route_time")
        columns += [np.log1p(lately) - cases.feature("usual") for lately in (lately_on_lanes, lately_on_route)]
        columns += [cases.feature(name) for name in NETWORK_FEATURES]
    return np.column_stack([*columns, cases.known_labels]).astype(np.float32)
