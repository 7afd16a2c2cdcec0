"""The workspace's log, in SQLite. Every change that a person makes is an event in it: when, who and what."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from forestock.messages import InputError, Text
from forestock.workspace import Workspace, backups
from forestock.workspace.log_schema import VERSION, bring_up_to_date
from forestock.workspace.tasks import now

Database = sqlite3.Connection

# What an event's `run` says, where it is not the run whose own proposals were approved.
EVERY_PLAN = None  # orders must be planned again
NO_PLAN = 0  # it changes nothing that orders are planned from


class Conflict(InputError):
    """Someone else got there first."""


class Question(InputError):
    """Nothing is saved until the planner has given one of the `answers`, which have a label each."""

    def __init__(self, cause: Text, remedy: Text, answers: dict[str, Text], told: int) -> None:
        super().__init__(cause, remedy)
        self.answers = answers
        self.told = told  # the last event that the question allows for


class Event(NamedTuple):
    id: int
    at: str
    name: str
    action: str  # one of our terms
    size: int  # how many lines or overrides it touched
    subject: str  # such as a file's name
    undone: int | None  # the event that undid it


SELECT_EVENTS = "SELECT id, at, name, action, count, subject, undone_in FROM events"


@contextmanager
def transaction(space: Workspace, write: bool = False) -> Iterator[Database]:
    """What is written is on the disk by the time the block ends, and stays there through a power cut."""
    file = space.decisions
    if not file.exists():
        backups.refuse_if_lost(space)
    try:
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as db:
            # A commit is the removal of the journal. Only EXTRA waits for that, and only fullfsync does on a Mac.
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("PRAGMA fullfsync = ON")
            if _read_version(db) != VERSION:
                _make_current(space, db)
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db
            db.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        cause = Text("The decisions cannot be used: {error}.", error=str(error))
        remedy = Text("Check the free space and the permissions, or put back a copy from the folder backups.")
        raise InputError(cause, remedy, file.name) from None


def _read_version(db: Database) -> int:
    """0 for an empty file."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _make_current(space: Workspace, db: Database) -> None:
    db.execute("BEGIN IMMEDIATE")
    version = _read_version(db)  # again, since another process may have been quicker
    if version > VERSION:
        cause = Text("A newer forestock wrote this workspace (format {version}).", version=version)
        raise InputError(cause, Text("Upgrade forestock."), space.decisions.name)
    if version == 0:
        backups.refuse_if_lost(space)
    elif version < VERSION:
        backups.keep_format(space, version)
    bring_up_to_date(db, version, space)
    db.execute("COMMIT")
    space.backups.mkdir(exist_ok=True)


def select(space: Workspace, query: str, *values: Any) -> list[Any]:
    with transaction(space) as db:
        return db.execute(query, values).fetchall()


def record(db: Database, name: str, action: str, run: int | None, size: int = 1, subject: str = "") -> int:
    """Adds an event, and returns its number. `run` says which plans must follow it."""
    query = "INSERT INTO events (at, name, action, run, count, subject) VALUES (?, ?, ?, ?, ?, ?)"
    return db.execute(query, (now(), name, action, run, size, subject)).lastrowid or 0


def last_event(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])


def latest(space: Workspace) -> int:
    """The number of the last event. A page carries it, so that a change can be held against what was shown."""
    with transaction(space) as db:
        return last_event(db)


def read_revision(db: Database, run: int) -> int:
    """The last event that puts this run's orders out of date. Approving its own proposals does not."""
    query = "SELECT id FROM events WHERE run IS NULL OR run NOT IN (?, ?) ORDER BY id DESC LIMIT 1"
    found = db.execute(query, (NO_PLAN, run)).fetchone()
    return int(found[0]) if found else 0


def revision(space: Workspace) -> int:
    """The last event that bears on any plan."""
    with transaction(space) as db:
        return read_revision(db, NO_PLAN)


def name_behind(space: Workspace, event: int) -> str:
    return str(select(space, "SELECT name FROM events WHERE id = ?", event)[0][0])


def back_up(space: Workspace) -> None:
    """Unless the newest copy has the last event already."""
    with transaction(space) as db:
        backups.keep_copy(space, db, last_event(db))
