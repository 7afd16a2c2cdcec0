"""Uploaded files. Each is kept as it came, waits until someone takes it in, and can be taken back."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from forestock.messages import InputError, Text
from forestock.workspace import Workspace, log
from forestock.workspace.durable import sync, sync_entries
from forestock.workspace.log import NO_PLAN, Conflict, Database

SALES = "sales"
MERGE = "merge"  # its rows take the place of those with the same keys and date
ADD = "add"  # they are other sales, such as a second till's
ANEW = "anew"  # the sales start over with it
MEANINGS = (MERGE, ADD, ANEW)
UNUSED = "unused"  # the role of a column that is left out

_SELECT = """SELECT u.id, role, path, digest, reading, first_rows, replaced, event, u.undone, e.at, e.name
    FROM uploads u LEFT JOIN events e ON e.id = u.event"""


@dataclass(frozen=True)
class Reading:
    """What a planner has said of one file."""

    encoding: str | None = None
    sheet: str | None = None
    roles: dict[str, str] = field(default_factory=dict)  # of the columns for which one was picked
    meaning: str = MERGE  # of sales

    def as_json(self) -> str:
        stored = {"encoding": self.encoding, "sheet": self.sheet, "roles": self.roles, "meaning": self.meaning}
        return json.dumps(stored)

    @staticmethod
    def from_json(text: str) -> Reading:
        stored = json.loads(text)
        return Reading(stored["encoding"], stored["sheet"], stored["roles"], stored["meaning"])


@dataclass(frozen=True)
class Upload:
    id: int
    role: str  # the setting that it is for, such as sales or stock
    path: str  # from the workspace
    digest: str  # of its bytes
    reading: Reading
    first_rows: dict[str, list[str | None]]  # empty while it cannot be read
    replaced: list[str]  # the files that its setting named, and whose place it took
    event: int | None  # that took it in
    undone: int | None
    at: str | None
    name: str | None  # of who took it in

    @property
    def file_name(self) -> str:
        return Path(self.path).name

    @property
    def is_in(self) -> bool:
        return self.event is not None and self.undone is None


def keep(space: Workspace, role: str, file: Path) -> Upload:
    """Moves it to a new numbered folder, so that no earlier file is overwritten. It is not used yet."""
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    with log.transaction(space, write=True) as db:
        folders = [int(path.name) for path in space.uploads.glob("*") if path.name.isdigit()]
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM uploads").fetchone()
        number = max([last, *folders]) + 1
        folder = space.uploads / str(number)
        folder.mkdir(parents=True)
        path = file.rename(folder / file.name).relative_to(space.folder).as_posix()
        sync(folder)
        sync_entries(space.folder)
        query = """INSERT INTO uploads (id, role, path, digest, reading, first_rows, replaced)
            VALUES (?, ?, ?, ?, ?, '{}', '[]')"""
        db.execute(query, (number, role, path, digest, Reading().as_json()))
        return find(db, number)


def find(db: Database, number: int) -> Upload:
    row = db.execute(f"{_SELECT} WHERE u.id = ?", (number,)).fetchone()
    if row is None:
        raise InputError(Text("There is no such upload."), Text("Reload the page."))
    return _from_row(row)


def get(space: Workspace, number: int) -> Upload:
    with log.transaction(space) as db:
        return find(db, number)


def latest(space: Workspace, most: int, skip: int = 0) -> list[Upload]:
    """In any state, the newest first."""
    return [_from_row(row) for row in log.select(space, f"{_SELECT} ORDER BY u.id DESC LIMIT ? OFFSET ?", most, skip)]


def count_all(space: Workspace) -> int:
    return int(log.select(space, "SELECT count(*) FROM uploads")[0][0])


def taken_in(space: Workspace, role: str) -> list[Upload]:
    """Those that have not been taken back, in the order in which they came in."""
    query = f"{_SELECT} WHERE role = ? AND event IS NOT NULL AND u.undone IS NULL ORDER BY event"
    return [_from_row(row) for row in log.select(space, query, role)]


def read_as(space: Workspace, upload: Upload, reading: Reading, first_rows: dict[str, list[str | None]]) -> Upload:
    """Stores how a file that is not in use is to be read, and what it then shows."""
    with log.transaction(space, write=True) as db:
        _check_not_in(find(db, upload.id))
        query = "UPDATE uploads SET reading = ?, first_rows = ? WHERE id = ?"
        db.execute(query, (reading.as_json(), json.dumps(first_rows), upload.id))
    return replace(upload, reading=reading, first_rows=first_rows)


def mark_taken_in(db: Database, upload: Upload, name: str, replaced: list[str]) -> None:
    _check_not_in(find(db, upload.id))
    event = log.record(db, name, "uploaded", NO_PLAN, subject=upload.file_name)
    query = "UPDATE uploads SET event = ?, undone = NULL, reading = ?, replaced = ? WHERE id = ?"
    db.execute(query, (event, upload.reading.as_json(), json.dumps(replaced), upload.id))


def mark_taken_back(db: Database, upload: Upload, name: str) -> None:
    if not find(db, upload.id).is_in:
        raise Conflict(Text("{file} is not in use.", file=upload.file_name), Text("Nothing was changed."))
    event = log.record(db, name, "taken back", NO_PLAN, subject=upload.file_name)
    db.execute("UPDATE uploads SET undone = ? WHERE id = ?", (event, upload.id))


def last_change_of_sales(db: Database) -> int:
    query = "SELECT coalesce(max(coalesce(undone, event)), 0) FROM uploads WHERE role = ?"
    return int(db.execute(query, (SALES,)).fetchone()[0])


def _check_not_in(upload: Upload) -> None:
    if upload.is_in:
        raise Conflict(Text("{file} is in already.", file=upload.file_name), Text("Nothing was changed."))


def _from_row(row: Any) -> Upload:
    number, role, path, digest, reading, first_rows, replaced, *rest = row
    return Upload(
        number, role, path, digest, Reading.from_json(reading), json.loads(first_rows), json.loads(replaced), *rest
    )
