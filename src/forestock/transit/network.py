"""The state of the network at any moment, from the events before it and no others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled, in_parallel
from forestock.transit.clock import DAY, HOUR
from forestock.transit.keys import LINK, Keys
from forestock.transit.log import Log

FOLDS = 10
SPANS = (DAY, 28 * DAY, np.inf)  # a mean comes from the first of these that has any events
NODE = ("node_in", "node_out", "node_waiting")
LANE = (
    *("lane_in", "lane_out", "lane_waiting", "lane_moving", "lane_pace"),
    *("stay", "travel", "age", "seen", "usual", "spread"),
)
ROUTE = ("route_out", "route_time", "route_age", "route_seen", "route_usual", "route_spread")
_FINE = 4096  # parts of a minute
_REACH = 1 << 34  # seconds either side of 1970


def _stamps(keys: Ints, times: Floats) -> Ints:
    """One number that sorts by key, and then by time."""
    return np.asarray(keys * 2 * _REACH + np.round(times * 60).clip(1 - _REACH, _REACH - 1).astype(np.int64))


class Events:
    """Counts and sums by key over any span of time, by two binary searches."""

    def __init__(self, keys: Ints, times: Floats, *values: Floats) -> None:
        happened = np.flatnonzero(np.isfinite(sum(values, times)))
        order = happened[np.argsort((stamps := _stamps(keys, filled(times)))[happened])]
        self.stamps = stamps[order]
        # Whole numbers add exactly, so one key's later events cannot disturb the next key's sums by a rounding.
        self.sums = [np.append(0, np.round(value[order] * _FINE).astype(np.int64).cumsum()) for value in values]

    def between(self, starts: list[Ints], end: Ints) -> list[Floats]:
        """For each start, the count and then the sums: a row each."""
        last = np.searchsorted(self.stamps, end)
        firsts = [np.searchsorted(self.stamps, start) for start in starts]
        return [np.array([last - first, *((s[last] - s[first]) / _FINE for s in self.sums)]) for first in firsts]


class Lookups:
    """Keys at moments, in sorted order, in which searching is several times quicker."""

    def __init__(self, network: "Network", keys: Ints, at: Floats) -> None:
        self.network, self.order = network, np.argsort(_stamps(keys, at))
        self.keys, self.at = keys[self.order], at[self.order]
        self.end = _stamps(self.keys, self.at)
        # A log that ended long ago, or a holiday, does not mean an empty network: look back from the last request.
        latest = network.last_request(self.at)
        anchor = np.minimum(self.at, latest + max(3 * HOUR, network.log.step))
        self.starts = {span: _stamps(self.keys, anchor - span) for span in SPANS}

    def windows(self, name: str, *spans: float) -> list[Floats]:
        events = self.network.events[name]
        if self.network.log.now is not None:
            return events.between([self.starts[span] for span in spans], self.end)
        ever = _stamps(self.keys, self.at - np.inf), _stamps(self.keys, self.at + np.inf)
        own_fold = events.between([self.end], _stamps(self.keys, self.at + 1))[0]
        return [events.between([ever[0]], ever[1])[0] - own_fold] * len(spans)

    def table(self, *columns: Floats) -> Floats:
        """In the order in which they were asked for."""
        table = np.empty((len(self.order), len(columns)), np.float32)
        table[self.order] = np.array(columns, np.float32).T
        return table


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
    def events(self) -> dict[str, Events]:
        log, when = self.log, self._when
        start, end = (self.nodes.find(log.legs[name]) for name in ("origin", "destination"))
        lane, pair = self.lanes.find(log.lanes), self._pairs.find(_ends(log))
        left = np.fmin(when("departed"), when("arrived"))
        leg, total = np.log1p(log["minutes"]), np.log1p(log.actual)
        kinds: dict[str, Any] = {
            "arrived": (lane, when("arrived"), np.fmin(log["travel"], log["minutes"]), leg, leg**2),
            "left": (lane, left, filled(log["stay"])),
            "ready": (lane, when("ready")),
            "node ready": (start, when("ready")),
            "node left": (start, left),
            "node reached": (end, when("arrived")),
            "sent": (pair, when("ready")[log.first]),
            "delivered": (pair, when("arrived")[log.last], log.actual, total, total**2),
        }
        return dict(zip(kinds, in_parallel(lambda kind: Events(*kind), kinds.values()), strict=True))

    @cached_property
    def requests(self) -> Floats:
        return np.append(-np.inf, np.sort(self.log.ready))

    def node_state(self, nodes: Ints, at: Floats) -> Floats:
        """The columns of NODE."""
        look = Lookups(self, nodes, at)
        (reached,), (ready,) = look.windows("node reached", DAY), look.windows("node ready", np.inf)
        left, ever_left = look.windows("node left", DAY, np.inf)
        return look.table(reached[0], left[0], ready[0] - ever_left[0])

    def lane_state(self, lanes: Ints, at: Floats) -> Floats:
        """The columns of LANE. `usual` and `spread` are the mean and deviation of log time, over all that was seen."""
        look = Lookups(self, lanes, at)
        ready, ever_ready = look.windows("ready", DAY, np.inf)
        left, arrived = look.windows("left", *SPANS), look.windows("arrived", *SPANS)
        days = 28 if self.log.now is None else ((look.at - self.requests[1]) / DAY).clip(1, 28)
        flow = [ready[0], arrived[0][0], ever_ready[0] - left[-1][0], left[-1][0] - arrived[-1][0], left[1][0] / days]
        return look.table(*flow, _recent(left)[0], *_recent(arrived), *_long_run(arrived[-1]))

    @cached_property
    def _served(self) -> tuple[Ints, Ints]:
        """The stamp of each departure, in order, and the latest ready stamp of the legs that had left by then."""
        log, lane = self.log, self.lanes.find(self.log.lanes)
        left = np.fmin(log["departed"], log["arrived"])
        gone = np.isfinite(left + log["ready"])
        departures, ready = _stamps(lane[gone], left[gone]), _stamps(lane[gone], log["ready"][gone])
        order = np.argsort(departures, kind="stable")
        never = np.iinfo(np.int64).min  # so that every moment has a departure before it
        return np.append(never, departures[order]), np.maximum.accumulate(np.append(never, ready[order]))

    def queue(self, lanes: Ints, at: Floats) -> Floats:
        """The legs that wait for each lane, in minutes of its usual traffic.

        One that a later leg has overtaken is not in the queue: it is lost, or its departure was not noted.
        """
        look, ready = Lookups(self, lanes, at), self.events["ready"].stamps
        departures, served = self._served
        latest_served = served[np.searchsorted(departures, look.end) - 1]
        # Places among the ready legs: the lane's first, the first of its last four weeks, and the first still to come.
        first, recent, end = np.searchsorted(ready, [look.starts[np.inf], look.starts[28 * DAY], look.end])
        front = np.maximum(np.searchsorted(ready, latest_served, "right"), first)
        days_open = (look.end - np.append(ready, 0)[first]) / 60 / DAY
        daily = (end - recent) / days_open.clip(1, 28)
        return look.table(DAY * np.maximum(end - front, 0) / (1 + daily))[:, 0]

    def last_request(self, at: Floats) -> Floats:
        """When the latest shipment before each moment was requested."""
        return np.asarray(self.requests[np.searchsorted(self.requests, at) - 1])

    def route_state(self, log: Log, at: Floats) -> Floats:
        """The columns of ROUTE, for all that went from each shipment's origin to its destination."""
        look = Lookups(self, self._pairs.find(_ends(log)), at)
        (sent,), delivered = look.windows("sent", DAY), look.windows("delivered", *SPANS)
        return look.table(sent[0], *_recent(delivered), *_long_run(delivered[-1]))

    @cached_property
    def links(self) -> tuple[Ints, Ints]:
        """The origin and destination of each lane."""
        ends = self.lanes.names.str.split_exact(LINK, 1).struct.unnest()
        return self.nodes.find(ends[:, 0]), self.nodes.find(ends[:, 1])

    def use(self, lanes: Ints, at: Floats) -> Floats:
        """How many legs each lane had been given by then."""
        look = Lookups(self, lanes, at)
        return look.table(look.windows("ready", np.inf)[0][0])[:, 0]


def _ends(log: Log) -> pl.Series:
    return log.origins + LINK + log.destinations


def _recent(windows: list[Floats]) -> tuple[Floats, Floats]:
    """The mean in the shortest window that has events, and how many windows were empty."""
    mean, age = np.full(windows[0].shape[1], np.nan), np.zeros(windows[0].shape[1])
    for window in windows:
        mean, age = filled(mean, divide(window[1], window[0])), age + (window[0] == 0)
    return mean, age


def _long_run(ever: Floats) -> tuple[Floats, Floats, Floats]:
    seen, usual = ever[0], divide(ever[2], ever[0])
    return seen, usual, np.sqrt(np.maximum(divide(ever[3] - seen * usual**2, seen - 1), 0))
