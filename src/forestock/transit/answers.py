"""From distributions to what people ask: quantiles, peaks, deadlines, the time left, and arrivals by the hour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, chunks, filled, in_parallel
from forestock.resources import threads
from forestock.scores import column_of
from forestock.transit.clock import DAY, HOUR
from forestock.transit.keys import Keys
from forestock.transit.log import Log
from forestock.transit.models.history import group_knots
from forestock.transit.network import Network
from forestock.transit.peaks import peaks
from forestock.transit.predictor import UNSEEN, Predictor
from forestock.transit.registry import MODELS
from forestock.transit.times import KNOTS, Grid, Times

CHUNK = 10_000  # shipments at a time


@dataclass(frozen=True)
class Answerer:
    """A predictor, the network that it looks at, and the time at which shipments are under way, if they are."""

    predictor: Predictor
    network: Network
    now: float | None = None

    def table(self, log: Log, levels: Sequence[float], deadline: Floats | None) -> pl.DataFrame:
        """A row for each shipment. The deadline is in minutes after its request."""

        def part(rows: slice) -> pl.DataFrame:
            shipments = log.stretches(log.first[rows], log.last[rows])
            return self._rows(shipments, levels, None if deadline is None else deadline[rows])

        parts = chunks(len(log), min(CHUNK, max(len(log) // threads() + 1, 1000)))
        table = pl.concat(map(part, parts) if MODELS[self.predictor.name].neural else in_parallel(part, parts))
        table = table.with_columns(pl.col(pl.Float64).fill_nan(None).round(4))
        dated = self.predictor.log.step and not np.any(log.clock.wall(log.ready) % DAY > 0)
        return table.cast({pl.Datetime: pl.Date}) if dated else table

    def arrivals(self, log: Log) -> pl.DataFrame:
        """How many of the shipments are expected at each node in each hour, or day if the log has only dates."""
        due = np.flatnonzero(np.isnan(log["arrived"]) | (self.now is None))
        span, parts = self.predictor.log.step or HOUR, []
        for rows in chunks(len(due), CHUNK):
            so_far = log.stretches(log.first[log.owner[due[rows]]], due[rows])
            instants = (so_far.ready[:, None] + self.times(so_far).grid().knots).ravel()
            when = log.clock.local(instants).dt.truncate(f"{span}m")
            nodes = so_far.destinations.gather(np.arange(len(so_far)).repeat(KNOTS))
            parts.append(pl.DataFrame({"node": nodes, "hour": when}).group_by("node", "hour").len())
        table = pl.concat(parts).group_by("node", "hour").agg(expected=pl.sum("len") / KNOTS).sort("node", "hour")
        return table if span == HOUR else table.cast({"hour": pl.Date}).rename({"hour": "date"})

    def times(self, log: Log) -> Times:
        """Minutes from each request to its arrival, given how far the shipment has come."""
        if self.now is None:
            return self.predictor.times(log, self.network)
        reached = np.where(np.isfinite(log["arrived"]), np.arange(len(log.legs)) + 1, log.first[log.owner])
        current = np.minimum(np.maximum.reduceat(reached, log.first), log.last)
        rest = log.stretches(current, log.last)
        # One that has not left must still drive every leg, so it cannot arrive before that much more has passed.
        waiting = np.isnan(log["departed"][current])
        least = self.now - rest.ready + np.where(waiting, rest.sums(self._drives(rest).knots[:, 2]), 0)
        ahead = self.predictor.times(rest, self.network).grid().after(np.where(rest.ready <= self.now, least, -1))
        knots = filled(rest.ready - log.ready)[:, None] + ahead.knots
        if len(moving := np.flatnonzero(log["departed"][current] > log["ready"][current])):
            knots[moving] = (
                self._on_the_road(log, current[moving], log.last[moving], self.now) - log.ready[moving, None]
            )
        return Grid(knots).in_steps(self.predictor.log.step)

    def _on_the_road(self, log: Log, current: Ints, last: Ints, now: float) -> Floats:
        """When they arrive: this leg's drive, and from an early, a middle and a late end of it, the other legs."""
        left = log["departed"][current]
        reached = left[:, None] + self._drives(log.stretches(current, current)).after(now - left).knots
        if len(more := np.flatnonzero(current < last)):
            rest, ends = log.stretches(current[more] + 1, last[more]), []
            for start in reached[more][:, [KNOTS // 6, KNOTS // 2, -KNOTS // 6]].T:
                onward = replace(rest, legs=rest.legs.with_columns(ready=start[rest.owner]))
                ends.append(start[:, None] + self.predictor.times(onward, self.network).grid().knots)
            reached[more] = np.sort(np.hstack(ends), 1)[:, 1::3]
        return reached

    @cached_property
    def _past_drives(self) -> tuple[Keys, Floats]:
        """For each lane, and last for all."""
        past = self.network.log
        done = np.isfinite(past["travel"])
        lanes, drives = Keys.of(past.lanes.filter(done)), past["travel"][done]
        lane = lanes.find(past.lanes.filter(done))
        every = drives if len(drives) else np.zeros(1)
        return lanes, group_knots(np.append(drives, every), np.append(lane, [len(lanes)] * len(every)), len(lanes) + 1)

    def _drives(self, log: Log) -> Grid:
        """Of each leg, from departure to arrival."""
        lanes, knots = self._past_drives
        return Grid(knots[lanes.find(log.lanes)], self.predictor.log.step)

    def _rows(self, log: Log, levels: Sequence[float], deadline: Floats | None) -> pl.DataFrame:
        times = self.times(log)
        quantiles = dict(zip(map(column_of, levels), times.quantiles(levels).astype(float).T, strict=True))
        minutes = {"mean": times.mean(), **quantiles}
        columns = {"shipment": log.legs["label"].gather(log.first), **minutes}
        columns |= {"origin": log.origins, "destination": log.destinations}
        if deadline is not None:
            columns["on_time"] = np.where(np.isnan(deadline), np.nan, times.cdf(filled(deadline)[:, None])[:, 0])
        for i, (time, chance) in enumerate(zip(*(found.T for found in peaks(times.grid())), strict=True), 1):
            columns |= {f"peak{i}": time, f"peak{i}_chance": chance}
        if self.now is not None:
            waited = filled(self.now - log.ready)
            columns |= {f"left_{name}": np.maximum(value - waited, 0) for name, value in minutes.items()}
        if log.now is not None:
            instants = {"ready": 0.0, **{f"arrival_{name}": value for name, value in quantiles.items()}}
            columns |= {name: log.clock.local(log.ready + value) for name, value in instants.items()}
        unseen = np.maximum.reduceat(self.predictor.unseen(log), log.first)
        return pl.DataFrame(columns | {"unseen": pl.Series(UNSEEN, dtype=pl.String).gather(unseen)})
