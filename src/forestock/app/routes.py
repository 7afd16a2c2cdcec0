"""Which function answers each address, and what all requests share: the login, the language, the body, and refusals."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from forestock import language
from forestock.app import (
    explore,
    login,
    order_decisions,
    orders,
    overrides,
    overview,
    purchases,
    replay,
    start,
    uploads,
)
from forestock.app.attempts import TooManyAttempts
from forestock.app.context import Forbidden, NoRun, RequestContext
from forestock.app.login import NotLoggedIn
from forestock.app.state import AppState
from forestock.app.templating import link
from forestock.app.wording import name_flag
from forestock.messages import InputError, Text
from forestock.workspace import accounts, settings
from forestock.workspace.accounts import APPROVER, PLANNER, VIEWER, Account
from forestock.workspace.log import Conflict, Question

Handler = Callable[[RequestContext], Response]
VIEWS: dict[str, Handler] = {
    "/": overview.show,
    "/login": login.show,
    "/start": start.show,
    "/start/preview": uploads.show,
    "/progress": start.show_progress,
    "/explore": explore.show,
    "/explore/what-if": explore.show_what_if,
    "/explore/download": explore.download_forecast,
    "/overrides": overrides.show,
    "/overrides/preview": overrides.show_preview,
    "/orders": orders.show,
    "/orders/line": orders.show_line,
    "/orders/download": orders.download_orders,
    "/purchases": purchases.show,
    "/purchases/order": purchases.show_order,
    "/purchases/download": purchases.download_order,
    "/replay": replay.show,
}
# Each with the least role that may send it. Any role may see the views.
FORMS: dict[str, tuple[Handler, str]] = {
    "/login/check": (login.log_in, VIEWER),
    "/login/end": (login.log_out, VIEWER),
    "/start/remove": (start.remove_file, PLANNER),
    "/start/reading": (uploads.save_reading, PLANNER),
    "/start/take-in": (uploads.take_in, PLANNER),
    "/start/take-back": (uploads.take_back, PLANNER),
    "/start/take-back-run": (start.take_back_run, PLANNER),
    "/start/settings": (start.save_settings, PLANNER),
    "/start/put-back": (start.undo_last_change, PLANNER),
    "/start/launch": (start.change_launch, PLANNER),
    "/start/task": (start.begin_task, PLANNER),
    "/overrides/add": (overrides.add_override, PLANNER),
    "/overrides/undo": (overrides.undo_override, PLANNER),
    "/overrides/save-file": (overrides.save_file, PLANNER),
    "/overrides/undo-file": (overrides.undo_file, PLANNER),
    "/orders/edit": (order_decisions.edit_lines, PLANNER),
    "/orders/approve": (order_decisions.approve_lines, APPROVER),
    "/orders/reopen": (order_decisions.reopen_lines, APPROVER),
    "/orders/undo": (order_decisions.undo_decision, PLANNER),
    "/purchases/send": (purchases.send, APPROVER),
    "/purchases/cancel": (purchases.cancel, APPROVER),
    "/purchases/receive": (purchases.receive, PLANNER),
    "/purchases/expect": (purchases.expect, PLANNER),
    "/purchases/match": (purchases.answer_matches, PLANNER),
    "/replay/begin": (replay.begin_replay, PLANNER),
}
UPLOADS: dict[str, tuple[Handler, str]] = {
    "/start/upload": (uploads.upload_file, PLANNER),
    "/overrides/upload": (overrides.upload_overrides, PLANNER),
}
BEFORE_LOGGING_IN = ("/login", "/login/check")
STATUSES = {NotLoggedIn: 401, Forbidden: 403, Conflict: 409, Question: 409, TooManyAttempts: 429}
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
    views = {path: (handler, VIEWER) for path, handler in VIEWS.items()}
    return [_make_route(path, handler, role, state) for path, (handler, role) in (views | FORMS | UPLOADS).items()]


def _make_route(path: str, handler: Handler, role: str, state: AppState) -> Route:
    async def endpoint(request: Request) -> Response:
        params = dict(request.query_params)
        context = RequestContext(request, state, params)
        spoken = _choose_language(request, state)
        with language.speaking(spoken, name_flag):
            try:
                if path not in BEFORE_LOGGING_IN:
                    context = replace(context, account=await run_in_threadpool(_find_account, request, state))
                    context.require(role)
                if path in FORMS:
                    params |= await _read_form(request)
                if path in UPLOADS:
                    return await _handle_upload(handler, context)
                response = await run_in_threadpool(handler, context)
            except InputError as error:
                response = _refuse(context, error)
            except ClientDisconnect:
                response = Response(status_code=400)
        if "lang" in params:
            response.set_cookie(LANGUAGE_COOKIE, spoken, max_age=SECONDS_IN_A_YEAR, samesite="lax")
        return response

    return Route(path, endpoint, methods=["GET" if path in VIEWS else "POST"])


def _find_account(request: Request, state: AppState) -> Account | None:
    if not state.needs_login():
        return None
    if account := accounts.logged_in(state.space, request.cookies.get(login.COOKIE, "")):
        return account
    raise NotLoggedIn


async def _read_form(request: Request) -> dict[str, str]:
    body = b"".join([piece async for piece in _stream_body(request, LARGEST_FORM)])
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


async def _handle_upload(handler: Handler, context: RequestContext) -> Response:
    """The body is the file. It goes straight to the workspace's disk, under a name of ours."""
    with tempfile.TemporaryDirectory(dir=context.state.space.scratch) as folder:
        upload = Path(folder) / "upload"
        with upload.open("wb") as file:
            async for piece in _stream_body(context.request, context.state.max_upload):
                file.write(piece)
        return await run_in_threadpool(handler, replace(context, upload=upload))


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
    status = 413 if isinstance(error, TooLarge) else STATUSES.get(type(error), 400)
    shown = context.state.space.shortened_error(error)
    if "x-fetch" in context.request.headers or context.request.method == "POST":
        if isinstance(error, Question):
            return JSONResponse({"error": context.fragment("question.html", question=error)}, status)
        return JSONResponse({"error": context.fragment("error.html", error=shown)}, status)
    if isinstance(error, NotLoggedIn):
        return RedirectResponse(link("/login", next=context.address_with(page=context.params.get("page"))), 303)
    if isinstance(error, NoRun):
        return RedirectResponse("/start", 303)
    return context.page("refusal.html", status, error=shown)
