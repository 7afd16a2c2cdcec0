"""An upload's way in: how it is read, what it would change, and taking it in or back."""

from dataclasses import replace
from datetime import date
from itertools import pairwise
from typing import Any

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.fields import UPLOADS, label_of
from forestock.app.templating import link
from forestock.language import t
from forestock.messages import InputError, Text, unknown
from forestock.tables import Dialect
from forestock.tables.formats import Format, format_of
from forestock.views import charts
from forestock.workspace import Workspace, inputs, log, settings, upload_reading, uploads
from forestock.workspace.ledger import Ledger
from forestock.workspace.log import Conflict
from forestock.workspace.uploads import MERGE, SALES, Reading, Upload

ENCODINGS = ("cp1252", "gbk", "big5", "shift_jis", "cp949", "cp1250", "cp1251", "cp1254", "cp1256", "utf-16")
USUAL_KEYS = ["store", "product"]  # that other files can have before there is a run


def chosen_role(context: RequestContext) -> str:
    role = context.text("role")
    if role not in UPLOADS:
        raise unknown("kind of file", role, UPLOADS)
    return role


def upload_file(context: RequestContext) -> Response:
    """Sales always get a preview. Any other file goes straight in, if its export has been seen before."""
    space = context.state.space
    role = chosen_role(context)
    dialect = _dialect_of(space)
    upload, is_known = upload_reading.recognise(space, uploads.keep(space, role, context.take_upload()), dialect)
    if role == SALES or not is_known:
        return context.done(go=link("/start/preview", upload=upload.id))
    with context.state.lock:
        inputs.take_in(space, upload, context.author, seen=0)
    return context.done(t("{} is in.", upload.file_name))


def _dialect_of(space: Workspace) -> Dialect:
    return Dialect.of(settings.located(space, settings.read(space)))


def _sales_keys(context: RequestContext) -> list[str]:
    view = context.state.current_view()
    return list(view.run.history.keys) if view else USUAL_KEYS


def show(context: RequestContext) -> Response:
    space = context.state.space
    seen = log.latest(space)
    upload = uploads.get(space, context.integer("upload"))
    if upload.is_in:
        raise Conflict(Text("{file} is in already.", file=upload.file_name), Text("Nothing was changed."))
    error = merged = None
    try:
        if not upload.first_rows:
            upload_reading.read_upload(space, upload, upload.reading, _dialect_of(space))
        if upload.role == SALES:
            merged = inputs.preview(space, upload)
    except InputError as refusal:
        error = space.shortened_error(refusal)
    return context.page(
        "preview.html",
        view=context.state.current_view(),
        upload=upload,
        kind=label_of(upload.role),
        seen=seen,
        error=error,
        first_rows=pl.DataFrame(upload.first_rows, dict.fromkeys(upload.first_rows, pl.String)),
        roles=upload_reading.roles_for(upload.role, _sales_keys(context)),
        encodings=ENCODINGS if format_of(space.folder / upload.path) is Format.TEXT else (),
        is_workbook=format_of(space.folder / upload.path) is Format.WORKBOOK,
        has_sales=inputs.has_sales(space, settings.read(space)),
        effect=_describe_effect(space, merged) if merged else None,
    )


def _describe_effect(space: Workspace, merged: Ledger) -> dict[str, Any]:
    before, after = merged.totals_before, merged.totals
    traces = [charts.line(t("With this file"), after["day"], after["total"], charts.BLUE)]
    if before["day"]:
        traces.append(charts.line(t("So far"), before["day"], before["total"], charts.GREY))
    headers = merged.headers
    return merged.change | {
        "dates_before": len(before["day"]),
        "dates": len(after["day"]),
        "units_before": sum(before["total"]),
        "units": sum(after["total"]),
        "gap": _gap_before(merged.change["first"], before["day"]),
        "ends_earlier": bool(before["day"]) and merged.change["last"] < before["day"][-1],
        "chart": charts.chart(traces, height=200, showlegend=True),
        "found": {headers.date: "date", headers.quantity: "quantity"} | dict.fromkeys(headers.keys, upload_reading.KEY),
        "notes": [space.shortened_note(note) for note in merged.notes],
    }


def _gap_before(first: str, earlier_days: list[str]) -> str | None:
    """The last day so far, if the new file begins further from it than any two dates so far lie apart."""
    days = [date.fromisoformat(day) for day in earlier_days]
    if len(days) < 2:
        return None
    longest = max(later - earlier for earlier, later in pairwise(days))
    return earlier_days[-1] if date.fromisoformat(first) - days[-1] > longest else None


def save_reading(context: RequestContext) -> Response:
    """The form has `role.N` for the Nth column."""
    space = context.state.space
    upload = uploads.get(space, context.integer("upload"))
    picked = {column: context.text(f"role.{place}") for place, column in enumerate(upload.first_rows)}
    reading = Reading(
        encoding=context.text("encoding") or None,
        sheet=context.text("sheet") or None,
        roles={column: role for column, role in picked.items() if role},
        meaning=context.text("meaning") or MERGE,
    )
    upload_reading.check_reading(upload, reading, _sales_keys(context))
    rows = upload.first_rows
    if not rows or (reading.encoding, reading.sheet) != (upload.reading.encoding, upload.reading.sheet):
        rows = upload_reading.first_rows(upload_reading.read_upload(space, upload, reading, _dialect_of(space)))
    still_there = {column: role for column, role in reading.roles.items() if column in rows}
    uploads.read_as(space, upload, replace(reading, roles=still_there), rows)
    return context.done()


def take_in(context: RequestContext) -> Response:
    space = context.state.space
    upload = _as_previewed(context, uploads.get(space, context.integer("upload")))
    with context.state.lock:
        inputs.take_in(space, upload, context.author, context.integer("seen"))
    return context.done(t("{} is in.", upload.file_name), go="/start")


def _as_previewed(context: RequestContext, upload: Upload) -> Upload:
    if not upload.first_rows:
        upload_reading.read_upload(context.state.space, upload, upload.reading, _dialect_of(context.state.space))
    if context.text("reading") != upload.reading.as_json():
        cause = Text("Someone changed how this file is read while this page was open.")
        raise Conflict(cause, Text("Nothing was changed. Reload the page."))
    return upload


def take_back(context: RequestContext) -> Response:
    space = context.state.space
    upload = uploads.get(space, context.integer("upload"))
    with context.state.lock:
        inputs.take_back(space, upload, context.author)
    return context.done(t("{} is taken back. The next run will do without it.", upload.file_name))
