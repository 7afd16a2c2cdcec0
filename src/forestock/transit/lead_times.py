"""Lead times for ordering: how long a shipment requested now takes from a supplier to a location."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import InputError, Note
from forestock.tables import Dialect, Source, read_table
from forestock.transit.cases import Cases
from forestock.transit.columns import find_roles
from forestock.transit.keys import LINK, Keys
from forestock.transit.network import Network
from forestock.transit.reading import describe, read_log
from forestock.transit.registry import MODELS
from forestock.transit.times import Grid


@dataclass(frozen=True)
class LeadTimes:
    lanes: pl.DataFrame  # lane, origin, destination and shipments, in the order of the lanes' names
    times: Grid  # of each lane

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
        starts = Keys.of(self.lanes["origin"])
        start, shipments = starts.find(self.lanes["origin"]), self.lanes["shipments"].to_numpy()
        chances = self.times.cdf(minutes)
        sums = np.zeros((len(starts) + 1, chances.shape[1]))
        np.add.at(sums, start, chances * shipments[:, None])
        sums[-1] = sums.sum(0)
        answer = (sums / np.append(np.bincount(start, shipments), shipments.sum())[:, None])[starts.find(origins)]
        if destinations is not None:
            asked = origins.cast(pl.String) + LINK + destinations.cast(pl.String)
            lane = Keys.of(self.lanes["lane"]).find(asked)
            answer[lane >= 0] = chances[lane[lane >= 0]]
        return np.asarray(answer.clip(0, 1))


def learn_lead_times(shipments: Source, dialect: Dialect, notes: list[Note], now: datetime) -> LeadTimes:
    """From what the log knew by `now`, a local time. Its other columns are not used, since a new order lacks them."""
    said: list[Note] = []
    table = read_table(shipments, dialect, "the shipment log")
    roles = find_roles(table, {}, {})
    if "origin" in roles and roles.keys() & {"arrived", "travel"}:  # or else the error lists every column
        table.note_unused(roles.values())
        table = table.with_columns(without=set(table.columns) - set(roles.values()))
    whole, _ = read_log(table, {}, said)
    moment = float(whole.clock.axis(pl.Series([now]).cast(pl.Datetime("us")))[0])
    log = whole.until(moment).direct()
    if log.under_way.all():
        raise InputError(f"No shipment in the log had arrived by {now:%Y-%m-%d}.", "Give older ones, or --lead-time.")
    notes += [replace(note, flag="") for note in said if note.topic not in ("known", "leak", "shipments")]
    notes.append(Note("shipments", describe(log), "--shipments"))
    lanes = log.legs.with_columns(lane=log.lanes).with_row_index().group_by("lane", "origin", "destination")
    rows = lanes.agg(pl.col("index").first().cast(pl.Int64), shipments=pl.len()).sort("lane")
    requests = log.stretches(*[rows["index"].to_numpy()] * 2)
    requests, network = replace(requests, legs=requests.legs.with_columns(ready=pl.lit(moment))), Network(log)
    times = MODELS["default"].fit(Cases(log, network, own=True), 0).predict(Cases(requests, network))
    return LeadTimes(rows.drop("index"), times.grid().in_steps(log.step))
