"""Travel and lead times: fit a model on a shipment log, predict with it, and backtest."""

import re
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.jobs.common import check_numbers, check_outputs, job, levels_of, write_changes
from forestock.jobs.inputs import check_stored_folder, input_paths
from forestock.messages import InputError, Note, Progress, count, silent, some
from forestock.options import names
from forestock.options.parsing import parse_options
from forestock.options.transit import BacktestOptions, FitOptions, PredictOptions
from forestock.stored import folders
from forestock.tables import Source, durations, write_table
from forestock.transit import registry
from forestock.transit.answers import Answerer
from forestock.transit.backtest import Backtest, backtest
from forestock.transit.clock import DAY
from forestock.transit.log import Log
from forestock.transit.models.blend import Blend
from forestock.transit.network import Network
from forestock.transit.predictor import KIND, Predictor
from forestock.transit.reading import DEADLINE, beside, open_table, read_log, read_moment, read_requests

BASELINE = "historical-average"


@dataclass(frozen=True)
class TransitModel:
    predictor: Predictor
    notes: list[Note]


@dataclass(frozen=True)
class TransitTimes:
    table: pl.DataFrame
    notes: list[Note]
    requests: Log
    answerer: Answerer

    @property
    def model(self) -> TransitModel:
        """To `load` again without reading it again."""
        return TransitModel(self.answerer.predictor, [])

    def arrivals(self) -> pl.DataFrame:
        """The expected arrivals at each node in each hour."""
        if np.isnan(self.requests.ready).any():
            raise InputError("Arrivals by the hour need every shipment's ready time.", "Add a column ready.")
        return self.answerer.arrivals(self.requests)

    def chance(self, minutes: Any) -> Floats:
        """Shipments by minutes: the chance of arriving within so long of the request."""
        return self.answerer.times(self.requests).cdf(minutes)


@job
def transit_fit(legs: Source, *, progress: Progress = silent, **options: Unpack[FitOptions]) -> TransitModel:
    """Learn travel or lead times from a shipment log. The result, or the folder in `save`, is `load` to predict."""
    chosen = _checked(legs, options, FitOptions)
    name, notes = registry.choose(chosen.get("model"), chosen.get("preset")), list[Note]()
    if "save" in chosen:
        folders.check(KIND, chosen["save"])
        check_stored_folder(chosen["save"], input_paths(legs, chosen))
    progress("Reading", 0)
    log, layout = read_log(legs, chosen, notes)
    progress("Fitting", 0.2)
    predictor = Predictor.fit(name, log, layout, chosen.get("seed", 0))
    if isinstance(blend := predictor.fitted, Blend):
        shares = ", ".join(f"{member} {share:.0%}" for member, share in blend.shares().items())
        notes.append(Note("model", f"Model {name}: {shares}.", "--model"))
    else:
        notes.append(Note("model", f"Model {name}.", "--model"))
    if "save" in chosen:
        predictor.save(chosen["save"])
    write_changes(notes, chosen)
    return TransitModel(predictor, notes)


@job
def transit_predict(new: Source, *, progress: Progress = silent, **options: Unpack[PredictOptions]) -> TransitTimes:
    """When each shipment will arrive. Times are minutes from its request."""
    chosen, notes = _checked(new, options, PredictOptions), list[Note]()
    if "load" not in chosen:
        raise InputError("No model is named.", "Give --load the folder that `transit fit --save` wrote.")
    progress("Reading", 0)
    predictor = chosen["load"].predictor if isinstance(chosen["load"], TransitModel) else Predictor.load(chosen["load"])
    table = open_table(new, chosen, "the new shipments")
    column = next((name for name in table.columns if name == chosen.get("deadline")), None)
    requests = read_requests(table, chosen, notes, predictor.layout, column)
    later = read_log(chosen["log"], beside(chosen), notes, predictor.layout)[0] if "log" in chosen else None
    network = predictor.network if later is None else predictor.updated(later)
    now = _now(requests, chosen, notes)
    if now is not None:
        requests, network = _under_way(requests, now, notes), Network(network.log.until(now + 1 / 60))
    notes += _freshness(requests, network)
    deadline = _deadline(requests, chosen, column, predictor.log.step) if "deadline" in chosen else None
    progress("Predicting", 0.3)
    answerer = Answerer(predictor, network, now)
    result = TransitTimes(answerer.table(requests, levels_of(chosen), deadline), notes, requests, answerer)
    if len(strangers := result.table.drop_nulls("unseen")["shipment"]):
        number = len(strangers)
        text = f"Wider answers for {count(number, 'shipment')} with an unseen lane or node: {some(strangers, number)}."
        notes.append(Note("unseen", text))
    if "arrivals" in chosen:
        write_table(result.arrivals(), chosen["arrivals"])
    if "out" in chosen:
        write_table(result.table, chosen["out"])
    write_changes(notes, chosen)
    return result


