"""One request: what it asks for, and the ways to answer it."""

import math
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from forestock.app.run_view import RunView
from forestock.app.state import AppState
from forestock.app.templating import SCOPE_PREFIX, TEMPLATES, link
from forestock.app.typed import typed_number
from forestock.language import t
from forestock.messages import InputError, Term, Text
from forestock.workspace.accounts import Account
from forestock.workspace.draft import is_table
from forestock.workspace.log import Conflict
from forestock.workspace.overrides import LONGEST
from forestock.workspace.scopes import Scope

LONGEST_QUOTE = 40  # characters of a bad value that an error repeats
LONGEST_FILE_NAME = 60


class NoRun(InputError):
    def __init__(self) -> None:
        super().__init__(Text("There is no run yet."), Text("Make one on the Start page."))


class Forbidden(InputError):
    def __init__(self, role: str) -> None:
        super().__init__(Text("This needs the role {role}.", role=Term(role)), Text("Ask someone who has it."))


@dataclass(frozen=True)
class Paging:
    """One page of a long table."""

    number: int  # from 1
    size: int
    rows: int  # of the whole table

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size

    def rows_of(self, table: pl.DataFrame) -> list[dict[str, Any]]:
        return table.slice(self.skip, self.size).to_dicts()


@dataclass(frozen=True)
class RequestContext:
    request: Request
    state: AppState
    params: dict[str, str]  # the query and the form
    account: Account | None = None  # that is logged in, if the workspace has any
    upload: Path | None = None  # the file that came with it

    @cached_property
    def _any_view(self) -> RunView | None:
        return self.state.current_view()

    @property
    def view(self) -> RunView:
        """The current run, which stays the same throughout the request."""
        if view := self._any_view:
            return view
        raise NoRun

    @property
    def scope(self) -> dict[str, str]:
        filled = {name: label for name, label in self.params.items() if name.startswith(SCOPE_PREFIX) and label}
        return {name.removeprefix(SCOPE_PREFIX): label for name, label in filled.items()}

    @property
    def planner(self) -> str:
        """The name under which a decision is recorded."""
        name = self.account.name if self.account else self.text("name")
        if not 0 < len(name) <= LONGEST:
            raise InputError(Text("Every decision is recorded with a name."), Text("Enter yours, under the menu."))
        return name

    @property
    def author(self) -> str:
        """The same for a change of the inputs, for which one person alone need give no name."""
        return self.account.name if self.account else self.text("name")[:LONGEST]

    def may(self, role: str) -> bool:
        """Where there are no accounts, the one user may do everything."""
        return self.account is None or self.account.may(role)

    def require(self, role: str) -> None:
        if not self.may(role):
            raise Forbidden(role)

    def anew(self) -> RequestContext:
        """The same request, with a view that has what it has just changed."""
        return replace(self)

    def text(self, name: str) -> str:
        return self.params.get(name, "").strip()

    def number(self, name: str, default: float | None = None) -> float:
        """Without a default, an empty parameter is refused."""
        written = self.text(name)
        return default if default is not None and not written else typed_number(written)

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self.number(name, default))

    def day(self, name: str) -> date:
        written = self.text(name)
        try:
            return date.fromisoformat(written)
        except ValueError:
            cause = Text('"{value}" is not a date.', value=written[:LONGEST_QUOTE])
            raise InputError(cause, Text("Write it as 2026-02-01.")) from None

    def check_same_run(self) -> None:
        """Series are numbered anew in each run, so the page of an earlier run would mean other ones."""
        if self.number("run") != self.view.run.number:
            cause = Text("A new run has come while this page was open.")
            raise Conflict(cause, Text("Nothing was changed. Reload the page."))

    def take_upload(self) -> Path:
        """The uploaded file, under its own name as far as that is safe."""
        name = _safe_file_name(self.text("file"))
        if self.upload is None or not is_table(name):
            raise InputError(
                Text("This is not a table that can be read."), Text("Use a CSV, Excel or Parquet file."), name
            )
        if not self.upload.stat().st_size:
            raise InputError(Text("The file is empty."), Text("Check it, or export it again."), name)
        return self.upload.rename(self.upload.with_name(name))

    def paging(self, rows: int, size: int) -> Paging:
        """The page that is asked for, or the nearest that there is."""
        last = max(math.ceil(rows / size), 1)
        return Paging(min(max(self.integer("page", 1), 1), last), size, rows)

    def title(self, scope: Scope) -> str:
        """Its labels, with the product's name. Orders can be shown even when no run stands."""
        view = self._any_view
        return (view.run.index.title(scope) if view else " / ".join(scope.values())) or t("All sales")

    def address_with(self, **changes: Any) -> str:
        """This page's address with some of its query changed."""
        kept = {name: value for name, value in self.request.query_params.items() if name not in ("lang", "page")}
        return link(self.request.url.path, None, **kept | changes)

    def page(self, template: str, status_code: int = 200, /, **content: Any) -> Response:
        return HTMLResponse(self.fragment(template, **content), status_code)

    def fragment(self, template: str, /, **content: Any) -> str:
        return TEMPLATES.get_template(template).render(context=self, **content)

    def done(self, said: str = "", go: str = "", **more: Any) -> Response:
        """The answer to a form. The browser loads the page anew, or the address `go`, and then shows what is `said`.

        `clashes` is a notice to show with it. An edit's `parts` and `fields` update the page in place of loading it.
        """
        return JSONResponse({"said": said, "go": go, **more})

    def download(self, name: str, write: Callable[[Path], None]) -> Response:
        """A file for the browser to save under this name. `write` is given the path at which to make it."""
        with tempfile.TemporaryDirectory(dir=self.state.space.scratch) as folder:
            path = Path(folder) / f"download{Path(name).suffix}"
            write(path)
            headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
            return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")


def _safe_file_name(sent: str) -> str:
    """Less anything that a path or a glob would act on."""
    without_folders = re.split(r"[/\\]", sent)[-1]
    plain = re.sub(r"[^\w .()+-]", "_", without_folders).lstrip(" ._~")
    return plain[-LONGEST_FILE_NAME:]
