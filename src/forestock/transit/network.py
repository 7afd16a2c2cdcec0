"""The state of the network at any moment, from the events before it and no others."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled
from forestock.transit.clock import DAY, HOUR
from forestock.transit.keys import LINK, Keys
from forestock.transit.log import Log

FOLDS = 10
SPANS = (DAY, 28 * DAY, np.inf)  # a mean comes from the first of these that has any events
NODE = ("node_in", "node_out", "node_waiting")
LANE = (
    "lane_in",
    "lane_out",
    "lane_waiting",
    "lane_moving",
    "lane_pace",
    "stay",
    "travel",
    "age",
    "seen",
    "usual",
    "spread",
)
ROUTE = ("route_out", "route_time", "route_age", "route_seen", "route_usual", "route_spread")
_REACH = 1 << 34  # seconds either side of 1970


class Events:
    """Counts and sums by key over any span of time, by two binary searches."""

    def __init__(self, keys: Ints, times: Floats, *values: Floats) -> None:
        happened = np.flatnonzero(np.isfinite(sum(values, times)))
        stamps = self._stamps(keys[happened], times[happened])
        order = np.argsort(stamps, kind="stable")
        self.stamps = stamps[order]
        # Whole numbers add exactly, so one key's later events cannot disturb the next key's sums by a rounding.
        columns = [np.ones(len(order)), *(value[happened[order]] for value in values)]
        self.sums = np.pad(np.round(np.column_stack(columns) * 4096).astype(np.int64).cumsum(0), ((1, 0), (0, 0)))

    @staticmethod
    def _stamps(keys: Ints, times: Floats) -> Ints:
        return np.asarray(keys * 2 * _REACH + np.round(times * 60).clip(1 - _REACH, _REACH - 1).astype(np.int64))

    def before(self, keys: Ints, times: Floats) -> Ints:
        return np.asarray(self.sums[np.searchsorted(self.stamps, self._stamps(keys, times))])


@dataclass(frozen=True)
class Network:
    """Without a clock there is no before and after. Shipments are then dealt into folds, which stand in for moments,
    and each sees the folds other than its own."""

    log: Log

    @property
    def nodes(self) -> Keys:
        return self.log.nodes

    @cached_property
    def lanes(self) -> Keys:
        return Keys.of(self.log.lanes)

    @cached_property
    def _pairs(self) -> Keys:
        return Keys.of(_ends(self.log))

    def moments(self, log: Log, own: bool) -> Floats:
        """When to look for each shipment of a log, which may be the network's own."""
        if self.log.now is None:
            return (log["shipment"][log.first] % FOLDS if own else np.full(len(log), -1)).astype(float)
        return filled(log.ready, self.log.now + 1)

    def _when(self, name: str) -> Floats:
        return self.moments(self.log, True)[self.log.owner] if self.log.now is None else self.log[name]

    @cached_property
    def _events(self) -> dict[str, Events]:
        log, when = self.log, self._when
        start, end = (self.nodes.find(log.legs[name]) for name in ("origin", "destination"))
        lane, pair = self.lanes.find(log.lanes), self._pairs.find(_ends(log))
        left = np.fmin(when("departed"), when("arrived"))
        leg, total = np.log1p(log["minutes"]), np.log1p(log.actual)
        return {
            "node ready": Events(start, when("ready")),
            "node left": Events(start, left),
            "node reached": Events(end, when("arrived")),
            "ready": Events(lane, when("ready")),
            "left": Events(lane, left, filled(log["stay"])),
            "arrived": Events(lane, when("arrived"), np.fmin(log["travel"], log["minutes"]), leg, leg**2),
            "sent": Events(pair, when("ready")[log.first]),
            "delivered": Events(pair, when("arrived")[log.last], log.actual, total, total**2),
        }

    @cached_property
    def _requests(self) -> Floats:
        return np.concatenate([[-np.inf], np.sort(self.log.ready)])

    def _windows(self, name: str, keys: Ints, at: Floats, spans: tuple[float, ...]) -> list[Floats]:
        """For each span, the count and sums of a key's events in that span before each moment."""
        events = self._events[name]
        if self.log.now is None:
            earlier, own, later, every = (events.before(keys, t) for t in (at - np.inf, at, at + 1, at + np.inf))
            return [(own - earlier + every - later) / 4096] * len(spans)
        # A log that ended long ago, or a holiday, does not mean an empty network: look back from the last request.
        start = np.minimum(at, self._requests[np.searchsorted(self._requests, at) - 1] + max(3 * HOUR, self.log.step))
        so_far = events.before(keys, at)
        return [(so_far - events.before(keys, start - span)) / 4096 for span in spans]

    def node_state(self, nodes: Ints, at: Floats) -> Floats:
        """The columns of NODE."""
        reached, (left, ever_left) = (
            self._windows("node reached", nodes, at, (DAY,))[0],
            self._windows("node left", nodes, at, (DAY, np.inf)),
        )
        return np.hstack([reached, left, self._windows("node ready", nodes, at, (np.inf,))[0] - ever_left], dtype="f4")

    def lane_state(self, lanes: Ints, at: Floats) -> Floats:
        """The columns of LANE. `usual` and `spread` are the mean and deviation of log time, over all that was seen."""
        ready, ever_ready = (window[:, 0] for window in self._windows("ready", lanes, at, (DAY, np.inf)))
        left, arrived = self._windows("left", lanes, at, SPANS), self._windows("arrived", lanes, at, SPANS)
        ever_left, seen = left[-1][:, 0], arrived[-1][:, 0]
        days = 28 if self.log.now is None else ((at - self._requests[1]) / DAY).clip(1, 28)
        flow = [ready, arrived[0][:, 0], ever_ready - ever_left, ever_left - seen, left[1][:, 0] / days]
        return np.stack([*flow, _recent(left)[0], *_recent(arrived), *_long_run(arrived[-1])], 1, dtype="f4")

    def route_state(self, log: Log, at: Floats) -> Floats:
        """The columns of ROUTE, for all that went from each shipment's origin to its destination."""
        pairs = self._pairs.find(_ends(log))
        sent, delivered = self._windows("sent", pairs, at, (DAY,))[0], self._windows("delivered", pairs, at, SPANS)
        return np.stack([sent[:, 0], *_recent(delivered), *_long_run(delivered[-1])], 1, dtype="f4")

    @cached_property
    def links(self) -> tuple[Ints, Ints]:
        """The origin and destination of each lane."""
        ends = self.lanes.names.str.split_exact(LINK, 1).struct.unnest()
        return self.nodes.find(ends[:, 0]), self.nodes.find(ends[:, 1])

    def use(self, lanes: Ints, at: Floats) -> Floats:
        """How many legs each lane had been given by then."""
        return self._windows("ready", lanes, at, (np.inf,))[0][:, 0]


def _ends(log: Log) -> pl.Series:
    return log.origins + LINK + log.destinations


def _recent(windows: list[Floats]) -> tuple[Floats, Floats]:
    """The mean in the shortest window that has events, and how many windows were empty."""
    mean, age = np.full(len(windows[0]), np.nan), np.zeros(len(windows[0]))
    for window in windows:
        mean, age = filled(mean, divide(window[:, 1], window[:, 0])), age + (window[:, 0] == 0)
    return mean, age


def _long_run(ever: Floats) -> tuple[Floats, Floats, Floats]:
    seen, usual = ever[:, 0], divide(ever[:, 2], ever[:, 0])
    return seen, usual, np.sqrt(np.maximum(divide(ever[:, 3] - seen * usual**2, seen - 1), 0))
