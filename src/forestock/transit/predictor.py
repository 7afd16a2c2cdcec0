"""A fitted model with all that it needs to answer later: its log, and how that was read."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.messages import Note
from forestock.options import File
from forestock.stored import fits, folders, stored_as
from forestock.stored.records import Codec
from forestock.transit.cases import Cases
from forestock.transit.contract import Fitted
from forestock.transit.drift.later import bring_up_to_date
from forestock.transit.drift.pace import Pace
from forestock.transit.drift.past import PastPace
from forestock.transit.keys import Keys
from forestock.transit.legs import Layout
from forestock.transit.level import planned_log_times
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.registry import find_model
from forestock.transit.times import Times

SAVED_MODEL = folders.Kind("saved transit model", 2, "transit fit --save")
LEGS_FILE = "forestock-legs.parquet"
PACE_FOLDER = "pace"

# How much of a leg is new to a model, and what the column `unseen` calls that. Saved models rely on these numbers.
SEEN, NEW_LANE, NEW_NODE = 0, 1, 2
UNSEEN_NAMES = (None, "lane", "node")
LEAST_WIDENING = 1.1
MOST_WIDENING = 10
MOST_FOR_SCATTER = 20_000  # of the latest shipments


def _add_pace(stored: dict[str, Any]) -> dict[str, Any]:
    """A model of format 1 does not follow change."""
    return {"follows": False} | stored


@stored_as(
    _add_pace, model="model", layout="layout", least_widths="doubts", now="now", step="step", follows_change="follows"
)
@dataclass(frozen=True)
class _Manifest:
    model: str
    layout: Layout
    least_widths: list[float]
    now: float | None
    step: int
    follows_change: bool  # then its pace is stored too


@dataclass(frozen=True)
class Predictor:
    name: str  # in the registry
    fitted: Fitted
    log: Log
    layout: Layout
    least_widths: list[float]  # of the 80% range in log time, for SEEN, NEW_LANE and NEW_NODE
    pace: Pace | None  # None if it does not follow change, or its log has no clock

    @staticmethod
    def fit(name: str, log: Log, layout: Layout, seed: int, past: PastPace | None) -> Predictor:
        """`past` is that of the log, from `trace_pace`."""
        model = find_model(name)
        past = past if model.follows_change else None
        learned = past.restated() if past else log
        network = Network(log)
        fitted = model.fit(Cases(learned.with_partial_routes(), network, in_network=True), seed)
        least_widths = _measure_scatter(Cases(log, network).latest(MOST_FOR_SCATTER))
        return Predictor(name, fitted, log, layout, least_widths, past.pace if past else None)

    def times(self, log: Log, network: Network) -> Times:
        """From each shipment's request to its arrival, given all that the network's log knew by the request."""
        answer = partial(self._times_as_fitted, network=network)
        if self.pace is None or network.log.known != self.layout.known:  # it could not say what it had expected
            return answer(log)
        return bring_up_to_date(answer, log, network.moments(log, in_network=False), self.log, network.log)

    def _times_as_fitted(self, log: Log, network: Network) -> Times:
        """Those with an unseen lane or node get wider ranges."""
        cases = Cases(log, network)
        times = self.fitted.predict(cases)
        if self.pace:
            times = self.pace.apply(times, log, cases.moments)
        unseen = self.find_unseen(log)
        if unseen.any():
            times = times.widened(self._widening(times, log, unseen))
        return times.in_steps(self.log.step)

    def find_unseen(self, log: Log) -> Ints:
        """For each leg SEEN, NEW_LANE or NEW_NODE, by what the finished legs of the model's own log had."""
        lanes, nodes = self._seen_lanes_and_nodes
        has_new_node = (nodes.find(log.legs["origin"]) < 0) | (nodes.find(log.legs["destination"]) < 0)
        has_new_lane = lanes.find(log.lanes) < 0
        return np.where(has_new_node, NEW_NODE, np.where(has_new_lane, NEW_LANE, SEEN))

    @cached_property
    def network(self) -> Network:
        return Network(self.log)

    def network_with(self, later: Log) -> Network:
        """The network, once a later log has replaced the shipments that it repeats and added the others."""
        repeated = _identities(self.log).join(_identities(later), ["label", "origin", "ready"], "semi")["index"]
        older = self.log.keep(~np.isin(np.arange(len(self.log)), repeated))
        legs = pl.concat([older.legs, later.legs_numbered_after(self.log)], how="diagonal").select(later.legs.columns)
        now = None if self.log.now is None else max(self.log.now, later.now or -np.inf)
        return Network(replace(self.log, legs=legs, known=later.known, now=now))

    def save(self, folder: File) -> None:
        manifest = _Manifest(self.name, self.layout, self.least_widths, self.log.now, self.log.step, bool(self.pace))
        fields = Codec().encode(manifest, lambda value, place: value, "model")
        with folders.writing(SAVED_MODEL, folder, fields) as draft:
            fits.write(self.fitted, draft)
            if self.pace:
                (draft / PACE_FOLDER).mkdir()
                fits.write(self.pace, draft / PACE_FOLDER)
            legs = self.log.legs.drop(known.column for known in self.log.known)
            legs.write_parquet(draft / LEGS_FILE, compression="lz4")

    @staticmethod
    def load(folder: File) -> Predictor:
        with folders.reading(SAVED_MODEL, folder) as fields:
            manifest: _Manifest = Codec().decode(_Manifest, fields, lambda value: value)
            legs = pl.read_parquet(Path(folder) / LEGS_FILE, glob=False)
            log = Log(legs, (), manifest.layout.clock, manifest.now, manifest.step)
            fitted = fits.read(find_model(manifest.model).fitted_type, Path(folder))
            pace = fits.read(Pace, Path(folder) / PACE_FOLDER) if manifest.follows_change else None
            return Predictor(manifest.model, fitted, log, manifest.layout, manifest.least_widths, pace)

    @cached_property
    def _seen_lanes_and_nodes(self) -> tuple[Keys, Keys]:
        log = self.log
        finished = np.isfinite(log["minutes"]) | ~log.under_way[log.shipment_of]
        ends = [log.legs[end].filter(finished) for end in ("origin", "destination")]
        return Keys.of(log.lanes.filter(finished)), Keys.of(pl.concat(ends))

    def _widening(self, times: Times, log: Log, unseen: Ints) -> Floats:
        """The factor for each shipment, which is 1 if all its legs were seen."""
        # Legs err independently, and each is only its part of the whole time.
        least_width = np.sqrt(log.sum_legs(np.array(self.least_widths)[unseen] ** 2)) / log.leg_counts
        rows = np.flatnonzero(log.sum_legs(unseen.astype(float)))
        width = np.diff(np.log1p(times.take(rows).quantiles([0.1, 0.9])))[:, 0]
        factor = np.ones(len(log))
        factor[rows] = (least_width[rows] / np.maximum(width, 1e-9)).clip(LEAST_WIDENING, MOST_WIDENING)
        return factor


