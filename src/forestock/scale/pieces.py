"""A table of any size as files of Parquet, from which pieces that fit in memory can be read."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from forestock.messages import Note
from forestock.options import sources
from forestock.scale.work_folder import scan_parquet, write_parquet
from forestock.scale.workers import FolderWorkers, Stage
from forestock.tables import ROW, Dialect, Source, Table, read_table
from forestock.tables.files import InputFile, find_files
from forestock.tables.formats import Format, format_of
from forestock.tables.frames import open_parquet, read_parquet
from forestock.tables.limits import Room, spare_memory, table_bytes
from forestock.tables.read import apply_renames, merge_notes, read_file, stack, with_folder_keys
from forestock.tables.table import PART
from forestock.tables.text import estimate_size, open_text, read_lots

TEXT_ROWS = 1_000_000  # in each lot of a long text file, if they are of the usual length
USUAL_LINE = 30  # bytes
MOST_TASKS = 64  # among which a table's files are shared
STAGING = Stage("Reading", 0, 0.05)


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def estimate_rows(source: Source) -> float:
    """Quickly, from samples; infinite if they would not fit in memory. Frames are there already, and do not count."""
    rows = 0.0
    needed = 0.0
    for file in find_files(filter(is_path, sources(source))):
        match format_of(file.path):
            case Format.PARQUET:
                parquet = open_parquet(file.path)
                rows += parquet.rows
                needed += parquet.rows * parquet.row_bytes
            case Format.WORKBOOK:
                rows += file.path.stat().st_size / USUAL_LINE
            case Format.TEXT:
                size = estimate_size(file.path)
                rows += max(size.lines, size.bytes / USUAL_LINE)
                needed += table_bytes(size.lines, size.cells, size.bytes)
    # A tenth is left for the error of the samples.
    return rows if needed < 0.9 * spare_memory() else math.inf


@dataclass(frozen=True)
class StagedFile:
    parts: tuple[str, ...]  # the names of the files or sheets that its rows came from
    path: str
    is_copy: bool  # or else it is the user's own Parquet
    rows: int
    row_bytes: float
    separator: str
    folder_keys: dict[str, str | None]
    notes: list[Note]


@dataclass(frozen=True)
class StagedTable:
    files: list[StagedFile]  # in the order of the rows
    dialect: Dialect

    def __len__(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part for file in self.files for part in file.parts))

    def notes(self) -> list[Note]:
        """What opening the files had to tell."""
        return merge_notes([(file.parts[0], note) for file in self.files for note in file.notes])

    def as_table(self, cells: pl.DataFrame) -> Table:
        """For rows that `read` has numbered, so that a message names their file and row."""
        return Table(self.parts, cells, self.dialect, self.files[0].separator)

    def read(self, *spans: tuple[int, int]) -> Table:
        """Rows by their place in the whole table, under the first file's headers."""
        number_of = {name: number for number, name in enumerate(self.parts)}
        room = Room()
        tables = [self._read_rows(self.files[0], 0, 0, room)]
        end = 0
        for file in self.files:
            begin = end
            end += file.rows
            for start, stop in spans:
                length = min(stop, end) - max(start, begin)
                if length > 0:
                    tables.append(self._read_rows(file, max(start - begin, 0), length, room))
        stacked = stack(tables)
        # Stacking has numbered the parts as they came, and they must have their numbers in the whole table.
        numbers = pl.Series([number_of[name] for name in stacked.parts])
        part = pl.lit(numbers).gather(pl.col(ROW).cast(pl.Int64) // PART)
        return self.as_table(stacked.cells.with_columns((part * PART + pl.col(ROW) % PART).alias(ROW)))

    def sample(self) -> Table:
        """Stretches from all over."""
        length = 10_000
        starts = range(0, max(len(self), 1), max(len(self) // 40, length))
        return self.read(*((start, start + length) for start in starts))

    def _read_rows(self, file: StagedFile, start: int, length: int, room: Room) -> Table:
        if file.is_copy:
            room.take(length * file.row_bytes, file.parts[0])
            table = Table(file.parts, scan_parquet(file.path).slice(start, length).collect(), self.dialect)
        else:
            table = read_parquet(open_parquet(Path(file.path), file.parts[0]), self.dialect, room, start, length)
        return apply_renames(with_folder_keys(replace(table, parts=file.parts), file.folder_keys))


def stage_table(workers: FolderWorkers, source: Source, dialect: Dialect, name: str) -> StagedTable:
    """Parquet stays where it is. Text and workbooks are copied, every cell still as text, and so are frames."""
    if not all(map(is_path, sources(source))):
        table = read_table(source, dialect, name)
        (copy,) = workers.new_paths("frame", 1)
        return StagedTable([_copy(table, copy, {})], replace(dialect, rename=()))
    files = find_files(sources(source))
    size = math.ceil(len(files) / MOST_TASKS)
    shares = [files[start : start + size] for start in range(0, len(files), size)]
    stems = workers.new_paths("text", len(shares))
    tasks = [partial(_stage_files, share, Path.cwd(), dialect, stem) for share, stem in zip(shares, stems, strict=True)]
    return StagedTable([file for staged in workers.run(STAGING, tasks) for file in staged.open()], dialect)


def _stage_files(files: Sequence[InputFile], cwd: Path, dialect: Dialect, stem: Path) -> list[StagedFile]:
    """Relative paths start from `cwd`, which need not be that of a worker."""
    staged: list[StagedFile] = []
    for given in files:
        file = given if cwd == Path.cwd() else replace(given, path=cwd / given.path)
        if format_of(file.path) is Format.PARQUET:
            parquet = open_parquet(file.path, file.name)
            empty = read_parquet(parquet, dialect, Room(), length=0)
            staged.append(replace(_describe(empty, file.path, file.keys), is_copy=False, rows=parquet.rows))
        else:
            for lot in _read_in_lots(file, dialect):
                staged.append(_copy(lot, stem.with_name(f"{stem.name}-{len(staged)}"), file.keys))
    return staged


def _read_in_lots(file: InputFile, dialect: Dialect) -> Iterator[Table]:
    if format_of(file.path) is Format.TEXT and not dialect.rows:
        yield from read_lots(open_text(file.path, dialect.encoding), dialect, TEXT_ROWS * USUAL_LINE)
    else:
        yield from read_file(file, dialect, Room())


def _copy(table: Table, copy: Path, folder_keys: dict[str, str | None]) -> StagedFile:
    write_parquet(table.cells.with_columns(pl.col(ROW).cast(pl.Int64)), copy)
    return _describe(table, copy, folder_keys)


def _describe(table: Table, path: Path, folder_keys: dict[str, str | None]) -> StagedFile:
    text_bytes = table.cells.estimated_size() / max(len(table), 1)
    return StagedFile(
        parts=table.parts,
        path=str(path.absolute()),
        is_copy=True,
        rows=len(table),
        row_bytes=table_bytes(1, len(table.columns), text_bytes),
        separator=table.separator,
        folder_keys=folder_keys,
        notes=[replace(note, rows=None) for note in table.notes],
    )
