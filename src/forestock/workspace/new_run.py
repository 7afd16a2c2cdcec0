"""A new run: the forecast, the look back, and the orders, written whole or not at all."""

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
from forestock.workspace import (
    SETTINGS,
    Workspace,
    facts,
    launches,
    log,
    ordering,
    override_clashes,
    review,
    runs,
    scoring,
)
from forestock.workspace.durable import sync, sync_entries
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
    number = runs.next_number(space)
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
        sync(draft)  # or a power cut could leave a run with empty files
    sync(runs.folder_of(space, number) / runs.KIND.manifest)
    sync_entries(space.runs)
    run = runs.open_run(space, number)
    ordering.record_findings(space, run)
    log.back_up(space)
    return run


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
    pipeline.notes[:0] = settings.notes
    inputs = read_run_stock(pipeline, settings)
    fit = fit_or_load(pipeline, settings.model.saved_in(draft / runs.MODEL), pipeline.forecast_horizon())
    demand = forecast_demand(pipeline, fit, keeps_history=True)
    pipeline.notes += note_adjustments(demand.outline, demand.forecast)
    history = demand.history
    index = Index(history)
    overrides = read_run_overrides(index, settings, pipeline.notes)

    pipeline.workers.progress("Scoring the last run", 0.8)
    last = runs.current(space)
    pipeline.notes += _note_older_sales(last, history)
    look_back = scoring.look_back(space, demand.read)
    earlier, looked_back = look_back.earlier, look_back.review
    about["scored"] = look_back.scored
    parts, known = facts.find_facts(demand)
    forecast = _stored_forecast(space, index, demand, pipeline.notes)
    for name, units in forecast.adjustments.items():
        parts[name] = parts.get(name, 0) + units
    forecast = replace(forecast, adjustments={})
    known |= facts.explained(parts)
    known |= facts.product_vectors(index, pipeline.settings.graph)
    known |= review.movement(earlier or last, history, parts)
    known |= {"misses": looked_back.misses, "scored": looked_back.periods}
    about["groups"], groups = facts.forecast_groups(index, demand)
    exceptions = review.forecast_exceptions(forecast.mean, known)
    for name, table in (looked_back.tables | {"exceptions": exceptions}).items():
        table.write_parquet(draft / f"{name}.parquet")
    if inputs:
        for_orders = _demand_for_orders(demand, inputs)
        known["selling_prices"] = goods_of(for_orders).prices
        if for_orders is not demand:
            mapped.write(
                draft / runs.ORDER_DEMAND, replace(_stored_forecast(space, index, for_orders, []), adjustments={})
            )
    records = {"history": history, "demand": forecast, "groups": groups, "parts": parts, "facts": known}
    for name, record in records.items():
        mapped.write(draft / name, record)

    if overrides is not None:
        pipeline.notes += override_clashes.follow_settings(space, overrides, index)
    run = Run(draft, number, about, history, forecast, known)
    about |= {
        "sales": space.shortened(pipeline.name),
        "model": fit.choice.name,
        "orders": inputs is not None,
        "until": history.calendar.show(history.length - 1),
        "series": len(history),
        "notes": [note_to_json(space.shortened_note(note)) for note in pipeline.notes],
    }
    if inputs:
        pipeline.workers.progress("Planning orders", 1)
        ordering.write_first_orders(space, run, inputs, settings.orders)


def _note_older_sales(last: Run | None, history: Panel) -> list[Note]:
    if last is None or last.begins <= history.calendar.starts(history.length):
        return []
    text = Text(
        "These sales end earlier than those of run {run}, which went up to {until}.",
        run=last.number,
        until=last.about["until"],
    )
    return [Note("older sales", text, "--sales")]


def _stored_forecast(space: Workspace, index: Index, demand: Demand, notes: list[Note]) -> Forecast:
    """Its adjustments are only those that the model's own explanation lacks."""
    joined = demand.forecast.joined(demand.pipeline.workers.allocate)
    with_launches = launches.after_their_like(space, index, joined, notes)
    return replace(joined, adjustments={}) if with_launches is joined else with_launches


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


def prune(space: Workspace, current: Run, keep: int) -> None:
    """The scores of old runs live on in the newer ones. The runs that a rerun or newer sales would score stay."""
    kept = {*runs.numbers(space)[-keep:], scoring.still_to_score(space)}
    if scored := current.about["scored"]:
        kept.add(scored["run"])
    for number in set(runs.stored_numbers(space)) - kept:
        # Under a draft's name, so that the next run clears whatever a kill leaves of it.
        shutil.rmtree(runs.folder_of(space, number).rename(space.runs / f".{number}.new"))
