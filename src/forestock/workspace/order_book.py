"""The order book: every line that a planner has touched, and the purchase orders that the approved ones belong to.

A line is for one item and one day of ordering, so it outlives the run that proposed it. Each change keeps the line as
it was, which gives its history and lets the change be undone.
"""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl

from forestock.messages import InputError, Term, Text
from forestock.workspace import log
from forestock.workspace.log import EVERY_PLAN, NO_PLAN, Conflict, Database
from forestock.workspace.log_schema import SUM_UP

PROPOSED = "proposed"  # with a planner's own quantity
APPROVED = "approved"
SENT = "sent"
PARTLY_RECEIVED = "partly received"
RECEIVED = "received"
CANCELLED = "cancelled"
DROPPED = "dropped"  # the decision that made the line was undone
OPEN = (APPROVED, SENT, PARTLY_RECEIVED)
GUESSED = "guessed"  # a row of the open-orders file was taken for the line
KNOWN = "known"

# What the history calls each change to lines.
SETTLED = "settled"  # by a run, from the open-orders file and the due dates
UNDO = "order undone"
ACTIONS = ("edited", "approved", "reopened", "sent", "received", "cancelled", "expected", "matched", SETTLED, UNDO)

LINE = pl.Schema(
    {
        "id": pl.Int64(),
        "ordered": pl.String(),  # the period of the order
        "labels": pl.String(),  # a JSON object of the keys, by which any run finds the item
        "description": pl.String(),
        "supplier": pl.String(),
        "run": pl.Int64(),  # in which it was last edited or approved
        "series": pl.Int64(),  # in that run
        "purchase_order": pl.Int64(),
        "state": pl.String(),
        "quantity": pl.Float64(),
        "unit_cost": pl.Float64(),
        "on_order": pl.Float64(),  # of its item, before it
        "due": pl.String(),
        "is_promised": pl.Int64(),  # a planner gave the due date
        "received": pl.Float64(),
        "received_on": pl.String(),  # the day of the last receipt
        "stocked": pl.Float64(),  # the units that the stock had already when that receipt was entered
        "is_assumed": pl.Int64(),  # nobody has said that it was received
        "listing": pl.String(),  # GUESSED or KNOWN, once the open-orders file has had it
        "reference": pl.String(),  # its number in that file
        "apart": pl.String(),  # the marks of rows of that file that are other orders, one to a line
        "event": pl.Int64(),  # whose outcome it is. An undo gives it back the earlier one
        "changed": pl.Int64(),  # the last event that touched it
    }
)
COLUMNS = ", ".join(LINE)
UNTOUCHED = {"is_promised": 0, "received": 0, "stocked": 0, "is_assumed": 0, "apart": ""}
PREFIX = "FS-"
AMONG = "IN (SELECT value FROM json_each(?))"


def number_of(purchase_order: int) -> str:
    return f"{PREFIX}{purchase_order:06}"


def numbers_of(purchase_orders: pl.Expr) -> pl.Expr:
    return PREFIX + purchase_orders.cast(pl.String).str.zfill(6)


def item_name(labels: str) -> str | Text:
    return " / ".join(json.loads(labels).values()) or Text("all sales")


def listed(values: Iterable[Any]) -> str:
    """The value for AMONG."""
    return json.dumps(list(values))


def lines_where(db: Database, condition: str, *values: Any, columns: Iterable[str] = LINE) -> pl.DataFrame:
    schema = {name: LINE[name] for name in columns}
    rows = db.execute(f"SELECT {', '.join(schema)} FROM order_lines WHERE {condition}", values).fetchall()
    return pl.DataFrame(rows, schema, orient="row")


def completed(lines: pl.DataFrame) -> pl.DataFrame:
    """With every column of LINE, as a new line has them."""
    lacking = {name: pl.lit(UNTOUCHED.get(name), kind) for name, kind in LINE.items() if name not in lines.columns}
    return lines.with_columns(**lacking).select(LINE.names()).cast(LINE)


def change(db: Database, lines: pl.DataFrame, name: str, action: str, run: int | None) -> int:
    """Stores lines, new ones without an id, as one event. `run` says which plans must follow it."""
    event = log.record(db, name, action, run, len(lines))
    if action == APPROVED:
        lines = _with_purchase_orders(db, lines, event)
    orders = lines["purchase_order"].drop_nulls().unique().sort()
    subject = ", ".join(map(number_of, orders[:3])) + (", …" if len(orders) > 3 else "")
    db.execute("UPDATE events SET subject = ? WHERE id = ?", (subject, event))
    _store(db, lines.with_columns(event=event, changed=event), event)
    return event


def _with_purchase_orders(db: Database, lines: pl.DataFrame, event: int) -> pl.DataFrame:
    """A line joins its supplier's order of the day, until that has been sent. A line of 0 needs none."""
    is_ordered = pl.col("quantity") > 0
    found = []
    for supplier, ordered in lines.filter(is_ordered).select("supplier", "ordered").unique().sort("supplier").rows():
        query = """SELECT max(id) FROM purchase_orders
            WHERE supplier IS ? AND ordered = ? AND state = 'approved' AND NOT is_sent"""
        (number,) = db.execute(query, (supplier, ordered)).fetchone()
        if number is None:
            query = "INSERT INTO purchase_orders (event, supplier, ordered) VALUES (?, ?, ?)"
            number = db.execute(query, (event, supplier, ordered)).lastrowid
        found.append((supplier, ordered, number))
    orders = pl.DataFrame(found, {"supplier": pl.String, "ordered": pl.String, "number": pl.Int64}, orient="row")
    lines = lines.join(orders, ["supplier", "ordered"], "left", nulls_equal=True, maintain_order="left")
    return lines.with_columns(purchase_order=pl.when(is_ordered).then("number")).drop("number")