@dataclass(frozen=True)
class TransitModel:
    """What `transit_fit` returns, and `load` takes."""

    predictor: Predictor
    notes: list[Note]


def _identities(log: Log) -> pl.DataFrame:
    """What tells shipments apart. A row's number is no id: it changes from one export to the next."""
    label = log.labels.str.replace(r"^row \d+$", "")
    return pl.DataFrame({"label": label, "origin": log.origins, "ready": log.requested}).with_row_index()


def _measure_scatter(cases: Cases) -> list[float]:
    """The least widths: none, how widely times scatter about their plan within an origin, and how widely over all."""
    log = cases.log
    residuals = np.log1p(log.minutes_so_far) - planned_log_times(cases)
    shipments = pl.DataFrame({"origin": log.origins, "route": log.routes, "residual": residuals})
    if not log.under_way.all():
        shipments = shipments.filter(~log.under_way)
    overall = _range_width(shipments["residual"])

    of_origins_with_several_routes = shipments.filter(pl.n_unique("route").over("origin") > 1)
    centred = of_origins_with_several_routes.select(pl.col("residual") - pl.median("residual").over("origin"))
    within_origin = _range_width(centred["residual"]) if len(centred) >= 20 else overall
    return [0.0, within_origin, overall]


def _range_width(values: pl.Series) -> float:
    return float(np.ptp(np.quantile(values.to_numpy(), [0.1, 0.9])))
