"""Reads a workspace's inputs as a run would, and says what it assumed, without forecasting."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from forestock.demand.cleaning import prepare
from forestock.demand.reading import read_sales
from forestock.demand.reading.settings import SalesSettings
from forestock.jobs.common import check_numbers, horizon_of
from forestock.messages import InputError, Progress
from forestock.messages.as_json import error_to_json, note_to_json
from forestock.options import steps
from forestock.orders.settings import OrderSettings
from forestock.stored.atomic import replacing
from forestock.tables import Dialect, read_table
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
        OrderSettings.of(options)
        read = read_sales(options["sales"], SalesSettings.of(options))
        notes, panel = read.notes, read.panel
        progress("Cleaning", 0.6)
        history = prepare(panel, horizon_of(panel, options, notes), notes, steps(options))
        totals = np.where(np.isnan(panel.sales).all(0), np.nan, np.nansum(panel.sales, 0))[-history.length :]
        found["dates"] = history.calendar.dates(np.arange(history.length)).cast(pl.String).str.slice(0, 16).to_list()
        found["totals"] = totals.tolist()
        book_of(history, options, notes)
        overrides_of(Index(history), options, notes)
    except InputError as error:
        found["error"] = error_to_json(space.shortened_error(error))
    found["notes"] = [note_to_json(space.shortened_note(note)) for note in notes]
    with replacing(space.scratch / "checked.json") as draft:
        draft.write_text(json.dumps(found), "utf-8")
    return found


def last_check(space: Workspace, fingerprint: str) -> dict[str, Any] | None:
    """If it was of these very inputs and settings."""
    path = space.scratch / "checked.json"
    found = json.loads(path.read_text("utf-8")) if path.exists() else {}
    return found if found.get("fingerprint") == fingerprint else None
