"""Purchase orders after their approval: sent, expected, received and cancelled, and as a supplier gets them."""

import json
from datetime import date
from typing import Any

import polars as pl

from forestock.messages import InputError, Text
from forestock.workspace import Workspace, log, order_book
from forestock.workspace.log import EVERY_PLAN, NO_PLAN, Database
from forestock.workspace.order_book import (
    AMONG,
    APPROVED,
    CANCELLED,
    OPEN,
    PARTLY_RECEIVED,
    RECEIVED,
    SENT,
    lines_where,
    listed,
)

_FIELDS = ("id", "supplier", "ordered", "due", "state", "lines", "value", "at", "name")
_SELECT = """SELECT p.id, supplier, ordered, due, state, lines, value, at, name
    FROM purchase_orders p JOIN events e ON e.id = p.event"""
IS_OPEN = pl.col("state").is_in(OPEN)
CRUMB = 1e-9  # units that rounding may leave


def find(db: Database, number: int) -> dict[str, Any]:
    row = db.execute(f"{_SELECT} WHERE p.id = ?", (number,)).fetchone()
    if row is None:
        raise InputError(Text("There is no such order."), Text("Reload the page."))
    return dict(zip(_FIELDS, row, strict=True))


def page_of(db: Database, condition: str, values: list[Any], most: int, skip: int) -> list[dict[str, Any]]:
    """The newest first."""
    rows = db.execute(f"{_SELECT} WHERE {condition} ORDER BY p.id DESC LIMIT ? OFFSET ?", (*values, most, skip))
    return [dict(zip(_FIELDS, row, strict=True)) for row in rows]


def chosen_lines(db: Database, number: int, ids: list[int] | None, seen: int) -> pl.DataFrame:
    """These lines of one order, or all. They must be as the planner saw them."""
    find(db, number)
    if ids is None:
        lines = lines_where(db, "purchase_order = ?", number)
    else:
        lines = lines_where(db, f"purchase_order = ? AND id {AMONG}", number, listed(ids))
    order_book.check_unchanged(db, lines, seen)
    return lines


def _store(db: Database, lines: pl.DataFrame, name: str, action: str, run: int | None = EVERY_PLAN) -> int:
    if lines.is_empty():
        raise InputError(Text("None of those lines is in a state that allows it."), Text("Nothing was changed."))
    order_book.change(db, lines, name, action, run)
    return len(lines)


def send(db: Database, lines: pl.DataFrame, name: str) -> int:
    """Like those below, it returns how many lines it changed."""
    return _store(db, lines.filter(state=APPROVED).with_columns(state=pl.lit(SENT)), name, "sent", NO_PLAN)


def cancel(db: Database, lines: pl.DataFrame, name: str) -> int:
    """What has been received of them stays so."""
    return _store(db, _still_open(lines).with_columns(state=pl.lit(CANCELLED)), name, "cancelled")


def expect(db: Database, lines: pl.DataFrame, day: date, name: str) -> int:
    return _store(db, _still_open(lines).with_columns(due=pl.lit(str(day)), is_promised=1), name, "expected")


def receive(db: Database, lines: pl.DataFrame, units: dict[int, float], day: date, counted: date, name: str) -> int:
    """`units` are by line, and all that is due where a line has none. The stock was `counted` at the start of a day."""
    arrived = pl.col("id").replace_strict(
        units, default=pl.col("quantity") - pl.col("received"), return_dtype=pl.Float64
    )
    lines = _still_open(lines).filter(arrived > 0)
    received = pl.col("received") + arrived
    is_whole = received >= pl.col("quantity") - CRUMB
    lines = lines.with_columns(
        received=received,
        received_on=pl.max_horizontal("received_on", pl.lit(str(day))),
        stocked=in_stock(counted) + (arrived if day < counted else 0),
        state=pl.when(is_whole).then(pl.lit(RECEIVED)).otherwise(pl.lit(PARTLY_RECEIVED)),
    )
    return _store(db, lines, name, "received")


def in_stock(counted: date) -> pl.Expr:
    """Of a line's receipts, the units that a stock from the start of this day has. The others are still on order."""
    return pl.when(pl.col("received_on") < str(counted)).then("received").otherwise("stocked")


def _still_open(lines: pl.DataFrame) -> pl.DataFrame:
    """A planner's word goes before a run's assumption that a line has come."""
    return pl.concat([lines.filter(IS_OPEN), without_assumed_receipt(lines.filter(is_assumed=1))])


def without_assumed_receipt(lines: pl.DataFrame) -> pl.DataFrame:
    unreceived = lines.with_columns(state=pl.lit(SENT), received=0, stocked=0, received_on=None, is_assumed=0)
    return unreceived.cast(order_book.LINE)


def as_table(space: Workspace, condition: str, *values: Any) -> pl.DataFrame:
    """Approved lines, laid out as an open-orders file. A cancelled line has only the units that came before that."""
    with log.transaction(space) as db:
        lines = lines_where(db, f"purchase_order IS NOT NULL AND {condition}", *values)
    table = lines.select(
        "supplier",
        pl.when(state=CANCELLED).then("received").otherwise("quantity").alias("quantity"),
        "ordered",
        "due",
        order_id=order_book.numbers_of(pl.col("purchase_order")),
        status="state",
        received="received",
        name="description",
        unit_cost="unit_cost",
    )
    table = table.drop(name for name in ("name", "unit_cost") if table[name].is_null().all())
    keys = list(json.loads(lines["labels"][0])) if len(lines) else []
    if keys:
        labels = lines["labels"].str.json_decode(pl.Struct(dict.fromkeys(keys, pl.String)))
        table = labels.struct.unnest().hstack(table.drop(keys, strict=False))
    return table.sort("supplier", "order_id", *keys)
