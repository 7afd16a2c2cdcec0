"""The planner's web app: pages rendered on the server from a workspace, with the reports' templates and charts."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from forestock import language
from forestock.app import explore, orders, overrides, overview, replay, start
from forestock.app.desk import Desk
from forestock.app.guard import Guard
from forestock.app.visit import PAGES, NoRun, Visit
from forestock.messages import InputError
from forestock.messages.as_json import error_to_json
from forestock.workspace import Workspace, settings
from forestock.workspace.decisions import Conflict

Handler = Callable[[Visit], Response]
VIEWS: dict[str, Handler] = {
    "/": overview.show,
    "/start": start.show,
    "/progress": start.progress,
    "/explore": explore.show,
    "/explore/what-if": explore.what_if,
    "/explore/download": explore.download,
    "/overrides": overrides.show,
    "/orders": orders.show,
    "/orders/line": orders.line,
    "/orders/download": orders.download,
    "/replay": replay.show,
}
FORMS: dict[str, Handler] = {
    "/start/remove": start.remove,
    "/start/settings": start.correct,
    "/start/put-back": start.put_back,
    "/start/launch": start.launch,
    "/start/task": start.begin,
    "/overrides/add": overrides.add,
    "/overrides/undo": overrides.undo,
    "/orders/decide": orders.decide,
    "/orders/received": orders.received,
    "/replay/begin": replay.begin,
}
UPLOADS: dict[str, Handler] = {"/start/upload": start.upload, "/overrides/upload": overrides.upload}
LARGEST_FORM = 200_000
LANGUAGE = "forestock-language"


class TooLarge(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            f"It is larger than {limit / 1e6:g} MB.", "Save it as Parquet or .csv.gz, or raise --max-upload."
        )


def make_app(space: Workspace, token: str | None, max_upload: int) -> Starlette:
    desk = Desk(space, max_upload)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        for name in PAGES.list_templates(["html"]):
            PAGES.get_template(name)
        desk.warm()
        watching = asyncio.create_task(_keep_warm(desk))
        yield
        watching.cancel()
        desk.close()

    routes = [_route(path, handler, desk) for path, handler in (VIEWS | FORMS | UPLOADS).items()]
    files = [("forestock.app", "static"), ("forestock.views", "templates"), ("plotly", "package_data")]
    return Starlette(
        routes=[*routes, Mount("/static", StaticFiles(packages=[*files]))],
        middleware=[Middleware(Guard, token)],
        lifespan=lifespan,
    )


async def _keep_warm(desk: Desk) -> None:
    """So that a run which cron has made is loaded before anyone asks for it."""
    while True:
        await asyncio.sleep(5)
        await run_in_threadpool(desk.warm)


async def _body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Refused at once if it says that it is too large, and otherwise as soon as it proves to be."""
    size, stated = 0, request.headers.get("content-length", "")
    if stated.isdigit() and int(stated) > limit:
        raise TooLarge(limit)
    async for piece in request.stream():
        if (size := size + len(piece)) > limit:
            raise TooLarge(limit)
        yield piece


def _route(path: str, handler: Handler, desk: Desk) -> Route:
    async def endpoint(request: Request) -> Response:
        given = dict(request.query_params)
        with language.speaking(spoken := _language(request, desk)):
            try:
                if path in FORMS:
                    form = b"".join([piece async for piece in _body(request, LARGEST_FORM)])
                    given |= parse_qsl(form.decode(errors="replace"), keep_blank_values=True)
                if path in UPLOADS:  # the body is the file, and goes straight to the workspace under a name of ours
                    with tempfile.TemporaryDirectory(dir=desk.space.scratch) as folder:
                        with (file := Path(folder) / "upload").open("wb") as opened:
                            async for piece in _body(request, desk.max_upload):
                                opened.write(piece)
                        return await run_in_threadpool(handler, Visit(request, desk, given, file))
                response = await run_in_threadpool(handler, Visit(request, desk, given))
            except InputError as error:
                response = _refusal(Visit(request, desk, given), error)
            except ClientDisconnect:
                response = Response(status_code=400)
        if "lang" in given:
            response.set_cookie(LANGUAGE, spoken, max_age=365 * 86_400, samesite="lax")
        return response

    return Route(path, endpoint, methods=["GET" if path in VIEWS else "POST"])


def _language(request: Request, desk: Desk) -> str:
    """The visitor's choice, or the workspace's, or the browser's."""
    wishes = [request.query_params.get("lang"), request.cookies.get(LANGUAGE)]
    with suppress(InputError):
        wishes.append(None if any(wishes) else settings.read(desk.space).get("language"))
    wishes.append(request.headers.get("accept-language"))
    return next((wish[:2].lower() for wish in wishes if wish and wish[:2].lower() in language.LANGUAGES), "en")


def _refusal(visit: Visit, error: InputError) -> Response:
    status = 409 if isinstance(error, Conflict) else 413 if isinstance(error, TooLarge) else 400
    parts = error_to_json(visit.desk.space.shortened_error(error))
    if "x-fetch" in visit.request.headers or visit.request.method == "POST":
        return JSONResponse({"error": PAGES.get_template("error.html").render(error=parts)}, status)
    if isinstance(error, NoRun):
        return RedirectResponse("/start", 303)
    return visit.page("refusal.html", status, error=parts)
