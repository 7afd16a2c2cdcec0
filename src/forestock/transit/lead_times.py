"""Lead times for ordering: how long a shipment requested now takes from a supplier to a location."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import InputError, Note, Text
from forestock.tables import Table
from forestock.transit.cases import Cases
from forestock.transit.drift.changes import NO_CHANGES, find_changes, note_changes
from forestock.transit.drift.pace import shifted
from forestock.transit.drift.past import PastPace, trace_pace
from forestock.transit.keys import LINK, Keys
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.reading import describe_log, read_bare_log
from forestock.transit.registry import MODELS
from forestock.transit.times import Grid


@dataclass(frozen=True)
class LeadTimes:
    lanes: pl.DataFrame  # lane, origin, destination and shipments, in the order of the lanes' names
    times: Grid  # of each lane
    changes: pl.DataFrame  # as `find_changes` gives them
    _requests: Log  # one on each lane
    _at_assumed_pace: Grid  # their times
    _past: PastPace | None

    def in_hindsight(self, then: datetime) -> LeadTimes:
        """Those that a shipment really had that was requested at an earlier time."""
        if self._past is None:
            return self
        log = self._requests
        paces = self._past.at(log, np.full(len(log), _to_instant(then, log)))
        return replace(self, times=shifted(self._at_assumed_pace, paces[:, None], log.step).in_steps(log.step))

    @property
    def origins(self) -> set[str]:
        return set(self.lanes["origin"])

    @property
    def destinations(self) -> set[str]:
        return set(self.lanes["destination"])

    @property
    def longest(self) -> float:
        """Minutes by which practically all has arrived."""
        return float(self.times.quantiles([0.999]).max())

    def cdf(self, origins: pl.Series, destinations: pl.Series | None, minutes: np.ndarray) -> Floats:
        """Requests by minutes: the chance of taking at most so long.

        With no destination, or one that the origin never served, it is that of the origin's shipments to anywhere.
        For an unseen origin it is that of all shipments.
        """
        return np.asarray(self._look_up(self.times.cdf(minutes), origins, destinations).clip(0, 1))

    def change(self, origins: pl.Series, destinations: pl.Series | None) -> Floats:
        """For each request, from -1 if all the lanes that `cdf` goes by have become quicker, to 1 if slower."""
        signs = self.changes.select("origin", "destination", sign=(pl.col("now") - pl.col("before")).sign())
        lanes = self.lanes.join(signs, ["origin", "destination"], "left", maintain_order="left")
        return self._look_up(lanes.select(pl.col("sign").fill_null(0)).to_numpy(), origins, destinations)[:, 0]

    def _look_up(self, by_lane: Floats, origins: pl.Series, destinations: pl.Series | None) -> Floats:
        """From a row for each lane to a row for each request."""
        known_origins = Keys.of(self.lanes["origin"])
        values = self._average_by_origin(by_lane, known_origins)[known_origins.find(origins)]
        if destinations is not None:
            asked = origins.cast(pl.String) + LINK + destinations.cast(pl.String)
            lane = Keys.of(self.lanes["lane"]).find(asked)
            seen = lane >= 0
            values[seen] = by_lane[lane[seen]]
        return np.asarray(values)

    def _average_by_origin(self, by_lane: Floats, origins: Keys) -> Floats:
        """A row for each origin, and a last one for all. Lanes weigh as much as they had shipments."""
        origin = origins.find(self.lanes["origin"])
        shipments = self.lanes["shipments"].to_numpy()
        sums = np.zeros((len(origins) + 1, by_lane.shape[1]))
        np.add.at(sums, origin, by_lane * shipments[:, None])
        sums[-1] = sums.sum(0)
        totals = np.append(np.bincount(origin, shipments), shipments.sum())
        return np.asarray(sums / totals[:, None])


def learn_lead_times(table: Table, notes: list[Note], now: datetime, used_elsewhere: Iterable[str] = ()) -> LeadTimes:
    """From what the log knew by `now`, a local time. Its other columns are not used, since a new order lacks them."""
    notes_on_reading: list[Note] = []
    whole = read_bare_log(table, notes_on_reading, used_elsewhere)
    instant = _to_instant(now, whole)
    log = whole.known_before(instant).as_single_legs()
    if log.under_way.all():
        cause = Text("No shipment in the log had arrived by {date}.", date=now.date())
        raise InputError(cause, Text("Give older ones, or --lead-time."))
    notes += [replace(note, flag="") for note in notes_on_reading]  # their flags belong to the transit commands
    notes.append(Note("shipments", describe_log(log), "--shipments"))

    lanes, requests = _request_on_each_lane(log, instant)
    network = Network(log)
    past = trace_pace(log)
    fitted = MODELS["default"].fit(Cases(past.restated() if past else log, network, in_network=True), 0)
    at_assumed_pace = fitted.predict(Cases(requests, network)).grid()
    times = past.pace.apply(at_assumed_pace, requests, requests.requested) if past else at_assumed_pace
    changes = find_changes(past) if past else NO_CHANGES
    notes += note_changes(changes)
    return LeadTimes(lanes, times.grid().in_steps(log.step), changes, requests, at_assumed_pace, past)


def _to_instant(local: datetime, log: Log) -> float:
    return float(log.clock.to_instants(pl.Series([local]).cast(pl.Datetime("us")))[0])


def _request_on_each_lane(log: Log, instant: float) -> tuple[pl.DataFrame, Log]:
    """The log's lanes as `LeadTimes` has them, and for each a shipment that is requested at the instant."""
    lanes = (
        log.legs.with_columns(lane=log.lanes)
        .with_row_index("example")
        .group_by("lane", "origin", "destination")
        .agg(pl.col("example").first().cast(pl.Int64), shipments=pl.len())
        .sort("lane")
    )
    example_legs = lanes["example"].to_numpy()
    examples = log.stretches(example_legs, example_legs)
    requests = replace(examples, legs=examples.legs.with_columns(ready=pl.lit(instant)))
    return lanes.drop("example"), requests
