"""A fitted model with all that it needs to answer later: its log, and how that was read."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.options import File
from forestock.stored import fits, folders
from forestock.transit.cases import Cases
from forestock.transit.clock import Clock
from forestock.transit.keys import Keys
from forestock.transit.legs import Layout
from forestock.transit.log import Known, Log
from forestock.transit.models.level import planned
from forestock.transit.network import Network
from forestock.transit.registry import Fitted, lookup
from forestock.transit.times import Times

KIND = folders.Kind("saved transit model", 2, "transit fit --save")
LEGS = "forestock-legs.parquet"
UNSEEN = (None, "lane", "node")
LEAST_WIDENING = 1.1


@dataclass(frozen=True)
class Predictor:
    name: str
    fitted: Fitted
    log: Log
    layout: Layout
    doubts: list[float]  # for each of UNSEEN, the least width of the 80% range, in log time

    @staticmethod
    def fit(name: str, log: Log, layout: Layout, seed: int) -> "Predictor":
        network = Network(log)
        fitted = lookup(name).fit(Cases(log.with_stretches(), network, own=True), seed)
        return Predictor(name, fitted, log, layout, _doubts(Cases(log, network).latest(20_000)))

    @cached_property
    def _seen(self) -> tuple[Keys, Keys]:
        log = self.log
        done = np.isfinite(log["minutes"]) | ~log.under_way[log.owner]
        ends = [log.legs[end].filter(done) for end in ("origin", "destination")]
        return Keys.of(log.lanes.filter(done)), Keys.of(pl.concat(ends))

    def unseen(self, log: Log) -> Ints:
        """For each leg, its place in UNSEEN: what no finished leg of the model's log had."""
        lanes, nodes = self._seen
        new_node = (nodes.find(log.legs["origin"]) < 0) | (nodes.find(log.legs["destination"]) < 0)
        return np.where(new_node, 2, lanes.find(log.lanes) < 0)

    def times(self, log: Log, network: Network) -> Times:
        """From each shipment's request to its arrival."""
        times, unseen = self.fitted.predict(Cases(log, network)), self.unseen(log)
        if unseen.any():
            least = np.sqrt(log.sums(np.array(self.doubts)[unseen] ** 2)) / log.lengths
            rows, factor = np.flatnonzero(log.sums(1.0 * unseen)), np.ones(len(log))
            width = np.diff(np.log1p(times.take(rows).quantiles([0.1, 0.9])))[:, 0]
            factor[rows] = (least[rows] / np.maximum(width, 1e-9)).clip(LEAST_WIDENING, 10)
            times = times.widened(factor)
        return times.in_steps(self.log.step)

    @cached_property
    def network(self) -> Network:
        return Network(self.log)

    def updated(self, later: Log) -> Network:
        """The network, once a later log has replaced the shipments that it repeats and added the others."""
        repeated = _identity(self.log).join(_identity(later), ["label", "origin", "ready"], "semi")["index"]
        older = self.log.keep(~np.isin(np.arange(len(self.log)), repeated)).legs.select(later.legs.columns)
        newer = later.legs.with_columns(pl.col("shipment") + self.log["shipment"].max() + 1)
        now = None if self.log.now is None else max(self.log.now, later.now or -np.inf)
        return Network(replace(self.log, legs=pl.concat([older, newer]), known=(), now=now))

    def save(self, folder: File) -> None:
        fields = {"model": self.name, "layout": asdict(self.layout), "doubts": self.doubts}
        with folders.writing(KIND, folder, fields | {"now": self.log.now, "step": self.log.step}) as draft:
            fits.write(self.fitted, draft)
            self.log.legs.drop(one.column for one in self.log.known).write_parquet(draft / LEGS, compression="lz4")

    @staticmethod
    def load(folder: File) -> "Predictor":
        with folders.reading(KIND, folder) as fields:
            read = fields["layout"]
            known = tuple(Known(one["name"], one["kind"], Keys(**one["labels"])) for one in read["known"])
            layout = Layout(read["roles"], known, Clock(**read["clock"]), Keys(**read["nodes"]))
            log = Log(pl.read_parquet(Path(folder) / LEGS, glob=False), (), layout.clock, fields["now"], fields["step"])
            fitted = fits.read(lookup(fields["model"]).kind, Path(folder))
            return Predictor(fields["model"], fitted, log, layout, fields["doubts"])


def _identity(log: Log) -> pl.DataFrame:
    """A row's number is no id: it changes from one export to the next."""
    label = log.legs["label"].gather(log.first).str.replace(r"^row \d+$", "")
    return pl.DataFrame({"label": label, "origin": log.origins, "ready": log.ready}).with_row_index()


def _doubts(cases: Cases) -> list[float]:
    """How widely times scatter about their plan when only the origin is known, and when nothing is."""

    def width(values: Floats) -> float:
        return float(np.ptp(np.quantile(values, [0.1, 0.9])))

    log = cases.log
    rows = pl.DataFrame({"origin": log.origins, "route": log.routes, "rest": np.log1p(log.minutes) - planned(cases)})
    rows = rows.filter(~log.under_way | log.under_way.all())
    within = rows.filter(pl.n_unique("route").over("origin") > 1).select(
        pl.col("rest") - pl.median("rest").over("origin")
    )
    overall = width(rows["rest"].to_numpy())
    return [0.0, width(within["rest"].to_numpy()) if len(within) >= 20 else overall, overall]
