"""Reads a workspace's inputs as a run would, and says what it assumed, without forecasting."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from forestock.demand.cleaning import prepare
from forestock.demand.reading import read_sales
from forestock.jobs.common import check_numbers, horizon_of
from forestock.messages import InputError, Progress
from forestock.options import steps
from forestock.orders.reading.terms import check_terms
from forestock.tables import Dialect, read_table, replacing
from forestock.workspace import Workspace, settings
from forestock.workspace.making import book_of, overrides_of
from forestock.workspace.scopes import Index

SHOWN = 5  # rows of the sales


def check(space: Workspace, progress: Progress) -> dict[str, Any]:
    """What was found is kept even if the reading then fails, since it shows what to correct."""
    written = settings.read(space)
    found: dict[str, Any] = {"fingerprint": settings.fingerprint(space, written), "notes": [], "error": None}
    notes = []
    try:
        progress("Reading", 0.1)
        options: Any = settings.located(space, written)
        with suppress(InputError):
            dialect = Dialect.of(options)
            table = read_table(options["sales"], dialect)
            found["head"] = table.cells.head(SHOWN).select(table.columns[:30]).cast(pl.String).to_dict(as_series=False)
            del table
        check_numbers(options)
        check_terms(options)
        read = read_sales(options["sales"], options)
        notes, panel = read.notes, read.panel
        progress("Cleaning", 0.6)
        history = prepare(panel, horizon_of(panel, options, notes), notes, steps(options))
        totals = np.where(np.isnan(panel.sales).all(0), np.nan, np.nansum(panel.sales, 0))[-history.length :]
        found["dates"] = history.calendar.dates(np.arange(history.length)).cast(pl.String).str.slice(0, 16).to_list()
        found["totals"] = totals.tolist()
        book_of(history, options, notes)
        overrides_of(Index(history), options, notes)
    except InputError as error:
        found["error"] = [space.shortened(part or "") for part in error.args]
    found["notes"] = [(note.topic, space.shortened(note.text), note.flag) for note in notes]
    with replacing(space.scratch / "checked.json") as draft:
        draft.write_text(json.dumps(found), "utf-8")
    return found


def last_check(space: Workspace, fingerprint: str) -> dict[str, Any] | None:
    """If it was of these very inputs and settings."""
    path = space.scratch / "checked.json"
    found = json.loads(path.read_text("utf-8")) if path.exists() else {}
    return found if found.get("fingerprint") == fingerprint else None
