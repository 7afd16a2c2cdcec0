"""Models fitted on what was known before a cutoff, and scored on the shipments requested after it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, chunks
from forestock.messages import InputError, Note, Progress, count
from forestock.scores import DECILES, column_of, point_scores, range_scores
from forestock.transit.cases import Cases
from forestock.transit.legs import Layout
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.predictor import Predictor

MOST = 20_000  # shipments scored, spread evenly over the holdout


@dataclass(frozen=True)
class Backtest:
    log: Log
    scored: Cases
    predictors: dict[str, Predictor]
    rows: pl.DataFrame  # a row for each model and scored shipment
    notes: list[Note]

    def scores(self) -> pl.DataFrame:
        """MAE and MAPE are of the mean. Times are in minutes, and so the likelihood is a density per minute."""
        points, spread = point_scores(), (pl.col("p90") > pl.col("p10")).any()
        return self.rows.group_by("model", maintain_order=True).agg(
            shipments=pl.len(),
            mae=points["mae"],
            mape=points["mape"],
            crps=pl.mean("crps"),
            log_likelihood=pl.when(spread).then(pl.mean("log_likelihood")),
            coverage=pl.when(spread).then(range_scores(DECILES)["coverage"]),
        )

    def lanes(self) -> pl.DataFrame:
        """Each lane's finished legs, the least reliable first: `delay` is its 90th percentile less its median."""
        done, minutes = self.log.legs.filter(pl.col("minutes").is_not_nan()), pl.col("minutes")
        table = done.group_by("origin", "destination").agg(
            legs=pl.len(), median=minutes.median(), p90=minutes.quantile(0.9)
        )
        table = table.with_columns(delay=pl.col("p90") - pl.col("median"))
        return table.sort(pl.col("legs") < 10, -pl.col("delay"), "origin", "destination")

    def density(self, model: str, shipments: Bools, minutes: Floats) -> Floats:
        """The predicted share of some scored shipments that falls between each two of the minutes."""
        times = self.predictors[model].times(self.scored.log.keep(shipments), self.scored.network)
        return np.asarray(np.diff(times.cdf(minutes).mean(0)))


def backtest(
    log: Log, layout: Layout, models: list[str], holdout: float, seed: int, notes: list[Note], progress: Progress
) -> Backtest:
    early, late = Cases(log, Network(log), own=True).split(holdout, settled=True)
    done = ~late.log.under_way
    if early.log.under_way.all() or not done.any():
        cause = "Too few shipments have arrived, before or after the cutoff, to fit and score a model."
        raise InputError(cause, "Give a longer log, or another --holdout.")
    notes.append(Note("split", _described(early.log, late.log), "--holdout"))
    if not done.all():
        text = f"Not scored: {count(int((~done).sum()), 'shipment')} from that time, still under way."
        notes.append(Note("split", text))
    late = late.keep(done & (done.cumsum() % -(-done.sum() // MOST) == 0))
    predictors, frames = {}, []
    for number, name in enumerate(models):
        progress(f"Fitting {name}", number / len(models))
        predictors[name] = predictor = Predictor.fit(name, early.log, layout, seed)
        for rows in chunks(len(late), 5000):
            part = late.log.stretches(late.log.first[rows], late.log.last[rows])
            times = predictor.times(part, late.network)
            columns = {"model": name, "shipment": part.legs["label"].gather(part.first), "actual": part.actual}
            columns |= {"mean": times.mean()}
            columns |= dict(zip(map(column_of, DECILES), times.quantiles(DECILES).astype(float).T, strict=True))
            columns |= {"crps": times.crps(part.actual), "log_likelihood": times.log_density(part.actual)}
            frames.append(pl.DataFrame(columns))
    return Backtest(log, late, predictors, pl.concat(frames), notes)


def _described(early: Log, late: Log) -> str:
    fitted, scored = count(len(early), "shipment"), int((~late.under_way).sum())
    if late.now is None:
        return (
            f"Fitted on the first {fitted} and scored on the last {scored:,}, in the file's order, for want of times."
        )
    first, last = late.clock.local(np.array([late.ready.min(), late.ready.max()])).dt.strftime("%Y-%m-%d %H:%M")
    return f"Fitted on {fitted} as known before {first}, and scored on {scored:,} requested from then to {last}."
