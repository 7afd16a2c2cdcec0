"""The encoding of one text file: its byte-order mark, or else what --encoding says of it. It is never guessed."""

import codecs
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import webencodings

from forestock.messages import InputError, Text, unknown
from forestock.tables.formats import open_bytes

OTHER_FILES = ""  # the name under which a bare encoding stands


def encoding_of(path: Path, option: str | None) -> str:
    """As Python names it."""
    given = codecs.lookup(_given_for(path, option))
    with open_bytes(path) as file:
        start = file.read(4)
    if given.name.startswith("utf-32") and start == codecs.BOM_UTF32_LE:
        return given.name  # browsers know no UTF-32, whose mark starts with that of UTF-16
    _, found = webencodings.decode(start, webencodings.Encoding(given.name, given), errors="ignore")
    return str(found.codec_info.name)


def check_names(option: str | None, inputs: Sequence[Path]) -> None:
    """A misspelt name would leave its file to be read in another encoding."""
    for name in _entries(option):
        if name != OTHER_FILES and not any(_closeness(name, path) for path in inputs):
            raise InputError(
                Text('--encoding names "{name}", which is none of the input files.', name=name),
                Text("Write the file's name, its folder or a glob, as in --encoding sales.csv=cp1252."),
            )


def narrowed(option: str, inputs: Sequence[Path]) -> str:
    """The option without its entries for other files than these."""
    kept = []
    for name, encoding in _entries(option).items():
        if name == OTHER_FILES:
            kept.append(encoding)
        elif any(_closeness(name, path) for path in inputs):
            kept.append(f"{name}={encoding}")
    return ",".join(kept)


def _given_for(path: Path, option: str | None) -> str:
    """The encoding of the entry that points most closely at a file."""
    entries = _entries(option)
    closeness = {name: close for name in entries if name != OTHER_FILES and (close := _closeness(name, path))}
    if closeness:
        return entries[max(closeness, key=lambda name: closeness[name])]
    return entries.get(OTHER_FILES, "utf-8")


def _entries(option: str | None) -> dict[str, str]:
    """From "cp1252,stock.csv=gbk". A name may itself hold commas and equals signs."""
    entries: dict[str, str] = {}
    pending = ""  # the pieces since the last one that ended in an encoding
    for piece in (option or "").split(","):
        pending += piece
        name, _, encoding = (part.strip() for part in pending.rpartition("="))
        if _is_encoding(encoding):
            if entries.setdefault(name, encoding) != encoding:
                remedy = Text("Give each file one, as in --encoding sales.csv=cp1252,stock.csv=gbk.")
                raise InputError(Text("--encoding gives the same files two encodings."), remedy)
            pending = ""
        elif pending:
            pending += ","
    if pending:
        misspelt = pending.rpartition("=")[2].split(",")[0]
        raise unknown("encoding", misspelt, ["utf-8", "gbk", "cp1252", "utf-16"])
    return entries


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)  # unlike codecs.lookup, it refuses hex, zlib and the like
    except LookupError, ValueError:
        return False
    return bool(name)


class _Closeness(NamedTuple):
    """Compared field by field; the greater is the closer."""

    level: int  # 0 for the file itself, -1 for its folder, and so on
    is_spelt_out: bool  # and not a glob
    parts: int  # of the name


def _closeness(name: str, path: Path) -> _Closeness | None:
    """How closely a name points at a file, if it does: its own name beats a glob, which beats a folder.

    Names are matched from the right, so they hold wherever the job runs and however its paths start.
    """
    named = Path(name).expanduser()
    path = path.absolute()
    parts = len(named.parts)
    for height, place in enumerate([path, *path.parents]):
        if place.parts[-parts:] == named.parts or named.resolve() == place.resolve():
            return _Closeness(-height, True, parts)
        # A bare sales* means files: as a folder, it could match one far above them.
        may_match_here = height == 0 or parts > 1 or "=" in name
        if parts and may_match_here and place.match(str(named)):
            return _Closeness(-height, False, parts)
    return None
