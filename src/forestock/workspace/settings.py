"""forestock.toml: the inputs and settings, under the command line's option names."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import tomlkit
from tomlkit.exceptions import TOMLKitError

from forestock import language
from forestock.jobs.common import OUTPUTS
from forestock.jobs.inputs import input_files, input_paths
from forestock.messages import InputError, unknown
from forestock.options import Duration, Names, Sources, sources
from forestock.options.orders import PlanOptions, ReplayOptions
from forestock.stored.atomic import replacing
from forestock.tables.durations import of_option
from forestock.tables.encoding import narrowed
from forestock.workspace import SETTINGS, Workspace

FORMAT = 1
_OWN = {
    "sales": Annotated[Sources, "FILE", "CSV, Excel or Parquet: files, a folder or a glob"],
    "overrides": Annotated[Any, "FILE", "planners' overrides, beside those entered in the app"],
}
_NOT_SETTINGS = (*OUTPUTS, "cluster", "save", "load", "forecast")  # a run has its own outputs and model
_ALL = _OWN | PlanOptions.__annotations__ | ReplayOptions.__annotations__
OPTIONS: dict[str, tuple[Any, ...]] = {  # the type, the kind of value and the help of each
    name: get_args(hint) for name, hint in _ALL.items() if name not in _NOT_SETTINGS
}
FILES = [name for name, (_, value, _) in OPTIONS.items() if value in ("FILE", "VECTORS", "LEGS", "DIR")]


def flag(name: str) -> str:
    return name.replace("_", "-")


def _document(space: Workspace) -> tomlkit.TOMLDocument:
    if not space.settings.exists():
        return tomlkit.parse(f"format = {FORMAT}\n")
    try:
        return tomlkit.parse(space.settings.read_text("utf-8-sig"))
    except (TOMLKitError, UnicodeDecodeError) as error:
        remedy = 'Save it as UTF-8, with lines such as sales = "sales.csv". Write / in paths.'
        raise InputError(f"It is not valid TOML: {error}.", remedy, SETTINGS) from None


def read(space: Workspace) -> dict[str, Any]:
    """With Python's names for the options, and paths as they are written."""
    found = {name.replace("-", "_"): value for name, value in _document(space).unwrap().items()}
    if not isinstance(version := found.pop("format", FORMAT), int) or version > FORMAT:
        raise InputError(f"A newer forestock wrote this workspace (format {version}).", "Upgrade forestock.", SETTINGS)
    settings = {name: checked(name, value) for name, value in found.items()}
    language.check(settings.get("language"))
    return settings


def checked(name: str, value: Any) -> Any:
    """The value as its option's type. Numbers may come as text, as they do from a form."""
    if name not in OPTIONS:
        raise unknown("setting", flag(name), map(flag, OPTIONS), SETTINGS)
    kind = OPTIONS[name][0]
    if kind is Duration:
        if of_option(value, flag(name)).unit:
            return str(value)
        kind = float
    try:
        if kind in (int, float) and not isinstance(value, bool):
            number = float(value)
            if abs(number) < 1e15 and (kind is float or number.is_integer()):
                return int(number) if number.is_integer() else number
        elif kind is bool:
            return {True: True, False: False, "true": True, "false": False}[value]
        elif isinstance(value, str) or (name == "memory" and isinstance(value, int | float)):
            return value
        elif isinstance(value, list) and (name == "quantiles" or kind in (Sources, Names)):
            return [str(one) for one in value]
    except (KeyError, TypeError, ValueError):
        pass
    remedy = {int: "Give it a whole number.", float: "Give it a number.", bool: "Give it true or false."}
    raise InputError(f'"{value}" is no value for {flag(name)}.', remedy.get(kind, "Give it text in quotes."), SETTINGS)


def change(space: Workspace, changes: Mapping[str, Any]) -> None:
    """Set these, or remove those that are None. Comments stay, and the file as it was is kept for `put_back`."""
    document = _document(space)
    before = tomlkit.dumps(document)
    for name, value in changes.items():
        written = name if name in document else flag(name)
        if value is None:
            document.pop(written, None)
        else:
            document[written] = checked(name, value)
    _write(_earlier(space), before)
    _write(space.settings, tomlkit.dumps(document))


def can_put_back(space: Workspace) -> bool:
    return _earlier(space).exists()


def put_back(space: Workspace) -> None:
    if can_put_back(space):
        _earlier(space).replace(space.settings)


def _earlier(space: Workspace) -> Path:
    return space.scratch / SETTINGS


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def located(space: Workspace, settings: Mapping[str, Any]) -> dict[str, Any]:
    """With paths that start from the workspace, wherever the process does."""

    def place(value: Any) -> Any:
        if isinstance(value, list):
            return [place(one) for one in value]
        return str(space.folder / Path(value).expanduser()) if isinstance(value, str) else value

    if not sources(settings.get("sales")):
        raise InputError("No sales file is named.", 'Add a line such as sales = "sales.csv".', SETTINGS)
    return {name: place(value) if name in FILES else value for name, value in settings.items()}


def among(settings: Mapping[str, Any], options: type) -> Any:
    """Those that one job takes, and of the encodings those of its files."""
    taken = {name: value for name, value in settings.items() if name in options.__annotations__}
    if "encoding" in taken:
        taken["encoding"] = narrowed(taken["encoding"], input_files(input_paths(settings["sales"], taken)))
    return taken


def fingerprint(space: Workspace, settings: Mapping[str, Any], files: bool = True) -> str:
    """Changes when a setting does, or a file that one names."""
    named = [one for name in FILES for one in sources(settings.get(name)) if isinstance(one, str)]
    paths = [space.folder / one.partition("#")[0] for one in named]
    times = [path.stat().st_mtime_ns for path in paths if files and path.exists()]
    bearing = sorted(item for item in settings.items() if item[0] not in ("rounds", "cover", "language"))  # on a run
    return hashlib.sha256(repr((bearing, times)).encode()).hexdigest()[:16]
