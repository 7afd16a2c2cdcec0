"""What every model is given: shipments, and the features that were known when each was requested."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.transit.clock import DAY, HOUR, WEEK
from forestock.transit.log import Log
from forestock.transit.network import LANE_FEATURES, NODE_FEATURES, ROUTE_FEATURES, Network
from forestock.transit.past_times import complete_minutes

# Saved models read features by their place, so these orders are part of the stored format.
LEG_FEATURES = (*LANE_FEATURES, *NODE_FEATURES, *(f"next_{name}" for name in NODE_FEATURES))
_SUMMED_COUNTS = ("lane_in", "lane_out", "lane_waiting", "lane_moving", "node_in", "node_out", "node_waiting")
SHIPMENT_FEATURES = (
    *("legs", "hour", "weekday"),
    *ROUTE_FEATURES,
    *("stay", "travel", "usual", "spread", "seen", "age"),  # of all its lanes together
    *("first_stay", "first_in", "first_waiting", "first_queue", "last_queue", "queue"),
    *_SUMMED_COUNTS,
)


@dataclass(frozen=True)
class Cases:
    log: Log
    network: Network
    in_network: bool = False  # whether the shipments are from the network's log, and so must not see themselves

    def __len__(self) -> int:
        return len(self.log)

    @property
    def has_clock(self) -> bool:
        return self.network.log.now is not None

    # Choosing shipments

    def keep(self, shipments: Bools) -> Cases:
        return replace(self, log=self.log.keep(shipments))

    def latest(self, most: int) -> Cases:
        return self if len(self) <= most else self.keep(self.rank >= len(self) - most)

    def split(self, share: float, only_settled: bool = False) -> tuple[Cases, Cases]:
        """What was known before the last `share` of the requests, and those requests.

        If `only_settled`, the very latest are left out of both: of them, only the quick ones have arrived.
        """
        log = self.log
        if log.now is None:
            is_late = self.rank >= (1 - share) * len(self)
            early = log.keep(~is_late)
            return Cases(early, Network(early), in_network=True), Cases(log.keep(is_late), Network(early))
        end = max(log.settled_until, float(np.median(log.requested))) if only_settled else np.inf
        in_time = log.requested <= end
        cutoff = float(np.nanquantile(log.requested[in_time], 1 - share, method="higher"))
        return replace(self, log=log.known_before(cutoff)), self.keep((log.requested >= cutoff) & in_time)

    @cached_property
    def rank(self) -> Ints:
        """Each shipment's place by its request, or by its number where there is no clock."""
        numbers = self.log["shipment"][self.log.first_leg]
        return np.lexsort((numbers, filled(self.log.requested))).argsort()

    # What to learn

    @cached_property
    def minutes(self) -> Floats:
        """Of each shipment, for models that cannot take a lower bound as it is."""
        return complete_minutes(self.log)

    @cached_property
    def leg_minutes(self) -> Floats:
        """NaN where unknown. If no leg has a time of its own, each gets an equal part of its shipment's."""
        log = self.log
        if np.isfinite(log["minutes"]).any():
            return log["minutes"]
        return np.asarray((self.minutes / log.leg_counts)[log.shipment_of])

    # When each was requested

    @cached_property
    def moments(self) -> Floats:
        """At which each shipment sees the network."""
        return self.network.moments(self.log, self.in_network)

    @cached_property
    def minute_of_week(self) -> Floats:
        """Of the request, on the local clock."""
        return self.log.clock.wall_minutes(self.moments) % WEEK if self.has_clock else np.zeros(len(self))

    # The user's own columns

    @cached_property
    def known_numbers(self) -> Floats:
        """Legs by the known numbers and dates."""
        columns = [self.log[known.column] for known in self.log.known if known.kind != "label"]
        return np.array(columns, float).reshape(len(columns), len(self.log.legs)).T

    @cached_property
    def known_labels(self) -> Ints:
        """Shipments by the known labels of their first leg: codes from 1, and 0 for one that is rare or missing."""
        log = self.log
        columns = [
            known.labels.find(log.legs[known.column].gather(log.first_leg)) + 1
            for known in log.known
            if known.kind == "label"
        ]
        return np.array(columns, int).reshape(len(columns), len(self)).T

    @cached_property
    def known_totals(self) -> Floats:
        """Shipments by the known numbers twice: their sums over the legs, and then those of the first leg."""
        log = self.log
        any_given = log.sum_legs(np.where(np.isnan(self.known_numbers), 0.0, 1.0)) > 0
        sums = np.where(any_given, log.sum_legs(filled(self.known_numbers)), np.nan)
        return np.hstack([sums, self.known_numbers[log.first_leg]])

    # The state of the network

    @cached_property
    def leg_features(self) -> Floats:
        """Legs by LEG_FEATURES."""
        destinations = self.network.nodes.find(self.log.legs["destination"])
        next_nodes = self.network.node_state(destinations, self.moments[self.log.shipment_of])
        return np.hstack([self._lanes_and_origins, next_nodes])

    def leg_feature(self, name: str) -> Floats:
        """One of the lane or the origin, for each leg."""
        return self._lanes_and_origins[:, LEG_FEATURES.index(name)]

    @cached_property
    def features(self) -> Floats:
        """Shipments by SHIPMENT_FEATURES, and then by the known totals."""
        by_name = self._features_by_name()
        columns = [by_name[name] for name in SHIPMENT_FEATURES]
        return np.stack([*columns, *self.known_totals.T], 1, dtype=np.float32)

    def feature(self, name: str) -> Floats:
        """One of SHIPMENT_FEATURES, for each shipment."""
        return self.features[:, SHIPMENT_FEATURES.index(name)]

    @cached_property
    def backlog(self) -> Floats:
        """The minutes of queue ahead of each shipment, over all its legs."""
        return self.log.sum_legs(self.leg_backlog)

    @cached_property
    def leg_backlog(self) -> Floats:
        """The minutes of queue on each leg's lane at the request, beyond the day that a daily truck may take."""
        if not self.has_clock:
            return np.zeros(len(self.log.legs))
        network = self.network
        at = self.moments[self.log.shipment_of]
        queue = network.queue_minutes(network.lanes.find(self.log.lanes), at)
        silence = at - network.last_request(at)  # the queue at the end of an old log has had time to clear
        return np.asarray(np.maximum(queue - silence - DAY, 0))

    @cached_property
    def _lanes_and_origins(self) -> Floats:
        """The first columns of `leg_features`. Most models need no more, so the next nodes are looked up apart."""
        network = self.network
        at = self.moments[self.log.shipment_of]
        origins = network.node_state(network.nodes.find(self.log.legs["origin"]), at)
        lanes = network.lane_state(network.lanes.find(self.log.lanes), at)
        return np.hstack([lanes, origins])

    def _features_by_name(self) -> dict[str, Floats | Ints]:
        log = self.log
        leg = self.leg_feature
        route_state = self.network.route_state(log, self.moments)
        usual_leg_minutes = np.expm1(leg("usual"))
        usual_minutes = log.sum_legs(usual_leg_minutes)
        queue = leg("lane_waiting") / (1 + leg("lane_pace"))  # in days of the lane's usual traffic
        return {
            "legs": log.leg_counts,
            "hour": self.minute_of_week % DAY / HOUR,
            "weekday": self.minute_of_week // DAY,
            **dict(zip(ROUTE_FEATURES, route_state.T, strict=True)),
            "stay": log.sum_legs(leg("stay")),
            "travel": log.sum_legs(leg("travel")),
            "usual": np.log1p(usual_minutes),
            "spread": divide(log.sum_legs(leg("spread") * usual_leg_minutes), usual_minutes),
            "seen": np.minimum.reduceat(leg("seen"), log.first_leg),
            "age": np.maximum.reduceat(leg("age"), log.first_leg),
            "first_stay": leg("stay")[log.first_leg],
            "first_in": leg("lane_in")[log.first_leg],
            "first_waiting": leg("lane_waiting")[log.first_leg],
            "first_queue": queue[log.first_leg],
            "last_queue": queue[log.last_leg],
            "queue": log.sum_legs(queue),
            **{name: log.sum_legs(leg(name)) for name in _SUMMED_COUNTS},
        }
