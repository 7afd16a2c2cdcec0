"""The forms of the Orders page: edit quantities, approve lines, open them again, and undo a decision.

A line that someone else has changed since it was shown is left as they have it, and shown beside the planner's own.
The other lines are saved all the same.
"""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.order_lines import IS_WAITING, TABS, describe_lines, line_filter, sum_by_supplier, totals_of
from forestock.app.templating import plain_number
from forestock.app.typed import typed_number
from forestock.language import t
from forestock.messages import InputError, Text, count
from forestock.workspace import log, order_book, proposals
from forestock.workspace.accounts import APPROVER
from forestock.workspace.log import Conflict, Question
from forestock.workspace.order_book import APPROVED
from forestock.workspace.proposals import EDITED

SUSPICIOUS = 10  # times the most that a line could need, from which a quantity is asked about
CLASHES_SHOWN = 25
OF_APPROVERS = ("approved", "reopened", "sent", "cancelled")  # the decisions that only an approver may undo
SHOWN = pl.Schema(
    {"_series": pl.Int64, "_mine": pl.Float64, "_is_typed": pl.Boolean, "_is_ticked": pl.Boolean, "_seen": pl.Int64}
)
IS_RIVALLED = pl.col("_changed") > pl.col("_seen")


@dataclass(frozen=True)
class Outcome:
    saved: pl.DataFrame
    clashes: pl.DataFrame


def _read_form(context: RequestContext) -> pl.DataFrame:
    """The view's lines, with what the form says of each.

    For each line shown it has `quantity.N`, what that `was.N` when it was saved as of the event `seen.N`, and `pick.N`
    if it is ticked. The other lines are as of the page's own `seen`.
    """
    context.view.require_orders()
    context.check_same_run()
    shown = [int(found[1]) for name in context.params if (found := re.fullmatch(r"was\.(\d{1,9})", name))]
    rows = []
    for series in shown:
        typed = context.text(f"quantity.{series}")
        is_typed = typed != context.text(f"was.{series}")
        is_ticked = f"pick.{series}" in context.params
        quantity = _read_quantity(context, series, typed) if typed or is_typed or is_ticked else None
        rows.append((series, quantity, is_typed, is_ticked, context.integer(f"seen.{series}")))
    lines = context.view.lines.join(pl.DataFrame(rows, SHOWN, orient="row"), "_series", "left", maintain_order="left")
    return lines.with_columns(
        pl.col("_is_typed", "_is_ticked").fill_null(False),
        pl.col("_seen").fill_null(context.integer("seen", 0)),
        pl.col("_mine").fill_null(pl.col("_quantity")),
    )


def _read_quantity(context: RequestContext, series: int, typed: str) -> float:
    try:
        quantity = typed_number(typed) if typed else -1
        if quantity < 0:
            raise InputError(Text("An order cannot be negative or empty."), Text("Enter 0 to order nothing."))
    except InputError as error:
        raise InputError(error.cause, error.remedy, _title_of(context, series)) from None
    return quantity


def _title_of(context: RequestContext, series: int) -> str:
    view = context.view
    line = view.lines.filter(_series=series)
    if line.is_empty():
        raise InputError(Text("There is no such line."), Text("Reload the page."))
    return context.title({key: line[key].item() for key in view.run.history.keys})


def _check_size(context: RequestContext, typed: pl.DataFrame) -> None:
    """A slip of the finger, or a barcode in the wrong field, must not become an order."""
    smallest = context.view.require_orders().position.items.min_order[typed["_series"].to_numpy()]
    need = pl.max_horizontal("order", "demand_p90", pl.Series(smallest), 1)
    doubtful = typed.filter(pl.col("_mine") > SUSPICIOUS * need)
    if doubtful.is_empty() or context.text("answer") == "sure":
        return
    line = doubtful.row(0, named=True)
    cause = Text(
        "{quantity:,.12g} of {line} is far more than the {demand:,.0f} that will sell until the next delivery.",
        quantity=line["_mine"],
        line=_title_of(context, line["_series"]),
        demand=line["demand"],
    )
    raise Question(cause, Text("Yours is not saved yet."), {"sure": Text("It is right")}, context.view.seen)


def _decide(context: RequestContext, lines: pl.DataFrame, action: str, is_free: pl.Expr = IS_WAITING) -> Outcome:
    """Nobody needs to be told of a line that is already as they wanted it."""
    view = context.view
    can_be_saved = ~IS_RIVALLED & is_free
    is_as_wanted = (pl.col("_mine") == pl.col("_quantity")) & (IS_WAITING if action == EDITED else ~IS_WAITING)
    saved = lines.filter(can_be_saved)
    if len(saved):
        rows = saved.with_columns(_quantity="_mine")
        proposals.decide(view.space, view.run, view.require_orders(), rows, action, context.planner, view.seen)
    return Outcome(saved, lines.filter(~can_be_saved, ~is_as_wanted.fill_null(False)))


