"""What planners decided, in SQLite. Nothing is deleted: a change is an event, and the last word on a row stands."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from forestock.messages import InputError, Term, Text
from forestock.workspace import Workspace, log
from forestock.workspace.log import Conflict
from forestock.workspace.overrides import Override
from forestock.workspace.tasks import now

LINE = pl.Schema(
    {
        "run": pl.Int64(),
        "event": pl.Int64(),
        "series": pl.Int64(),
        "state": pl.String(),
        "quantity": pl.Float64(),
        "labels": pl.String(),  # a JSON object of the keys, by which a later run finds the item
        "supplier": pl.String(),
        "ordered": pl.String(),
        "due": pl.String(),
    }
)
LAST_EVENT = 2**62  # later than any that there will be
_LINE_COLUMNS = ", ".join(LINE)
_SELECT_OVERRIDES = """SELECT scope, start, end, kind, amount, reason, o.name, o.id, made.at, undoing.name
    FROM overrides o JOIN events made ON made.id = o.event LEFT JOIN events undoing ON undoing.id = o.undone"""


class Event(NamedTuple):
    """One decision on some of a run's order lines."""

    at: str
    name: str
    action: str
    lines: int


class LineChange(NamedTuple):
    """What one decision made of one order line."""

    at: str
    name: str
    state: str
    quantity: float


