"""How long the past shipments took that went the same route and were most alike in plan, labels and hour."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, chunks
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.clock import DAY
from forestock.transit.keys import Keys

NEAREST = 24
QUARTERS = (0.2, 0.5, 0.8)


@stored_as(routes="routes", places="places", traits="traits", values="values", recency="recency", block="block")
@dataclass(frozen=True)
class Neighbours:
    """Past shipments, in the order of `places`: by route, and then by what is likeliest to matter within one."""

    routes: Keys
    places: Floats
    traits: Floats  # traits by shipments
    values: Floats  # the log time, and the same less the plan
    recency: Floats
    block: Ints

    @staticmethod
    def of(cases: Cases, plan: Floats, log_time: Floats, block: Ints, recency: Floats) -> "Neighbours":
        routes = Keys.of(cases.log.routes)
        places = routes.find(cases.log.routes) + _place(cases, plan)
        order, values = np.argsort(places, kind="stable"), np.array([log_time, log_time - plan], "f4")
        traits = _traits(cases, plan)[:, order]
        return Neighbours(routes, places[order], traits, values[:, order], recency[order].astype("f4"), block[order])

    def find(self, cases: Cases, plan: Floats, block: Ints | None = None) -> tuple[Floats, Floats]:
        """Their QUARTERS of log time, as it was and as moved by the difference in plans; and their total weight.

        A case does not see the block that it is said to be in.
        """
        route, traits = self.routes.find(cases.log.routes), _traits(cases, plan)
        first, end = np.searchsorted(self.places, route), np.searchsorted(self.places, route + 1)
        start = np.searchsorted(self.places, route + _place(cases, plan)) - NEAREST // 2
        start = np.maximum(np.minimum(start, end - NEAREST), first)
        found, support = np.empty((len(cases), 2, len(QUARTERS)), np.float32), np.empty(len(cases), np.float32)
        for rows in chunks(len(cases), 2048):
            near = start[rows, None] + np.arange(NEAREST)
            alike, near = near < end[rows, None], np.minimum(near, len(self.places) - 1)
            if block is not None:
                alike &= self.block[near] != block[rows, None]
            distance = sum(np.abs(past[near] - own[rows, None]) for past, own in zip(self.traits, traits, strict=True))
            weights = alike * (np.exp(-distance) + np.float32(0.03)) * self.recency[near]
            support[rows], each = weights.sum(1), np.arange(len(near))
            for kind, values in enumerate(self.values[:, near]):
                order = np.argsort(values, 1)
                reached = np.take_along_axis(weights, order, 1).cumsum(1)
                for i, level in enumerate(QUARTERS):
                    found[rows, kind, i] = values[each, order[each, (reached >= level * reached[:, -1:]).argmax(1)]]
        found[:, 1] += plan[:, None]
        return np.where(support[:, None] > 0, found.reshape(len(cases), -1), np.nan), support


def _place(cases: Cases, plan: Floats) -> Floats:
    """From 0 to 1: by the hour if there is one, else by the date, else by the plan."""
    if not cases.timed:
        return plan / (1 + plan)
    return cases.wall % DAY / DAY if not cases.network.log.step else (cases.at / (400 * 365 * DAY) + 0.5).clip(0, 0.99)


def _traits(cases: Cases, plan: Floats) -> Floats:
    """Scaled so that a difference of 1 makes a neighbour count about a third as much."""
    angle = 2 * np.pi * cases.wall / DAY
    clock = [3 * np.sin(angle), 3 * np.cos(angle)] if cases.timed and not cases.network.log.step else []
    return np.array([plan / 0.15, *clock, *(2.0 * cases.labels.T[:4])], np.float32)
