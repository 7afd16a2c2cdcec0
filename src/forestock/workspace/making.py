"""A new run: the forecast, the look back, and the orders, written whole or not at all."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock import resources
from forestock.arrays import Ints
from forestock.demand import storage
from forestock.demand.labelled import LabelledForecast
from forestock.demand.panel import Panel
from forestock.demand.registry import lookup
from forestock.jobs.common import levels_of
from forestock.jobs.forecast import ForecastResult, forecast
from forestock.messages import Note, Progress, count
from forestock.messages.as_json import note_to_json
from forestock.options import Fitting
from forestock.orders.reading import OrderInputs, read_order_inputs
from forestock.orders.settings import OrderSettings
from forestock.stored import folders, mapped
from forestock.tables import Dialect
from forestock.workspace import SETTINGS, Workspace, facts, ordering, review, runs, settings
from forestock.workspace.decisions import Decisions
from forestock.workspace.override_file import read_overrides
from forestock.workspace.overrides import Override, applied
from forestock.workspace.runs import Run
from forestock.workspace.scopes import Index
from forestock.workspace.tasks import now


def make_run(space: Workspace, progress: Progress, instead: Mapping[str, Any] | None = None) -> Run:
    """The caller holds the lock. `instead` has inputs to use in place of those that the settings name."""
    written = settings.read(space)
    options = settings.located(space, written) | dict(instead or {})
    options = {name: value for name, value in options.items() if value is not None}
    OrderSettings.of(options)
    space.runs.mkdir(exist_ok=True)
    for leftover in space.runs.glob(".*.new"):  # of a run that was killed
        shutil.rmtree(leftover)
    number = max(runs.numbers(space), default=0) + 1
    about = {"at": now(), "version": version("forestock"), "settings": written}
    about["fingerprint"] = "" if instead else settings.fingerprint(space, written)
    with (
        resources.using(resources.Limits.of(options)),
        folders.writing(runs.KIND, runs.folder_of(space, number), about) as draft,
    ):
        _fill(space, draft, number, options, about, progress)
        for path in draft.rglob("*.*"):  # or a power cut could leave a current run with empty files
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    return runs.open_run(space, number)


def _fill(space: Workspace, draft: Path, number: int, options: Any, about: dict[str, Any], progress: Progress) -> None:
    fitting = settings.among(options, Fitting) | {"save": draft / "model"}
    result = forecast(options["sales"], progress=lambda doing, done: progress(doing, 0.4 * done), **fitting)
    assert isinstance(result, ForecastResult)  # only a job that writes a file goes block by block
    read, history, demand, notes = result.sales.panel, result.history, result.distribution, result.notes
    index, last = Index(history), runs.current(space)
    book, overrides = book_of(history, options, notes), overrides_of(index, options, notes)

    progress("Scoring the last run", 0.4)
    earlier = _earlier(space, read)
    about["scored"], looked = _look_back(space, earlier, last, read)
    progress("Explaining", 0.45)
    parts = facts.parts_of(storage.load(draft / "model")[0], history, demand)
    progress("Finding seasons and changes", 0.65)
    known = facts.facts_of(read, history, parts) | facts.product_vectors(index, options.get("graph"))
    known |= review.movement(earlier or last, history, parts) | {"misses": looked.misses, "scored": looked.periods}
    about["groups"], groups = facts.groups_of(index, demand, lookup(result.model, options), options.get("seed", 0))
    for name, table in (looked.tables | {"exceptions": review.forecast_exceptions(demand.mean, known)}).items():
        table.write_parquet(draft / f"{name}.parquet")
    demand = replace(demand, adjustments={})  # the parts have them
    for name, record in {
        "history": history,
        "demand": demand,
        "groups": groups,
        "parts": parts,
        "facts": known,
    }.items():
        mapped.write(draft / name, record)

    run = Run(draft, number, about, history, demand, known)
    about |= {"sales": space.shortened(result.sales.name), "model": result.model, "orders": book is not None}
    about |= {"until": history.calendar.show(history.length - 1), "series": len(history)}
    about["approved_from"] = str((earlier or run).first_day)
    about["notes"] = [note_to_json(space.shortened_note(note)) for note in notes]
    if overrides is not None:
        Decisions(space).take_in(overrides, SETTINGS, from_settings=True)
    if book:
        progress("Planning orders", 0.8)
        before = ordering.read_orders(found).approved if last and (found := ordering.latest(space, last)) else None
        mapped.write(draft / "book", book)
        mapped.write(draft / "orders", ordering.plan_orders(space, run, book, before))
    progress("Writing", 0.95)


def _look_back(space: Workspace, earlier: Run | None, last: Run | None, read: Panel) -> tuple[Any, review.Review]:
    """Overrides are scored as they stood when the sales first came in, so that a rerun allows no hindsight."""
    if earlier is None or last is None:
        return None, review.review(None, read, [])
    decisions, scored = Decisions(space), last.about["scored"]
    if not scored or scored["run"] != earlier.number:
        scored = {"run": earlier.number, "event": decisions.latest()}
    return scored, review.review(earlier, read, decisions.overrides(earlier.first_day, scored["event"]))


def overrides_of(index: Index, options: Any, notes: list[Note]) -> list[Override] | None:
    if "overrides" not in options:
        return None
    overrides = read_overrides(options["overrides"], Dialect.of(options).for_other_tables(), index, SETTINGS)
    notes.append(Note("overrides", f"{count(len(overrides), 'override')} from a file.", "--overrides"))
    return overrides


def book_of(history: Panel, options: Any, notes: list[Note]) -> OrderInputs | None:
    if "stock" not in options:
        notes.append(Note("orders", "There is no stock file, so no orders are planned.", "--stock"))
        return None
    labels, today = history.series.select(history.keys), history.calendar.moved(history.length)
    return read_order_inputs(labels, history.series, today, OrderSettings.of(options), notes)


def _earlier(space: Workspace, read: Panel) -> Run | None:
    """The latest run that these sales have something to say about. A rerun on the same sales looks past its twin."""
    for number in reversed(runs.numbers(space)):
        run = runs.open_run(space, number)
        if (start := review.start_in(run, read)) is None or start < 0:
            return None
        if start < read.length:
            return run
    return None


def final_forecast(space: Workspace, run: Run, members: Ints | slice = slice(None)) -> pl.DataFrame:
    """As `forestock forecast` writes it, with the overrides in force, and with the mean without them as `untouched`."""
    history, own = run.history, run.demand.take(members)
    mean = applied(run.demand.mean, Decisions(space).overrides(run.first_day), run.index)[members]
    dates = history.calendar.dates(history.length + np.arange(history.horizon)).to_frame()
    labels = history.series.select(history.keys)
    outlook = LabelledForecast(labels[members] if labels.width else labels, dates, own.with_mean(mean))
    return outlook.table(levels_of(run.settings)).with_columns(untouched=own.mean.ravel().astype(float).round(4))  # type: ignore[arg-type]


def prune(space: Workspace, current: Run, keep: int) -> None:
    """The scores of old runs live on in the newer ones. The run that a rerun would score again stays."""
    for number in set(runs.numbers(space)[:-keep]) - {(current.about["scored"] or {}).get("run")}:
        # Under a draft's name, so that the next run clears whatever a kill leaves of it.
        shutil.rmtree(runs.folder_of(space, number).rename(space.runs / f".{number}.new"))
