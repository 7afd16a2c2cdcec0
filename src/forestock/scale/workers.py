"""Who performs a stage's tasks, and where their results go.

A task is a function with its arguments bound. It may run twice, and must then give the same result.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from forestock import resources
from forestock.messages import InputError, Progress, Text, silent
from forestock.scale import cluster
from forestock.scale.kept import Held, InFile, Kept
from forestock.scale.work_folder import check_visible, write_parquet
from forestock.stored import mapped
from forestock.stored.atomic import replacing

PROCESS_BYTES = 0.3e9  # before any work


@dataclass(frozen=True)
class Stage:
    """What the job is doing, and which stretch of the progress bar that fills."""

    doing: str
    start: float
    stop: float

    def report(self, progress: Progress, share: float = 0) -> None:
        progress(self.doing, self.start + share * (self.stop - self.start))


@dataclass
class Workers:
    """For a job that is held whole: this thread performs the tasks in turn, and keeps their results in memory."""

    progress: Progress = silent

    def run[Result](self, stage: Stage, tasks: Sequence[partial[Result]]) -> list[Kept[Result]]:
        results: list[Kept[Result]] = []
        for task in tasks:
            stage.report(self.progress, len(results) / len(tasks))
            results.append(Held(task()))
        return results

    def make_tables(self, stage: Stage, tasks: Sequence[partial[pl.DataFrame]]) -> list[pl.LazyFrame]:
        """For the parts of an output, which need not fit in memory together."""
        return [table.open().lazy() for table in self.run(stage, tasks)]

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Room for an array with a row for every series of the job."""
        return np.empty(shape, dtype)

    def check_disk(self, needed: float) -> None:
        """Refuses a job whose results, of this many bytes, have no room."""

    def discard(self, results: Sequence[Kept[object]]) -> None:
        """These results will not be opened again."""


@dataclass(kw_only=True)
class FolderWorkers(Workers):
    """For a large job: threads or a Dask cluster, with results in a folder. A task whose result is there is skipped."""

    folder: Path
    client: cluster.Client | None
    task_bytes: float = 0  # the memory that one task takes
    # A job that is run again goes through the same stages in the same order, so their numbers name its files.
    _stage_numbers: Iterator[int] = field(default_factory=count)

    def new_paths(self, name: str, number: int) -> list[Path]:
        """Places in the folder that are the same each time this job is run."""
        stage_number = next(self._stage_numbers)
        return [self.folder / f"{stage_number:03}-{name.strip('_')}-{task}" for task in range(number)]

    def as_at_first(self, number: int) -> int:
        """This number, unless the job is resumed. Its files must then go on as they began, whatever the machine."""
        (file,) = self.new_paths("number", 1)
        if not file.exists():
            with replacing(file) as draft:
                draft.write_text(str(number), "utf-8")
        return int(file.read_text("utf-8"))

    def keep[Result](self, value: Result) -> Kept[Result]:
        """For a record that many tasks need."""
        (file,) = self.new_paths(type(value).__name__, 1)
        _write_record(value, file)
        return InFile(file, type(value))

    def run[Result](self, stage: Stage, tasks: Sequence[partial[Result]]) -> list[Kept[Result]]:
        files = self._perform(stage, tasks, _write_record)
        kinds = (get_type_hints(task.func)["return"] for task in tasks)
        return [InFile(file, kind) for file, kind in zip(files, kinds, strict=True)]

    def make_tables(self, stage: Stage, tasks: Sequence[partial[pl.DataFrame]]) -> list[pl.LazyFrame]:
        return [pl.scan_parquet(file, glob=False) for file in self._perform(stage, tasks, write_parquet)]

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        if not all(shape):
            return np.empty(shape, dtype)
        with TemporaryFile(dir=self.folder) as file:
            return np.asarray(np.memmap(file, np.dtype(dtype), "w+", shape=shape))

    def check_disk(self, needed: float) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            cause = Text(
                "The job needs about {needed} of disk; {free} are free.",
                needed=resources.gigabytes(needed),
                free=resources.gigabytes(free),
            )
            raise InputError(
                cause, Text("Give --out a place with more room, or use a shorter --horizon."), self.folder.parent
            )

    def discard(self, results: Sequence[Kept[object]]) -> None:
        for result in results:
            if isinstance(result, InFile):
                result.file.unlink()

    def _perform(self, stage: Stage, tasks: Sequence[partial[Any]], write: Callable[[Any, Path], None]) -> list[Path]:
        files = self.new_paths(tasks[0].func.__name__ if tasks else "", len(tasks))
        pairs = zip(tasks, files, strict=True)
        left = [partial(_perform_one, task, write, file) for task, file in pairs if not file.exists()]
        done = len(tasks) - len(left)
        stage.report(self.progress, done / max(len(tasks), 1))

        def count_one() -> None:
            nonlocal done
            done += 1
            stage.report(self.progress, done / len(tasks))

        if self.client is None:
            self._on_threads(left, count_one)
        else:
            cluster.perform(self.client, left, count_one)
        return files

    def _on_threads(self, tasks: Sequence[Callable[[], None]], on_done: Callable[[], None]) -> None:
        spare = resources.memory() - PROCESS_BYTES
        if self.task_bytes > spare:
            cause = Text(
                "Even a partition at a time, the job needs about {needed} of memory; there are {there}.",
                needed=resources.gigabytes(self.task_bytes + PROCESS_BYTES),
                there=resources.gigabytes(resources.memory()),
            )
            raise InputError(cause, Text("Raise --memory, or run it on a --cluster."))
        pool = resources.thread_pool(min(resources.threads(), int(spare // max(self.task_bytes, 1))))
        try:
            for future in as_completed([pool.submit(task) for task in tasks]):
                future.result()
                on_done()
        finally:
            pool.shutdown(cancel_futures=True)


def _perform_one[Result](task: Callable[[], Result], write: Callable[[Result, Path], None], file: Path) -> None:
    check_visible(file.parent)
    write(task(), file)
    resources.give_back()


def _write_record(record: object, file: Path) -> None:
    with replacing(file) as draft:
        mapped.write(draft, record, is_scratch=True)
