"""Approved orders count as open orders, once, until they are in the stock.

Once the open-orders file lists a line, that file answers for it. Otherwise it is open up to its due date. A planner's
own word on a line goes before both.
"""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.messages import Note, Phrase, Text, count
from forestock.orders.items import OpenOrders
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.columns import listed as named
from forestock.tables.keys import match
from forestock.workspace import Workspace, log, order_book
from forestock.workspace.listed_orders import ListedOrders, comparable
from forestock.workspace.log import EVERY_PLAN, Database
from forestock.workspace.order_book import (
    AMONG,
    APPROVED,
    CANCELLED,
    GUESSED,
    KNOWN,
    OPEN,
    PARTLY_RECEIVED,
    RECEIVED,
    SENT,
    lines_where,
    listed,
)
from forestock.workspace.order_matching import match_lines, our_numbers, with_marks
from forestock.workspace.purchases import IS_OPEN, in_stock, without_assumed_receipt

# A row for each line that a plan allowed for. Its status is open, listed (in the open-orders file), asked (it was taken
# for a row of that file, in doubt), delivered (it is past due), left (that file), closed or unknown (its item).
SETTLED = pl.Schema(
    {
        "id": pl.Int64,
        "item": pl.Int64,
        "status": pl.String,
        "number": pl.String,  # this and the rest are of its row in the file
        "quantity": pl.Float64,
        "ordered": pl.String,
        "mark": pl.String,
    }
)
AUTHOR = "forestock"  # of what a run finds


def lines_in_play(db: Database, inputs: OrderInputs, file: ListedOrders, first_day: date) -> pl.DataFrame:
    """The open ones, today's, those whose receipt the stock lacks, and those that the file may still list."""
    numbers = file.rows["number"].drop_nulls().unique()
    keys = numbers.to_frame().select(comparable(pl.col("number"))).to_series()
    ours = keys.str.extract(r"^FS(\d{1,15})$").drop_nulls().cast(pl.Int64)
    condition = f"""purchase_order IS NOT NULL AND (state IN {OPEN} OR ordered = ? OR received_on >= ?
        OR purchase_order {AMONG} OR reference {AMONG})"""
    return lines_where(db, condition, inputs.today.show(0), str(first_day), listed(ours), listed(numbers))


def find_items(labels: pl.Series, items: pl.DataFrame) -> Ints:
    """For each JSON object of keys and their labels, its row among the items, or -1."""
    if not items.width:
        return np.asarray(np.where(labels.to_numpy() == "{}", 0, -1), int)
    decoded = labels.str.json_decode(pl.Struct(dict.fromkeys(items.columns, pl.String)))
    return match(decoded.struct.unnest().fill_null(""), items)


def settle(
    lines: pl.DataFrame, inputs: OrderInputs, file: ListedOrders, first_day: date, notes: list[Note]
) -> tuple[OrderInputs, pl.DataFrame]:
    """The inputs with these lines on order and today's off the budget; and what became of each line, as SETTLED."""
    today = inputs.today
    lines = lines.with_columns(
        item=pl.Series(find_items(lines["labels"], inputs.stock.labels), dtype=pl.Int64),
        placed=today.index(lines["ordered"].to_numpy().astype("M8[m]")),
        due_in=today.index(lines["due"].to_numpy().astype("M8[m]")),
        is_open=IS_OPEN,
        still_due=pl.when(IS_OPEN).then(pl.col("quantity") - pl.col("received")).otherwise(0),
        arriving=pl.col("received") - in_stock(first_day),
    )
    rows = with_marks(file.rows, today)
    matches = match_lines(lines, rows)
    lines = _with_status(lines, matches, file)

    orders = inputs.position.open
    in_file = replace(orders, quantity=orders.quantity * _shares_still_due(lines, matches, rows))
    open_orders = in_file.take(in_file.quantity > 0) + _as_open_orders(lines)
    budget = _budget_left(lines, inputs, notes)
    notes.extend(_notes_on(lines, inputs))

    their_rows = matches.sort("row").unique("id", keep="first").join(rows, "row")
    their_rows = their_rows.select("id", "number", "quantity", "mark", "ordered")
    settled = lines.select("id", "item", "status").join(their_rows, "id", "left").select(SETTLED.names())
    return replace(inputs, position=replace(inputs.position, open=open_orders, budget=budget)), settled.sort("id")


