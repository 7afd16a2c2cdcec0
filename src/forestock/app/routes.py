"""Which function answers each address, and what all requests share: the language, the body, and refusals."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from forestock import language
from forestock.app import explore, order_decisions, orders, overrides, overview, replay, start, uploads
from forestock.app.context import NoRun, RequestContext
from forestock.app.state import AppState
from forestock.app.templating import TEMPLATES
from forestock.app.wording import name_flag
from forestock.messages import InputError, Text
from forestock.workspace import settings
from forestock.workspace.log import Conflict

Handler = Callable[[RequestContext], Response]
VIEWS: dict[str, Handler] = {
    "/": overview.show,
    "/start": start.show,
    "/start/preview": uploads.show,
    "/progress": start.show_progress,
    "/explore": explore.show,
    "/explore/what-if": explore.show_what_if,
    "/explore/download": explore.download_forecast,
    "/overrides": overrides.show,
    "/orders": orders.show,
    "/orders/line": orders.show_line,
    "/orders/download": orders.download_orders,
    "/replay": replay.show,
}
FORMS: dict[str, Handler] = {
    "/start/remove": start.remove_file,
    "/start/reading": uploads.save_reading,
    "/start/take-in": uploads.take_in,
    "/start/take-back": uploads.take_back,
    "/start/take-back-run": start.take_back_run,
    "/start/settings": start.save_settings,
    "/start/put-back": start.undo_last_change,
    "/start/launch": start.change_launch,
    "/start/task": start.begin_task,
    "/overrides/add": overrides.add_override,
    "/overrides/undo": overrides.undo_override,
    "/orders/decide": order_decisions.decide_lines,
    "/orders/received": order_decisions.mark_received,
    "/replay/begin": replay.begin_replay,
}
UPLOADS: dict[str, Handler] = {"/start/upload": uploads.upload_file, "/overrides/upload": overrides.upload_overrides}
LARGEST_FORM = 200_000  # bytes
LANGUAGE_COOKIE = "forestock-language"
SECONDS_IN_A_YEAR = 365 * 86_400


class TooLarge(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            Text("It is larger than {megabytes:g} MB.", megabytes=limit / 1e6),
            Text("Save it as Parquet or .csv.gz, or raise --max-upload."),
        )


def make_routes(state: AppState) -> list[Route]:
    return [_make_route(path, handler, state) for path, handler in (VIEWS | FORMS | UPLOADS).items()]


def _make_route(path: str, handler: Handler, state: AppState) -> Route:
    async def endpoint(request: Request) -> Response:
        params = dict(request.query_params)
        spoken = _choose_language(request, state)
        with language.speaking(spoken, name_flag):
            try:
                if path in FORMS:
                    params |= await _read_form(request)
                if path in UPLOADS:
                    return await _handle_upload(handler, request, state, params)
                response = await run_in_threadpool(handler, RequestContext(request, state, params))
            except InputError as error:
                response = _refuse(RequestContext(request, state, params), error)
            except ClientDisconnect:
                response = Response(status_code=400)
        if "lang" in params:
            response.set_cookie(LANGUAGE_COOKIE, spoken, max_age=SECONDS_IN_A_YEAR, samesite="lax")
        return response

    return Route(path, endpoint, methods=["GET" if path in VIEWS else "POST"])


async def _read_form(request: Request) -> dict[str, str]:
    body = b"".join([piece async for piece in _stream_body(request, LARGEST_FORM)])
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


async def _handle_upload(handler: Handler, request: Request, state: AppState, params: dict[str, str]) -> Response:
    """The body is the file. It goes straight to the workspace's disk, under a name of ours."""
    with tempfile.TemporaryDirectory(dir=state.space.scratch) as folder:
        upload = Path(folder) / "upload"
        with upload.open("wb") as file:
            async for piece in _stream_body(request, state.max_upload):
                file.write(piece)
        return await run_in_threadpool(handler, RequestContext(request, state, params, upload))


async def _stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Refused at once if it says that it is too large, and otherwise as soon as it proves to be."""
    stated_size = request.headers.get("content-length", "")
    if stated_size.isdigit() and int(stated_size) > limit:
        raise TooLarge(limit)
    size = 0
    async for piece in request.stream():
        size += len(piece)
        if size > limit:
            raise TooLarge(limit)
        yield piece


def _choose_language(request: Request, state: AppState) -> str:
    """The visitor's choice, or else the workspace's, or else the browser's."""
    wishes = [request.query_params.get("lang"), request.cookies.get(LANGUAGE_COOKIE)]
    if not any(wishes):
        with suppress(InputError):  # the page will tell
            wishes.append(settings.read(state.space).get("language"))
    wishes.append(request.headers.get("accept-language"))
    codes = [wish[:2].lower() for wish in wishes if wish]
    return next((code for code in codes if code in language.LANGUAGES), "en")


def _refuse(context: RequestContext, error: InputError) -> Response:
    """A script gets a notice to put beside its form, and a visitor a whole page."""
    status = _http_status(error)
    shown = context.state.space.shortened_error(error)
    if "x-fetch" in context.request.headers or context.request.method == "POST":
        return JSONResponse({"error": TEMPLATES.get_template("error.html").render(error=shown)}, status)
    if isinstance(error, NoRun):
        return RedirectResponse("/start", 303)
    return context.page("refusal.html", status, error=shown)


def _http_status(error: InputError) -> int:
    if isinstance(error, Conflict):
        return 409
    return 413 if isinstance(error, TooLarge) else 400
