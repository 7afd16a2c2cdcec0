"""The default: its members are weighed on the log's latest shipments, and its ranges set by how those fell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.contract import Fitted, Model
from forestock.transit.keys import Keys
from forestock.transit.models.history import History
from forestock.transit.models.timetable import Timetable
from forestock.transit.models.trees import Trees
from forestock.transit.models.weighing import choose_weights, choose_widening
from forestock.transit.neural.net import Net
from forestock.transit.pooling import pool_knots
from forestock.transit.times import NORMAL, NORMAL_SCORES, Grid

FEWEST_SHIPMENTS = 60  # finished ones; with fewer, history is all that can be trusted
HELD_SHARE = 0.25
MOST_HELD = 10_000
TRAFFIC_LEVELS = (2, 30)  # routes with more shipments than these get weights of their own


@stored_as(
    names="names",
    weights="weights",
    widening="width",
    busy_routes="busy",
    history="history",
    timetable="timetable",
    trees="trees",
    gmdnet="gmdnet",
    mdn="mdn",
)
@dataclass(frozen=True)
class Blend:
    names: list[str]  # of the members that got weight
    weights: Floats  # classes of traffic by those members
    widening: float  # above 1, the members were too sure of themselves
    busy_routes: list[Keys]  # those above each of TRAFFIC_LEVELS
    history: History | None = None
    timetable: Timetable | None = None
    trees: Trees | None = None
    gmdnet: Net | None = None
    mdn: Net | None = None

    @staticmethod
    def fit(cases: Cases, seed: int, members: Mapping[str, Model]) -> Blend:
        """The first of the members stands alone unless the others improve on it."""
        early, held = cases.split(min(HELD_SHARE, MOST_HELD / len(cases)))
        if (~early.log.under_way).sum() < FEWEST_SHIPMENTS * (1 - HELD_SHARE) or not len(held):
            return Blend(["history"], np.ones((1, 1)), widening=1.0, busy_routes=[], history=History.fit(cases, seed))
        names = [name for name in members if cases.has_clock or name != "timetable"]
        quick = [name for name in names if not members[name].neural]
        slow = [name for name in names if members[name].neural]
        step = cases.log.step

        def answer_held(names: list[str]) -> dict[str, Any]:
            return {name: members[name].fit(early, seed).predict(held).grid().in_steps(step) for name in names}

        def fit_on_all(names: list[str]) -> dict[str, Any]:
            return {name: members[name].fit(cases, seed) for name in names}

        # Quick members are fitted on all the cases while they are tried. A slow one is only if it gets weight.
        answers_by_name, fitted = in_parallel(lambda work: work(quick), [answer_held, fit_on_all])
        answers_by_name |= answer_held(slow)
        answers = [answers_by_name[name] for name in names]

        traffic = _classify_traffic(held, _find_busy_routes(early))
        weights = choose_weights(answers, held.log, traffic, classes=len(TRAFFIC_LEVELS) + 1)
        widening = choose_widening(_mix(answers, weights[traffic]).in_steps(step), held)
        has_weight = weights.any(0)
        used = [names[member] for member in np.flatnonzero(has_weight)]
        fitted |= fit_on_all([name for name in slow if name in used])
        kept = {name: fitted[name] for name in used}
        return Blend(
            names=used,
            weights=weights[:, has_weight],
            widening=widening,
            busy_routes=_find_busy_routes(cases),
            history=kept.get("history"),
            timetable=kept.get("timetable"),
            trees=kept.get("trees"),
            gmdnet=kept.get("gmdnet"),
            mdn=kept.get("mdn"),
        )

    def predict(self, cases: Cases) -> Grid:
        answers = [member.predict(cases).grid() for member in self._members()]
        weights = self.weights[_classify_traffic(cases, self.busy_routes)]
        mixed = _mix(answers, weights).in_steps(cases.network.log.step)
        if self.widening == 1:
            return mixed
        # Chance moves from the middle to the tails, so the peaks stay where they are.
        levels = [min(NORMAL.cdf(self.widening * score), 0.9995) for score in NORMAL_SCORES]
        return Grid(mixed.quantiles(levels))

    def shares(self) -> dict[str, float]:
        """Each member's mean weight over the classes of traffic."""
        return dict(zip(self.names, self.weights.mean(0).tolist(), strict=True))

    def _members(self) -> list[Fitted]:
        """In the order of `names`."""
        places: dict[str, Fitted | None] = {
            "history": self.history,
            "timetable": self.timetable,
            "trees": self.trees,
            "gmdnet": self.gmdnet,
            "mdn": self.mdn,
        }
        fitted = {name: member for name, member in places.items() if member is not None}
        return [fitted[name] for name in self.names]


def _find_busy_routes(cases: Cases) -> list[Keys]:
    routes = cases.log.routes.alias("route").value_counts()
    return [Keys.of(routes.filter(routes["count"] > level)["route"]) for level in TRAFFIC_LEVELS]


def _classify_traffic(cases: Cases, busy_routes: list[Keys]) -> Ints:
    """For each shipment, how many of TRAFFIC_LEVELS its route is above."""
    traffic = np.zeros(len(cases), int)
    for routes in busy_routes:
        traffic += routes.find(cases.log.routes) >= 0
    return traffic


def _mix(answers: list[Grid], weights: Floats) -> Grid:
    """A draw from one member or another, not an average of times, which would fall between two peaks.

    `weights` is shipments by members. Each member in turn is pooled with the mix of those before it.
    """
    knots = np.array(answers[0].knots, np.float32)
    for member, answer in enumerate(answers[1:], 1):
        share = weights[:, member] / np.maximum(weights[:, : member + 1].sum(1), 1e-9)
        alone = share == 1
        shared = (share > 0) & (share < 1)
        knots[alone] = answer.knots[alone]
        knots[shared] = pool_knots(answer.knots[shared], knots[shared], share[shared])
    return Grid(knots)
