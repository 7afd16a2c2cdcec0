"""The sales ledger: the files that the settings name, with each upload merged into them in turn.

The files are the truth. The merged sales are kept in the scratch folder under a fingerprint of all that went into
them, so a new upload costs one merge, and an upload that is taken back leaves no trace.
"""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Note
from forestock.messages.as_json import note_from_json, note_to_json
from forestock.options import sources
from forestock.options.workspace import Settings
from forestock.scale.fingerprint import fingerprint
from forestock.stored import folders
from forestock.tables import Source
from forestock.workspace import Workspace, uploads
from forestock.workspace.ledger_rows import Headers, Rows, compare, daily_totals, merged, read_rows
from forestock.workspace.upload_reading import sales_settings
from forestock.workspace.uploads import ADD, ANEW, MERGE, SALES, Upload

KIND = folders.Kind("ledger", format=1, made_by="forestock run, once this folder is removed")
FILE = "forestock-sales.parquet"
KEPT = 3  # merged ledgers, beyond those that may still be in use
SECONDS_IN_USE = 6 * 3600


@dataclass(frozen=True)
class Entry:
    """One export, and how it is read."""

    source: Source
    settings: SalesSettings
    meaning: str
    identity: object  # changes whenever its content does


@dataclass(frozen=True)
class Ledger:
    file: Path
    headers: Headers
    notes: list[Note]  # on reading its last entry
    totals: dict[str, list[Any]]  # the `total` of each `day`
    totals_before: dict[str, list[Any]]  # without its last entry
    change: dict[str, Any]  # that its last entry made, as `compare` gives it


def entries(space: Workspace, options: Settings, next_upload: Upload | None = None) -> list[Entry]:
    """Since the sales last started over."""
    settings = SalesSettings.of(options)
    found = []
    if named := sources(options.get("sales")):
        found.append(Entry(named, settings, MERGE, fingerprint("", named, space.folder)))
    for upload in [*uploads.taken_in(space, SALES), *filter(None, [next_upload])]:
        if upload.reading.meaning == ANEW:
            found.clear()
        own = sales_settings(settings, upload.reading)
        found.append(Entry(space.folder / upload.path, own, upload.reading.meaning, upload.digest))
    return found


def open_ledger(space: Workspace, listed: list[Entry]) -> Ledger:
    """Merges whatever has not been merged yet."""
    places = [_place_of(space, listed[:length]) for length in range(1, len(listed) + 1)]
    if not places[-1].exists():
        done = max((length for length, place in enumerate(places, 1) if place.exists()), default=0)
        _merge(_read(places[done - 1]) if done else None, listed[done:], places[-1])
        _remove_old(places[-1].parent)
    places[-1].touch()
    return _read(places[-1])


def _place_of(space: Workspace, listed: list[Entry]) -> Path:
    def bearing(entry: Entry) -> tuple[object, ...]:
        settings = entry.settings
        reading = settings.dialect, settings.keys, settings.date, settings.quantity
        return entry.identity, entry.meaning, reading, settings.overlap, settings.must_be_units

    (folder := space.scratch / "ledger").mkdir(exist_ok=True)
    return folder / fingerprint([bearing(entry) for entry in listed])


def _merge(start: Ledger | None, listed: list[Entry], place: Path) -> None:
    rows = Rows(pl.read_parquet(start.file, glob=False), start.headers, []) if start else None
    for entry in listed:
        before = rows
        try:
            export = read_rows(entry.source, entry.settings, before)
            rows = merged(before, export, adds=entry.meaning == ADD)
        except InputError as error:
            raise InputError(error.cause, error.remedy, error.file or sources(entry.source)[0], error.row) from None
    assert rows is not None
    headers = rows.headers
    about = {
        "headers": [headers.date, headers.quantity, headers.keys, headers.details],
        "notes": [note_to_json(note) for note in export.notes],
        "totals": daily_totals(rows),
        "totals_before": daily_totals(before) if before else {"day": [], "total": []},
        "change": compare(before, rows, export),
    }
    with folders.writing(KIND, place, about) as draft:
        rows.frame.write_parquet(draft / FILE)


def _read(place: Path) -> Ledger:
    with folders.reading(KIND, place) as about:
        notes = [note_from_json(note) for note in about["notes"]]
        headers = Headers(*about["headers"])
        return Ledger(place / FILE, headers, notes, about["totals"], about["totals_before"], about["change"])


def _remove_old(folder: Path) -> None:
    by_age = sorted(folder.iterdir(), key=lambda place: place.stat().st_mtime)
    for place in by_age[:-KEPT]:
        if place.stat().st_mtime < time.time() - SECONDS_IN_USE:
            shutil.rmtree(place, ignore_errors=True)
