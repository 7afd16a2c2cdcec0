"""A job's folder beside its output. Each finished task leaves a mark there, so an interrupted job resumes."""

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from forestock.messages import InputError, Note
from forestock.options import sources
from forestock.resources import give_back
from forestock.stored.atomic import replacing
from forestock.tables.files import find_files
from forestock.tables.frames import as_polars

TABLES = ("sales", "drivers", "attributes", "graph", "events", "seasons", "stock", "open_orders", "shipments")
MACHINE = ("memory", "threads", "cluster")  # which change no result
PATHS = ("out", "totals", "event_totals", "forecasts", "changes", "save", "load")
MARK = "forestock-version"


@dataclass(frozen=True)
class Work:
    """All that a worker is sent. Its paths are absolute, and lead to the same files on every machine."""

    folder: Path
    options: Any

    def path(self, *name: object) -> Path:
        return self.folder / "-".join(map(str, name))

    def write(self, frame: pl.DataFrame, *name: object) -> None:
        with replacing(f"{self.path(*name)}.parquet") as draft:
            frame.write_parquet(draft, compression="lz4", row_group_size=100_000)

    def scan(self, *name: object) -> pl.LazyFrame:
        return pl.scan_parquet(f"{self.path(*name)}.parquet", glob=False)

    def mark(self, task: "Task", number: int) -> Path:
        return self.path(task.__name__.strip("_"), f"{number}.json")

    def result(self, task: "Task", number: int = 0) -> Any:
        return json.loads(self.mark(task, number).read_text("utf-8"))


Task = Callable[[Work, int], Any]
"""Reads and writes the folder, and returns a little JSON. It may run twice, and must then write the same."""


def perform(task: Task, work: Work, number: int) -> None:
    if not (work.folder / MARK).exists():
        raise InputError(
            "A worker cannot see the job's folder.", "Mount the same storage at the same path on each.", work.folder
        )
    if (work.folder / MARK).read_text("utf-8") != version("forestock"):
        raise InputError("A worker has another version of forestock.", "Install the same one on each machine.")
    result = task(work, number)
    give_back()
    with replacing(work.mark(task, number)) as draft:
        draft.write_text(json.dumps(result), "utf-8")


def plain(notes: list[Note]) -> list[tuple[str, str, str]]:
    return [(note.topic, note.text, note.flag) for note in notes]


@contextmanager
def working(job: str, options: Mapping[str, Any], beside: Path) -> Iterator[Work]:
    """The folder is kept if the job fails, and used again if its inputs and options have not changed."""
    options, frames, stamps = _settled(options)
    same = [job, version("forestock"), sorted((k, repr(v)) for k, v in options.items() if k not in MACHINE), stamps]
    name = f".{beside.name}.{hashlib.sha256(repr(same).encode()).hexdigest()[:16]}.unfinished"
    folder = beside.absolute().with_name(name)
    for other in folder.parent.glob(f".{glob.escape(beside.name)}.{'?' * 16}.unfinished"):
        if other != folder:  # it was left by another job for the same output
            shutil.rmtree(other, ignore_errors=True)
    if not folder.exists():
        with replacing(folder) as draft:
            draft.mkdir()
            (draft / MARK).write_text(version("forestock"), "utf-8")
            for file, frame in frames.items():
                frame.write_parquet(draft / file)
    for table in options.keys() & set(TABLES):
        paths = [str(folder / path) for path in options[table]]  # an absolute path stays as it is
        options[table] = paths[0] if len(paths) == 1 and table not in ("drivers", "attributes") else paths
    yield Work(folder, options)
    shutil.rmtree(folder, ignore_errors=True)


def _settled(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, pl.DataFrame], list[object]]:
    """The options with absolute paths; the frames among them, since workers read only files; and the inputs' state."""
    settled = {name: value for name, value in options.items() if name != "cluster"}
    frames: dict[str, pl.DataFrame] = {}
    stamps: list[object] = []
    for name in (name for name in TABLES if name in options):
        settled[name] = []
        for one in sources(options[name]):
            if isinstance(one, str | os.PathLike):
                stamps += [_stamp(file.path) for file in find_files([one])]
                settled[name].append(str(Path(one).expanduser().absolute()))
            else:
                frames[file := f"{name}-{len(frames)}.parquet"] = frame = as_polars(one, name)
                stamps.append((frame.schema, frame.with_row_index("\0").hash_rows().sum()))
                settled[name].append(file)
    settled |= {name: str(Path(options[name]).absolute()) for name in PATHS if name in options}
    if "load" in options:
        stamps += [_stamp(file) for file in sorted(Path(options["load"]).iterdir())]
    return settled, frames, stamps


def _stamp(file: Path) -> tuple[str, int | float]:
    return f"{file.absolute()} {file.stat().st_size}", file.stat().st_mtime_ns
