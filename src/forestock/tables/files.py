"""Which files a path, a folder or a glob stands for, and the keys that their folders give them."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from forestock.messages import InputError, Text
from forestock.tables.extracts import Extract
from forestock.tables.formats import EXCEL, extension_of, has_table_extension

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # what Spark and pyarrow write for a missing key
_EVERYTHING = ("**", "*")  # the pattern that a folder stands for


@dataclass(frozen=True)
class InputFile:
    path: Path
    sheet: str | None  # as in book.xlsx#Sheet
    keys: dict[str, str | None]  # from folders such as store=A
    name: str | None = None  # of the source, if the file is only its extract


def find_files(sources: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    """The files of one table, in the order given. One that is named twice counts once."""
    found: dict[tuple[Path, str | None], InputFile] = {}
    for source in sources:
        if isinstance(source, Extract):
            found[Path(source), None] = InputFile(Path(source), None, {}, source.name)
            continue
        path, sheet = _split_sheet(os.fspath(source))
        root, files = _expand(path)
        for file in files:
            below = file.relative_to(root).parts[:-1]
            found.setdefault((file.resolve(), sheet), InputFile(file, sheet, _keys_in(below)))
    return _with_differing_keys(list(found.values()))


def existing_files(source: str | os.PathLike[str]) -> list[Path]:
    """For checks that come before the reading, which is what reports a missing file."""
    try:
        return [file.path for file in find_files([source])]
    except InputError:
        return []


def would_read(source: str | os.PathLike[str], file: Path) -> bool:
    """Whether a folder or a glob would take in this file, which need not exist yet."""
    path, _ = _split_sheet(os.fspath(source))
    root, pattern = _split_pattern(path)
    root = root.resolve()
    file = file.resolve()
    if not file.is_relative_to(root):
        return False
    below = file.relative_to(root).parts
    if not below or not _is_data(below, pattern):
        return False
    folders = [below[:depth] for depth in range(1, len(below)) if _is_dataset(below[depth - 1])]
    return any(_matches(parts, pattern) for parts in [below, *folders])


def _split_sheet(source: str) -> tuple[str, str | None]:
    """The path and the sheet in book.xlsx#Sheet. A file's own name may hold a # too."""
    path, mark, sheet = source.rpartition("#")
    if not mark or Path(source).exists():
        return source, None
    if extension_of(Path(path)) in EXCEL or Path(path).expanduser().is_file():
        return path, sheet
    return source, None


def _split_pattern(path: str) -> tuple[Path, tuple[str, ...]]:
    """The part of a path that was spelt out, and the pattern for what lies below it."""
    root = Path(path).expanduser()
    if root.is_dir():
        return root, _EVERYTHING
    pattern: tuple[str, ...] = ()
    while re.search(r"[*?\[]", str(root)) and not root.exists():
        pattern = (root.name, *pattern)
        root = root.parent
    return root, pattern


def _expand(path: str) -> tuple[Path, list[Path]]:
    """The part of a path that was spelt out, and the files that the path stands for, sorted."""
    root, pattern = _split_pattern(path)
    if not pattern and root.exists():
        return root, [root]
    matches = _glob(root, pattern)
    if pattern != _EVERYTHING:
        datasets = [match for match in matches if _is_dataset(match.name) and match.is_dir()]
        matches += [file for folder in datasets for file in _glob(folder, _EVERYTHING)]
    files = {match for match in matches if match.is_file() and _is_data(match.relative_to(root).parts, pattern)}
    if not files:
        if Path(path).expanduser().is_dir():
            cause = Text("The folder has no CSV, Excel or Parquet files.")
        else:
            cause = Text("There is no such file.")
        raise InputError(cause, Text("Check the path. Relative paths start from {folder}.", folder=Path.cwd()), path)
    return root, sorted(files)


def _glob(root: Path, pattern: Sequence[str]) -> list[Path]:
    return [root / match for match in glob.glob("/".join(pattern), root_dir=root, recursive=True)]


def _is_dataset(folder: str) -> bool:
    """Whether a folder that a glob matches stands for the files in it, as sales.parquet/ and store=A/ do."""
    return "=" in folder or has_table_extension(folder)


def _is_data(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Writers keep their drafts, logs and locks under names that start with a point, an underscore or a tilde."""
    *folders, name = parts
    if name[0] in "._~" or not has_table_extension(name):
        return False
    asked_for = [part for part in pattern if part[0] in "._"]
    private = [folder for folder in folders if folder[0] == "." or (folder[0] == "_" and "=" not in folder)]
    return all(any(fnmatch(folder, part) for part in asked_for) for folder in private)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob would find this path, without asking the disk."""
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatch(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _keys_in(folders: Iterable[str]) -> dict[str, str | None]:
    keys: dict[str, str | None] = {}
    for folder in folders:
        column, mark, value = folder.partition("=")
        if column and mark:
            keys[unquote(column)] = None if value == NO_VALUE else unquote(value)
    return keys


def _with_differing_keys(files: list[InputFile]) -> list[InputFile]:
    """A shell turns in/*/sales.csv into a list. A folder that tells its files apart is a key all the same."""
    in_paths = [_keys_in(file.path.absolute().parent.parts) for file in files]
    values = defaultdict(set)
    for keys in in_paths:
        for column, value in keys.items():
            values[column].add(value)
    differing = {column for column in values if len(values[column]) > 1}
    return [
        replace(file, keys={column: value for column, value in keys.items() if column in differing} | file.keys)
        for file, keys in zip(files, in_paths, strict=True)
    ]