@dataclass(frozen=True)
class Decisions:
    """The workspace's log. Where a method takes `seen`, that is the last event that the planner's page showed."""

    space: Workspace

    def _transaction(self, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return log.transaction(self.space, write)

    def _select(self, query: str, *values: Any) -> list[Any]:
        with self._transaction() as db:
            return db.execute(query, values).fetchall()

    def _select_number(self, query: str, *values: Any) -> int:
        return int(self._select(query, *values)[0][0])

    def latest(self) -> int:
        """The number of the last event. A page carries it, so that a change can be held against what was shown."""
        return self._select_number("SELECT coalesce(max(id), 0) FROM events")

    def revision(self, run: int) -> int:
        """The last event that bears on this run's orders: an override, or a decision on an earlier run's."""
        return log.revision(self.space, run)

    def history(self, run: int, most: int) -> list[Event]:
        """The decisions on a run's order lines, the latest first."""
        query = "SELECT at, name, action, count FROM events WHERE run = ? ORDER BY id DESC LIMIT ?"
        return [Event(*row) for row in self._select(query, run, most)]

    def overrides(self, since: date, event: int = LAST_EVENT) -> list[Override]:
        """Those in force, now or after an event, that end on or after a day; oldest first."""
        query = f"{_SELECT_OVERRIDES} WHERE event <= ? AND (undone IS NULL OR undone > ?) AND end >= ? ORDER BY o.id"
        return [_override_from_row(row) for row in self._select(query, event, event, since.isoformat())]

    def count_overrides(self) -> int:
        """With those that are undone or over."""
        return self._select_number("SELECT count(*) FROM overrides")

    def override_page(self, skip: int, most: int) -> list[Override]:
        """With those that are undone or over, the latest first."""
        rows = self._select(f"{_SELECT_OVERRIDES} ORDER BY o.id DESC LIMIT ? OFFSET ?", most, skip)
        return [_override_from_row(row) for row in rows]

    def override(self, override: Override, seen: int) -> None:
        """Stores one, unless someone has meanwhile overridden the same scope on some of the same days."""
        override.check()
        query = (
            "SELECT name FROM overrides WHERE event > ? AND undone IS NULL AND scope = ? AND start <= ? AND end >= ?"
        )
        values = (seen, _scope_as_json(override.scope), override.end.isoformat(), override.start.isoformat())
        with self._transaction(write=True) as db:
            if rival := db.execute(query, values).fetchone():
                raise Conflict(
                    Text("{name} overrode the same forecast while this page was open.", name=rival[0]),
                    Text("Yours is not saved. Look at theirs, and enter yours again if it still applies."),
                )
            _insert_overrides(db, [override], override.name, from_settings=False)

    def add_overrides(self, overrides: Sequence[Override], name: str, from_settings: bool = False) -> int:
        """Stores a file's rows, less those that are there already. Returns how many were new.

        The file that the settings name is read at every run: a row that has left it is undone, and one that was undone
        in the app stays so.
        """
        with self._transaction(write=True) as db:
            if from_settings:
                _undo_those_that_left(db, set(overrides), name)
            query = f"{_SELECT_OVERRIDES} WHERE undone IS NULL OR (from_settings AND ?)"
            stored = {_override_from_row(row) for row in db.execute(query, (from_settings,))}
            new = [override for override in dict.fromkeys(overrides) if override not in stored]
            if new:
                _insert_overrides(db, new, name, from_settings)
            return len(new)

    def undo(self, number: int, name: str) -> None:
        """Undoes the override with this id."""
        with self._transaction(write=True) as db:
            row = db.execute(f"{_SELECT_OVERRIDES} WHERE o.id = ?", (number,)).fetchone()
            if not row:
                raise InputError(Text("There is no such override."), Text("Reload the page."))
            if rival := _override_from_row(row).undone_by:
                cause = Text("{name} has undone this override already.", name=rival)
                raise Conflict(cause, Text("Nothing was changed."))
            event = _insert_event(db, name, "undo", count=1)
            db.execute("UPDATE overrides SET undone = ? WHERE id = ?", (event, number))

    def lines(self, run: int, after: int = 0) -> pl.DataFrame:
        """The latest word on each of a run's order lines that was decided after an event, with the columns of LINE."""
        query = f"SELECT {_LINE_COLUMNS} FROM lines WHERE run = ? AND event > ? ORDER BY event"
        changes = pl.DataFrame(self._select(query, run, after), LINE, orient="row")
        return changes.unique("series", keep="last", maintain_order=True)

    def approved(self, before: int, due: str) -> pl.DataFrame:
        """The lines of the runs before one that stand approved and are due from a date on."""
        query = f"SELECT {_LINE_COLUMNS} FROM lines WHERE run < ? AND due >= ? ORDER BY run, event"
        changes = pl.DataFrame(self._select(query, before, due), LINE, orient="row")
        latest = changes.unique(["run", "series"], keep="last", maintain_order=True)
        return latest.filter(pl.col("quantity") > 0, state="approved")

    def line_history(self, run: int, series: int) -> list[LineChange]:
        """The latest first."""
        query = """SELECT at, name, state, quantity FROM events e CROSS JOIN lines l
            ON l.run = e.run AND l.event = e.id AND l.series = ? WHERE e.run = ? ORDER BY e.id DESC"""
        return [LineChange(*row) for row in self._select(query, series, run)]

    def decide(self, run: int, lines: pl.DataFrame, action: str, name: str, seen: int) -> None:
        """Stores all of these lines or none. They have the columns of LINE from `series` on."""
        with self._transaction(write=True) as db:
            _check_unchanged(db, run, lines, seen)
            event = _insert_event(db, name, action, count=len(lines), run=run)
            rows = lines.with_columns(run=run, event=event).select(LINE.names()).iter_rows()
            placeholders = ", ".join("?" for _ in LINE)
            db.executemany(f"INSERT INTO lines ({_LINE_COLUMNS}) VALUES ({placeholders})", rows)


def _check_unchanged(db: sqlite3.Connection, run: int, lines: pl.DataFrame, seen: int) -> None:
    """Refuses the lines if anyone has decided one of them since the event `seen`."""
    query = """SELECT series, name, state, quantity FROM lines l JOIN events e ON e.id = l.event
        WHERE l.run = ? AND event > ? ORDER BY event DESC"""
    labels_of = dict(lines.select("series", "labels").iter_rows())
    for series, rival, state, quantity in db.execute(query, (run, seen)):
        if series in labels_of:
            cause = Text(
                '{name} changed "{line}" while this page was open: it is now {quantity:,.10g}, {state}.',
                name=rival,
                line=" / ".join(json.loads(labels_of[series]).values()),
                quantity=quantity,
                state=Term(state),
            )
            raise Conflict(cause, Text("Nothing of yours was saved. Check the lines, and try again."))


def _undo_those_that_left(db: sqlite3.Connection, in_file: set[Override], name: str) -> None:
    """Undoes the overrides that came from the settings' file, and are no longer in it."""
    stored = [_override_from_row(row) for row in db.execute(f"{_SELECT_OVERRIDES} WHERE from_settings")]
    gone = [override.id for override in stored if override not in in_file]
    if gone:
        event = _insert_event(db, name, "undo", count=len(gone))
        query = "UPDATE overrides SET undone = coalesce(undone, ?), from_settings = 0 WHERE id = ?"
        db.executemany(query, [(event, number) for number in gone])


def _insert_event(db: sqlite3.Connection, name: str, action: str, count: int, run: int | None = None) -> int:
    """Returns its number."""
    query = "INSERT INTO events (at, name, action, run, count) VALUES (?, ?, ?, ?, ?)"
    return db.execute(query, (now(), name, action, run, count)).lastrowid or 0


def _insert_overrides(db: sqlite3.Connection, overrides: Sequence[Override], name: str, from_settings: bool) -> None:
    event = _insert_event(db, name, "override", count=len(overrides))
    query = """INSERT INTO overrides (event, scope, start, end, kind, amount, reason, name, from_settings)
        VALUES (:event, :scope, :start, :end, :kind, :amount, :reason, :name, :from_settings)"""
    rows = [
        {
            "event": event,
            "scope": _scope_as_json(override.scope),
            "start": override.start.isoformat(),
            "end": override.end.isoformat(),
            "kind": override.kind,
            "amount": override.amount,
            "reason": override.reason,
            "name": override.name,
            "from_settings": from_settings,
        }
        for override in overrides
    ]
    db.executemany(query, rows)


def _scope_as_json(scope: dict[str, str]) -> str:
    """Its columns are in the order of the run's, so one scope has one text."""
    return json.dumps(scope, ensure_ascii=False)


def _override_from_row(row: Any) -> Override:
    scope, start, end, kind, amount, reason, name, number, at, undone_by = row
    return Override(
        scope=json.loads(scope),
        start=date.fromisoformat(start),
        end=date.fromisoformat(end),
        kind=kind,
        amount=amount,
        reason=reason,
        name=name,
        id=number,
        at=at,
        undone_by=undone_by,
    )
