"""The planner's web app: pages rendered on the server from a workspace, with the reports' templates and charts."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from forestock.app.guard import Guard
from forestock.app.routes import make_routes
from forestock.app.state import AppState
from forestock.app.templating import TEMPLATES
from forestock.workspace import Workspace

# Windows takes these from its registry, where a script may be plain text. A browser would then refuse to run it.
CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
SECONDS_BETWEEN_LOOKS = 5  # for a new run
SECONDS_BETWEEN_BACKUPS = 60


def make_app(space: Workspace, token: str | None, max_upload: int, has_accounts: bool = False) -> Starlette:
    """`max_upload` is in bytes. Without a `token` or accounts, only this machine's own browser is answered."""
    state = AppState(space, max_upload, has_accounts)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        for name in TEMPLATES.list_templates(["html"]):
            TEMPLATES.get_template(name)  # compiles it, so that no visitor waits for that
        state.preload()
        chores = [asyncio.create_task(chore(state)) for chore in (_keep_loaded, _keep_backed_up)]
        yield
        for chore in chores:
            chore.cancel()
        state.back_up()
        state.close()

    for ending, kind in CONTENT_TYPES.items():
        mimetypes.add_type(kind, ending)
    static_files = StaticFiles(
        packages=[("forestock.app", "static"), ("forestock.views", "templates"), ("plotly", "package_data")]
    )
    app = Starlette(
        routes=[*make_routes(state), Mount("/static", static_files)],
        middleware=[Middleware(Guard, token, state.needs_login)],
        lifespan=lifespan,
    )
    app.state.shared = state
    return app


async def _keep_loaded(state: AppState) -> None:
    """So that a run which cron has made is loaded before anyone asks for it."""
    while True:
        await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
        await run_in_threadpool(state.preload)


async def _keep_backed_up(state: AppState) -> None:
    while True:
        await asyncio.sleep(SECONDS_BETWEEN_BACKUPS)
        await run_in_threadpool(state.back_up)
