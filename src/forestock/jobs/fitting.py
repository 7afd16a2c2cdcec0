"""The model of a job: fitted now, or saved before."""

from typing import Any

import numpy as np

from forestock.demand import plausibility
from forestock.demand.cleaning import prepare
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import find_levels
from forestock.demand.labelled import check_span
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.demand.registry import Fitted, check_heeded, choose, fitting_notes, joined, lookup
from forestock.jobs import saved
from forestock.jobs.common import check_numbers, check_outputs, horizon_of
from forestock.messages import InputError, Note, Progress, count
from forestock.options import names, steps
from forestock.tables import Source


def check_fitting(sales: Source, options: Any) -> None:
    """What can be refused before any file is read. A saved model then adds its way of reading to the options."""
    check_numbers(options)
    check_outputs(sales, options)
    saved.check(options)
    if "models" in options and "model" in options:
        raise InputError("--model picks one model, and --models blends several.", "Leave one of the two out.")
    lookup(model := model_name(options), options)
    if "load" in options:
        saved.read_alike(options)
    else:
        check_heeded([model], options)


def model_name(options: Any) -> str:
    asked = joined(names(options["models"])) if "models" in options else options.get("model")
    return choose(asked, options.get("preset"), options.get("scope"))


def fit_or_load(read: Sales, options: Any, progress: Progress) -> tuple[Sales, Panel, str, Fitted]:
    """The sales, their clean history, the model's name and the model, fitted now or before."""
    model = model_name(options)
    settings = lookup(model, options, lambda doing, done: progress(doing, 0.2 + done / 2))
    if "load" in options:
        fitted, manifest, read = saved.load(read, options)
        model, horizon = manifest.model, manifest.horizon
    else:
        horizon = horizon_of(read.panel, options, read.notes)
    find_levels(read.panel, names(options.get("levels")))  # wrong names are refused before the fit
    if "roll_up" in options:
        check_span(options["roll_up"], read.panel.calendar)
    history = prepare(read.panel, horizon, read.notes, steps(options))
    note_short(history, read.notes)
    if "load" in options:
        read.notes.extend(fitted.review(history))
    else:
        progress("Fitting", 0.2)
        fitted = settings.fit(history, options.get("seed", 0))
        read.notes.extend(fitting_notes(fitted))
    if "save" in options:
        saved.save(fitted, model, read, history, options)
    return read, history, model, fitted


def checked_forecast(read: Sales, history: Panel, fitted: Fitted, options: Any) -> Forecast:
    """The forecast, unless it shows that the sales were misread."""
    forecast = fitted.forecast(history)
    check_plausible(
        plausibility.compare(read.panel, history, forecast.mean), history.calendar.every, read.name, options
    )
    return forecast


def check_plausible(comparison: plausibility.Comparison, every: str, file: str, options: Any) -> None:
    if "plausibility" in steps(options):
        plausibility.check(comparison, every, options.get("absent") == "unknown", file)


def note_short(history: Panel, notes: list[Note]) -> None:
    if (short := history.short()).any():
        series = count(int(short.sum()), "short series")
        text = f"{series}, leaning on similar ones and with wider ranges: {history.some(short)}."
        notes.append(Note("short", text, "", lambda: history.rows(np.flatnonzero(short))))
