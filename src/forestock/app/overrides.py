"""Overrides: enter them at any level or as a file, undo them, and see whether they helped."""

from dataclasses import dataclass

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.language import t
from forestock.messages import InputError, Text, count
from forestock.tables import Dialect
from forestock.workspace.override_file import read_overrides
from forestock.workspace.overrides import Override, is_over
from forestock.workspace.review import value_added

SUGGESTED = 300  # labels of a column that a form offers while one types
OVERRIDES_ON_A_PAGE = 25


@dataclass(frozen=True)
class Row:
    """One override in the history."""

    override: Override
    series: int  # how many of this run's it applies to
    is_over: bool
    score: dict[str, float] | None  # its sums from the table of value added, once sales are in


def show(context: RequestContext) -> Response:
    view = context.view
    index = view.run.index
    decisions = context.state.decisions
    paging = context.paging(decisions.count_overrides(), OVERRIDES_ON_A_PAGE)
    overrides = decisions.override_page(paging.skip, paging.size)

    scores = view.run.table("value_added").group_by("override").agg(pl.exclude("run").sum())
    scores_on_page = scores.filter(pl.col("override").is_in([override.id for override in overrides]))
    score_of = {row["override"]: row for row in scores_on_page.to_dicts()}
    rows = [
        Row(override, len(index.members(override.scope)), is_over(override, index), score_of.get(override.id))
        for override in overrides
    ]
    return context.page(
        "overrides.html",
        view=view,
        rows=rows,
        paging=paging,
        labels={name: index[name].labels.head(SUGGESTED).to_list() for name in index.columns},
        days=view.run.form_days,
        effect=float(view.mean.sum(dtype=float) - view.run.demand.mean.sum(dtype=float)),
        added=value_added(view.run),
        helped=int((scores["money"] > 0).sum()),
        scored=len(scores),
    )


def add_override(context: RequestContext) -> Response:
    run = context.view.run
    sent = context.scope
    # In the order of the run's columns, so that two overrides of one scope are stored alike.
    scope = {name: sent[name] for name in run.index.columns if name in sent} | sent
    override = Override(
        scope=scope,
        start=context.day("start"),
        end=context.day("end"),
        kind=context.text("kind"),
        amount=context.number("amount"),
        reason=context.text("reason"),
        name=context.planner,
    )
    override.check()
    run.index.check_scope(scope)
    if is_over(override, run.index):
        raise InputError(Text("Those days are past."), Text("Choose days from {day} on.", day=run.first_day))
    context.state.decisions.override(override, context.integer("seen"))
    context.state.preload()
    series = count(len(run.index.members(scope)), "series")
    return context.done(t("The override is saved, and spread over {}.", series))


def undo_override(context: RequestContext) -> Response:
    context.state.decisions.undo(context.integer("override"), context.planner)
    context.state.preload()
    return context.done(t("The override is undone."))


def upload_overrides(context: RequestContext) -> Response:
    run = context.view.run
    file = context.take_upload()
    dialect = Dialect.of(run.settings).for_other_tables()
    try:
        overrides = read_overrides(file, dialect, run.index, context.planner)
    except InputError as error:  # named without the scratch folder that it lies in
        raise InputError(error.cause, error.remedy, file.name, error.row) from None
    new = context.state.decisions.add_overrides(overrides, context.planner)
    context.state.preload()
    return context.done(t("{} of the file's {} overrides are new, and saved.", f"{new:,}", f"{len(overrides):,}"))
