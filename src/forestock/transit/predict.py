"""From new shipments and a fitted model to the table of their times."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from forestock.arrays import Floats
from forestock.messages import InputError, Note, Progress, Text, count, some
from forestock.tables import Dialect, Source, durations, read_table
from forestock.transit.answers import Answerer
from forestock.transit.clock import DAY, SECOND
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.predictor import Predictor, TransitModel
from forestock.transit.reading import DEADLINE, SHIPMENT_LOG, read_instant, read_later_log, read_requests
from forestock.transit.settings import PredictSettings


@dataclass(frozen=True)
class TransitTimes:
    table: pl.DataFrame  # a row for each shipment
    notes: list[Note]
    requests: Log
    answerer: Answerer

    @property
    def model(self) -> TransitModel:
        """To `load` again without reading it again."""
        return TransitModel(self.answerer.predictor, [])

    def arrivals(self) -> pl.DataFrame:
        """The expected arrivals at each node in each hour."""
        if np.isnan(self.requests.requested).any():
            cause = Text("Arrivals by the hour need every shipment's ready time.")
            raise InputError(cause, Text("Add a column ready."))
        return self.answerer.arrivals(self.requests)

    def chance(self, minutes: ArrayLike) -> Floats:
        """Shipments by minutes: the chance of arriving within so long of the request."""
        return self.answerer.times(self.requests).cdf(minutes)


def predict_times(new: Source, settings: PredictSettings, progress: Progress) -> TransitTimes:
    notes: list[Note] = []
    dialect = settings.reading.dialect
    progress("Reading", 0)
    model = settings.model
    predictor = model.predictor if isinstance(model, TransitModel) else Predictor.load(model)
    table = read_table(new, dialect, "the new shipments")
    deadline_column = settings.deadline if settings.deadline in table.columns else None
    requests = read_requests(table, settings.reading, predictor.layout, deadline_column, notes)
    network = _latest_network(predictor, settings, notes)

    now = _choose_now(requests, settings, notes)
    if now is not None:
        requests = _keep_under_way(requests, now, notes)
        network = Network(network.log.known_before(now + SECOND))
    notes += _notes_on_log_age(requests, network)
    deadlines = None
    if settings.deadline is not None:
        deadlines = _minutes_to_deadline(requests, settings.deadline, bool(deadline_column), dialect)

    progress("Predicting", 0.3)
    answerer = Answerer(predictor, network, now)
    answers = answerer.table(requests, settings.levels, deadlines)
    notes += _notes_on_unseen(answers)
    return TransitTimes(answers, notes, requests, answerer)


def _latest_network(predictor: Predictor, settings: PredictSettings, notes: list[Note]) -> Network:
    if settings.later_log is None:
        return predictor.network
    table = read_table(settings.later_log, settings.reading.dialect.for_other_tables(), SHIPMENT_LOG)
    return predictor.network_with(read_later_log(table, settings.reading, predictor.layout, notes))


def _choose_now(requests: Log, settings: PredictSettings, notes: list[Note]) -> float | None:
    """The time at which the shipments are under way, or None if each is to be answered as at its request.

    It is as asked; or the latest time in the file, if that shows some shipments to have set out and some to be open.
    """
    if settings.now is not None:
        if requests.now is None:
            cause = Text("The time left needs the time at which each shipment was ready.")
            raise InputError(cause, Text("Add a column ready."))
        now = read_instant(settings.now, settings.reading.dialect, requests.clock)
        if now is None:
            raise _not_a_time(settings.now, Text('Give --now a time such as "2025-06-30 18:00".'))
        return now
    has_set_out = np.isfinite(requests["arrived"]) | (requests["departed"] > requests["ready"])
    if has_set_out.any() and requests.under_way.any():
        return requests.now
    if not requests.under_way.all():
        message = Text("The outcomes in the file are not used: each answer is as at its request.")
        notes.append(Note("now", message, "--now"))
    return None


def _keep_under_way(requests: Log, now: float, notes: list[Note]) -> Log:
    """The shipments that had not arrived by `now`, as they stood then."""
    requests = requests.hide_from(now + SECOND)
    under_way = requests.under_way
    if not under_way.any():
        cause = Text("Every shipment has arrived by that time.")
        raise InputError(cause, Text("Give an earlier --now, or leave it out."))
    message = Text(
        "As of {now}: {shipments} yet to arrive, and {arrived:,} left out as arrived.",
        now=requests.clock.show(now),
        shipments=count(under_way.sum(), "shipment"),
        arrived=(~under_way).sum(),
    )
    notes.append(Note("now", message, "--now"))
    return replace(requests.keep(under_way), now=now)


def _minutes_to_deadline(requests: Log, deadline: str, is_column: bool, dialect: Dialect) -> Floats:
    """From each request. A date without an hour means the end of that day."""
    text = deadline.strip().lower()
    span = durations.parse(re.sub(r"(?<=[\d ])m$", "min", text))  # here an m cannot be months
    if span and span.unit:
        return np.full(len(requests), span.periods("minute"))
    if np.isnan(requests.requested).all():
        cause = Text("A deadline by the clock needs the time at which each shipment is ready.")
        raise InputError(cause, Text("Add a column ready, or give --deadline a span such as 36h."))

    if is_column:
        due = requests[DEADLINE.column][requests.first_leg] + requests.requested
    else:
        instant = read_instant(deadline, dialect, requests.clock)
        if instant is None:
            remedy = Text('Give --deadline a time such as "2025-06-30 18:00", a span such as 36h, or a column.')
            raise _not_a_time(deadline, remedy)
        due = np.full(len(requests), instant)
    has_hours = ":" in text or requests.clock.has_hours(due)
    rest_of_day = 0 if has_hours else DAY - SECOND
    return due - requests.requested + rest_of_day


def _not_a_time(text: str, remedy: Text) -> InputError:
    return InputError(Text('"{value}" is not a time.', value=text), remedy)


def _notes_on_log_age(requests: Log, network: Network) -> list[Note]:
    end = network.log.now
    if end is None:
        return []
    notes = []
    shown_end = requests.clock.show(end)
    if undated := np.isnan(requests.requested).sum():
        message = Text(
            "{shipments} without a ready time taken as requested at the log's end, {end}.",
            shipments=count(undated, "shipment"),
            end=shown_end,
        )
        notes.append(Note("ready", message, "--ready"))
    if stale := (requests.requested > end + DAY).sum():
        message = Text(
            "For {shipments} the network's state is over a day old: the log ends at {end}.",
            shipments=count(stale, "shipment"),
            end=shown_end,
        )
        notes.append(Note("state", message, "--log"))
    return notes


def _notes_on_unseen(answers: pl.DataFrame) -> list[Note]:
    labels = answers.drop_nulls("unseen")["shipment"]
    if labels.is_empty():
        return []
    message = Text(
        "Wider answers for {shipments} with an unseen lane or node: {names}.",
        shipments=count(len(labels), "shipment"),
        names=some(labels, len(labels)),
    )
    return [Note("unseen", message)]
