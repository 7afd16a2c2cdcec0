"""The reading stage. It opens the pipeline: the sales as partitions, and the workers for the stages that follow."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.demand.reading.sales import Larger
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Note, Text, add_up, span, without_kinds_of
from forestock.options import File
from forestock.pipeline.history import Cleaner, Cut
from forestock.pipeline.settings import Job
from forestock.scale import layout
from forestock.scale.cluster import connected
from forestock.scale.kept import Held, Kept
from forestock.scale.partition import Partition
from forestock.scale.pieces import estimate_rows
from forestock.scale.work_folder import work_folder
from forestock.scale.workers import FolderWorkers, Stage, Workers
from forestock.tables.changes import changes
from forestock.tables.durations import horizon_periods
from forestock.tables.limits import check_size
from forestock.tables.renames import note_unmatched_renames
from forestock.tables.write import write_parts, write_table

WRITING = Stage("Writing", 0.9, 1)
BYTES_AHEAD = 110  # on disk, for each period of each series' forecast
CELLS_AHEAD = 5  # a period of the forecast takes as much memory as this many of the history


@dataclass
class Pipeline:
    name: str  # of the sales
    settings: SalesSettings
    outline: Panel  # all series and their calendar; only a job that is held whole has the sales in it
    partitions: list[Kept[Cleaner]]
    rows: list[Ints]  # each partition's series in the outline, rising
    sample: Kept[Cleaner]  # to fit on
    workers: Workers
    notes: list[Note]  # so far; each stage adds its own
    whole: Sales | None = None  # if they are held whole
    _added_notes: list[Note] = field(default_factory=list)
    _sources_of_added_notes: list[Kept[list[Note]]] = field(default_factory=list)

    @property
    def every(self) -> str:
        return self.outline.calendar.every

    def asked_horizon(self) -> int | None:
        return horizon_periods(self.settings.horizon, self.every)

    def forecast_horizon(self) -> int:
        return self.asked_horizon() or self.outline.grain.horizon

    def cut(self, horizon: int) -> Cut:
        """The whole history, cleaned as the settings say."""
        largest = max(map(len, self.rows))
        check_size(largest, min(self.outline.length, self.outline.grain.memory) + CELLS_AHEAD * horizon)
        self.workers.check_disk(BYTES_AHEAD * len(self.outline) * horizon)
        return Cut(horizon, self.settings.steps, expects_gaps=self.settings.absent == "unknown")

    def note_horizon(self, horizon: int) -> None:
        self.notes.append(Note("horizon", Text("{span} ahead.", span=span(horizon, self.every)), "--horizon"))

    def add_notes(self, of_partitions: Iterable[Kept[list[Note]]]) -> None:
        """Each partition's notes, added up. What has been said of the whole is not said again."""
        said = [] if self.whole else [replace(note, rows=None) for note in self.notes]
        sources = [notes.then(partial(without_kinds_of, said)) for notes in of_partitions]
        added = add_up(source.pinned().open() for source in sources)
        self.notes += added
        self._sources_of_added_notes += sources
        self._added_notes += added

    def write(self, tasks: Sequence[partial[pl.DataFrame]], path: File) -> None:
        """One file from the tables that these tasks give."""
        write_parts(self.workers.make_tables(WRITING, tasks), path)

    def write_changes(self, path: File) -> None:
        """Every row that a note is about. Those of a large job are listed a partition at a time."""
        if self.whole:
            write_table(changes(self.notes), path)
            return
        of_whole = changes([note for note in self.notes if note not in self._added_notes])
        tasks = [partial(_list_changes, source) for source in self._sources_of_added_notes]
        write_parts([of_whole.lazy(), *self.workers.make_tables(WRITING, tasks)], path)


def _list_changes(notes: Kept[list[Note]]) -> pl.DataFrame:
    return changes(notes.open())


@contextmanager
def open_pipeline(job: Job) -> Iterator[Pipeline]:
    """One partition in memory if the sales are small, and many in a folder if they are large or go to a cluster."""
    job.progress("Reading", 0)
    if job.cluster is None and (small := _read_if_small(job)):
        yield held_whole(small, job)
        return
    output = job.output or (Path("forestock") if job.cluster is not None else None)  # workers must see the folder
    with connected(job.cluster) as client, work_folder(output, job.fingerprint() if output else "") as folder:
        workers = FolderWorkers(job.progress, folder=folder, client=client)
        if found := layout.lay_out(workers, job.sales, job.settings):
            partitions = [partition.then(Cleaner) for partition in found.partitions]
            sample = found.sample.then(Cleaner)
            yield Pipeline(
                found.name,
                job.settings,
                found.outline,
                partitions,
                found.rows,
                sample,
                workers,
                found.notes + _note_renames(job),
            )
            return
    if job.cluster is not None:
        cause = Text("A cluster needs sales with keys, and a row for each date.")
        raise InputError(cause, Text("Leave out --cluster."))
    yield read_whole(job)


def read_whole(job: Job) -> Pipeline:
    """For the jobs that look at all series together, whatever their size."""
    job.progress("Reading", 0)
    return held_whole(read_sales(job.sales, job.settings, math.inf), job)


def held_whole(sales: Sales, job: Job) -> Pipeline:
    cleaner = Held(Cleaner(Partition(replace(sales, notes=[]))))
    rows: list[Ints] = [np.arange(len(sales.panel))]
    workers = Workers(job.progress)
    sales.notes.extend(_note_renames(job))
    return Pipeline(sales.name, job.settings, sales.panel, [cleaner], rows, cleaner, workers, sales.notes, sales)


def _note_renames(job: Job) -> list[Note]:
    return note_unmatched_renames(job.sales, job.other_tables, job.settings.dialect)


def _read_if_small(job: Job) -> Sales | None:
    if estimate_rows(job.sales) > layout.WHOLE:
        return None
    try:
        return read_sales(job.sales, job.settings, layout.WHOLE)
    except Larger:
        return None
