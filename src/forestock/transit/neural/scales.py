"""Features on the scale that a network takes, and the reference time that it predicts multiples of."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, divide, filled, mean
from forestock.stored import stored_as
from forestock.transit.cases import SHIPMENT_FEATURES, Cases
from forestock.transit.clock import DAY, WEEK
from forestock.transit.network import LANE_FEATURES, NODE_FEATURES, ROUTE_FEATURES

MOST_SLOTS = 8  # legs that have a place of their own in a flattened route; later ones share the last
_CLOCK_FREQUENCIES = [*(np.arange(1, 6) / DAY), 1 / WEEK, 2 / WEEK]
CLOCK_WIDTH = 2 * len(_CLOCK_FREQUENCIES)

_IN_MINUTES = [SHIPMENT_FEATURES.index(name) for name in ("route_time", "stay", "travel", "first_stay")]
_IN_LOG_MINUTES = [SHIPMENT_FEATURES.index(name) for name in ("route_usual", "usual")]
_OF_WHOLE_ROUTE = [SHIPMENT_FEATURES.index(name) for name in ("legs", "hour", "weekday", *ROUTE_FEATURES)]
# Among a leg's features.
LANE_COLUMNS = slice(len(LANE_FEATURES))
_ORIGIN_COLUMNS = slice(len(LANE_FEATURES), len(LANE_FEATURES) + len(NODE_FEATURES))


@stored_as(means="means", deviations="deviations")
@dataclass(frozen=True)
class Standardiser:
    means: Floats
    deviations: Floats

    @staticmethod
    def of(values: Floats) -> Standardiser:
        """From rows by columns."""
        means = filled(mean(values, 0))
        deviations = filled(np.sqrt(mean((values - means) ** 2, 0)))
        return Standardiser(means, np.maximum(deviations, 0.05))

    def apply(self, values: Floats, columns: slice = slice(None)) -> Floats:
        """As scores from -5 to 5, and 0 where unknown. `columns` says which of its columns the values are."""
        scores = (values - self.means[columns]) / self.deviations[columns]
        return np.asarray(filled(scores).clip(-5, 5), np.float32)


@stored_as(
    known="known",
    known_weights="by_known",
    past_weights="by_past",
    shipments="flat",
    legs="legs",
    label_counts="labels",
    slots="slots",
    step="step",
)
@dataclass(frozen=True)
class Scales:
    """A network predicts time as a multiple of a reference, since one log may hold both minutes and days."""

    known: Standardiser
    known_weights: Floats  # give the log reference from the known numbers
    past_weights: Floats  # and its correction from the past times of the route and its lanes
    shipments: Standardiser
    legs: Standardiser
    label_counts: list[int]  # for each known column of labels, with one for the rare and missing
    slots: int
    step: int

    @staticmethod
    def of(cases: Cases) -> Scales:
        target = np.log1p(cases.minutes)
        known = Standardiser.of(_known_terms(cases))
        known_terms = _with_constant(known.apply(_known_terms(cases)))
        known_weights = _fit_ridge(known_terms, target)
        by_known = known_terms @ known_weights
        past_terms = _past_terms(cases, by_known)
        past_weights = _fit_ridge(past_terms, target - by_known)
        log_reference = by_known + past_terms @ past_weights
        return Scales(
            known=known,
            known_weights=known_weights,
            past_weights=past_weights,
            shipments=Standardiser.of(_shipment_features(cases, log_reference)),
            legs=Standardiser.of(_leg_features(cases)),
            label_counts=[len(column.labels) + 1 for column in cases.log.known if column.kind == "label"],
            slots=min(int(cases.log.leg_counts.max()), MOST_SLOTS),
            step=cases.log.step,
        )

    def log_reference(self, cases: Cases) -> Floats:
        """Of each shipment."""
        by_known = _with_constant(self.known.apply(_known_terms(cases))) @ self.known_weights
        corrected = by_known + _past_terms(cases, by_known) @ self.past_weights
        return np.asarray(corrected).clip(np.log1p(self.step), 20)

    def scale_shipments(self, cases: Cases, log_reference: Floats) -> Floats:
        """Shipments by `shipment_width`: their features, and then the clock."""
        features = self.shipments.apply(_shipment_features(cases, log_reference))
        return np.hstack([features, encode_clock(cases.minute_of_week)])

    def scale_legs(self, cases: Cases) -> Floats:
        """Legs by `leg_width`: their features, and then the known numbers."""
        return self.legs.apply(_leg_features(cases))

    def scale_lanes(self, lane_state: Floats) -> Floats:
        return self.legs.apply(_signed_log(lane_state), LANE_COLUMNS)

    def scale_nodes(self, node_state: Floats) -> Floats:
        return self.legs.apply(_signed_log(node_state), _ORIGIN_COLUMNS)

    @property
    def shipment_width(self) -> int:
        return len(self.shipments.means) + CLOCK_WIDTH

    @property
    def leg_width(self) -> int:
        return len(self.legs.means)

    @property
    def route_columns(self) -> list[int]:
        """Those of a shipment's columns that are not sums over legs, which GMDNet is to find for itself."""
        return [*_OF_WHOLE_ROUTE, *range(len(SHIPMENT_FEATURES), self.shipment_width)]


def encode_clock(wall_minutes: Floats) -> Floats:
    """Moments by CLOCK_WIDTH: waves that code the hour and the weekday."""
    angles = 2 * np.pi * wall_minutes[:, None] * _CLOCK_FREQUENCIES
    return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)


def _signed_log(values: Floats) -> Floats:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)), np.float32)


def _with_constant(terms: Floats) -> Floats:
    return np.column_stack([np.ones(len(terms)), terms])


def _fit_ridge(terms: Floats, target: Floats) -> Floats:
    """The first term is the constant, which is not shrunk."""
    penalty = np.diag(np.arange(terms.shape[1]) > 0)
    return np.linalg.solve(terms.T @ terms + penalty, terms.T @ target)


def _known_terms(cases: Cases) -> Floats:
    sums = cases.known_totals[:, : cases.known_numbers.shape[1]]
    return _signed_log(np.column_stack([cases.log.leg_counts, sums, filled(sums).sum(1)]))


def _past_terms(cases: Cases, by_known: Floats) -> Floats:
    """How far the usual times of the route and of its lanes lie from a first guess. Few past times count for less."""

    def pull(usual: str, seen: str) -> Floats:
        confidence = 1 - 1 / (1.5 + cases.feature(seen))
        return np.asarray(filled(cases.feature(usual) - by_known) * confidence)

    of_route = pull("route_usual", "route_seen")
    of_lanes = pull("usual", "seen")
    route_was_seen = cases.feature("route_seen") > 0
    return _with_constant(np.column_stack([of_route, of_lanes, of_lanes * route_was_seen]))


def _shipment_features(cases: Cases, log_reference: Floats) -> Floats:
    """On a log scale, with times relative to the reference."""
    features = _signed_log(cases.features)
    features[:, _IN_LOG_MINUTES] = cases.features[:, _IN_LOG_MINUTES]
    features[:, _IN_MINUTES + _IN_LOG_MINUTES] -= log_reference[:, None]
    relative_totals = divide(cases.known_totals, np.exp(log_reference)[:, None])
    return np.column_stack([features, log_reference, _signed_log(relative_totals)])


def _leg_features(cases: Cases) -> Floats:
    return _signed_log(np.hstack([cases.leg_features, cases.known_numbers]))
