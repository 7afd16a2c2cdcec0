"""What every model is given: shipments, and the features that were known when each was requested."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.transit.clock import DAY, HOUR, WEEK
from forestock.transit.log import Log
from forestock.transit.models.history import completed
from forestock.transit.network import LANE, NODE, ROUTE, Network

LEG = (*LANE, *NODE, *(f"next_{name}" for name in NODE))
FLAT = (
    *("legs", "hour", "weekday", *ROUTE, "stay", "travel", "usual", "spread", "seen", "age"),
    *("first_stay", "first_in", "first_waiting", "first_queue", "last_queue", "queue"),
    *("lane_in", "lane_out", "lane_waiting", "lane_moving"),
    *("node_in", "node_out", "node_waiting"),
)


@dataclass(frozen=True)
class Cases:
    log: Log
    network: Network
    own: bool = False  # whether the shipments are from the network's log

    def __len__(self) -> int:
        return len(self.log)

    def keep(self, shipments: Bools) -> "Cases":
        return replace(self, log=self.log.keep(shipments))

    def latest(self, most: int) -> "Cases":
        return self if len(self) <= most else self.keep(self.order >= len(self) - most)

    def split(self, share: float, settled: bool = False) -> tuple["Cases", "Cases"]:
        """What was known before the last `share` of the requests, and those requests.

        If `settled`, the very latest are left out of both: of them, only the quick ones have arrived.
        """
        log = self.log
        if log.now is None:
            late = self.order >= (1 - share) * len(self)
            return Cases(early := log.keep(~late), Network(early), True), Cases(log.keep(late), Network(early))
        end = max(log.settled, float(np.median(log.ready))) if settled else np.inf
        cutoff = float(np.nanquantile(log.ready[log.ready <= end], 1 - share, method="higher"))
        return replace(self, log=log.until(cutoff)), self.keep((log.ready >= cutoff) & (log.ready <= end))

    @property
    def timed(self) -> bool:
        return self.network.log.now is not None

    @cached_property
    def minutes(self) -> Floats:
        """What to learn from, for models that cannot take a lower bound as it is."""
        return completed(self.log)

    @cached_property
    def leg_minutes(self) -> Floats:
        """NaN where unknown. If no leg has a time of its own, each gets an equal part of its shipment's."""
        minutes = self.log["minutes"]
        return minutes if np.isfinite(minutes).any() else (self.minutes / self.log.lengths)[self.log.owner]

    @cached_property
    def at(self) -> Floats:
        """The moment at which each shipment sees the network."""
        return self.network.moments(self.log, self.own)

    @cached_property
    def _starts(self) -> Floats:
        log, network, at = self.log, self.network, self.at[self.log.owner]
        origins = network.node_state(network.nodes.find(log.legs["origin"]), at)
        return np.hstack([network.lane_state(network.lanes.find(log.lanes), at), origins])

    @cached_property
    def legs(self) -> Floats:
        """Legs by LEG."""
        ends = self.network.nodes.find(self.log.legs["destination"])
        return np.hstack([self._starts, self.network.node_state(ends, self.at[self.log.owner])])

    def leg(self, name: str) -> Floats:
        """A column of the lane or the origin."""
        return self._starts[:, LEG.index(name)]

    @cached_property
    def backlog(self) -> Floats:
        """The minutes of queue ahead of each shipment, beyond the day that it may wait for any daily truck."""
        if not self.timed:
            return np.zeros(len(self))
        log, network, at = self.log, self.network, self.at[self.log.owner]
        queue = network.queue(network.lanes.find(log.lanes), at)
        silence = at - network.last_request(at)  # the queue at the end of an old log has had time to clear
        return log.sums(np.maximum(queue - silence - DAY, 0))

    @cached_property
    def wall(self) -> Floats:
        """The request's minute of the week, on the local clock."""
        return self.log.clock.wall(self.at) % WEEK if self.timed else np.zeros(len(self))

    @cached_property
    def order(self) -> Ints:
        """Each shipment's place by its request, or by its number where there is no clock."""
        return np.lexsort((self.log["shipment"][self.log.first], filled(self.log.ready))).argsort()

    @cached_property
    def numbers(self) -> Floats:
        """Legs by the known numbers and dates."""
        columns = [self.log[one.column] for one in self.log.known if one.kind != "label"]
        return np.array(columns, float).reshape(len(columns), len(self.log.legs)).T

    @cached_property
    def labels(self) -> Ints:
        """Shipments by the known labels of their first leg: codes from 1, and 0 for one that is rare or missing."""
        known = [one for one in self.log.known if one.kind == "label"]
        columns = [one.labels.find(self.log.legs[one.column].gather(self.log.first)) + 1 for one in known]
        return np.array(columns, int).reshape(len(columns), len(self)).T

    @cached_property
    def totals(self) -> Floats:
        """Shipments by the known numbers: their sums over the legs, and then those of the first leg."""
        log, given = self.log, self.numbers == self.numbers
        sums = np.where(log.sums(given * 1.0) > 0, log.sums(filled(self.numbers)), np.nan)
        return np.hstack([sums, self.numbers[log.first]])

    @cached_property
    def flat(self) -> Floats:
        """Shipments by FLAT, and then by the totals."""
        log, leg = self.log, self.leg
        usual = log.sums(np.expm1(leg("usual")))
        columns = [log.lengths, self.wall % DAY / HOUR, self.wall // DAY, *self.network.route_state(log, self.at).T]
        columns += [log.sums(leg("stay")), log.sums(leg("travel")), np.log1p(usual)]
        columns += [divide(log.sums(leg("spread") * np.expm1(leg("usual"))), usual)]
        columns += [np.minimum.reduceat(leg("seen"), log.first), np.maximum.reduceat(leg("age"), log.first)]
        columns += [leg(name)[log.first] for name in ("stay", "lane_in", "lane_waiting")]
        queue = leg("lane_waiting") / (1 + leg("lane_pace"))  # in days of the lane's usual traffic
        columns += [queue[log.first], queue[log.last], log.sums(queue)]
        columns += [log.sums(leg(name)) for name in FLAT[FLAT.index("lane_in") :]]
        return np.stack([*columns, *self.totals.T], 1, dtype=np.float32)

    def column(self, name: str) -> Floats:
        return self.flat[:, FLAT.index(name)]
