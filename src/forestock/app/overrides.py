"""Overrides: enter them at any level or as a file, undo them, and see whether they helped."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.templating import link
from forestock.app.typed import typed_number
from forestock.language import t
from forestock.messages import InputError, Text, count
from forestock.tables import Dialect
from forestock.workspace import override_book, override_clashes
from forestock.workspace.override_file import read_overrides
from forestock.workspace.overrides import Override, apply_overrides, is_over, steps_between
from forestock.workspace.review import value_added

FILES_LISTED = 8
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
    paging = context.paging(override_book.count_all(view.space), OVERRIDES_ON_A_PAGE)
    overrides = override_book.page_of(view.space, paging.skip, paging.size)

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
        files=override_book.files_in_force(view.space, FILES_LISTED),
    )


def add_override(context: RequestContext) -> Response:
    run = context.view.run
    scope = context.scope
    amount = context.text("amount")
    override = Override(
        scope=scope,
        start=context.day("start"),
        end=context.day("end"),
        kind=context.text("kind"),
        amount=typed_number(amount.rstrip("%％ ") if context.text("kind") == "percent" else amount),
        reason=context.text("reason"),
        name=context.planner,
    )
    override.check()
    run.index.check_scope(scope)
    if is_over(override, run.index):
        raise InputError(Text("Those days are past."), Text("Choose days from {day} on.", day=run.first_day))
    override_clashes.add(context.state.space, override, run.index, context.text("answer"), context.integer("told", 0))
    context.state.preload()
    series = count(len(run.index.members(scope)), "series")
    return context.done(t("The override is saved, and spread over {}.", series))


def undo_override(context: RequestContext) -> Response:
    override_book.undo(context.state.space, context.integer("override"), context.planner)
    context.state.preload()
    return context.done(t("The override is undone."))


def upload_overrides(context: RequestContext) -> Response:
    """The file waits in the scratch folder, under a name that its content gives it, until its preview is saved."""
    file = context.take_upload()
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()[:20]
    folder = _waiting_folder(context) / digest
    folder.mkdir(parents=True, exist_ok=True)
    _read(context, file.replace(folder / file.name), context.planner)
    return context.done(go=link("/overrides/preview", file=f"{digest}/{file.name}"))


def _waiting_folder(context: RequestContext) -> Path:
    return context.state.space.scratch / "overrides"


def _waiting_file(context: RequestContext) -> Path:
    folder = _waiting_folder(context)
    files = {path.relative_to(folder).as_posix(): path for path in folder.glob("*/*")}
    if file := files.get(context.params.get("file", "")):
        return file
    raise InputError(Text("There is no such upload."), Text("Upload the file again."))


def _read(context: RequestContext, file: Path, name: str) -> list[Override]:
    run = context.view.run
    try:
        return read_overrides(file, Dialect.of(run.settings).for_other_tables(), run.index, name)
    except InputError as error:  # named without the scratch folder that it lies in
        raise InputError(error.cause, error.remedy, file.name, error.row) from None


def show_preview(context: RequestContext) -> Response:
    view = context.view
    index = view.run.index
    file = _waiting_file(context)
    verdicts = override_clashes.judge(_read(context, file, "-"), override_book.in_force(view.space, date.min), index)
    saved = [verdict for verdict in verdicts if not verdict.is_repeat]
    in_place_of = {one.replaces[0].id: one.override for one in saved if one.replaces}
    replaced = {old.id for one in saved for old in one.replaces}
    after = [in_place_of.get(old.id, old) for old in view.overrides if old.id in in_place_of or old.id not in replaced]
    after += [one.override for one in saved if not one.replaces]
    mean = apply_overrides(view.run.demand.mean, after, index)

    paging = context.paging(len(verdicts), OVERRIDES_ON_A_PAGE)
    doubtful_first = sorted(verdicts, key=lambda one: (not one.replaces, not one.overlaps, one.is_repeat))
    rows = []
    for verdict in doubtful_first[paging.skip : paging.skip + paging.size]:
        override = verdict.override
        members = index.members(override.scope)
        steps = steps_between(index.panel, override.start, override.end)
        before_and_after = [view.run.sum(matrix, members)[steps].sum() for matrix in (view.mean, mean)]
        rows.append((verdict, len(members), *before_and_after))
    return context.page(
        "override_preview.html",
        view=view,
        file=file.name,
        rows=rows,
        paging=paging,
        new=len(saved) - len(in_place_of),
        corrections=len(in_place_of),
        repeats=len(verdicts) - len(saved),
        stacked=sum(bool(one.overlaps) for one in saved),
        before=float(view.mean.sum(dtype=float)),
        after=float(mean.sum(dtype=float)),
        describe=override_clashes.describe,
    )


def save_file(context: RequestContext) -> Response:
    file = _waiting_file(context)
    context.check_same_run()
    overrides = _read(context, file, context.planner)
    if context.account:  # a file cannot sign for someone else
        overrides = [replace(override, name=context.account.name) for override in overrides]
    index = context.view.run.index
    new = override_clashes.add_file(
        context.state.space, overrides, index, context.planner, file.name, context.integer("seen")
    )
    context.state.preload()
    said = t("{} of the file's {} overrides are new, and saved.", f"{new:,}", f"{len(overrides):,}")
    return context.done(said, go="/overrides")


def undo_file(context: RequestContext) -> Response:
    undone = override_book.undo_file(context.state.space, context.integer("event"), context.planner)
    context.state.preload()
    return context.done(t("{} undone.", count(undone, "override")))