def _store(db: Database, lines: pl.DataFrame, event: int) -> None:
    ids = listed(lines["id"].drop_nulls())
    query = f"INSERT INTO earlier_lines ({COLUMNS}, until) SELECT {COLUMNS}, ? FROM order_lines WHERE id {AMONG}"
    db.execute(query, (event, ids))
    before = db.execute("SELECT DISTINCT purchase_order FROM earlier_lines WHERE until = ?", (event,))
    orders = {*(number for (number,) in before), *lines["purchase_order"].unique()}
    query = f"INSERT OR REPLACE INTO order_lines ({COLUMNS}) VALUES ({', '.join('?' * len(LINE))})"
    db.executemany(query, lines.select(LINE.names()).iter_rows())
    db.execute(f"{SUM_UP} WHERE id {AMONG}", (listed(orders),))


def check_unchanged(db: Database, lines: pl.DataFrame, seen: int) -> None:
    """Refuses lines, as they are stored, if anyone has changed one since the event `seen`."""
    for line in lines.filter(pl.col("changed") > seen).head(1).to_dicts():
        (name,) = db.execute("SELECT name FROM events WHERE id = ?", (line["changed"],)).fetchone()
        cause = Text(
            '{name} changed "{line}" while this page was open: it is now {quantity:,.10g}, {state}.',
            name=name,
            line=item_name(line["labels"]),
            quantity=line["quantity"],
            state=Term(line["state"]),
        )
        raise Conflict(cause, Text("Nothing was changed. Reload the page."))


def find_event(db: Database, number: int) -> log.Event:
    row = db.execute(f"{log.SELECT_EVENTS} WHERE id = ?", (number,)).fetchone()
    if row is None or log.Event(*row).action not in set(ACTIONS) - {UNDO}:
        raise InputError(Text("There is no such decision."), Text("Reload the page."))
    return log.Event(*row)


def undo(db: Database, event: log.Event, name: str) -> None:
    """All of its lines or none. Later decisions on them must be undone first."""
    if event.undone:
        raise Conflict(Text("That is undone already."), Text("Nothing was changed."))
    lines = lines_where(db, "changed >= ? AND event = ?", event.id, event.id)
    if len(lines) < event.size:
        cause = Text("Some of its lines have been changed since.")
        raise Conflict(cause, Text("Undo the later decisions first, or cancel the lines."))
    _put_back(db, event, lines, name)


def undo_settling(db: Database, run: int, name: str) -> None:
    """What a run took for delivered is open again, as far as nobody has touched it since."""
    query = f"{log.SELECT_EVENTS} WHERE action = ? AND run = ? AND undone_in IS NULL"
    for event in [log.Event(*row) for row in db.execute(query, (SETTLED, run))]:
        _put_back(db, event, lines_where(db, "changed >= ? AND event = ?", event.id, event.id), name)


def _put_back(db: Database, event: log.Event, lines: pl.DataFrame, name: str) -> None:
    rows = db.execute(f"SELECT {COLUMNS} FROM earlier_lines WHERE until = ?", (event.id,)).fetchall()
    earlier = pl.DataFrame(rows, LINE, orient="row").join(lines, "id", "semi")
    plans = NO_PLAN if event.action in ("edited", "sent") else EVERY_PLAN
    undoing = log.record(db, name, UNDO, plans, len(lines), event.subject)
    made = lines.join(earlier, "id", "anti").with_columns(state=pl.lit(DROPPED), purchase_order=None, event=undoing)
    _store(db, pl.concat([earlier, made.cast(LINE)]).with_columns(changed=undoing), undoing)
    db.execute("UPDATE events SET undone_in = ? WHERE id = ?", (undoing, event.id))


def history(db: Database, most: int, skip: int = 0, purchase_order: int | None = None) -> list[log.Event]:
    """The changes to any lines, or to those of one purchase order; the latest first."""
    condition = f"action IN {ACTIONS}"
    values: list[int] = []
    if purchase_order is not None:
        condition = """id IN (SELECT changed FROM order_lines WHERE purchase_order = ?1
            UNION SELECT changed FROM earlier_lines WHERE purchase_order = ?1
            UNION SELECT until FROM earlier_lines WHERE purchase_order = ?1)"""
        values = [purchase_order]
    query = f"{log.SELECT_EVENTS} WHERE {condition} ORDER BY id DESC LIMIT {most} OFFSET {skip}"
    return [log.Event(*row) for row in db.execute(query, values)]


def count_history(db: Database) -> int:
    return int(db.execute(f"SELECT count(*) FROM events WHERE action IN {ACTIONS}").fetchone()[0])


def line_history(db: Database, ids: Iterable[int]) -> list[dict[str, Any]]:
    """What each change made of these lines, the latest first."""
    query = f"""SELECT at, name, state, quantity FROM (
            SELECT changed, state, quantity FROM order_lines WHERE id {AMONG}
            UNION ALL SELECT changed, state, quantity FROM earlier_lines WHERE id {AMONG})
        JOIN events ON id = changed ORDER BY id DESC"""
    wanted = listed(ids)
    return [
        dict(zip(("at", "name", "state", "quantity"), row, strict=True)) for row in db.execute(query, (wanted, wanted))
    ]
