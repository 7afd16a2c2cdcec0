"""Models fitted on what was known before a cutoff, and scored on the shipments requested after it."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, chunks
from forestock.messages import InputError, Note, Progress, Text, count
from forestock.scores import DECILES, point_scores, range_scores
from forestock.tables import Source, read_table
from forestock.transit.answers import quantile_columns
from forestock.transit.cases import Cases
from forestock.transit.drift.changes import NO_CHANGES, find_changes, note_changes
from forestock.transit.drift.past import trace_pace
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.predictor import Predictor
from forestock.transit.reading import SHIPMENT_LOG, read_log
from forestock.transit.settings import BacktestSettings

MOST_SCORED = 20_000  # shipments, spread evenly over the holdout
CHUNK = 5000  # shipments at a time
FEWEST_LEGS = 10  # for a lane to be ranked by its delay


@dataclass(frozen=True)
class Backtest:
    source: str  # the log's name
    log: Log
    scored: Cases
    predictors: dict[str, Predictor]
    rows: pl.DataFrame  # a row for each model and scored shipment
    changes: pl.DataFrame  # the routes whose times have changed of late, as `find_changes` gives them
    notes: list[Note]

    def scores(self) -> pl.DataFrame:
        """MAE and MAPE are of the mean. Times are in minutes, and so the likelihood is a density per minute."""
        errors = point_scores()
        has_range = (pl.col("p90") > pl.col("p10")).any()
        return self.rows.group_by("model", maintain_order=True).agg(
            shipments=pl.len(),
            mae=errors["mae"],
            mape=errors["mape"],
            crps=pl.mean("crps"),
            log_likelihood=pl.when(has_range).then(pl.mean("log_likelihood")),
            coverage=pl.when(has_range).then(range_scores(DECILES)["coverage"]),
        )

    def lanes(self) -> pl.DataFrame:
        """Each lane's finished legs, the least reliable first: `delay` is its 90th percentile less its median."""
        minutes = pl.col("minutes")
        return (
            self.log.legs.filter(minutes.is_not_nan())
            .group_by("origin", "destination")
            .agg(legs=pl.len(), median=minutes.median(), p90=minutes.quantile(0.9))
            .with_columns(delay=pl.col("p90") - pl.col("median"))
            .sort(pl.col("legs") < FEWEST_LEGS, -pl.col("delay"), "origin", "destination")
        )

    def density(self, model: str, shipments: Bools, minutes: Floats) -> Floats:
        """The predicted share of some scored shipments that falls between each two of the minutes."""
        times = self.predictors[model].times(self.scored.log.keep(shipments), self.scored.network)
        return np.asarray(np.diff(times.cdf(minutes).mean(0)))


def backtest_models(legs: Source, settings: BacktestSettings, progress: Progress) -> Backtest:
    notes: list[Note] = []
    progress("Reading", 0)
    table = read_table(legs, settings.reading.dialect, SHIPMENT_LOG)
    log, layout = read_log(table, settings.reading, notes)
    early, scored = _hold_out(log, settings.holdout, notes)
    past = trace_pace(early)
    predictors = {}
    frames = []
    for done, name in enumerate(settings.models):
        progress(f"Fitting {name}", done / len(settings.models))
        predictors[name] = Predictor.fit(name, early, layout, settings.seed, past)
        for rows in chunks(len(scored), CHUNK):
            frames.append(_score(predictors[name], scored.log.take(rows), scored.network))
    whole_past = trace_pace(log)
    changes = find_changes(whole_past) if whole_past else NO_CHANGES
    return Backtest(table.name, log, scored, predictors, pl.concat(frames), changes, notes + note_changes(changes))


def _hold_out(log: Log, share: float, notes: list[Note]) -> tuple[Log, Cases]:
    """The log to fit on, and the later shipments to score."""
    early, late = Cases(log, Network(log), in_network=True).split(share, only_settled=True)
    arrived = ~late.log.under_way
    if early.log.under_way.all() or not arrived.any():
        cause = Text("Too few shipments have arrived, before or after the cutoff, to fit and score a model.")
        raise InputError(cause, Text("Give a longer log, or another --holdout."))
    notes.append(Note("split", _describe_split(early.log, late.log), "--holdout"))
    if not arrived.all():
        under_way = count((~arrived).sum(), "shipment")
        message = Text("Not scored: {shipments} from that time, still under way.", shipments=under_way)
        notes.append(Note("split", message))
    stride = math.ceil(arrived.sum() / MOST_SCORED)
    return early.log, late.keep(arrived & (arrived.cumsum() % stride == 0))


def _score(predictor: Predictor, shipments: Log, network: Network) -> pl.DataFrame:
    times = predictor.times(shipments, network)
    return pl.DataFrame(
        {
            "model": predictor.name,
            "shipment": shipments.labels,
            "actual": shipments.actual,
            "mean": times.mean(),
            **quantile_columns(times, DECILES),
            "crps": times.crps(shipments.actual),
            "log_likelihood": times.log_density(shipments.actual),
        }
    )


def _describe_split(early: Log, late: Log) -> Text:
    fitted = count(len(early), "shipment")
    scored = (~late.under_way).sum()
    if late.now is None:
        return Text(
            "Fitted on the first {fitted} and scored on the last {scored:,}, in the file's order, for want of times.",
            fitted=fitted,
            scored=scored,
        )
    return Text(
        "Fitted on {fitted} as known before {first}, and scored on {scored:,} requested from then to {last}.",
        fitted=fitted,
        scored=scored,
        first=late.clock.show(float(late.requested.min())),
        last=late.clock.show(float(late.requested.max())),
    )
