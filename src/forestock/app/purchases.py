"""Purchase orders: all that were ever approved, each with its lines, its history and a sheet for its supplier."""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.order_lines import NO_SUPPLIER
from forestock.app.typed import typed_number
from forestock.language import t
from forestock.messages import InputError, Text, count
from forestock.pipeline.planning import today_of, write_orders
from forestock.workspace import log, order_book, purchases, settling
from forestock.workspace.log import Conflict, Database, Question
from forestock.workspace.order_book import AMONG, OPEN, lines_where, listed

TABS = ("open", "all", "asked", "history")
ON_A_PAGE = 25
LINES_ON_A_PAGE = 100
MOST_PRINTED = 5000  # lines
EVENTS_LISTED = 20
LONGEST_SUPPLIER = 60  # characters, in a file's name


def supplier_condition(context: RequestContext) -> tuple[str, list[str | None]]:
    """For SQL, with its values."""
    wanted = context.params.get("supplier")
    return ("supplier IS ?", [None if wanted == NO_SUPPLIER else wanted]) if wanted else ("1", [])


def show(context: RequestContext) -> Response:
    planning_status = context.state.watch("orders")
    view = context.state.current_view()
    tab = context.text("tab") if context.text("tab") in TABS else "open"
    asked = view.orders.settled.filter(status="asked") if view and view.orders else settling.SETTLED.to_frame()
    condition, values = supplier_condition(context)
    if number := re.sub(r"\D", "", context.text("q"))[:15]:
        condition += f" AND p.id = {int(number)}"
    conditions = {"open": f"state IN {OPEN} AND {condition}", "all": condition}
    with log.transaction(context.state.space) as db:
        counts = {
            name: db.execute(f"SELECT count(*) FROM purchase_orders p WHERE {one}", values).fetchone()[0]
            for name, one in conditions.items()
        }
        counts |= {"asked": len(asked), "history": order_book.count_history(db)}
        paging = context.paging(counts[tab], ON_A_PAGE)
        rows: list[Any]
        if tab == "history":
            rows = order_book.history(db, paging.size, paging.skip)
        elif tab == "asked":
            rows = _describe_questions(db, asked.slice(paging.skip, paging.size))
        else:
            rows = purchases.page_of(db, conditions[tab], values, paging.size, paging.skip)
        suppliers = [name or NO_SUPPLIER for (name,) in db.execute("SELECT DISTINCT supplier FROM purchase_orders")]
    return context.page(
        "purchases.html",
        view=view,
        tab=tab,
        counts=counts,
        paging=paging,
        rows=rows,
        supplier_names=sorted(suppliers),
        status=planning_status() if view and view.stale and tab == "asked" else None,
    )


def _describe_questions(db: Database, asked: pl.DataFrame) -> list[dict[str, Any]]:
    lines = lines_where(db, f"id {AMONG}", listed(asked["id"]))
    return _with_scopes(lines.join(asked, "id", suffix="_listed"))


def _with_scopes(lines: pl.DataFrame) -> list[dict[str, Any]]:
    return [line | {"scope": json.loads(line["labels"])} for line in lines.to_dicts()]


def show_order(context: RequestContext) -> Response:
    """With `print`, all of its lines are on one page."""
    view = context.state.current_view()
    with log.transaction(context.state.space) as db:
        seen = log.last_event(db)
        order = purchases.find(db, context.integer("number"))
        paging = context.paging(order["lines"], MOST_PRINTED if context.text("print") else LINES_ON_A_PAGE)
        lines = lines_where(
            db, "purchase_order = ? ORDER BY labels, id LIMIT ? OFFSET ?", order["id"], paging.size, paging.skip
        )
        history = order_book.history(db, EVENTS_LISTED, purchase_order=order["id"])
    day = view.run.first_day if view else None
    if view and day and (order["due"] or "") < today_of(view.run.history).show(0):
        day -= timedelta(1)  # a delivery that was due before the stock was counted is most likely in it
    return context.page(
        "purchase_order.html",
        view=view,
        order=order,
        lines=_with_scopes(lines),
        paging=paging,
        history=history,
        seen=seen,
        day=day,
    )


