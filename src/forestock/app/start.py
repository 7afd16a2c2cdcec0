"""Start: bring in the files, see what was assumed, correct it, and run."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from starlette.responses import JSONResponse, Response

from forestock.app.visit import Visit
from forestock.demand.reading.overlaps import MEANINGS
from forestock.language import t, translated
from forestock.messages import unknown
from forestock.messages.as_json import note_from_json
from forestock.options import PRESETS, Sources, sources
from forestock.stored import folders
from forestock.tables.calendar import GRAINS
from forestock.views import charts
from forestock.workspace import checking, launches, runs, settings
from forestock.workspace.decisions import Conflict
from forestock.workspace.tasks import TASKS

ROLES = ("sales", "stock", "open_orders", "shipments", "drivers", "attributes")
# No setting that names a file is here: a page cannot point the workspace at a path.
FIELDS = {
    "sales": ("date", "quantity", "keys", "every", "absent", "country", "horizon", "known"),
    "orders": ("lead_time", "review", "service_level", "holding_cost", "shortage_cost", "budget"),
    "more": (
        *(
            "encoding",
            "sheet",
            "rows",
            "decimal",
            "date_format",
            "timezone",
            "first_date",
            "overlap",
            "rename",
            "drop_undated",
        ),
        *("skip", "preset", "model", "open_status"),
        *("pack_size", "min_order", "capacity", "shelf_life", "delivery_days", "unit_cost", "supplier_minimum"),
    ),
}
CHOICES = {
    "overlap": MEANINGS,
    "every": tuple(GRAINS),
    "absent": ("zero", "unknown"),
    "preset": PRESETS,
    "decimal": (".", ","),
    "drop_undated": ("true",),
}


def show(visit: Visit) -> Response:
    desk, space = visit.desk, visit.desk.space
    check, run = desk.watch("check"), desk.watch("run")
    written, sheet = settings.read(space), desk.sheet()
    mark = settings.fingerprint(space, written)
    found: dict[str, Any] | None = checking.last_check(space, mark)
    current = bool(sheet and sheet.run.about["fingerprint"] == mark)
    if sheet and current:
        notes = [*sheet.run.notes, *(sheet.orders.notes if sheet.orders else ())]
        found = (found or {}) | {"error": None}
    elif found:
        notes = [note_from_json(note) for note in found["notes"]]
    else:
        notes = []
        if "sales" in written:
            desk.start_once("check", mark)
    total = None
    if found and "totals" in found:
        total = charts.chart([charts.line(t("Sales"), found["dates"], found["totals"], charts.INK)], 190)
    return visit.page(
        "start.html",
        sheet=sheet,
        written=written,
        version=settings.fingerprint(space, written, files=False),
        files={role: [str(file) for file in sources(written.get(role))] for role in ROLES},
        fields=FIELDS,
        choices=CHOICES,
        help={name: translated(settings.OPTIONS[name][2]) for names in FIELDS.values() for name in names},
        found=found,
        head=pl.DataFrame((found or {}).get("head")),
        total=total,
        notes=notes,
        current=current,
        checking=check(),
        running=run(),
        can_put_back=settings.can_put_back(space),
        launches=launches.planned(space),
        runs=[(number, _about(visit, number)) for number in runs.numbers(space)[:-9:-1]],
    )


def _about(visit: Visit, number: int) -> dict[str, Any]:
    with folders.reading(runs.KIND, runs.folder_of(visit.desk.space, number)) as about:
        return about | {"approved": any(row[2] == "approved" for row in visit.desk.decisions.history(number, 1000))}


def _role(visit: Visit) -> str:
    if (role := visit.text("role")) not in ROLES:
        raise unknown("kind of file", role, ROLES)
    return role


def upload(visit: Visit) -> Response:
    """Each goes in a folder of its own, so no earlier file is overwritten."""
    role, file, space = _role(visit), visit.received(), visit.desk.space
    with visit.desk.lock:
        before = sources(settings.read(space).get(role))
        number = 1 + max((int(path.name) for path in space.uploads.glob("*") if path.name.isdigit()), default=0)
        (folder := space.uploads / str(number)).mkdir(parents=True)
        name = file.rename(folder / file.name).relative_to(space.folder).as_posix()
        adds = settings.OPTIONS[role][0] is Sources and (role != "sales" or visit.text("add"))
        kept = [one for one in before if adds and Path(one).name != file.name]
        settings.change(space, {role: [*kept, name] if kept else name})
    return visit.done(t("{} is in.", file.name))


def remove(visit: Visit) -> Response:
    with visit.desk.lock:
        role, space = _role(visit), visit.desk.space
        kept = [one for one in sources(settings.read(space).get(role)) if one != visit.given.get("file")]
        settings.change(space, {role: kept or None})
    return visit.done(t("The file is no longer used. It is still on the disk."))


def correct(visit: Visit) -> Response:
    with visit.desk.lock:
        written = settings.read(space := visit.desk.space)
        if visit.text("version") != settings.fingerprint(space, written, files=False):
            raise Conflict("The settings changed while this page was open.", "Reload the page.")
        shown = {name: ",".join(map(str, sources(written.get(name)))) for names in FIELDS.values() for name in names}
        changed = {
            name: visit.text(name) or None for name in shown if visit.given.get(name, shown[name]) != shown[name]
        }
        settings.change(space, changed)
    return visit.done(t("The settings are saved."), "/start#assumed")


def put_back(visit: Visit) -> Response:
    with visit.desk.lock:
        settings.put_back(visit.desk.space)
    return visit.done(t("The last change to the files and settings is undone."))


def launch(visit: Visit) -> Response:
    index, space, product = visit.sheet.run.index, visit.desk.space, visit.text("product")[:200]
    with visit.desk.lock:
        if visit.text("drop") or not index.product:
            launches.drop_launch(space, product)
            return visit.done(t("The launch is removed."))
        launches.plan_launch(
            space, index, index.product, product, visit.day("day"), visit.text("like"), "replaces" in visit.given
        )
    return visit.done(t("The next run will forecast {}.", product))


def _task(visit: Visit) -> str:
    if (task := visit.text("task")) not in ("run", *TASKS):
        raise unknown("task", task, ["run", *TASKS])
    return task


def begin(visit: Visit) -> Response:
    settings.located(visit.desk.space, settings.read(visit.desk.space))
    visit.desk.start(_task(visit))
    return visit.done()


def progress(visit: Visit) -> Response:
    status = visit.desk.status(_task(visit))
    if status.state != "working":
        visit.desk.warm()
    return JSONResponse(asdict(status) | {"doing": translated(status.doing)})
