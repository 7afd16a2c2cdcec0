"""The Start page's settings: shown as fields, and saved one by one as they are typed."""

from dataclasses import dataclass
from typing import Any

from forestock.app.context import RequestContext
from forestock.app.fields import CHOICES, FIELDS, label_of
from forestock.app.typed import typed_setting
from forestock.app.wording import help_for
from forestock.language import word
from forestock.options import sources
from forestock.workspace import settings


@dataclass(frozen=True)
class Field:
    """One setting as the form shows it."""

    name: str
    label: str
    help: str
    value: str
    choices: dict[str, str]  # if it is a menu, the label of each value


@dataclass(frozen=True)
class Clash:
    """A setting that someone else changed since the form showed it."""

    name: str
    label: str
    theirs: str
    mine: str


def field_of(name: str, setting: object) -> Field:
    typed = _as_typed(setting)
    offered = [*CHOICES[name], *filter(None, [typed])] if name in CHOICES else []  # the file may have another value
    return Field(name, label_of(name), help_for(name), typed, {value: _label_choice(value) for value in offered})


def _label_choice(value: str) -> str:
    """A translated choice keeps its value beside it, since that is what an error's remedy names."""
    return value if word(value) == value else f"{word(value)} ({value})"


def _as_typed(setting: object) -> str:
    """A setting's value as it stands in its field."""
    return str(setting).lower() if isinstance(setting, bool) else ",".join(map(str, sources(setting))).strip()


def save(context: RequestContext) -> tuple[dict[str, str], list[Clash]]:
    """Writes the fields that differ from their `was.NAME`. Returns what the form is to hold now, and any clashes."""
    space = context.state.space
    fields: dict[str, str] = {}
    changes: dict[str, Any] = {}
    clashes = []
    with context.state.lock:
        written = settings.read(space)
        for name in filter(context.params.__contains__, FIELDS):
            typed, was = context.text(name), context.text(f"was.{name}")
            if typed == was:
                continue
            value = typed_setting(name, typed)
            mine, theirs = _as_typed(value), _as_typed(written.get(name))
            if theirs not in (was, mine):
                clashes.append(Clash(name, label_of(name), theirs, typed))
            elif theirs != mine:
                changes[name] = value
            fields[name] = fields[f"was.{name}"] = mine if name in changes else theirs
        if changes:
            settings.change(space, changes)
    return fields, clashes
