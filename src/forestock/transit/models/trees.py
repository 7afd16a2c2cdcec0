"""Boosted trees for the median and for the spread on each side of it, started from a route's level and neighbours."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from lightgbm import Booster

from forestock.arrays import Floats, filled
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.models.history import group_knots
from forestock.transit.models.level import BLOCKS, Level, Usual
from forestock.transit.models.neighbours import Neighbours
from forestock.transit.times import Grid

MOST = 150_000  # of the latest shipments
STATE = (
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
NEIGHBOURS_FIRMNESS, BACKLOG_FIRMNESS = 10, 1000
# One thread each: the blend fits two at once, which on logs of this size is quicker than sharing one.
SETTINGS = {"verbosity": -1, "num_threads": 1, "force_col_wise": True, "max_bin": 63, "cat_smooth": 30}


def _without_queueing(stored: dict[str, object]) -> dict[str, object]:
    """Version 1 gave the backlog no weight."""
    return {"queueing": 0.0} | stored


@stored_as(
    _without_queueing,
    level="level",
    neighbours="neighbours",
    trust="trust",
    middle="middle",
    spreads="spreads",
    edges="edges",
    shapes="shapes",
    queueing="queueing",
)
@dataclass(frozen=True)
class Trees:
    level: Level
    neighbours: Neighbours
    trust: Floats  # the weight of each of the neighbours' quantiles in the start
    middle: Booster
    spreads: list[Booster]  # below and above
    edges: Floats  # of classes of the median, each with its own shape
    shapes: Floats
    queueing: float  # the weight of the backlog in the start

    @staticmethod
    def fit(cases: Cases, seed: int) -> "Trees":
        cases = cases.latest(MOST)
        # In whole days, the log of a same-day delivery would be far from all the rest; a larger unit softens that.
        size, step = len(cases), cases.log.step
        unit = max(0.3 * float(np.median(cases.minutes)), step) if step else 1.0
        block, target = cases.order * BLOCKS // size, np.log1p(cases.minutes / unit)
        recency = 0.5 ** ((1 - cases.order / size) / 0.75) if cases.timed else np.ones(size)
        level, usual = Level.fit(cases, unit, block, recency)
        neighbours = Neighbours.of(cases, usual.plan, target, block, recency)
        near, support = neighbours.find(cases, usual.plan, block)
        delay = _delay(cases, usual, unit)
        trust, queueing = _start_weights(_pulls(usual, near, support), delay, target - usual.level)
        start, features = _features(cases, usual, near, support, trust, queueing * delay)
        weight = np.exp(start - start.mean()) * recency  # errors count in minutes, so long shipments count more
        labels = list(range(features.shape[1] - cases.labels.shape[1], features.shape[1]))
        settings = SETTINGS | {"seed": seed, "feature_fraction": 0.5, "learning_rate": 0.1, "feature_pre_filter": False}
        data = lightgbm.Dataset(features, target - start, weight=weight, categorical_feature=labels, params=settings)
        rounds = int(np.clip(size**0.5 * 0.5, 10, 120))
        shape = {"num_leaves": int(np.clip(size / 400, 4, 16)), "min_data_in_leaf": 60}
        middle = lightgbm.train(settings | shape | {"objective": "l1"}, data, rounds)
        median = start + _predict(middle, features)
        miss = target - median
        sizes = np.abs(miss).clip(1e-3, np.quantile(np.abs(miss), 0.99) + 1e-3)
        shape = {"num_leaves": int(np.clip(size / 800, 3, 10)), "min_data_in_leaf": max(60, size // 100)}
        spreads = []
        for side in (miss <= 0, miss >= 0):
            data.set_label(sizes).set_weight(np.sqrt(weight) * (side + 1e-3))
            spreads.append(lightgbm.train(settings | shape | {"objective": "gamma"}, data, rounds * 4 // 5))
        below, above = (_predict(trees, features) for trees in spreads)
        classes = min(6, size // 300 + 1)
        edges = np.unique(np.quantile(median, np.arange(1, classes) / classes, method="lower"))
        edges = edges[edges < median.max()]
        shapes = group_knots(miss / np.where(miss < 0, below, above), np.searchsorted(edges, median), len(edges) + 1)
        return Trees(level, neighbours, trust, middle, spreads, edges, shapes, queueing)

    def predict(self, cases: Cases) -> Grid:
        usual = self.level.usual(cases)
        near, support = self.neighbours.find(cases, usual.plan)
        delay = self.queueing * _delay(cases, usual, self.level.unit)
        start, features = _features(cases, usual, near, support, self.trust, delay)
        median = start + _predict(self.middle, features)
        below, above = (_predict(trees, features)[:, None] for trees in self.spreads)
        shape = self.shapes[np.searchsorted(self.edges, median)]
        knots = median[:, None].astype(np.float32) + shape * np.where(shape < 0, below, above)
        return Grid(np.expm1(knots.clip(0, 20)) * np.float32(self.level.unit))


def _predict(trees: Booster, features: Floats) -> Any:
    return np.asarray(trees.predict(features, num_threads=1), np.float32)


def _pulls(usual: Usual, near: Floats, support: Floats) -> Floats:
    pulls = filled(near - usual.level[:, None]) * (support / (support + 0.5))[:, None]
    return np.column_stack([np.ones(len(near)), pulls])


def _delay(cases: Cases, usual: Usual, unit: float) -> Floats:
    """What the backlog adds to the log time. Trees alone cannot foresee a jam worse than any that they saw."""
    return np.asarray(np.log1p(cases.backlog / unit / np.exp(usual.level)))


def _start_weights(pulls: Floats, delay: Floats, target: Floats) -> tuple[Floats, float]:
    """Of the neighbours' pulls, which are drawn towards 0, and of the delay, which is drawn towards 1."""
    firmness = np.append(np.full(pulls.shape[1], NEIGHBOURS_FIRMNESS), BACKLOG_FIRMNESS)
    found = _median_regression(np.column_stack([pulls, delay]), target - delay, firmness)
    return found[:-1], 1 + float(found[-1])


def _median_regression(terms: Floats, target: Floats, firmness: Floats) -> Floats:
    weight = np.ones(len(target))
    for _ in range(6):
        gram = (terms * weight[:, None]).T @ terms + np.diag(firmness)
        found = np.linalg.solve(gram, terms.T @ (weight * target))
        weight = 1 / np.maximum(np.abs(target - terms @ found), 0.02)
    return found


def _features(
    cases: Cases, usual: Usual, near: Floats, support: Floats, trust: Floats, delay: Floats
) -> tuple[Floats, Floats]:
    start = usual.level + (_pulls(usual, near, support) * trust).sum(1) + delay
    times = np.column_stack([usual.level, usual.plan, near]) - start[:, None]
    columns = [start, usual.plan, times, near[:, 2] - near[:, 0], near[:, 5] - near[:, 3], support, usual.seen]
    columns += [usual.effects, cases.log.lengths, cases.totals]
    if cases.timed:
        lately = cases.column("stay") + cases.column("travel")
        columns += [np.log1p(recent) - cases.column("usual") for recent in (lately, cases.column("route_time"))]
        columns += [cases.column(name) for name in STATE]
    return start, np.column_stack([*columns, cases.labels]).astype(np.float32)