def download_order(context: RequestContext) -> Response:
    """One order, or else every line that is still open."""
    if context.text("number"):
        number = context.integer("number")
        return download_lines(context, order_book.number_of(number), "purchase_order = ?", number)
    condition, values = supplier_condition(context)
    return download_lines(context, "open-orders", f"state IN {OPEN} AND {condition}", *values)


def download_lines(context: RequestContext, name: str, condition: str, *values: Any) -> Response:
    table = purchases.as_table(context.state.space, condition, *values)
    if table.is_empty():
        raise InputError(Text("There are no approved orders to download."), Text("Approve some lines first."))
    if supplier := re.sub(r"[^\w.-]+", "-", context.text("supplier")).strip(".-")[:LONGEST_SUPPLIER]:
        name += f"-{supplier}"
    suffix = "csv" if context.text("format") == "csv" else "xlsx"
    return context.download(f"{name}.{suffix}", lambda path: write_orders(table, path))


def _ticked(context: RequestContext) -> list[int]:
    return [int(found[1]) for name in context.params if (found := re.fullmatch(r"pick\.(\d{1,15})", name))]


def _change(context: RequestContext, change: Callable[[Database, pl.DataFrame, str], int]) -> Response:
    """Of the ticked lines of one order or, with `all`, of every line."""
    ids = None if context.text("all") else _ticked(context)
    if ids == []:
        raise InputError(Text("No line is ticked."), Text("Tick the lines that you mean."))
    with log.transaction(context.state.space, write=True) as db:
        lines = purchases.chosen_lines(db, context.integer("number"), ids, context.integer("seen"))
        changed = change(db, lines, context.planner)
    context.state.preload()
    return context.done(t("{} saved.", count(changed, "line")))


def send(context: RequestContext) -> Response:
    return _change(context, purchases.send)


def cancel(context: RequestContext) -> Response:
    return _change(context, purchases.cancel)


def expect(context: RequestContext) -> Response:
    day, first_day = context.day("day"), context.view.run.first_day
    if day < first_day:
        raise InputError(Text("Those days are past."), Text("Choose days from {day} on.", day=first_day))
    return _change(context, lambda db, lines, name: purchases.expect(db, lines, day, name))


def receive(context: RequestContext) -> Response:
    """The form has `units.N` for the lines that it shows."""
    day, counted = context.day("day"), context.view.run.first_day

    def change(db: Database, lines: pl.DataFrame, name: str) -> int:
        typed = [int(found[1]) for field in context.params if (found := re.fullmatch(r"units\.(\d{1,15})", field))]
        units = {line["id"]: _read_units(context, line) for line in lines.filter(pl.col("id").is_in(typed)).to_dicts()}
        return purchases.receive(db, lines, units, day, counted, name)

    return _change(context, change)


def _read_units(context: RequestContext, line: dict[str, Any]) -> float:
    title = " / ".join(json.loads(line["labels"]).values())
    try:
        units = typed_number(context.text(f"units.{line['id']}"))
        if units < 0:
            raise InputError(Text("A receipt cannot be negative."), Text("Undo the receipt that was wrong."))
    except InputError as error:
        raise InputError(error.cause, error.remedy, title) from None
    due = line["quantity"] - (0 if line["is_assumed"] else line["received"])
    if units > 2 * due and context.text("answer") != "sure":
        cause = Text(
            "{units:,.12g} of {line} is far more than the {due:,.12g} that are due.", units=units, line=title, due=due
        )
        raise Question(cause, Text("Yours is not saved yet."), {"sure": Text("It is right")}, 0)
    return units


def answer_matches(context: RequestContext) -> Response:
    """Whether one `line`, or else each that is in doubt, is the `same` order as its row of the open-orders file."""
    orders = context.view.require_orders()
    context.check_same_run()
    asked = orders.settled.filter(status="asked")
    if context.text("line"):
        asked = asked.filter(id=context.integer("line"), mark=context.params.get("mark", ""))
    elif context.view.stale or context.number("revision") != orders.revision:
        asked = asked.clear()
    if asked.is_empty():
        cause = Text("The orders were planned again while this page was open.")
        raise Conflict(cause, Text("Nothing was changed. Reload the page."))
    with log.transaction(context.state.space, write=True) as db:
        settling.answer(db, asked, context.text("same") == "yes", context.planner, context.integer("seen"))
    context.state.preload()
    return context.done(t("{} saved.", count(len(asked), "line")))
