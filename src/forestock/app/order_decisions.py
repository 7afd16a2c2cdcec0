"""The forms of the Orders page: save edits, approve lines, open them again, and mark earlier orders as received."""

import re
from dataclasses import dataclass

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.order_lines import TABS, describe_line, line_filter
from forestock.language import t
from forestock.messages import InputError, Text, count
from forestock.workspace import lines as decided_lines
from forestock.workspace.decisions import Conflict

# For the button that was pressed, what the history calls the event.
EVENTS = {"save": "edited", "reopen": "reopened", "approve": "approved", "approve-all": "approved"}
EMPTY = -1  # the quantity of a ticked line whose field is empty, which is refused as it is recorded


@dataclass(frozen=True)
class LinesForm:
    """Lines go by the numbers of their series."""

    ticked: list[int]
    quantities: dict[int, float]
    edited: list[int]  # whose quantity is not the one that the page showed


def _read_form(context: RequestContext) -> LinesForm:
    """It has `quantity.N` and `was.N` for each line shown, and `pick.N` for those that are ticked."""
    shown = [int(found[1]) for name in context.params if (found := re.fullmatch(r"was\.(\d{1,9})", name))]
    ticked = [series for series in shown if f"pick.{series}" in context.params]
    quantities = {}
    edited = []
    for series in shown:
        if context.text(f"quantity.{series}") or series in ticked:
            quantities[series] = context.number(f"quantity.{series}", EMPTY)
            if not context.text(f"was.{series}") or quantities[series] != context.number(f"was.{series}"):
                edited.append(series)
    return LinesForm(ticked, quantities, edited)


def decide_lines(context: RequestContext) -> Response:
    """Every button saves the edits. All but "save" also act on the ticked lines, or on all under the filter."""
    view = context.view
    view.require_orders()
    planner = context.planner
    context.check_same_run()
    action = context.text("action")
    form = _read_form(context)

    is_edited = pl.col("_series").is_in(form.edited)
    is_chosen = pl.lit(False) if action == "save" else _chosen_lines(context, form)
    gets_approved = is_chosen if action in ("approve", "approve-all") else pl.lit(False)
    new_state = pl.when(gets_approved).then(pl.lit("approved")).otherwise(pl.lit("edited"))
    typed = pl.col("_series").replace_strict(form.quantities, default=pl.col("_quantity"), return_dtype=pl.Float64)
    marked = view.lines.with_columns(_is_changed=is_edited | is_chosen, _state=new_state)
    lines = marked.filter("_is_changed").with_columns(_quantity=typed)
    if lines.is_empty():
        return context.done(t("Nothing was changed."))

    # A line that someone decided after this page was shown is caught by `seen`, and the refusal names them.
    event = EVENTS.get(action, "approved")
    decided_lines.record_lines(context.state.decisions, view.run, lines, event, planner, context.integer("seen"))
    context.state.preload()

    said = _confirmation(event, len(lines.filter(_state="approved")) or len(lines))
    edited = [describe_line(view, line) for line in lines.filter(is_edited).to_dicts()]
    if breaking := [line for line in edited if line["broken_constraints"]]:
        said += " " + t("Quantities that break a constraint: {}.", len(breaking))
    return context.done(said)


def _chosen_lines(context: RequestContext, form: LinesForm) -> pl.Expr:
    view = context.view
    if context.text("action") == "approve-all":
        # It approves lines that the page did not show, so they must be the very ones that it counted.
        if view.stale or context.number("revision") != view.require_orders().revision:
            cause = Text("The orders were planned again while this page was open.")
            raise Conflict(cause, Text("Nothing was changed. Reload the page."))
        is_chosen = pl.col("_series").is_in(form.edited) | (line_filter(context) & TABS["review"])
    else:
        is_chosen = pl.col("_series").is_in(form.ticked)
    if not view.lines.select(is_chosen.any()).item():
        raise InputError(Text("No line is ticked."), Text("Tick the lines that you mean."))
    return is_chosen


def _confirmation(event: str, number: int) -> str:
    lines = count(number, "line")
    if event == "edited":
        return t("{} saved.", lines)
    if event == "reopened":
        return t("{} opened again.", lines)
    return t("{} approved.", lines)


def mark_received(context: RequestContext) -> Response:
    run = context.integer("run")
    series = context.integer("series")
    decided_lines.mark_received(context.state.decisions, run, series, context.planner, context.integer("seen"))
    return context.done(t("The order no longer counts as open."))
