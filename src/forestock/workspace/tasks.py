"""Long work in a workspace: one of each kind at a time, with its progress where any process can read it."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from forestock.messages import InputError, Progress, Term, Text, silent
from forestock.messages.as_json import error_from_json, error_to_json
from forestock.stored.atomic import patiently, replacing
from forestock.workspace import Workspace

# The tasks beside a run, each with the kind of work that it is. A kind has one lock and one status.
TASKS = {"check": "check", "orders": "plan", "replay": "replay"}


@dataclass(frozen=True)
class Status:
    """How the latest work of one kind is going, or how it ended."""

    state: str = "none"  # or working, done, failed or interrupted
    doing: str = "Starting"  # one of our terms
    done: float = 0.0  # the share of the work
    at: str = ""  # when it began
    error: InputError | None = None  # why it failed
    inputs: str = ""  # the fingerprint of what it worked on, if it read the inputs

    @property
    def is_working(self) -> bool:
        return self.state == "working"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def working(space: Workspace, kind: str, progress: Progress = silent, inputs: str = "") -> Iterator[Progress]:
    """Holds the lock for one kind of work, and records how it ends. Yields a `progress` that is recorded too."""
    began = Status("working", at=now(), inputs=inputs)
    path = _status_path(space, kind)

    def report(doing: str, done: float) -> None:
        _write_status(path, replace(began, doing=doing, done=done))
        progress(doing, done)

    with _open_lock(space, kind, wait_seconds=1) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            cause = Text("Another {kind} is under way in this workspace.", kind=Term(kind))
            raise InputError(cause, Text("Wait for it to end.")) from None
        _write_status(path, began)
        try:
            yield report
        except InputError as error:
            _write_status(path, replace(began, state="failed", error=space.shortened_error(error)))
            raise
        except Exception as error:
            cause = Text("It stopped on {kind}: {error}", kind=type(error).__name__, error=str(error))
            failure = InputError(cause, Text("Run it from the command line to see more."))
            _write_status(path, replace(began, state="failed", error=failure))
            raise
        _write_status(path, replace(began, state="done", done=1))


def status(space: Workspace, kind: str) -> Status:
    """The lock says whether work is under way, since a process that was killed could not record its end."""
    path = _status_path(space, kind)
    if not path.exists():
        return Status()
    with _open_lock(space, kind, wait_seconds=0) as lock:
        try:  # while we hold a reader's lock, no work can begin, so the record cannot change under us
            lock.execute("BEGIN")
            lock.execute("SELECT * FROM sqlite_master")
            is_locked = False
        except sqlite3.OperationalError:
            is_locked = True
        recorded = _read_status(path)
    if is_locked:
        return recorded if recorded.is_working else Status("working")
    return replace(recorded, state="interrupted") if recorded.is_working else recorded


def _open_lock(space: Workspace, kind: str, wait_seconds: float) -> closing[sqlite3.Connection]:
    """SQLite's lock works on every system, and ends with the process that holds it, however that ends."""
    return closing(sqlite3.connect(space.scratch / f"{kind}.lock", timeout=wait_seconds, isolation_level=None))


def _status_path(space: Workspace, kind: str) -> Path:
    return space.scratch / f"{kind}.json"


def _write_status(path: Path, status: Status) -> None:
    stored = {
        "state": status.state,
        "doing": status.doing,
        "done": status.done,
        "at": status.at,
        "inputs": status.inputs,
        "error": error_to_json(status.error) if status.error else [],
    }
    with replacing(path) as draft:
        draft.write_text(json.dumps(stored), "utf-8")


def _read_status(path: Path) -> Status:
    stored = json.loads(patiently(lambda: path.read_text("utf-8")))
    return Status(
        state=stored["state"],
        doing=stored["doing"],
        done=stored["done"],
        at=stored["at"],
        inputs=stored.get("inputs", ""),
        error=error_from_json(stored["error"]) if stored["error"] else None,
    )