def edit_lines(context: RequestContext) -> Response:
    """With `more`, a line waits beside what is approved for its item already."""
    with context.state.lock:
        typed = _read_form(context).filter("_is_typed")
        _check_size(context, typed)
        outcome = _decide(context, typed, EDITED, pl.lit(True) if context.text("more") else IS_WAITING)
        after = context.anew()
        view = after.view
    rows = describe_lines(view, view.lines.filter(pl.col("_series").is_in(typed["_series"].implode())))
    fields: dict[str, str] = {}
    for row in rows:
        shown = "" if row["_quantity"] is None else plain_number(row["_quantity"])
        series = row["_series"]
        fields |= {f"quantity.{series}": shown, f"was.{series}": shown, f"seen.{series}": str(view.seen)}
    parts = after.fragment("order_parts.html", view=view, rows=rows, sums=totals_of(sum_by_supplier(view)))
    said = t("{} saved.", count(len(outcome.saved), "line"))
    return context.done(said, fields=fields, parts=parts, clashes=_show_clashes(context, outcome.clashes))


def approve_lines(context: RequestContext) -> Response:
    """The ticked lines, or `all` under the filter, with the quantities that the page has. Other edits are saved."""
    with context.state.lock:
        lines = _read_form(context)
        _check_size(context, lines.filter("_is_typed"))
        is_chosen = _all_to_review(context) if context.text("all") else pl.col("_is_ticked")
        chosen = lines.filter(is_chosen, pl.col("_series") >= 0)
        if chosen.is_empty():
            if context.text("all"):
                raise InputError(Text("Nothing is left to review."), Text("Reload the page."))
            raise InputError(Text("No line is ticked."), Text("Tick the lines that you mean."))
        edits = _decide(context, lines.filter("_is_typed", ~is_chosen), EDITED)
        approvals = _decide(context, chosen, APPROVED)
    context.state.preload()

    said = t("{} approved.", count(len(approvals.saved), "line"))
    own = approvals.saved.filter(pl.col("_mine") != pl.col("order")).select("_series", "_mine", "stock_on_arrival")
    items = context.view.require_orders().position.items
    if breaking := sum(bool(proposals.broken_constraints(items, *line)) for line in own.rows()):
        said += " " + t("Quantities that break a constraint: {}.", breaking)
    return context.done(said, clashes=_show_clashes(context, pl.concat([approvals.clashes, edits.clashes])))


def _all_to_review(context: RequestContext) -> pl.Expr:
    """It approves lines that the page did not show, so they must be the very ones that it counted."""
    view = context.view
    if view.stale or context.number("revision") != view.require_orders().revision:
        cause = Text("The orders were planned again while this page was open.")
        raise Conflict(cause, Text("Nothing was changed. Reload the page."))
    return pl.col("_is_typed") | (line_filter(context) & TABS["review"] & ~pl.col("_is_asked"))


def _show_clashes(context: RequestContext, lines: pl.DataFrame) -> str:
    if lines.is_empty():
        return ""
    space = context.state.space
    rows: list[dict[str, Any]] = [
        line | {"title": _title_of(context, line["_series"]), "rival": log.name_behind(space, line["_changed"])}
        for line in lines.head(CLASHES_SHOWN).with_columns(_is_waiting=IS_WAITING).to_dicts()
    ]
    return context.fragment("order_clashes.html", view=context.view, rows=rows, more=len(lines) - len(rows))


def reopen_lines(context: RequestContext) -> Response:
    with context.state.lock:
        view = context.view
        ticked = _read_form(context).filter("_is_ticked")
        if ticked.is_empty():
            raise InputError(Text("No line is ticked."), Text("Tick the lines that you mean."))
        free = ticked.filter(~IS_RIVALLED)
        for line in free.filter(pl.col("_state") != APPROVED).head(1).to_dicts():
            cause = Text("Only a line that is approved and not yet sent can be opened again.")
            raise InputError(cause, Text("Cancel it on its purchase order."), _title_of(context, line["_series"]))
        latest = view.todays.of(free["_series"].to_list()).filter(state=APPROVED).group_by("series").agg(pl.max("id"))
        if len(latest):
            proposals.reopen(view.space, latest["id"].to_list(), context.planner, view.seen)
    context.state.preload()
    said = t("{} opened again.", count(len(latest), "line"))
    return context.done(said, clashes=_show_clashes(context, ticked.filter(IS_RIVALLED)))


def undo_decision(context: RequestContext) -> Response:
    with log.transaction(context.state.space, write=True) as db:
        event = order_book.find_event(db, context.integer("event"))
        if event.action in OF_APPROVERS:
            context.require(APPROVER)
        order_book.undo(db, event, context.planner)
    context.state.preload()
    return context.done(t("The decision is undone."))
