"""What planners decided, in SQLite. Nothing is deleted: a change is an event, and the last word on a row stands."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from forestock.messages import InputError
from forestock.workspace import Workspace
from forestock.workspace.overrides import Override
from forestock.workspace.tasks import now

VERSION = 1
SCHEMA = (
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY, at TEXT NOT NULL, name TEXT NOT NULL, action TEXT NOT NULL,
        run INTEGER,  -- whose order lines it touched
        count INTEGER NOT NULL)""",
    """CREATE TABLE overrides (
        id INTEGER PRIMARY KEY, event INTEGER NOT NULL REFERENCES events, scope TEXT NOT NULL,
        start TEXT NOT NULL, end TEXT NOT NULL, kind TEXT NOT NULL, amount REAL NOT NULL,
        reason TEXT NOT NULL, name TEXT NOT NULL,
        from_settings INTEGER NOT NULL,  -- it came from the file that forestock.toml names
        undone INTEGER REFERENCES events)""",
    """CREATE TABLE lines (
        run INTEGER NOT NULL, event INTEGER NOT NULL REFERENCES events, series INTEGER NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('edited', 'approved', 'received')), quantity REAL NOT NULL,
        labels TEXT NOT NULL, supplier TEXT, ordered TEXT NOT NULL, due TEXT NOT NULL,
        PRIMARY KEY (run, event, series)) WITHOUT ROWID""",
    f"PRAGMA user_version = {VERSION}",
)
LINE = pl.Schema(
    {"run": pl.Int64(), "event": pl.Int64(), "series": pl.Int64(), "state": pl.String(), "quantity": pl.Float64()}
    | dict.fromkeys(("labels", "supplier", "ordered", "due"), pl.String())
)
_OVERRIDES = """SELECT scope, start, end, kind, amount, reason, o.name, o.id, made.at, undoing.name FROM overrides o
    JOIN events made ON made.id = o.event LEFT JOIN events undoing ON undoing.id = o.undone"""


class Conflict(InputError):
    """Someone else got there first."""


