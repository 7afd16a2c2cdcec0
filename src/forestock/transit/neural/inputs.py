"""Features as a network takes them, and the part of the graph that a batch of routes can see."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.stored import stored_as
from forestock.transit.cases import FLAT, LEG, Cases
from forestock.transit.clock import DAY, HOUR, WEEK
from forestock.transit.network import LANE, NODE, ROUTE

SLOTS = 8  # legs that have a place of their own in a flattened route; later ones share the last
CLOCK = 14  # columns that code the hour and the weekday
UNSEEN, FORWARD, BACKWARD, SELF = range(4)  # the tags of edges
MOST_NEIGHBOURS = 64
_TIMES = [FLAT.index(name) for name in ("route_time", "stay", "travel", "first_stay")]
_LOGS = [FLAT.index(name) for name in ("route_usual", "usual")]
_OF_ROUTE = [FLAT.index(name) for name in ("legs", "hour", "weekday", *ROUTE)]


def _squashed(values: Floats) -> Floats:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)), np.float32)


@stored_as(means="means", deviations="deviations")
@dataclass(frozen=True)
class Standard:
    means: Floats
    deviations: Floats

    @staticmethod
    def of(values: Floats) -> "Standard":
        means = filled(mean(values, 0))
        return Standard(means, np.maximum(filled(np.sqrt(mean((values - means) ** 2, 0))), 0.05))

    def __call__(self, values: Floats, columns: slice = slice(None)) -> Floats:
        return np.asarray(filled((values - self.means[columns]) / self.deviations[columns]).clip(-5, 5), np.float32)


@stored_as(
    known="known",
    by_known="by_known",
    by_past="by_past",
    flat="flat",
    legs="legs",
    labels="labels",
    slots="slots",
    step="step",
)
@dataclass(frozen=True)
class Scales:
    """A network predicts time as a multiple of a reference, since one log may hold both minutes and days."""

    known: Standard
    by_known: Floats  # the log reference from the known numbers
    by_past: Floats  # and its correction from the past times of the route and its lanes
    flat: Standard
    legs: Standard
    labels: list[int]  # how many each known column has
    slots: int
    step: int

    @staticmethod
    def of(cases: Cases) -> "Scales":
        target, known = np.log1p(cases.minutes), Standard.of(_known(cases))
        by_known = _ridge(terms := _with_one(known(_known(cases))), target)
        by_past = _ridge(past := _past(cases, terms @ by_known), target - terms @ by_known)
        flat, legs = Standard.of(_flat(cases, terms @ by_known + past @ by_past)), Standard.of(_legs(cases))
        labels = [len(one.labels) + 1 for one in cases.log.known if one.kind == "label"]
        return Scales(
            known, by_known, by_past, flat, legs, labels, min(int(cases.log.lengths.max()), SLOTS), cases.log.step
        )

    def log_reference(self, cases: Cases) -> Floats:
        start = _with_one(self.known(_known(cases))) @ self.by_known
        return np.asarray(start + _past(cases, start) @ self.by_past).clip(np.log1p(self.step), 20)

    @property
    def route_columns(self) -> list[int]:
        """Those of the flat features that are not sums over legs, which GMDNet is to find for itself."""
        return [*_OF_ROUTE, *range(len(FLAT), len(self.flat.means) + CLOCK)]


def _with_one(terms: Floats) -> Floats:
    return np.column_stack([np.ones(len(terms)), terms])


def _ridge(terms: Floats, target: Floats) -> Floats:
    return np.linalg.solve(terms.T @ terms + np.diag(np.arange(terms.shape[1]) > 0), terms.T @ target)


def _known(cases: Cases) -> Floats:
    sums = cases.totals[:, : cases.numbers.shape[1]]
    return _squashed(np.column_stack([cases.log.lengths, sums, filled(sums).sum(1)]))


def _past(cases: Cases, start: Floats) -> Floats:
    pairs = (("route_usual", "route_seen"), ("usual", "seen"))
    pulls = [filled(cases.column(usual) - start) * (1 - 1 / (1.5 + cases.column(seen))) for usual, seen in pairs]
    return _with_one(np.column_stack([*pulls, pulls[1] * (cases.column("route_seen") > 0)]))


def _flat(cases: Cases, log_reference: Floats) -> Floats:
    flat = _squashed(cases.flat)
    flat[:, _LOGS] = cases.flat[:, _LOGS]
    flat[:, _TIMES + _LOGS] -= log_reference[:, None]
    shares = divide(cases.totals, np.exp(log_reference)[:, None])
    return np.column_stack([flat, log_reference, _squashed(shares)])


def _legs(cases: Cases) -> Floats:
    return _squashed(np.hstack([cases.legs, cases.numbers]))


def _clock(wall: Floats) -> Floats:
    angles = 2 * np.pi * wall[:, None] * [*(np.arange(1, 6) / DAY), 1 / WEEK, 2 / WEEK]
    return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)


class Inputs:
    """All the cases' features, from which batches are cut."""

    def __init__(self, cases: Cases, scales: Scales, hops: int) -> None:
        self.cases, self.scales, self.hops = cases, scales, hops
        log, network, log_reference = cases.log, cases.network, scales.log_reference(cases)
        self.reference = np.exp(log_reference)
        self.flat = np.hstack([scales.flat(_flat(cases, log_reference)), _clock(cases.wall)])
        self.legs = scales.legs(_legs(cases))
        # The graph is seen as it was on the hour, so that the requests of one hour share it.
        self.moment = cases.at // HOUR * HOUR if cases.timed else cases.at
        self.ends = np.stack([network.nodes.find(log.legs[end]) for end in ("origin", "destination")])
        if hops:
            start, end = network.links
            order = np.argsort(own := np.concatenate([start, end]), kind="stable")
            self.first = np.searchsorted(own[order], np.arange(-1, len(network.nodes) + 1))
            self.other, self.lane = np.concatenate([end, start])[order], order % len(start)
            self.tag = np.where(order < len(start), FORWARD, BACKWARD)

    def batch(self, rows: Ints) -> dict[str, np.ndarray]:
        cases, log = self.cases, self.cases.log
        present = np.arange(log.lengths[rows].max()) < log.lengths[rows, None]
        owner, position = np.nonzero(present)
        legs = log.first[rows][owner] + position
        batch = {
            "flat": self.flat[rows],
            "labels": cases.labels[rows],
            "hour": (cases.wall[rows] % DAY // HOUR).astype(int),
            "weekday": (cases.wall[rows] // DAY).astype(int),
            "present": present,
            "legs": self.legs[legs],
            "time": (log.minutes[rows] / self.reference[rows]).astype(np.float32),
            "reference": self.reference[rows].astype(np.float32),
            "under_way": log.under_way[rows],
        }
        return batch | (self._graph(legs, rows[owner]) if self.hops else {})

    def _graph(self, legs: Ints, owner: Ints) -> dict[str, np.ndarray]:
        """An edge list whose first edges are the legs. A node stands once for each moment at which it is seen."""
        network, scales = self.cases.network, self.scales
        moments, moment = np.unique(self.moment[owner], return_inverse=True)
        span = len(network.nodes) + 1  # with one for unseen nodes
        ends = moment * span + self.ends[:, legs] + 1
        nodes = np.unique(ends)
        for _ in range(self.hops):
            listeners, node = nodes, nodes % span
            degree = self.first[node + 1] - self.first[node]
            which = np.repeat(np.arange(len(nodes)), degree)
            link = np.arange(len(which)) + (self.first[node] - degree.cumsum() + degree)[which]
            # Only lanes that had been used by then, and of a hub's only the busiest.
            use = network.use(self.lane[link], moments[nodes[which] // span])
            order = np.lexsort((-use, which))
            kept = order[(np.arange(len(which)) - np.searchsorted(which, which) < MOST_NEIGHBOURS) & (use[order] > 0)]
            source, link = nodes[which[kept]], link[kept]
            target = source // span * span + self.other[link] + 1
            nodes = np.union1d(nodes, target)
        at, wall = moments[nodes // span], np.zeros(len(moments))
        clock = _clock(network.log.clock.wall(moments) if self.cases.timed else wall)
        lanes = scales.legs(_squashed(network.lane_state(self.lane[link], moments[source // span])), slice(len(LANE)))
        states = scales.legs(
            _squashed(network.node_state(nodes % span - 1, at)), slice(len(LANE), len(LANE) + len(NODE))
        )
        source, target = np.concatenate([ends[0], source, listeners]), np.concatenate([ends[1], target, listeners])
        seen = np.where(self.cases.legs[legs, LEG.index("seen")] > 0, FORWARD, UNSEEN)
        edges = np.vstack([self.legs[legs, : len(LANE)], lanes, np.zeros((len(listeners), len(LANE)), np.float32)])
        return {
            "nodes": np.hstack([states, clock[nodes // span]]),
            "edges": np.hstack([edges, clock[source // span]]),
            "tags": np.concatenate([seen, self.tag[link], np.full(len(listeners), SELF)]),
            "source": np.searchsorted(nodes, source),
            "target": np.searchsorted(nodes, target),
        }
