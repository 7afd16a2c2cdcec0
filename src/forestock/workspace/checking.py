"""Reads a workspace's inputs as a run would, and says what it assumed, without forecasting."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.messages import InputError, Note, Progress
from forestock.messages.as_json import error_to_json, note_to_json
from forestock.pipeline.history import Cleaner, Cut
from forestock.pipeline.joining import join_frames
from forestock.pipeline.reading import Pipeline, open_pipeline
from forestock.scale import layout
from forestock.scale.kept import Kept
from forestock.scale.pieces import estimate_rows
from forestock.scale.workers import Stage
from forestock.stored.atomic import replacing
from forestock.tables import Dialect, Source, read_table
from forestock.workspace import Workspace, inputs, settings
from forestock.workspace.new_run import read_run_overrides, read_run_stock
from forestock.workspace.run_settings import RunSettings
from forestock.workspace.scopes import Index
from forestock.workspace.upload_reading import first_rows

CLEANING = Stage("Cleaning", 0.3, 0.9)


def check(space: Workspace, progress: Progress) -> dict[str, Any]:
    """What was found is kept even if the reading then fails, since it shows what to correct."""
    written = settings.read(space)
    found: dict[str, Any] = {"fingerprint": inputs.fingerprint(space, written), "error": None}
    notes: list[Note] = []
    try:
        progress("Reading", 0)
        options, notes = inputs.options_to_run(space, written)
        found |= _first_rows(options["sales"], Dialect.of(options))
        run = RunSettings.of(space, options, written, found["fingerprint"])
        with open_pipeline(replace(run.job, progress=progress, output=space.scratch / "check")) as pipeline:
            pipeline.notes[:0] = notes
            notes = pipeline.notes
            series = _clean_all(pipeline, found)
            read_run_stock(pipeline, run)
            read_run_overrides(
                Index(replace(pipeline.outline, series=series, horizon=pipeline.forecast_horizon())), run, notes
            )
    except InputError as error:
        found["error"] = error_to_json(space.shortened_error(error))
    found["notes"] = [note_to_json(space.shortened_note(note)) for note in notes]
    with replacing(space.scratch / "checked.json") as draft:
        draft.write_text(json.dumps(found), "utf-8")
    return found


def _first_rows(sales: Source, dialect: Dialect) -> dict[str, Any]:
    """As `head`, unless the sales are too large to open for that alone, or cannot be opened."""
    with suppress(InputError):
        if estimate_rows(sales) <= layout.WHOLE:
            return {"head": first_rows(read_table(sales, dialect))}
    return {}


@dataclass(frozen=True)
class _Cleaned:
    series: Callable[[], pl.DataFrame]
    sold: Floats  # as read, in each period of the history
    known: Ints  # how many series have a figure in each
    notes: list[Note]


def _clean_all(pipeline: Pipeline, found: dict[str, Any]) -> pl.DataFrame:
    """The keys and attributes of all series. Adds their `totals`, with the `dates`, to what was found."""
    horizon = pipeline.forecast_horizon()
    pipeline.note_horizon(horizon)
    cut = pipeline.cut(horizon)
    kept = pipeline.workers.run(CLEANING, [partial(_clean, partition, cut) for partition in pipeline.partitions])
    pipeline.add_notes(part.then(attrgetter("notes")) for part in kept)
    parts = [part.open() for part in kept]
    totals = np.where(sum(part.known for part in parts), sum(part.sold for part in parts), np.nan)
    periods = np.arange(pipeline.outline.length)[-len(totals) :]
    found["dates"] = pipeline.outline.calendar.dates(periods).cast(pl.String).str.slice(0, 16).to_list()
    found["totals"] = totals.tolist()
    return join_frames([part.series() for part in parts], pipeline.rows)


def _clean(partition: Kept[Cleaner], cut: Cut) -> _Cleaned:
    cleaner = partition.open()
    history = cleaner.history(cut)
    read = cleaner.sales.panel
    sales = read.sales[:, -history.panel.length :]
    notes = [*cleaner.sales.notes, *history.notes]
    return _Cleaned(read.series.clone, np.nansum(sales, 0), (~np.isnan(sales)).sum(0), notes)


def last_check(space: Workspace, fingerprint: str) -> dict[str, Any] | None:
    """If it was of these very inputs and settings."""
    path = space.scratch / "checked.json"
    found = json.loads(path.read_text("utf-8")) if path.exists() else {}
    return found if found.get("fingerprint") == fingerprint else None
