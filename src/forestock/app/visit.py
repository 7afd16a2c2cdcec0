"""One request: what it asks for, and the ways to answer it."""

import math
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from forestock.app.desk import Desk, Sheet
from forestock.language import LANGUAGES, translated
from forestock.messages import InputError, count
from forestock.views import text
from forestock.views.page import templates
from forestock.workspace.draft import is_table
from forestock.workspace.overrides import LONGEST
from forestock.workspace.scopes import Scope

AT = "at."  # starts the names under which an address or a form gives a scope


class NoRun(InputError):
    def __init__(self) -> None:
        super().__init__("There is no run yet.", "Make one on the Start page.")


def link(path: str, scope: Scope | None = None, /, **query: Any) -> str:
    given = {AT + name: label for name, label in (scope or {}).items()}
    given |= {name: value for name, value in query.items() if value not in (None, "")}
    return path + ("?" + urlencode(given) if given else "")


def _signed(value: float) -> str:
    return ("+" if value > 0 else "") + text.number(value + 0.0)


def _local(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M")


PAGES = templates("forestock.app")
PAGES.globals |= {"link": link, "languages": LANGUAGES, "counted": lambda n, noun: translated(count(int(n), noun))}
PAGES.filters |= {"signed": _signed, "local": _local, "money": lambda value: f"{value:,.0f}"}
PAGES.filters["plain"] = lambda value: f"{value:.6f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Paging:
    number: int
    size: int
    rows: int

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size


@dataclass(frozen=True)
class Visit:
    request: Request
    desk: Desk
    given: dict[str, str]  # the query and the form
    file: Path | None = None  # that came with it

    @cached_property
    def sheet(self) -> Sheet:
        if sheet := self.desk.sheet():
            return sheet
        raise NoRun

    @property
    def scope(self) -> dict[str, str]:
        return {name[len(AT) :]: label for name, label in self.given.items() if name.startswith(AT) and label}

    @property
    def name(self) -> str:
        if not 0 < len(name := self.text("name")) <= LONGEST:
            raise InputError("Every decision is recorded with a name.", "Enter yours, under the menu.")
        return name

    def text(self, name: str) -> str:
        return self.given.get(name, "").strip()

    def number(self, name: str, default: float | None = None) -> float:
        try:
            value = default if default is not None and not self.text(name) else float(self.text(name))
        except ValueError:
            value = math.nan
        if not abs(value) < 1e15:
            raise InputError(f'"{self.text(name)[:40]}" is not a number.', "Write it as 1250 or 12.5.")
        return value

    def day(self, name: str) -> date:
        try:
            return date.fromisoformat(self.text(name))
        except ValueError:
            raise InputError(f'"{self.text(name)[:40]}" is not a date.', "Write it as 2026-02-01.") from None

    def received(self) -> Path:
        """The uploaded file under its own name, less anything that a path or a glob would act on."""
        name = re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", self.text("file"))[-1]).lstrip(" ._~")[-60:]
        if self.file is None or not is_table(name):
            raise InputError("This is not a table that can be read.", "Use a CSV, Excel or Parquet file.", name)
        if not self.file.stat().st_size:
            raise InputError("The file is empty.", "Check it, or export it again.", name)
        return self.file.rename(self.file.with_name(name))

    def paging(self, rows: int, size: int = 50) -> Paging:
        return Paging(int(max(min(self.number("page", 1), -(-rows // size)), 1)), size, rows)

    def again(self, **changes: Any) -> str:
        """This page's address with some of its query changed."""
        kept = {name: value for name, value in self.request.query_params.items() if name not in ("lang", "page")}
        return link(self.request.url.path, None, **kept | changes)

    def page(self, template: str, code: int = 200, /, **content: Any) -> Response:
        return HTMLResponse(PAGES.get_template(template).render(visit=self, **content), code)

    def done(self, said: str = "", go: str = "") -> Response:
        """The answer to a form: the page shows this once it has loaded anew."""
        return JSONResponse({"said": said, "go": go})

    def download(self, name: str, write: Callable[[Path], None]) -> Response:
        with tempfile.TemporaryDirectory(dir=self.desk.space.scratch) as folder:
            write(path := Path(folder) / f"download{Path(name).suffix}")
            headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
            return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")
