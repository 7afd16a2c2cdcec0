"""The state of the network at any moment, from the events before it and no others.

Saved models read the columns of each state by their place, so the orders below are part of the stored format.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled, in_parallel
from forestock.transit.clock import DAY, HOUR
from forestock.transit.events import Events, Window, make_stamps
from forestock.transit.keys import LINK, Keys
from forestock.transit.log import Log

FOLDS = 10
RECENT_DAYS = 28
RECENTLY = RECENT_DAYS * DAY
EVER = np.inf
QUIET_SPELL = 3 * HOUR  # without a request

NODE_FEATURES = (
    "node_in",  # legs that arrived in the last day
    "node_out",  # legs that left in the last day
    "node_waiting",  # legs that are ready and have not left
)
LANE_FEATURES = (
    "lane_in",  # legs that became ready in the last day
    "lane_out",  # legs that arrived in the last day
    "lane_waiting",  # legs that are ready and have not left
    "lane_moving",  # legs that have left and not arrived
    "lane_pace",  # legs that left on a recent day
    "stay",  # mean minutes at the origin: over the last day, or else recently, or else ever
    "travel",  # mean minutes on the road, likewise
    "age",  # how many of those three windows had no arrival
    "seen",  # legs that ever arrived
    "usual",  # the mean of their log minutes
    "spread",  # and the deviation
)
# The same for whole shipments: sent in the last day, their mean minutes, and then as from "age" on.
ROUTE_FEATURES = ("route_out", "route_time", "route_age", "route_seen", "route_usual", "route_spread")


@dataclass(frozen=True)
class Network:
    """Nodes and lanes are given by their numbers in `nodes` and `lanes`, or -1 if unseen, each with a moment `at`.

    Without a clock there is no before and after. Shipments are then dealt into folds, which stand in for moments,
    and each sees the folds other than its own.
    """

    log: Log

    @property
    def nodes(self) -> Keys:
        return self.log.nodes

    @cached_property
    def lanes(self) -> Keys:
        return Keys.of(self.log.lanes)

    @cached_property
    def lane_ends(self) -> tuple[Ints, Ints]:
        """The origin and destination of each lane."""
        ends = self.lanes.names.str.split_exact(LINK, 1).struct.unnest()
        return self.nodes.find(ends[:, 0]), self.nodes.find(ends[:, 1])

    def moments(self, log: Log, in_network: bool) -> Floats:
        """When each shipment of a log looks at the network. If `in_network`, they are among its own shipments."""
        if self.log.now is not None:
            return filled(log.requested, self.log.now + 1)
        if in_network:
            return (log["shipment"][log.first_leg] % FOLDS).astype(float)
        return np.full(len(log), -1.0)  # in no fold, so it sees them all

    def last_request(self, at: Floats) -> Floats:
        """When the latest shipment before each moment was requested."""
        return np.asarray(self._requests[np.searchsorted(self._requests, at) - 1])

    def node_state(self, nodes: Ints, at: Floats) -> Floats:
        """Nodes by NODE_FEATURES."""
        lookups = self._look_up(nodes, at)
        (reached_today,) = lookups.windows(self._events["node reached"], DAY)
        (ever_ready,) = lookups.windows(self._events["node ready"], EVER)
        left_today, ever_left = lookups.windows(self._events["node left"], DAY, EVER)
        return lookups.table(reached_today.count, left_today.count, ever_ready.count - ever_left.count)

    def lane_state(self, lanes: Ints, at: Floats) -> Floats:
        """Lanes by LANE_FEATURES."""
        lookups = self._look_up(lanes, at)
        ready_today, ever_ready = lookups.windows(self._events["ready"], DAY, EVER)
        left = lookups.windows(self._events["left"], DAY, RECENTLY, EVER)
        arrived = lookups.windows(self._events["arrived"], DAY, RECENTLY, EVER)
        _, left_recently, ever_left = left
        arrived_today, _, ever_arrived = arrived
        days_open: Floats | int = RECENT_DAYS
        if self.log.now is not None:
            first_request = self._requests[1]
            days_open = ((lookups.at - first_request) / DAY).clip(1, RECENT_DAYS)
        return lookups.table(
            ready_today.count,
            arrived_today.count,
            ever_ready.count - ever_left.count,
            ever_left.count - ever_arrived.count,
            left_recently.count / days_open,
            _latest_mean(left),
            _latest_mean(arrived),
            _count_empty(arrived),
            ever_arrived.count,
            *_mean_and_deviation_of_log(ever_arrived),
        )

    def route_state(self, log: Log, at: Floats) -> Floats:
        """Shipments by ROUTE_FEATURES, of all that went from each one's origin to its destination."""
        lookups = self._look_up(self._end_pairs.find(_name_end_pairs(log)), at)
        (sent_today,) = lookups.windows(self._events["sent"], DAY)
        delivered = lookups.windows(self._events["delivered"], DAY, RECENTLY, EVER)
        ever_delivered = delivered[-1]
        return lookups.table(
            sent_today.count,
            _latest_mean(delivered),
            _count_empty(delivered),
            ever_delivered.count,
            *_mean_and_deviation_of_log(ever_delivered),
        )

    def count_legs(self, lanes: Ints, at: Floats) -> Floats:
        """How many legs each lane had been given by then."""
        lookups = self._look_up(lanes, at)
        (ever_ready,) = lookups.windows(self._events["ready"], EVER)
        return lookups.table(ever_ready.count)[:, 0]

    def queue_minutes(self, lanes: Ints, at: Floats) -> Floats:
        """The legs that wait for each lane, in minutes of its usual traffic.

        One that a later leg has overtaken is not in the queue: it is lost, or its departure was not noted.
        """
        lookups = self._look_up(lanes, at)
        ready = self._events["ready"].stamps
        departures, served = self._served
        latest_served = served[np.searchsorted(departures, lookups.end) - 1]
        # Places among the ready legs: the lane's first, the first of its last four weeks, and the first still to come.
        first, recent, end = np.searchsorted(ready, [lookups.start(EVER), lookups.start(RECENTLY), lookups.end])
        front = np.maximum(np.searchsorted(ready, latest_served, "right"), first)
        days_open = (lookups.end - np.append(ready, 0)[first]) / 60 / DAY
        daily_legs = (end - recent) / days_open.clip(1, RECENT_DAYS)
        return lookups.table(DAY * np.maximum(end - front, 0) / (1 + daily_legs))[:, 0]

    def _look_up(self, keys: Ints, at: Floats) -> _Lookups:
        order = np.argsort(make_stamps(keys, at))
        keys = keys[order]
        at = at[order]
        # A log that ended long ago, or a holiday, does not mean an empty network: look back from the last request.
        back_from = np.minimum(at, self.last_request(at) + max(QUIET_SPELL, self.log.step))
        return _Lookups(order, keys, at, make_stamps(keys, at), back_from, by_folds=self.log.now is None)

    @cached_property
    def _requests(self) -> Floats:
        """In order, after a first one that comes before any moment."""
        return np.append(-np.inf, np.sort(self.log.requested))

    @cached_property
    def _end_pairs(self) -> Keys:
        return Keys.of(_name_end_pairs(self.log))

    @cached_property
    def _events(self) -> dict[str, Events]:
        log = self.log
        origin = self.nodes.find(log.legs["origin"])
        destination = self.nodes.find(log.legs["destination"])
        lane = self.lanes.find(log.lanes)
        end_pair = self._end_pairs.find(_name_end_pairs(log))
        ready = self._moments_of("ready")
        arrived = self._moments_of("arrived")
        left = np.fmin(self._moments_of("departed"), arrived)  # one that arrived has left, whether noted or not
        drive = np.fmin(log["travel"], log["minutes"])

        def completions(keys: Ints, at: Floats, minutes: Floats, whole_minutes: Floats) -> Events:
            log_minutes = np.log1p(whole_minutes)
            return Events(keys, at, minutes=minutes, log=log_minutes, log_squared=log_minutes**2)

        builders: dict[str, Callable[[], Events]] = {
            "arrived": lambda: completions(lane, arrived, drive, log["minutes"]),
            "left": lambda: Events(lane, left, minutes=filled(log["stay"])),
            "ready": lambda: Events(lane, ready),
            "node ready": lambda: Events(origin, ready),
            "node left": lambda: Events(origin, left),
            "node reached": lambda: Events(destination, arrived),
            "sent": lambda: Events(end_pair, ready[log.first_leg]),
            "delivered": lambda: completions(end_pair, arrived[log.last_leg], log.actual, log.actual),
        }
        return dict(zip(builders, in_parallel(lambda build: build(), builders.values()), strict=True))

    def _moments_of(self, column: str) -> Floats:
        """For each leg the instant in that column, or without a clock its fold."""
        if self.log.now is None:
            return self.moments(self.log, in_network=True)[self.log.shipment_of]
        return self.log[column]

    @cached_property
    def _served(self) -> tuple[Ints, Ints]:
        """The stamp of each departure, in order, and the latest ready stamp of the legs that had left by then."""
        log = self.log
        left = np.fmin(log["departed"], log["arrived"])
        gone = np.isfinite(left + log["ready"])
        lane = self.lanes.find(log.lanes)[gone]
        departures = make_stamps(lane, left[gone])
        ready = make_stamps(lane, log["ready"][gone])
        order = np.argsort(departures, kind="stable")
        never = np.iinfo(np.int64).min  # so that every moment has a departure before it
        return np.append(never, departures[order]), np.maximum.accumulate(np.append(never, ready[order]))


