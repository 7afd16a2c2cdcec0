"""forestock.toml: the inputs and settings, under the command line's option names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import tomlkit
from tomlkit.exceptions import TOMLKitError

from forestock import language
from forestock.messages import InputError, Text, unknown, verbatim
from forestock.options import Duration, Quantiles, sources
from forestock.options.parsing import parse_options, parse_value
from forestock.options.workspace import Settings
from forestock.pipeline.files import INPUTS, OUTPUTS
from forestock.scale import fingerprint as fingerprints
from forestock.stored.atomic import replacing
from forestock.tables.databases.address import is_address
from forestock.tables.durations import of_option
from forestock.workspace import SETTINGS, Workspace, mirrors
from forestock.workspace.durable import sync, sync_entries

FORMAT = 1
_NOT_SETTINGS = (*OUTPUTS, "cluster", "save", "load", "forecast")  # a run has its own outputs and model
_NO_BEARING_ON_A_RUN = ("rounds", "cover", "language")
_NAMES = dict.fromkeys(["sales", "overrides", *Settings.__annotations__])  # in the order in which they are listed
OPTIONS: dict[str, tuple[Any, ...]] = {  # the type, the kind of value and the help of each
    name: get_args(Settings.__annotations__[name]) for name in _NAMES if name not in _NOT_SETTINGS
}
FILES = [name for name in OPTIONS if name in ("sales", *INPUTS)]


def flag(name: str) -> str:
    return name.replace("_", "-")


def _document(space: Workspace) -> tomlkit.TOMLDocument:
    if not space.settings.exists():
        return tomlkit.parse(f"format = {FORMAT}\n")
    try:
        return tomlkit.parse(space.settings.read_text("utf-8-sig"))
    except (TOMLKitError, UnicodeDecodeError) as error:
        remedy = Text('Save it as UTF-8, with lines such as sales = "sales.csv". Write / in paths.')
        raise InputError(Text("It is not valid TOML: {error}.", error=verbatim(error)), remedy, SETTINGS) from None


def read(space: Workspace) -> dict[str, Any]:
    """The file's entries, checked, with Python's names for the options, and with paths as they are written."""
    entries = {name.replace("-", "_"): value for name, value in _document(space).unwrap().items()}
    version = entries.pop("format", FORMAT)
    if not isinstance(version, int) or version > FORMAT:
        cause = Text("A newer forestock wrote this workspace (format {version}).", version=version)
        raise InputError(cause, Text("Upgrade forestock."), SETTINGS)
    settings = {name: checked(name, value) for name, value in entries.items()}
    language.check(settings.get("language"))
    return settings


def checked(name: str, value: object) -> Any:
    """The value as the file holds it. Numbers may come as text, as they do from a form."""
    if name not in OPTIONS:
        raise unknown("setting", flag(name), map(flag, OPTIONS), SETTINGS)
    mirrors.refuse_secrets(value)
    kind = OPTIONS[name][0]
    cause = Text('"{value}" is no value for {setting}.', value=str(value), setting=flag(name))
    if kind is Duration:
        if of_option(value, flag(name)).unit:
            return str(value)
        kind = float
    try:
        parsed = parse_value(name, value, kind)
    except InputError as error:
        raise InputError(cause, error.remedy, SETTINGS) from None
    if kind is Quantiles and isinstance(value, str):
        return value
    is_open = kind is Any or name in FILES  # a table or a model, which Python may give as an object
    if is_open and not all(isinstance(one, str) for one in sources(parsed)):
        raise InputError(cause, Text("Give it text in quotes."), SETTINGS)
    return parsed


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


def create(space: Workspace) -> None:
    """The file is what makes a folder a workspace."""
    if not space.settings.exists():
        _write(space.settings, tomlkit.dumps(_document(space)))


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
        sync(draft)
    sync_entries(path.parent)


def located(space: Workspace, written: Mapping[str, object]) -> Settings:
    """Parsed, with paths that start from the workspace, wherever the process does."""

    def place(value: object) -> object:
        if isinstance(value, list):
            return [place(one) for one in value]
        if is_address(value):
            return mirrors.mirror_of(space, value, written)
        return str(space.folder / Path(value).expanduser()) if isinstance(value, str) else value

    return parse_options({name: place(value) if name in FILES else value for name, value in written.items()}, Settings)


def fingerprint(space: Workspace, written: Mapping[str, object]) -> str:
    """Changes when a setting does, or a file that one names or that lies in a folder or glob that one names."""
    bearing = sorted(entry for entry in written.items() if entry[0] not in _NO_BEARING_ON_A_RUN)
    named = [path for name in FILES for path in sources(written.get(name))]
    named = [mirrors.file_of(space, path, written) if is_address(path) else path for path in named]
    paths = [space.folder / Path(path).expanduser() for path in named]
    return fingerprints.fingerprint(bearing, paths, space.folder)