@job
def transit_backtest(legs: Source, *, progress: Progress = silent, **options: Unpack[BacktestOptions]) -> Backtest:
    """Score models on the log's latest shipments, fitted on what was known before them."""
    chosen, notes = _checked(legs, options, BacktestOptions), list[Note]()
    asked = names(chosen.get("models")) or ["default", "kde"]
    models = [registry.choose(name, chosen.get("preset") if name == "default" else None) for name in asked]
    if not 0 < (holdout := chosen.get("holdout", 0.2)) < 1:
        raise InputError(
            f"A holdout of {holdout} is no share.", "Give --holdout a number between 0 and 1, such as 0.2."
        )
    progress("Reading", 0)
    table = open_table(legs, chosen, "the shipment log")
    log, layout = read_log(table, chosen, notes)
    result = backtest(
        log, layout, [*dict.fromkeys([*models, BASELINE])], holdout, chosen.get("seed", 0), notes, progress
    )
    if "out" in chosen:
        write_table(result.scores(), chosen["out"])
    if "forecasts" in chosen:
        write_table(result.rows, chosen["forecasts"])
    if "report" in chosen:
        from forestock.views.transit import write_report

        write_report(result, table.name, chosen["report"])
    write_changes(notes, chosen)
    return result


def _checked(source: Source, options: Any, allowed: type) -> Any:
    chosen = parse_options(options, allowed)
    check_outputs(source, chosen)
    check_numbers(chosen)
    return chosen


def _now(requests: Log, options: Any, notes: list[Note]) -> float | None:
    """As asked; or the latest time in the file, if it shows that some shipments have set out and not yet arrived."""
    if "now" in options:
        if requests.now is None:
            raise InputError("The time left needs the time at which each shipment was ready.", "Add a column ready.")
        return read_moment(options["now"], "--now", options, requests.clock)
    begun = np.isfinite(requests["arrived"]) | (requests["departed"] > requests["ready"])
    if begun.any() and requests.under_way.any():
        return requests.now
    if not requests.under_way.all():
        notes.append(Note("now", "The outcomes in the file are not used: each answer is as at its request.", "--now"))
    return None


def _under_way(requests: Log, now: float, notes: list[Note]) -> Log:
    requests = requests.hiding(now + 1 / 60)
    if not (waiting := requests.under_way).any():
        raise InputError("Every shipment has arrived by that time.", "Give an earlier --now, or leave it out.")
    shown, done = requests.clock.local(np.array([now]))[0], int((~waiting).sum())
    due = count(int(waiting.sum()), "shipment")
    text = f"As of {shown:%Y-%m-%d %H:%M}: {due} yet to arrive, and {done:,} left out as arrived."
    notes.append(Note("now", text, "--now"))
    return replace(requests.keep(waiting), now=now)


def _freshness(requests: Log, network: Network) -> list[Note]:
    if (end := network.log.now) is None:
        return []
    shown, notes = f"{requests.clock.local(np.array([end]))[0]:%Y-%m-%d %H:%M}", []
    if undated := int(np.isnan(requests.ready).sum()):
        text = f"{count(undated, 'shipment')} without a ready time taken as requested at the log's end, {shown}."
        notes.append(Note("ready", text, "--ready"))
    if stale := int((requests.ready > end + DAY).sum()):
        text = f"For {count(stale, 'shipment')} the network's state is over a day old: the log ends at {shown}."
        notes.append(Note("state", text, "--log"))
    return notes


def _deadline(requests: Log, options: Any, column: str | None, step: int) -> Floats:
    """In minutes after each request. A date without an hour means the end of that day."""
    text = str(options["deadline"]).strip().lower()
    span = durations.parse(re.sub(r"(?<=[\d ])m$", "min", text))  # here an m cannot be months
    if span and span.unit:
        return np.full(len(requests), span.periods("minute"))
    if np.isnan(requests.ready).all():
        cause = "A deadline by the clock needs the time at which each shipment is ready."
        raise InputError(cause, "Add a column ready, or give --deadline a span such as 36h.")
    if column:
        moments = requests[DEADLINE.column][requests.first] + requests.ready
    else:
        moments = np.full(len(requests), read_moment(options["deadline"], "--deadline", options, requests.clock))
    hourly = ":" in text or np.any(requests.clock.wall(moments) % DAY > 0)
    return moments - requests.ready + (0 if hourly else DAY - 1 / 60)
