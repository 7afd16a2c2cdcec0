"""From distributions to what people ask: quantiles, peaks, deadlines, the time left, and arrivals by the hour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, chunks, filled, in_parallel
from forestock.resources import threads
from forestock.scores import column_of
from forestock.transit.clock import HOUR
from forestock.transit.keys import Keys
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.peaks import MOST_PEAKS, find_peaks
from forestock.transit.pooling import group_knots
from forestock.transit.predictor import UNSEEN_NAMES, Predictor
from forestock.transit.registry import MODELS
from forestock.transit.times import KNOTS, Grid, Times

LARGEST_CHUNK = 10_000  # shipments at a time
SMALLEST_CHUNK = 1000
_QUICK_KNOT = 2  # of a drive's knots, the one that hardly any drive beats
_EARLY_MIDDLE_AND_LATE_KNOTS = [KNOTS // 6, KNOTS // 2, -KNOTS // 6]


def quantile_columns(times: Times, levels: Sequence[float]) -> dict[str, Floats]:
    """By their headers, such as p10."""
    return dict(zip(map(column_of, levels), times.quantiles(levels).astype(float).T, strict=True))


@dataclass(frozen=True)
class Answerer:
    """A predictor, the network that it looks at, and the time at which shipments are under way, if they are."""

    predictor: Predictor
    network: Network
    now: float | None = None

    def table(self, log: Log, levels: Sequence[float], deadlines: Floats | None) -> pl.DataFrame:
        """A row for each shipment. Its deadline is in minutes after its request."""

        def answer(rows: slice) -> pl.DataFrame:
            return self._answer_chunk(log.take(rows), levels, None if deadlines is None else deadlines[rows])

        share_of_thread = len(log) // threads() + 1
        parts = chunks(len(log), min(LARGEST_CHUNK, max(share_of_thread, SMALLEST_CHUNK)))
        has_own_threads = MODELS[self.predictor.name].neural
        table = pl.concat(map(answer, parts) if has_own_threads else in_parallel(answer, parts))
        table = table.with_columns(pl.col(pl.Float64).fill_nan(None).round(4))
        in_whole_days = self.predictor.log.step and not log.clock.has_hours(log.requested)
        return table.cast({pl.Datetime: pl.Date}) if in_whole_days else table

    def arrivals(self, log: Log) -> pl.DataFrame:
        """How many of the shipments are expected at each node in each hour, or day if the log has only dates."""
        legs_to_come = np.flatnonzero(np.isnan(log["arrived"]) | (self.now is None))
        period = self.predictor.log.step or HOUR
        knot_counts = []
        for rows in chunks(len(legs_to_come), LARGEST_CHUNK):
            legs = legs_to_come[rows]
            to_each_node = log.stretches(log.first_leg[log.shipment_of[legs]], legs)
            instants = to_each_node.requested[:, None] + self.times(to_each_node).grid().knots
            hours = log.clock.to_local(instants.ravel()).dt.truncate(f"{period}m")
            nodes = to_each_node.destinations.gather(np.arange(len(to_each_node)).repeat(KNOTS))
            knot_counts.append(pl.DataFrame({"node": nodes, "hour": hours}).group_by("node", "hour").len())
        table = pl.concat(knot_counts).group_by("node", "hour").agg(expected=pl.sum("len") / KNOTS)
        table = table.sort("node", "hour")
        return table if period == HOUR else table.cast({"hour": pl.Date}).rename({"hour": "date"})

    def times(self, log: Log) -> Times:
        """Minutes from each request to its arrival, given how far the shipment has come."""
        if self.now is None:
            return self.predictor.times(log, self.network)
        current = _current_legs(log)
        knots = self._minutes_from_last_node(log, current, self.now)
        on_the_road = np.flatnonzero(log["departed"][current] > log["ready"][current])
        if len(on_the_road):
            arrivals = self._arrivals_from_the_road(log, current[on_the_road], log.last_leg[on_the_road], self.now)
            knots[on_the_road] = arrivals - log.requested[on_the_road, None]
        return Grid(knots).in_steps(self.predictor.log.step)

    def _minutes_from_last_node(self, log: Log, current: Ints, now: float) -> Floats:
        """Shipments by knots: the minutes until it reached its `current` leg, and the model's for the legs left."""
        rest = log.stretches(current, log.last_leg)
        # One that has not left must still drive every leg, so it cannot arrive before that much more has passed.
        has_not_left = np.isnan(log["departed"][current])
        quickest_drive = rest.sum_legs(self._drive_times(rest).knots[:, _QUICK_KNOT])
        at_least = now - rest.requested + np.where(has_not_left, quickest_drive, 0)
        at_least = np.where(rest.requested <= now, at_least, -1)  # nothing is known of one that is not yet ready
        ahead = self.predictor.times(rest, self.network).grid().longer_than(at_least)
        behind = filled(rest.requested - log.requested)
        return behind[:, None] + ahead.knots

    def _arrivals_from_the_road(self, log: Log, current: Ints, last: Ints, now: float) -> Floats:
        """Shipments by knots, as instants: this leg's drive, and from three possible ends of it, the other legs."""
        departed = log["departed"][current]
        drive = self._drive_times(log.stretches(current, current)).longer_than(now - departed)
        arrivals = departed[:, None] + drive.knots
        going_on = np.flatnonzero(current < last)
        if len(going_on):
            rest = log.stretches(current[going_on] + 1, last[going_on])
            scenarios = []
            for start in arrivals[going_on][:, _EARLY_MIDDLE_AND_LATE_KNOTS].T:
                onward = replace(rest, legs=rest.legs.with_columns(ready=start[rest.shipment_of]))
                scenarios.append(start[:, None] + self.predictor.times(onward, self.network).grid().knots)
            arrivals[going_on] = np.sort(np.hstack(scenarios), 1)[:, 1::3]  # the middle one of every three
        return arrivals

    @cached_property
    def _past_drives(self) -> tuple[Keys, Floats]:
        """The lanes that have been driven, and the knots of each one's drives. A last row is for all lanes."""
        past = self.network.log
        driven = np.isfinite(past["travel"])
        drives = past["travel"][driven]
        lane_names = past.lanes.filter(driven)
        lanes = Keys.of(lane_names)
        all_drives = drives if len(drives) else np.zeros(1)
        group = np.append(lanes.find(lane_names), np.full(len(all_drives), len(lanes)))
        return lanes, group_knots(np.append(drives, all_drives), group, len(lanes) + 1)

    def _drive_times(self, log: Log) -> Grid:
        """Of each leg, from departure to arrival."""
        lanes, knots = self._past_drives
        return Grid(knots[lanes.find(log.lanes)], self.predictor.log.step)

    def _answer_chunk(self, log: Log, levels: Sequence[float], deadlines: Floats | None) -> pl.DataFrame:
        times = self.times(log)
        quantiles = quantile_columns(times, levels)
        minutes = {"mean": times.mean(), **quantiles}
        columns: dict[str, pl.Series | Floats] = {
            "shipment": log.labels,
            **minutes,
            "origin": log.origins,
            "destination": log.destinations,
        }
        if deadlines is not None:
            chances = times.cdf(filled(deadlines)[:, None])[:, 0]
            columns["on_time"] = np.where(np.isnan(deadlines), np.nan, chances)
        peaks = find_peaks(times.grid())
        for rank in range(MOST_PEAKS):
            columns[f"peak{rank + 1}"] = peaks.minutes[:, rank]
            columns[f"peak{rank + 1}_chance"] = peaks.chances[:, rank]
        if self.now is not None:
            waited = filled(self.now - log.requested)
            for name, value in minutes.items():
                columns[f"left_{name}"] = np.maximum(value - waited, 0)
        if log.now is not None:
            columns["ready"] = log.clock.to_local(log.requested)
            for name, value in quantiles.items():
                columns[f"arrival_{name}"] = log.clock.to_local(log.requested + value)
        most_unseen = np.maximum.reduceat(self.predictor.find_unseen(log), log.first_leg)
        columns["unseen"] = pl.Series(UNSEEN_NAMES, dtype=pl.String).gather(most_unseen)
        return pl.DataFrame(columns)


def _current_legs(log: Log) -> Ints:
    """For each shipment, the row of the leg after the last one that has arrived, or of its last leg."""
    next_row = np.arange(len(log.legs)) + 1
    reached = np.where(np.isfinite(log["arrived"]), next_row, log.first_leg[log.shipment_of])
    return np.asarray(np.minimum(np.maximum.reduceat(reached, log.first_leg), log.last_leg))
