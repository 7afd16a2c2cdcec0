"""The tables of the log. A new log is made as the first version was, and then brought up to date like any other."""

import sqlite3

from forestock.workspace import Workspace

VERSION = 2
FIRST = (
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY, at TEXT NOT NULL, name TEXT NOT NULL, action TEXT NOT NULL,
        run INTEGER,  -- which plans must follow it
        count INTEGER NOT NULL)""",
    """CREATE TABLE overrides (
        id INTEGER PRIMARY KEY, event INTEGER NOT NULL REFERENCES events, scope TEXT NOT NULL,
        start TEXT NOT NULL, end TEXT NOT NULL, kind TEXT NOT NULL, amount REAL NOT NULL,
        reason TEXT NOT NULL, name TEXT NOT NULL,
        from_settings INTEGER NOT NULL,  -- it came from the file that forestock.toml names
        undone INTEGER REFERENCES events)""",
    """CREATE TABLE lines (
        run INTEGER NOT NULL, event INTEGER NOT NULL REFERENCES events, series INTEGER NOT NULL,
        state TEXT NOT NULL, quantity REAL NOT NULL,
        labels TEXT NOT NULL, supplier TEXT, ordered TEXT NOT NULL, due TEXT NOT NULL,
        PRIMARY KEY (run, event, series)) WITHOUT ROWID""",
)
SECOND = (
    "ALTER TABLE events ADD COLUMN subject TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE events ADD COLUMN undone_in INTEGER REFERENCES events",
    """CREATE TABLE uploads (
        id INTEGER PRIMARY KEY, role TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL,
        reading TEXT NOT NULL, first_rows TEXT NOT NULL, replaced TEXT NOT NULL,  -- JSON
        event INTEGER REFERENCES events,  -- that took it in
        undone INTEGER REFERENCES events)""",
    "CREATE TABLE runs_taken_back (run INTEGER PRIMARY KEY, event INTEGER NOT NULL REFERENCES events)",
)


def bring_up_to_date(db: sqlite3.Connection, version: int, space: Workspace) -> None:
    """From this version, which is 0 for an empty file. The caller commits."""
    if version < 1:
        for statement in FIRST:
            db.execute(statement)
    if version < 2:
        for statement in SECOND:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {VERSION}")