@dataclass(frozen=True)
class _Lookups:
    """Keys at moments, in sorted order, in which searching is several times quicker."""

    order: Ints  # the place of each among those that were asked for
    keys: Ints
    at: Floats
    end: Ints  # the stamps of `at`
    back_from: Floats  # the moment from which a window's span is counted
    by_folds: bool

    def start(self, span: float) -> Ints:
        """The stamps at which windows of so many minutes begin."""
        return self._starts[span]

    @cached_property
    def _starts(self) -> dict[float, Ints]:
        return {span: make_stamps(self.keys, self.back_from - span) for span in (DAY, RECENTLY, EVER)}

    def windows(self, events: Events, *spans: float) -> list[Window]:
        """One for each span. By folds they are all the same: every fold but the lookup's own."""
        if not self.by_folds:
            return events.windows([self.start(span) for span in spans], self.end)
        (all_folds,) = events.windows([self._stamps_after(-EVER)], self._stamps_after(EVER))
        (own_fold,) = events.windows([self.end], self._stamps_after(1))
        return [all_folds.without(own_fold)] * len(spans)

    def table(self, *columns: Floats) -> Floats:
        """Lookups by columns, back in the order in which they were asked for."""
        table = np.empty((len(self.order), len(columns)), np.float32)
        table[self.order] = np.array(columns, np.float32).T
        return table

    def _stamps_after(self, shift: float) -> Ints:
        return make_stamps(self.keys, self.at + shift)


def _name_end_pairs(log: Log) -> pl.Series:
    return log.origins + LINK + log.destinations


def _latest_mean(windows: list[Window]) -> Floats:
    """The mean minutes in the first of the windows that has any events."""
    mean = windows[0].mean("minutes")
    for window in windows[1:]:
        mean = filled(mean, window.mean("minutes"))
    return mean


def _count_empty(windows: list[Window]) -> Floats:
    return np.asarray(sum(window.count == 0 for window in windows))


def _mean_and_deviation_of_log(window: Window) -> tuple[Floats, Floats]:
    mean = window.mean("log")
    variance = divide(window.sums["log_squared"] - window.count * mean**2, window.count - 1)
    return mean, np.sqrt(np.maximum(variance, 0))
