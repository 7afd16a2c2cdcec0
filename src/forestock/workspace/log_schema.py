"""The tables of the log. A new log is made as the first version was, and then brought up to date like any other."""

import sqlite3

from forestock.workspace import Workspace
from forestock.workspace.tasks import now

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
# order_book.LINE says what each means.
_LINE = """ordered TEXT NOT NULL, labels TEXT NOT NULL, description TEXT, supplier TEXT,
    run INTEGER NOT NULL, series INTEGER NOT NULL, purchase_order INTEGER REFERENCES purchase_orders,
    state TEXT NOT NULL, quantity REAL NOT NULL, unit_cost REAL, on_order REAL NOT NULL DEFAULT 0,
    due TEXT NOT NULL, is_promised INTEGER NOT NULL DEFAULT 0,
    received REAL NOT NULL DEFAULT 0, received_on TEXT, stocked REAL NOT NULL DEFAULT 0,
    is_assumed INTEGER NOT NULL DEFAULT 0, listing TEXT, reference TEXT, apart TEXT NOT NULL DEFAULT '',
    event INTEGER NOT NULL REFERENCES events, changed INTEGER NOT NULL REFERENCES events"""
SUM_UP = """UPDATE purchase_orders SET (lines, value, due, is_sent, state) = (
    SELECT count(*), sum(unit_cost * iif(state = 'cancelled', received, quantity)), max(due),
        total(state NOT IN ('approved', 'cancelled')) > 0,
        CASE WHEN total(state IN ('approved', 'sent', 'partly received')) = 0
                THEN iif(total(received) > 0, 'received', 'cancelled')
            WHEN total(received) > 0 THEN 'partly received'
            WHEN total(state = 'approved') > 0 THEN 'approved'
            ELSE 'sent' END
    FROM order_lines WHERE purchase_order = purchase_orders.id)"""
SECOND = (
    "ALTER TABLE events ADD COLUMN subject TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE events ADD COLUMN undone_in INTEGER REFERENCES events",
    """CREATE TABLE uploads (
        id INTEGER PRIMARY KEY, role TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL,
        reading TEXT NOT NULL, first_rows TEXT NOT NULL, replaced TEXT NOT NULL,  -- JSON
        event INTEGER REFERENCES events,  -- that took it in
        undone INTEGER REFERENCES events)""",
    "CREATE TABLE runs_taken_back (run INTEGER PRIMARY KEY, event INTEGER NOT NULL REFERENCES events)",
    # The first version applied an override to the whole of every period that it touched.
    "ALTER TABLE overrides ADD COLUMN whole_periods INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE overrides ADD COLUMN replaced_by INTEGER REFERENCES overrides",
    "ALTER TABLE overrides ADD COLUMN place INTEGER",  # in the order of applying
    "UPDATE overrides SET place = id",
    "CREATE INDEX overrides_replaced ON overrides (replaced_by)",
    # Its columns from `state` on are summed up from its lines.
    """CREATE TABLE purchase_orders (
        id INTEGER PRIMARY KEY, event INTEGER NOT NULL REFERENCES events, supplier TEXT, ordered TEXT NOT NULL,
        state TEXT, is_sent INTEGER, lines INTEGER, value REAL, due TEXT)""",
    f"CREATE TABLE order_lines (id INTEGER PRIMARY KEY, {_LINE})",
    "CREATE INDEX lines_of_order ON order_lines (purchase_order)",
    "CREATE INDEX lines_of_day ON order_lines (ordered, changed)",
    "CREATE INDEX lines_of_event ON order_lines (changed)",
    f"CREATE TABLE earlier_lines (id INTEGER NOT NULL, {_LINE}, until INTEGER NOT NULL REFERENCES events)",
    "CREATE INDEX earlier_of_line ON earlier_lines (id)",
    "CREATE INDEX earlier_of_event ON earlier_lines (until)",
    "CREATE INDEX earlier_of_order ON earlier_lines (purchase_order, changed, until)",
    "CREATE TABLE accounts (name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, password_hash TEXT NOT NULL)",
    "CREATE TABLE logins (token_hash TEXT PRIMARY KEY, name TEXT NOT NULL COLLATE NOCASE, expires REAL NOT NULL)",
)


def bring_up_to_date(db: sqlite3.Connection, version: int, space: Workspace) -> None:
    """From this version, which is 0 for an empty file. The caller commits."""
    if version < 1:
        for statement in FIRST:
            db.execute(statement)
    if version < 2:
        for statement in SECOND:
            db.execute(statement)
        _number_the_first_versions_orders(db, space)
    db.execute(f"PRAGMA user_version = {VERSION}")


def _number_the_first_versions_orders(db: sqlite3.Connection, space: Workspace) -> None:
    """It had a row for each change to a series of a run. The edits of an earlier run stayed behind with that run."""
    current = max((int(path.name) for path in space.runs.glob("*") if path.name.isdigit()), default=0)
    db.execute(
        """INSERT INTO purchase_orders (event, supplier, ordered)
        SELECT min(event), supplier, ordered FROM lines WHERE state != 'edited' AND quantity > 0
        GROUP BY supplier, ordered ORDER BY min(event), supplier"""
    )
    columns = "ordered, labels, supplier, run, series, quantity, due, event"
    derived = "purchase_order, state, received, received_on, stocked, changed"
    db.execute(
        f"""CREATE TEMPORARY TABLE versions AS SELECT
            dense_rank() OVER (ORDER BY run, series) AS id, {columns},
            (SELECT id FROM purchase_orders p WHERE p.supplier IS l.supplier AND p.ordered = l.ordered
                AND l.state != 'edited' AND l.quantity > 0) AS purchase_order,
            iif(state = 'edited', 'proposed', state) AS state,
            quantity * (state = 'received') AS received,
            iif(state = 'received', substr(ordered, 1, 10), NULL) AS received_on,
            quantity * (state = 'received') AS stocked,
            event AS changed,
            lead(event) OVER (PARTITION BY run, series ORDER BY event) AS until
        FROM lines l"""
    )
    names = f"id, {columns}, {derived}"
    db.execute(f"INSERT INTO order_lines ({names}) SELECT {names} FROM versions WHERE until IS NULL")
    db.execute(
        f"INSERT INTO earlier_lines ({names}, until) SELECT {names}, until FROM versions WHERE until IS NOT NULL"
    )
    db.execute("UPDATE order_lines SET state = 'dropped' WHERE state = 'proposed' AND run < ?", (current,))
    db.execute(SUM_UP)
    # The stored plans do not say which of these lines they allow for, so they are made again.
    query = "INSERT INTO events (at, name, action, count) SELECT ?, 'forestock', 'upgraded', count(*) FROM order_lines"
    db.execute(f"{query} HAVING count(*) > 0", (now(),))
    db.execute("DROP TABLE versions")
    db.execute("DROP TABLE lines")
