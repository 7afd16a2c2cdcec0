"""The app's templates, with the functions and filters that they use beside those of the reports."""

from datetime import datetime
from typing import Any, SupportsInt
from urllib.parse import urlencode

from forestock.app.wording import controls_for, in_app_words
from forestock.language import LANGUAGES, translated
from forestock.messages import count
from forestock.views import text
from forestock.views.page import templates
from forestock.workspace.order_book import number_of
from forestock.workspace.scopes import Scope

SCOPE_PREFIX = "at."  # an address or a form gives a scope as at.store=north


def link(path: str, scope: Scope | None = None, /, **query: Any) -> str:
    """An address within the app. Empty values are left out."""
    params = {SCOPE_PREFIX + name: label for name, label in (scope or {}).items()}
    params |= {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(params)}" if params else path


def _counted(number: SupportsInt, noun: str) -> str:
    return translated(count(number, noun))


def _local_time(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M")


def _money(amount: float) -> str:
    return f"{amount:,.0f}"


def plain_number(value: float) -> str:
    """As a number field takes it: without separators or an exponent."""
    return f"{value:.6f}".rstrip("0").rstrip(".")


TEMPLATES = templates("forestock.app")
TEMPLATES.globals |= {"link": link, "languages": LANGUAGES, "counted": _counted, "controls_for": controls_for}
TEMPLATES.globals["order_number"] = number_of
TEMPLATES.filters |= {
    "signed": text.signed,
    "local": _local_time,
    "money": _money,
    "plain": plain_number,
    "translated": in_app_words,
}