def _with_status(lines: pl.DataFrame, matches: pl.DataFrame, file: ListedOrders) -> pl.DataFrame:
    closed = file.closed.select("item", key=comparable(pl.col("number")))
    is_closed_in_file = pl.col("id").is_in(our_numbers(lines).join(closed, ["item", "key"], "semi")["id"].implode())
    was_listed = pl.col("listing").is_not_null() & file.has_file
    is_past_due = pl.col("due_in") < 0
    # Someone who enters part of a delivery, or a date that is still to come, is keeping track of the line.
    is_tracked = (pl.col("state") == PARTLY_RECEIVED) | ((pl.col("is_promised") == 1) & ~is_past_due)
    status = (
        pl.when(~pl.col("is_open") & (pl.col("is_assumed") == 0)).then(pl.lit("closed"))
        .when("is_certain").then(pl.lit("listed"))
        .when(pl.col("is_certain").is_not_null()).then(pl.lit("asked"))
        .when(~pl.col("is_open")).then(pl.lit("closed"))
        .when(~is_tracked & (was_listed | is_closed_in_file)).then(pl.lit("left"))
        .when(~is_tracked & is_past_due).then(pl.lit("delivered"))
        .when(pl.col("item") < 0).then(pl.lit("unknown"))
        .otherwise(pl.lit("open"))
    )  # fmt: skip
    certainty = matches.select("id", "is_certain").unique("id")
    return lines.join(certainty, "id", "left", maintain_order="left").with_columns(status=status)


def _shares_still_due(lines: pl.DataFrame, matches: pl.DataFrame, rows: pl.DataFrame) -> Floats:
    """Of each row of the file. It is less than all where the file has yet to hear of a receipt or a cancellation."""
    groups = matches.with_columns(group=pl.min("row").over("id"))  # lines that share their rows
    is_assumed = pl.col("is_assumed") == 1
    of_lines = groups.select("group", "id").unique().join(lines, "id").group_by("group")
    ours = of_lines.agg(
        due=pl.when(is_assumed).then("quantity").otherwise("still_due").sum(),
        has_word=(~is_assumed & ~pl.col("state").is_in([APPROVED, SENT])).any(),
    )
    capped = groups.select("group", "row").unique().join(ours.filter("has_word"), "group").join(rows, "row")
    capped = capped.select("row", share=(pl.col("due") / pl.sum("quantity").over("group")).clip(0, 1))
    shares = np.ones(len(rows))
    shares[capped["row"].to_numpy()] = capped["share"].to_numpy()
    return shares


def _as_open_orders(lines: pl.DataFrame) -> OpenOrders:
    """What is still due of the open lines, and what has come since the stock was counted."""
    promised = pl.when(pl.col("is_promised") == 1, pl.col("due_in") >= 0).then("due_in").cast(pl.Float64)
    due = lines.filter(status="open").select("item", "placed", quantity="still_due", due=promised)
    here = lines.select("item", "placed", quantity="arriving", due=pl.lit(0.0))
    found = pl.concat([due, here]).filter(pl.col("item") >= 0, pl.col("quantity") > 0)
    placed = found["placed"].clip(upper_bound=0).to_numpy()
    return OpenOrders(found["item"].to_numpy(), found["quantity"].to_numpy(), placed, found["due"].to_numpy())


def _budget_left(lines: pl.DataFrame, inputs: OrderInputs, notes: list[Note]) -> float:
    """A budget is for one day's orders, however many runs they are approved in."""
    position = inputs.position
    todays = lines.filter(pl.col("item") >= 0, placed=0)
    todays = todays.filter(~position.items.is_drawn[todays["item"].to_numpy()])  # a warehouse's shipment is no purchase
    if np.isinf(position.budget) or todays.is_empty():
        return position.budget
    units = pl.when(state=CANCELLED).then("received").otherwise("quantity")
    cost = pl.col("unit_cost").fill_null(pl.Series(position.items.unit_cost[todays["item"].to_numpy()]))
    spent = float(todays.select((units * cost.fill_nan(0)).sum()).item())
    text = Text("{spent:,.2f} of the budget is spent on orders that are approved for today.", spent=spent)
    notes.append(Note("approved", text, "--budget"))
    return max(position.budget - spent, 0)


