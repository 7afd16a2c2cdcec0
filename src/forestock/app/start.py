"""Start: bring in the files, see what was assumed, correct it, and run."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from starlette.responses import JSONResponse, Response

from forestock.app import setting_form
from forestock.app.context import RequestContext
from forestock.app.fields import FIELD_GROUPS, UPLOADS, label_of
from forestock.app.run_view import RunView
from forestock.app.state import AppState
from forestock.app.uploads import chosen_role
from forestock.language import t, word
from forestock.messages import InputError, Note, unknown
from forestock.messages.as_json import error_from_json, note_from_json
from forestock.options import sources
from forestock.stored import folders
from forestock.views import charts
from forestock.workspace import Workspace, checking, inputs, launches, log, runs, settings, uploads
from forestock.workspace.tasks import TASKS

RUNS_LISTED = 8
UPLOADS_LISTED = 6
LONGEST_PRODUCT = 200  # characters


@dataclass(frozen=True)
class Findings:
    """What reading the files has shown. A check that failed has as much as it found before its error."""

    notes: list[Note] = field(default_factory=list)
    error: InputError | None = None
    first_rows: pl.DataFrame = field(default_factory=pl.DataFrame)  # of the sales, as they are written
    total_chart: charts.Chart | None = None


def show(context: RequestContext) -> Response:
    state = context.state
    space = state.space
    check_status = state.watch("check")
    run_status = state.watch("run")
    written = settings.read(space)
    view = state.current_view()
    fingerprint = inputs.fingerprint(space, written)
    has_sales = inputs.has_sales(space, written)

    findings = _read_findings(space, fingerprint)
    run_is_current = view is not None and view.run.about["fingerprint"] == fingerprint
    if view and run_is_current:
        findings = replace(findings or Findings(), notes=_notes_of(view), error=None)
    elif findings is None and has_sales:
        state.start_once("check", fingerprint)

    paging = context.paging(uploads.count_all(space), UPLOADS_LISTED)
    return context.page(
        "start.html",
        view=view,
        files={role: [str(file) for file in sources(written.get(role)) if file != launches.FILE] for role in UPLOADS},
        has_sales=has_sales,
        uploads=[
            (upload, inputs.is_in_use(upload, written)) for upload in uploads.latest(space, paging.size, paging.skip)
        ],
        paging=paging,
        upload_labels={role: label_of(role) for role in UPLOADS},
        fields={
            group: [setting_form.field_of(name, written.get(name)) for name in names]
            for group, names in FIELD_GROUPS.items()
        },
        is_checked=findings is not None,
        findings=findings or Findings(),
        run_is_current=run_is_current,
        checking=check_status(),
        running=run_status(),
        can_put_back=settings.can_put_back(space),
        launches=_describe_launches(space),
        runs=[_describe_run(state, number) for number in reversed(runs.numbers(space)[-RUNS_LISTED:])],
    )


def _read_findings(space: Workspace, fingerprint: str) -> Findings | None:
    """None until these very files and settings have been checked."""
    checked = checking.last_check(space, fingerprint)
    if not checked:
        return None
    total_chart = None
    if "totals" in checked:
        sales = charts.line(t("Sales"), checked["dates"], checked["totals"], charts.INK)
        total_chart = charts.chart([sales], height=190)
    return Findings(
        notes=[note_from_json(note) for note in checked["notes"]],
        error=error_from_json(checked["error"]) if checked["error"] else None,
        first_rows=pl.DataFrame(checked.get("head")),
        total_chart=total_chart,
    )


def _notes_of(view: RunView) -> list[Note]:
    return [*view.run.notes, *view.orders.notes] if view.orders else view.run.notes


def _describe_launches(space: Workspace) -> list[dict[str, Any]]:
    planned = launches.planned(space)
    if planned.is_empty():
        return []
    return planned.select(product=pl.first(), day="launch_date", like=launches.LIKE, replaces="predecessor").to_dicts()


def _describe_run(state: AppState, number: int) -> dict[str, Any]:
    """Its manifest, with its number and whether it has approved orders."""
    has_approvals = bool(log.select(state.space, "SELECT 1 FROM events WHERE run = ? AND action = 'approved'", number))
    with folders.reading(runs.KIND, runs.folder_of(state.space, number)) as about:
        return about | {"number": number, "has_approvals": has_approvals}


def remove_file(context: RequestContext) -> Response:
    space = context.state.space
    role = chosen_role(context)
    with context.state.lock:
        kept = [path for path in sources(settings.read(space).get(role)) if path != context.params.get("file")]
        settings.change(space, {role: kept or None})
    return context.done(t("The file is no longer used. It is still on the disk."))


def save_settings(context: RequestContext) -> Response:
    """With a `task`, that is then begun, unless a setting is not as the planner typed it."""
    fields, clashes = setting_form.save(context)
    if clashes:
        return context.done(fields=fields, clashes=context.fragment("setting_clashes.html", clashes=clashes))
    if context.text("task"):
        return begin_task(context)
    return context.done(t("The settings are saved."), go="/start#assumed", fields=fields)


def undo_last_change(context: RequestContext) -> Response:
    with context.state.lock:
        settings.put_back(context.state.space)
    return context.done(t("The last change to the files and settings is undone."))


def change_launch(context: RequestContext) -> Response:
    """Plans or corrects one or, with `drop`, removes it."""
    space = context.state.space
    index = context.view.run.index
    product = context.text("product")[:LONGEST_PRODUCT]
    with context.state.lock:
        if context.text("drop") or not index.product:
            launches.drop_launch(space, product, context.author)
            return context.done(t("The launch is removed."))
        replaces = "replaces" in context.params
        day, like = context.day("day"), context.text("like")
        launches.plan_launch(space, index, product, day, like, replaces, context.author)
    return context.done(t("The next run will forecast {}.", product))


def begin_task(context: RequestContext) -> Response:
    space = context.state.space
    inputs.require_sales(space, settings.read(space))
    context.state.start(_chosen_task(context))
    return context.done()


def take_back_run(context: RequestContext) -> Response:
    number = context.integer("run")
    runs.take_back(context.state.space, number, context.author)
    context.state.preload()
    return context.done(t("Run {} is taken back.", number))


def show_progress(context: RequestContext) -> Response:
    status = context.state.status(_chosen_task(context))
    if not status.is_working:
        context.state.preload()  # the page is about to load anew
    return JSONResponse({"state": status.state, "doing": word(status.doing), "done": status.done})


def _chosen_task(context: RequestContext) -> str:
    task = context.text("task")
    known = ["run", *TASKS]
    if task not in known:
        raise unknown("task", task, known)
    return task
