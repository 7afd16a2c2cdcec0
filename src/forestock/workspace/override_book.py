"""The stored overrides. Nothing is deleted: one that is undone or replaced keeps its row."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from forestock.messages import InputError, Text
from forestock.workspace import Workspace, log
from forestock.workspace.log import EVERY_PLAN, Conflict, Database
from forestock.workspace.overrides import Override

LAST_EVENT = 2**62  # later than any that there will be
_SELECT = """SELECT scope, start, end, kind, amount, reason, o.name, whole_periods, o.id, event, made.at, made.subject,
        from_settings, undoing.name, replaced_by
    FROM overrides o JOIN events made ON made.id = o.event LEFT JOIN events undoing ON undoing.id = o.undone"""
_FIELDS = "scope, start, end, kind, amount, reason, name, whole_periods, from_settings, place"


@dataclass(frozen=True)
class Entry:
    """An override to be stored, and those whose place it takes."""

    override: Override
    replaces: Sequence[Override] = field(default_factory=list)


def read_in_force(db: Database, since: date, event: int = LAST_EVENT) -> list[Override]:
    """Those in force, now or after an event, that end on or after a day; in the order in which they apply."""
    query = f"{_SELECT} WHERE event <= ? AND (undone IS NULL OR undone > ?) AND end >= ? ORDER BY place, o.id"
    return [_from_row(row) for row in db.execute(query, (event, event, since.isoformat()))]


def in_force(space: Workspace, since: date, event: int = LAST_EVENT) -> list[Override]:
    with log.transaction(space) as db:
        return read_in_force(db, since, event)


def from_settings(db: Database) -> list[Override]:
    """Those that the settings' file gave and still has, even if a planner has undone them."""
    return [_from_row(row) for row in db.execute(f"{_SELECT} WHERE from_settings")]


def count_all(space: Workspace) -> int:
    """With those that are undone or over."""
    return int(log.select(space, "SELECT count(*) FROM overrides")[0][0])


def page_of(space: Workspace, skip: int, most: int) -> list[Override]:
    """With those that are undone or over, the latest first."""
    return [_from_row(row) for row in log.select(space, f"{_SELECT} ORDER BY o.id DESC LIMIT ? OFFSET ?", most, skip)]


def files_in_force(space: Workspace, most: int) -> list[log.Event]:
    """The latest uploaded files of which any row is not undone."""
    query = f"""{log.SELECT_EVENTS} WHERE action = 'override file'
        AND id IN (SELECT event FROM overrides WHERE undone IS NULL) ORDER BY id DESC LIMIT ?"""
    return [log.Event(*row) for row in log.select(space, query, most)]


def store(db: Database, entries: Sequence[Entry], name: str, file: str = "", is_from_settings: bool = False) -> None:
    """As one event. A replacement applies in the place of what it replaces."""
    event = log.record(db, name, "override file" if file else "override", EVERY_PLAN, len(entries), file)
    for entry in entries:
        override = entry.override
        values = (
            json.dumps(override.scope, ensure_ascii=False),
            override.start.isoformat(),
            override.end.isoformat(),
            override.kind,
            override.amount,
            override.reason,
            override.name,
            override.whole_periods,
            is_from_settings,
        )
        query = f"INSERT INTO overrides (event, {_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
        number = db.execute(query, (event, *values)).lastrowid
        query = "UPDATE overrides SET undone = ?, replaced_by = ? WHERE id = ?"
        db.executemany(query, [(event, number, old.id) for old in entry.replaces])
        query = "UPDATE overrides SET place = coalesce((SELECT place FROM overrides WHERE id = ?), id) WHERE id = ?"
        db.execute(query, (entry.replaces[0].id if entry.replaces else None, number))


def undo(space: Workspace, number: int, name: str) -> None:
    with log.transaction(space, write=True) as db:
        row = db.execute(f"{_SELECT} WHERE o.id = ?", (number,)).fetchone()
        if not row:
            raise InputError(Text("There is no such override."), Text("Reload the page."))
        if rival := _from_row(row).undone_by:
            raise Conflict(Text("{name} has undone this override already.", name=rival), Text("Nothing was changed."))
        _undo(db, [number], name)


def undo_file(space: Workspace, event: int, name: str) -> int:
    """All rows that still stand of the file that this event stored. Returns how many those were."""
    with log.transaction(space, write=True) as db:
        rows = db.execute("SELECT id FROM overrides WHERE event = ? AND undone IS NULL", (event,)).fetchall()
        if not rows:
            raise Conflict(Text("That is undone already."), Text("Nothing was changed."))
        _undo(db, [number for (number,) in rows], name)
        return len(rows)


def _undo(db: Database, numbers: list[int], name: str) -> None:
    """What they replaced holds again. It comes back as a new row, so that earlier scores keep their grounds."""
    event = log.record(db, name, "undo", EVERY_PLAN, len(numbers))
    for number in numbers:
        db.execute("UPDATE overrides SET undone = ? WHERE id = ?", (event, number))
        for (old,) in db.execute("SELECT id FROM overrides WHERE replaced_by = ?", (number,)).fetchall():
            query = f"INSERT INTO overrides (event, {_FIELDS}) SELECT ?, {_FIELDS} FROM overrides WHERE id = ?"
            copy = db.execute(query, (event, old)).lastrowid
            db.execute("UPDATE overrides SET replaced_by = ? WHERE replaced_by = ?", (copy, old))
            db.execute("UPDATE overrides SET from_settings = 0 WHERE id = ?", (old,))


def withdraw_from_settings(db: Database, gone: Sequence[Override], name: str) -> None:
    """Rows that have left the settings' file are undone, and no undo of a later override brings them back."""
    event = log.record(db, name, "undo", EVERY_PLAN, len(gone))
    query = "UPDATE overrides SET undone = coalesce(undone, ?), from_settings = 0, replaced_by = NULL WHERE id = ?"
    db.executemany(query, [(event, override.id) for override in gone])


def _from_row(row: Any) -> Override:
    scope, start, end, kind, amount, reason, name, whole_periods, number, event, at, file, *rest = row
    is_from_settings, undone_by, replaced_by = rest
    return Override(
        scope=json.loads(scope),
        start=date.fromisoformat(start),
        end=date.fromisoformat(end),
        kind=kind,
        amount=amount,
        reason=reason,
        name=name,
        whole_periods=bool(whole_periods),
        id=number,
        event=event,
        at=at,
        file=file,
        is_from_settings=bool(is_from_settings),
        undone_by=undone_by,
        is_replaced=replaced_by is not None,
    )
