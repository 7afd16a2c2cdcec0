"""Long work in a workspace: one of each kind at a time, with its progress where any process can read it."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from forestock.messages import InputError, Progress, silent
from forestock.messages.as_json import error_to_json
from forestock.stored.atomic import replacing
from forestock.workspace import Workspace

TASKS = {"check": "check", "orders": "plan", "replay": "replay"}  # beside a run; each with the name of its lock


@dataclass(frozen=True)
class Status:
    state: str = "none"  # or working, done, failed or interrupted
    doing: str = "Starting"
    done: float = 0.0
    at: str = ""  # when it began
    error: list[Any] = field(default_factory=list)  # as `error_to_json` gives it


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _lock(space: Workspace, kind: str, wait: float) -> "closing[sqlite3.Connection]":
    """SQLite's lock works on every system, and ends with the process that holds it, however that ends."""
    return closing(sqlite3.connect(space.scratch / f"{kind}.lock", wait, isolation_level=None))


@contextmanager
def working(space: Workspace, kind: str, progress: Progress = silent) -> Iterator[Progress]:
    began = Status("working", at=now())

    def record(status: Status) -> None:
        with replacing(space.scratch / f"{kind}.json") as draft:
            draft.write_text(json.dumps(asdict(status)), "utf-8")

    def tell(doing: str, done: float) -> None:
        record(replace(began, doing=doing, done=done))
        progress(doing, done)

    with _lock(space, kind, wait=1) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise InputError(f"Another {kind} is under way in this workspace.", "Wait for it to end.") from None
        record(began)
        try:
            yield tell
        except InputError as error:
            parts = error_to_json(space.shortened_error(error))
            record(replace(began, state="failed", error=parts))
            raise
        except Exception as error:
            cause = f"It stopped on {type(error).__name__}: {error}"
            record(replace(began, state="failed", error=[cause, "Run it from the command line to see more.", "", ""]))
            raise
        record(replace(began, state="done", done=1))


def status(space: Workspace, kind: str) -> Status:
    if not (path := space.scratch / f"{kind}.json").exists():
        return Status()
    with _lock(space, kind, wait=0) as lock:
        try:  # while we hold a reader's lock, no work can begin, so the record cannot change under us
            lock.execute("BEGIN")
            lock.execute("SELECT * FROM sqlite_master")
            busy = False
        except sqlite3.OperationalError:
            busy = True
        found = Status(**json.loads(path.read_text("utf-8")))
    if busy:
        return found if found.state == "working" else Status("working")
    return replace(found, state="interrupted") if found.state == "working" else found