@dataclass(frozen=True)
class Decisions:
    space: Workspace

    @contextmanager
    def _open(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """A write is one transaction, which is on the disk by the time the block ends."""
        try:
            with closing(sqlite3.connect(self.space.decisions, timeout=30, isolation_level=None)) as db:
                if (found := _version(db)) > VERSION:
                    cause = f"A newer forestock wrote this workspace (format {found})."
                    raise InputError(cause, "Upgrade forestock.", self.space.decisions.name)
                db.execute("BEGIN IMMEDIATE" if write or not found else "BEGIN")
                for statement in () if _version(db) else SCHEMA:
                    db.execute(statement)
                yield db
                db.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            remedy = "Check the free space and the permissions, or put back a copy of it."
            raise InputError(f"The decisions cannot be used: {error}.", remedy, self.space.decisions.name) from None

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._open() as db:
            return db.execute(query, values).fetchall()

    def latest(self) -> int:
        """The number of the last event. A page carries it, so that a change can be held against what was shown."""
        return int(self._rows("SELECT coalesce(max(id), 0) FROM events")[0][0])

    def revision(self, run: int) -> int:
        """The last event that bears on this run's orders: an override, or a decision on an earlier run's."""
        return int(self._rows("SELECT coalesce(max(id), 0) FROM events WHERE run IS NULL OR run < ?", run)[0][0])

    def history(self, run: int, most: int) -> list[tuple[str, str, str, int]]:
        """When, who, what and how many lines, the latest first."""
        return self._rows(
            "SELECT at, name, action, count FROM events WHERE run = ? ORDER BY id DESC LIMIT ?", run, most
        )

    def overrides(self, since: date, event: int = 2**62) -> list[Override]:
        """Those in force, now or after an event, that end on or after a day; oldest first."""
        query = f"{_OVERRIDES} WHERE event <= ? AND (undone IS NULL OR undone > ?) AND end >= ? ORDER BY o.id"
        return [_override(row) for row in self._rows(query, event, event, since.isoformat())]

    def override_page(self, skip: int, most: int) -> tuple[list[Override], int]:
        """The undone too, the latest first; and how many there are."""
        rows = self._rows(f"{_OVERRIDES} ORDER BY o.id DESC LIMIT ? OFFSET ?", most, skip)
        return [_override(row) for row in rows], self._rows("SELECT count(*) FROM overrides")[0][0]

    def override(self, override: Override, seen: int) -> None:
        override.check()
        with self._open(write=True) as db:
            rival = db.execute(
                """SELECT name FROM overrides WHERE event > ? AND undone IS NULL AND scope = ?
                AND start <= ? AND end >= ?""",
                (seen, _text(override.scope), override.end.isoformat(), override.start.isoformat()),
            ).fetchone()
            if rival:
                cause = f"{rival[0]} overrode the same forecast while this page was open."
                raise Conflict(cause, "Yours is not saved. Look at theirs, and enter yours again if it still applies.")
            _add(db, [override], override.name, from_settings=False)

    def take_in(self, overrides: Sequence[Override], name: str, from_settings: bool = False) -> int:
        """A file's rows, less those that are there already. Returns how many were new.

        The file that the settings name is read at every run: a row that has left it is undone, and one that was undone
        in the app stays so.
        """
        with self._open(write=True) as db:
            if from_settings:
                known = [_override(row) for row in db.execute(f"{_OVERRIDES} WHERE from_settings")]
                wanted = set(overrides)
                if gone := [one.id for one in known if one not in wanted]:
                    event = _event(db, name, "undo", None, len(gone))
                    query = "UPDATE overrides SET undone = coalesce(undone, ?), from_settings = 0 WHERE id = ?"
                    db.executemany(query, [(event, number) for number in gone])
            query = f"{_OVERRIDES} WHERE undone IS NULL OR (from_settings AND ?)"
            there = {_override(row) for row in db.execute(query, (from_settings,))}
            if new := [one for one in dict.fromkeys(overrides) if one not in there]:
                _add(db, new, name, from_settings)
            return len(new)

    def undo(self, number: int, name: str) -> None:
        with self._open(write=True) as db:
            if not (row := db.execute(f"{_OVERRIDES} WHERE o.id = ?", (number,)).fetchone()):
                raise InputError("There is no such override.", "Reload the page.")
            if other := _override(row).undone_by:
                raise Conflict(f"{other} has undone this override already.", "Nothing was changed.")
            db.execute("UPDATE overrides SET undone = ? WHERE id = ?", (_event(db, name, "undo", None, 1), number))

    def lines(self, run: int, after: int = 0) -> pl.DataFrame:
        """The latest word on each of a run's order lines that was decided after an event."""
        query = f"SELECT {', '.join(LINE)} FROM lines WHERE run = ? AND event > ? ORDER BY event"
        frame = pl.DataFrame(self._rows(query, run, after), LINE, orient="row")
        return frame.unique("series", keep="last", maintain_order=True)

    def approved(self, before: int, due: str) -> pl.DataFrame:
        """The lines of the runs before one that stand approved and are due from a date on."""
        query = f"SELECT {', '.join(LINE)} FROM lines WHERE run < ? AND due >= ? ORDER BY run, event"
        frame = pl.DataFrame(self._rows(query, before, due), LINE, orient="row")
        frame = frame.unique(["run", "series"], keep="last", maintain_order=True)
        return frame.filter(pl.col("quantity") > 0, state="approved")

    def line_history(self, run: int, series: int) -> list[tuple[str, str, str, float]]:
        """When, who, the state and the quantity, the latest first."""
        query = """SELECT at, name, state, quantity FROM events e CROSS JOIN lines l
            ON l.run = e.run AND l.event = e.id AND l.series = ? WHERE e.run = ? ORDER BY e.id DESC"""
        return self._rows(query, series, run)

    def decide(self, run: int, lines: pl.DataFrame, action: str, name: str, seen: int) -> None:
        """All of these lines or none. They have the columns of LINE from `series` on."""
        with self._open(write=True) as db:
            query = """SELECT series, name, state, quantity FROM lines l JOIN events e ON e.id = l.event
                WHERE l.run = ? AND event > ? ORDER BY event DESC"""
            ours = dict(lines.select("series", "labels").iter_rows())
            for series, other, state, quantity in db.execute(query, (run, seen)):
                if series in ours:
                    line = " / ".join(json.loads(ours[series]).values())
                    cause = f'{other} changed "{line}" while this page was open: it is now {quantity:,.10g}, {state}.'
                    raise Conflict(cause, "Nothing of yours was saved. Check the lines, and try again.")
            event = _event(db, name, action, run, len(lines))
            rows = lines.with_columns(run=run, event=event).select(LINE.names()).iter_rows()
            db.executemany(f"INSERT INTO lines VALUES ({', '.join('?' * len(LINE))})", rows)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _event(db: sqlite3.Connection, name: str, action: str, run: int | None, count: int) -> int:
    query = "INSERT INTO events (at, name, action, run, count) VALUES (?, ?, ?, ?, ?)"
    return db.execute(query, (now(), name, action, run, count)).lastrowid or 0


def _text(scope: dict[str, str]) -> str:
    """Its columns are in the order of the run's, so one scope has one text."""
    return json.dumps(scope, ensure_ascii=False)


def _add(db: sqlite3.Connection, overrides: Sequence[Override], name: str, from_settings: bool) -> None:
    event = _event(db, name, "override", None, len(overrides))
    rows = [
        (
            event,
            _text(o.scope),
            o.start.isoformat(),
            o.end.isoformat(),
            o.kind,
            o.amount,
            o.reason,
            o.name,
            from_settings,
        )
        for o in overrides
    ]
    db.executemany("INSERT INTO overrides VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", rows)


def _override(row: Any) -> Override:
    scope, start, end, *rest = row
    return Override(json.loads(scope), date.fromisoformat(start), date.fromisoformat(end), *rest)
