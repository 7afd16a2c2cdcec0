"""How long the past shipments took that went the same route and were most alike in plan, labels and hour."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, chunks
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.clock import DAY, YEAR
from forestock.transit.keys import Keys

NEAREST = 24
QUANTILE_LEVELS = (0.2, 0.5, 0.8)
MOST_LABELS = 4  # known labels that count towards likeness
AS_TAKEN, MOVED_BY_PLAN = 0, 1  # the two readings of a neighbour's time
_LEAST_LIKENESS = np.float32(0.03)


@dataclass(frozen=True)
class NeighbourTimes:
    quantiles: Floats  # of log time: shipments by the two readings by QUANTILE_LEVELS, and NaN without neighbours
    support: Floats  # the total weight of each shipment's neighbours

    @property
    def columns(self) -> Floats:
        """Shipments by all six quantiles."""
        return self.quantiles.reshape(len(self.support), -1)

    @property
    def ranges(self) -> Floats:
        """Shipments by the two readings: from the lowest quantile to the highest."""
        return self.quantiles[:, :, -1] - self.quantiles[:, :, 0]


@stored_as(routes="routes", places="places", traits="traits", log_times="values", recency="recency", fold="block")
@dataclass(frozen=True)
class Neighbours:
    """Past shipments, in the order of `places`: by route, and then by what is likeliest to matter within one."""

    routes: Keys
    places: Floats  # the route's number, plus a fraction
    traits: Floats  # traits by shipments
    log_times: Floats  # 2 by shipments: as taken, and the same less the plan
    recency: Floats
    fold: Ints

    @staticmethod
    def of(cases: Cases, plan: Floats, log_time: Floats, fold: Ints, recency: Floats) -> Neighbours:
        routes = Keys.of(cases.log.routes)
        places = routes.find(cases.log.routes) + _place_within_route(cases, plan)
        order = np.argsort(places, kind="stable")
        return Neighbours(
            routes=routes,
            places=places[order],
            traits=_traits(cases, plan)[:, order],
            log_times=np.array([log_time, log_time - plan], np.float32)[:, order],
            recency=recency[order].astype(np.float32),
            fold=fold[order],
        )

    def find(self, cases: Cases, plan: Floats, fold: Ints | None = None) -> NeighbourTimes:
        """A case does not see the fold that it is said to be in."""
        route = self.routes.find(cases.log.routes)
        traits = _traits(cases, plan)
        route_start = np.searchsorted(self.places, route)
        route_end = np.searchsorted(self.places, route + 1)
        centred_start = np.searchsorted(self.places, route + _place_within_route(cases, plan)) - NEAREST // 2
        latest_start: Ints = np.minimum(centred_start, route_end - NEAREST)
        start: Ints = np.maximum(latest_start, route_start)

        quantiles = np.empty((len(cases), 2, len(QUANTILE_LEVELS)), np.float32)
        support = np.empty(len(cases), np.float32)
        for rows in chunks(len(cases), 2048):
            near: Ints = start[rows, None] + np.arange(NEAREST)
            counts = near < route_end[rows, None]
            near = np.minimum(near, len(self.places) - 1)
            if fold is not None:
                counts &= self.fold[near] != fold[rows, None]
            distance = sum(np.abs(past[near] - own[rows, None]) for past, own in zip(self.traits, traits, strict=True))
            weights = counts * (np.exp(-distance) + _LEAST_LIKENESS) * self.recency[near]
            support[rows] = weights.sum(1)
            for reading in (AS_TAKEN, MOVED_BY_PLAN):
                quantiles[rows, reading] = _weighted_quantiles(self.log_times[reading][near], weights)
        quantiles[:, MOVED_BY_PLAN] += plan[:, None]
        return NeighbourTimes(np.where(support[:, None, None] > 0, quantiles, np.nan), support)


def _weighted_quantiles(values: Floats, weights: Floats) -> Floats:
    """From rows by neighbours to rows by QUANTILE_LEVELS."""
    order = np.argsort(values, 1)
    weight_passed = np.take_along_axis(weights, order, 1).cumsum(1)
    places = np.stack([(weight_passed >= level * weight_passed[:, -1:]).argmax(1) for level in QUANTILE_LEVELS], 1)
    return np.take_along_axis(values, np.take_along_axis(order, places, 1), 1)


def _has_hours(cases: Cases) -> bool:
    return cases.has_clock and not cases.network.log.step


def _place_within_route(cases: Cases, plan: Floats) -> Floats:
    """From 0 to 1: by the hour if there is one, else by the date, else by the plan."""
    if _has_hours(cases):
        return cases.minute_of_week % DAY / DAY
    if cases.has_clock:
        return (cases.moments / (400 * YEAR) + 0.5).clip(0, 0.99)
    return plan / (1 + plan)


def _traits(cases: Cases, plan: Floats) -> Floats:
    """Traits by shipments, scaled so that a difference of 1 makes a neighbour count about a third as much."""
    traits = [plan / 0.15]
    if _has_hours(cases):
        angle = 2 * np.pi * cases.minute_of_week / DAY
        traits += [3 * np.sin(angle), 3 * np.cos(angle)]
    return np.array([*traits, *(2.0 * cases.known_labels.T[:MOST_LABELS])], np.float32)
