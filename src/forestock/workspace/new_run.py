"""A new run: the forecast, the look back, and the orders, written whole or not at all."""

import os
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from forestock import resources
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.messages import Note, Progress, Text, count
from forestock.messages.as_json import note_to_json
from forestock.orders.reading import OrderInputs
from forestock.pipeline.fitting import fit_models, fit_or_load
from forestock.pipeline.forecasting import Demand, forecast_demand, note_adjustments
from forestock.pipeline.planning import goods_of, order_horizon, read_stock_and_orders
from forestock.pipeline.reading import Pipeline, open_pipeline
from forestock.stored import folders, mapped
from forestock.workspace import SETTINGS, Workspace, facts, ordering, review, runs
from forestock.workspace.decisions import Decisions
from forestock.workspace.override_file import read_overrides
from forestock.workspace.overrides import Override
from forestock.workspace.run_settings import RunSettings
from forestock.workspace.runs import Run
from forestock.workspace.scopes import Index
from forestock.workspace.tasks import now


def make_run(space: Workspace, settings: RunSettings, progress: Progress) -> Run:
    """The caller holds the lock."""
    space.runs.mkdir(exist_ok=True)
    for leftover in space.runs.glob(".*.new"):  # of a run that was killed
        shutil.rmtree(leftover)
    number = max(runs.numbers(space), default=0) + 1
    about = {
        "at": now(),
        "version": version("forestock"),
        "settings": settings.written,
        "fingerprint": settings.fingerprint,
    }
    progress = _never_backwards(progress)
    job = replace(settings.job, progress=lambda doing, done: progress(doing, 0.7 * done))
    with (
        resources.using(settings.limits),
        folders.writing(runs.KIND, runs.folder_of(space, number), about) as draft,
        open_pipeline(job) as pipeline,
    ):
        _write_run(space, settings, pipeline, draft, number, about)
        progress("Writing", 0.95)
        for path in filter(Path.is_file, draft.rglob("*")):  # or a power cut could leave a run with empty files
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    return runs.open_run(space, number)


def _never_backwards(progress: Progress) -> Progress:
    """A run goes through some stages twice."""
    furthest = 0.0

    def report(doing: str, done: float) -> None:
        nonlocal furthest
        furthest = max(furthest, done)
        progress(doing, furthest)

    return report


def _write_run(
    space: Workspace, settings: RunSettings, pipeline: Pipeline, draft: Path, number: int, about: dict[str, Any]
) -> None:
    """Fills the draft folder, and adds to `about`, which becomes its manifest."""
    inputs = read_run_stock(pipeline, settings)
    fit = fit_or_load(pipeline, settings.model.saved_in(draft / runs.MODEL), pipeline.forecast_horizon())
    demand = forecast_demand(pipeline, fit, keeps_history=True)
    pipeline.notes += note_adjustments(demand.outline, demand.forecast)
    history = demand.history
    index = Index(history)
    overrides = read_run_overrides(index, settings, pipeline.notes)

    pipeline.workers.progress("Scoring the last run", 0.8)
    last = runs.current(space)
    earlier = _run_to_score(space, demand.read)
    about["scored"], looked_back = _look_back(space, earlier, last, demand.read)
    parts, known = facts.find_facts(demand)
    known |= facts.product_vectors(index, pipeline.settings.graph)
    known |= review.movement(earlier or last, history, parts)
    known |= {"misses": looked_back.misses, "scored": looked_back.periods}
    about["groups"], groups = facts.forecast_groups(index, demand)
    forecast = _stored_forecast(demand)
    exceptions = review.forecast_exceptions(forecast.mean, known)
    for name, table in (looked_back.tables | {"exceptions": exceptions}).items():
        table.write_parquet(draft / f"{name}.parquet")
    if inputs:
        for_orders = _demand_for_orders(demand, inputs)
        known["selling_prices"] = goods_of(for_orders).prices
        if for_orders is not demand:
            mapped.write(draft / runs.ORDER_DEMAND, _stored_forecast(for_orders))
    records = {"history": history, "demand": forecast, "groups": groups, "parts": parts, "facts": known}
    for name, record in records.items():
        mapped.write(draft / name, record)

    run = Run(draft, number, about, history, forecast, known)
    about |= {
        "sales": space.shortened(pipeline.name),
        "model": fit.choice.name,
        "orders": inputs is not None,
        "until": history.calendar.show(history.length - 1),
        "series": len(history),
        "approved_from": str((earlier or run).first_day),
        "notes": [note_to_json(space.shortened_note(note)) for note in pipeline.notes],
    }
    if overrides is not None:
        Decisions(space).add_overrides(overrides, SETTINGS, from_settings=True)
    if inputs:
        pipeline.workers.progress("Planning orders", 1)
        ordering.write_first_orders(space, run, inputs, last)


def _stored_forecast(demand: Demand) -> Forecast:
    return replace(demand.forecast.joined(demand.pipeline.workers.allocate), adjustments={})  # the parts have them


def _demand_for_orders(demand: Demand, inputs: OrderInputs) -> Demand:
    """The forecast that `plan` would make. A fit depends on its horizon, so another horizon takes another fit."""
    pipeline = demand.pipeline
    horizon = order_horizon(pipeline, inputs)
    if horizon == demand.fit.cut.horizon:
        return demand
    (fit,) = fit_models(pipeline, [(demand.fit.choice, pipeline.cut(horizon))])
    return forecast_demand(pipeline, fit, has_notes=False)


def read_run_stock(pipeline: Pipeline, settings: RunSettings) -> OrderInputs | None:
    if settings.orders.stock is None:
        pipeline.notes.append(Note("orders", Text("There is no stock file, so no orders are planned."), "--stock"))
        return None
    return read_stock_and_orders(pipeline, settings.orders)


def read_run_overrides(index: Index, settings: RunSettings, notes: list[Note]) -> list[Override] | None:
    if settings.overrides is None:
        return None
    overrides = read_overrides(settings.overrides, settings.orders.dialect, index, SETTINGS)
    message = Text("{overrides} from a file.", overrides=count(len(overrides), "override"))
    notes.append(Note("overrides", message, "--overrides"))
    return overrides


def _run_to_score(space: Workspace, read: Panel) -> Run | None:
    """The latest run that these sales have something to say about. A rerun on the same sales looks past its twin."""
    for number in reversed(runs.numbers(space)):
        run = runs.open_run(space, number)
        start = review.start_in(run, read)
        if start is None or start < 0:
            return None
        if start < read.length:
            return run
    return None


def _look_back(
    space: Workspace, earlier: Run | None, last: Run | None, read: Panel
) -> tuple[dict[str, int] | None, review.Review]:
    """Which run was scored, up to which decision; and its scores.

    Overrides are scored as they stood when the sales first came in, so that a rerun allows no hindsight.
    """
    if earlier is None or last is None:
        return None, review.review(None, read, [])
    decisions = Decisions(space)
    scored = last.about["scored"]
    if not scored or scored["run"] != earlier.number:
        scored = {"run": earlier.number, "event": decisions.latest()}
    return scored, review.review(earlier, read, decisions.overrides(earlier.first_day, scored["event"]))


def prune(space: Workspace, current: Run, keep: int) -> None:
    """The scores of old runs live on in the newer ones. The run that a rerun would score again stays."""
    scored = current.about["scored"]
    for number in runs.numbers(space)[:-keep]:
        if not scored or number != scored["run"]:
            # Under a draft's name, so that the next run clears whatever a kill leaves of it.
            shutil.rmtree(runs.folder_of(space, number).rename(space.runs / f".{number}.new"))