def _notes_on(lines: pl.DataFrame, inputs: OrderInputs) -> list[Note]:
    def orders(status: str) -> Phrase:
        return count(len(lines.filter(status=status)), "approved order")

    def items(status: str) -> Phrase:
        known = lines.filter(pl.col("item") >= 0, status=status)["item"]
        return named(inputs.stock.labels, np.bincount(known, minlength=len(inputs.position.items)) > 0)

    def values(status: str) -> dict[str, Phrase]:
        return {"orders": orders(status), "items": items(status)}

    texts = {
        "open": Text("{orders} counted as open: {items}.", **values("open")),
        "listed": Text("{orders} left to the open orders, so as to count once: {items}.", **values("listed")),
        "asked": Text(
            "{orders} taken for rows of the open orders that lack their number. Confirm them in the app: {items}.",
            **values("asked"),
        ),
        "delivered": Text("{orders} due by now, and taken to be in the stock: {items}.", **values("delivered")),
        "left": Text(
            "{orders} no longer among the open orders, and taken to be in the stock: {items}.", **values("left")
        ),
        "unknown": Text("{orders} for items that these sales do not have.", orders=orders("unknown")),
    }
    flags = {"open": "", "unknown": "--keys"}
    statuses = set(lines["status"].unique())
    return [Note("approved", text, flags.get(one, "--open-orders")) for one, text in texts.items() if one in statuses]


def record_findings(space: Workspace, run: int, first_day: date, settled: pl.DataFrame, seen: int) -> None:
    """Once a run is whole, so that later runs know what has been listed and what has come."""
    found = settled.filter(pl.col("status").is_in(["listed", "asked", "delivered", "left"]))
    if found.is_empty():
        return
    with log.transaction(space, write=True) as db:
        before = lines_where(db, f"changed <= ? AND id {AMONG}", seen, listed(found["id"]))

        def with_status(*statuses: str) -> pl.DataFrame:
            return before.join(found.filter(pl.col("status").is_in(statuses)), "id", "semi")

        come = with_status("delivered", "left").with_columns(
            state=pl.lit(RECEIVED),
            received="quantity",
            stocked="quantity",
            received_on=pl.lit(str(first_day - timedelta(1))),
            is_assumed=1,
        )
        asked = with_status("asked").with_columns(listing=pl.lit(GUESSED))
        certain = with_status("listed")
        certain = pl.concat([certain.filter(is_assumed=0), without_assumed_receipt(certain.filter(is_assumed=1))])
        after = pl.concat(part.cast(order_book.LINE) for part in (come, asked, _as_known(certain, found)))
        changed = after.join(before, before.columns, "anti", nulls_equal=True)
        if len(changed):
            order_book.change(db, changed, AUTHOR, order_book.SETTLED, run)


def _as_known(lines: pl.DataFrame, settled: pl.DataFrame) -> pl.DataFrame:
    """The file has them, so their suppliers have too."""
    lines = lines.join(settled.select("id", "number"), "id")
    state = pl.col("state").replace(APPROVED, SENT)
    return lines.with_columns(listing=pl.lit(KNOWN), reference="number", state=state).drop("number")


def answer(db: Database, asked: pl.DataFrame, is_same: bool, name: str, seen: int) -> None:
    """Whether each line of these rows of SETTLED is the row of the file that it was taken for."""
    lines = lines_where(db, f"id {AMONG}", listed(asked["id"]))
    order_book.check_unchanged(db, lines, seen)
    if is_same:
        lines = _as_known(lines, asked)
    else:
        lines = lines.join(asked.select("id", "mark"), "id")
        lines = lines.with_columns(listing=None, apart=pl.col("apart") + "\n" + pl.col("mark")).drop("mark")
    order_book.change(db, lines.cast(order_book.LINE), name, "matched", EVERY_PLAN)
