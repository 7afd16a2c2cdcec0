"""A table of any size as pieces of Parquet, each small enough to read whole."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from forestock.messages import Note
from forestock.options import sources
from forestock.scale.work import Work, plain
from forestock.tables import ROW, Dialect, Table
from forestock.tables.files import InputFile, find_files
from forestock.tables.formats import Format, format_of
from forestock.tables.frames import open_parquet, read_parquet
from forestock.tables.limits import Room, spare_memory, table_bytes
from forestock.tables.read import merge_notes, read_file, renamed, stack, with_folder_keys
from forestock.tables.table import PART
from forestock.tables.text import estimate_size, open_text, read_lots

BYTES_PER_ROW = 200  # at the peak of reading a piece
TEXT_ROWS = 1_000_000  # in each lot of a long text file, if they are of the usual length
USUAL_LINE = 30  # bytes


def estimated_rows(sales: Any) -> float:
    """Quickly, from samples; infinite if they would not fit in memory. Frames are there already, and do not count."""
    rows = needed = 0.0
    for file in find_files(one for one in sources(sales) if isinstance(one, str | os.PathLike)):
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


def inputs(work: Work) -> list[tuple[int, InputFile]]:
    """Every file, numbered by its table: 0 for the sales, then each of the drivers."""
    tables = [work.options["sales"], *work.options.get("drivers", [])]
    return [(number, file) for number, table in enumerate(tables) for file in find_files(sources(table))]


def stage(work: Work, number: int) -> list[dict[str, Any]]:
    """The pieces of some files. Parquet stays where it is; text and workbooks are copied, every cell still as text."""
    found = []
    for place, (table, file) in list(enumerate(inputs(work)))[number :: work.result(count_stagers)]:
        dialect = Dialect.of(work.options).for_other_tables() if table else Dialect.of(work.options)
        about = {"table": table, "place": place, "keys": file.keys}
        if format_of(file.path) is Format.PARQUET:
            parquet = open_parquet(file.path)
            empty = read_parquet(parquet, dialect, Room(), length=0)
            found.append(about | _describe(empty, str(file.path), parquet.rows))
            continue
        for lot, part in enumerate(_in_parts(file, dialect)):
            work.write(part.cells.with_columns(pl.col(ROW).cast(pl.Int64)), "text", place, lot)
            found.append(about | _describe(part, f"{work.path('text', place, lot)}.parquet", len(part)))
    return found


def _describe(part: Table, path: str, rows: int) -> dict[str, Any]:
    return {
        "name": part.name,
        "separator": part.separator,
        "notes": plain(part.notes),
        "path": path,
        "rows": rows,
        "row_bytes": table_bytes(1, len(part.columns), part.cells.estimated_size() / max(len(part), 1)),
    }


def count_stagers(work: Work, _: int) -> int:
    return min(len(inputs(work)), 64)


def _in_parts(file: InputFile, dialect: Dialect) -> Iterator[Table]:
    if format_of(file.path) is Format.TEXT and not dialect.rows:
        yield from read_lots(open_text(file.path, dialect.encoding), dialect, TEXT_ROWS * USUAL_LINE)
    else:
        yield from read_file(file, dialect, Room())


@dataclass(frozen=True)
class Pieces:
    """One table's, in the order of its rows."""

    files: list[dict[str, Any]]
    dialect: Dialect

    @staticmethod
    def of(work: Work, table: int) -> "Pieces":
        staged = [one for number in range(work.result(count_stagers)) for one in work.result(stage, number)]
        files = sorted((one for one in staged if one["table"] == table), key=lambda one: one["place"])
        return Pieces(files, Dialect.of(work.options).for_other_tables())

    def __len__(self) -> int:
        return sum(file["rows"] for file in self.files)

    def table(self, cells: pl.DataFrame) -> Table:
        """Of rows that `read` numbered, so that a message names their file and row."""
        names = tuple(dict.fromkeys(file["name"] for file in self.files))
        notes = merge_notes([(file["name"], Note(*note)) for file in self.files for note in file["notes"]])
        return Table(names, cells, self.dialect, self.files[0]["separator"], notes)

    def read(self, *spans: tuple[int, int]) -> Table:
        """Rows by their place in the whole table, under the first file's headers."""
        names = {name: number for number, name in enumerate(dict.fromkeys(file["name"] for file in self.files))}
        room = Room()
        tables, parts, end = [self._rows(self.files[0], 0, 0, room)], [0], 0
        for file in self.files:
            begin, end = end, end + file["rows"]
            for start, stop in spans:
                if (length := min(stop, end) - max(start, begin)) > 0:
                    tables.append(self._rows(file, max(start - begin, 0), length, room))
                    parts.append(names[file["name"]])
        part = pl.lit(pl.Series(parts)).gather(pl.col(ROW).cast(pl.Int64) // PART)
        return self.table(stack(tables).cells.with_columns((part * PART + pl.col(ROW) % PART).alias(ROW)))

    def _rows(self, file: dict[str, Any], start: int, length: int, room: Room) -> Table:
        if file["path"] == file["name"]:
            table = read_parquet(open_parquet(Path(file["path"])), self.dialect, room, start, length)
        else:
            scan = pl.scan_parquet(file["path"], glob=False)
            room.take(length * file["row_bytes"], file["name"])
            table = Table((file["name"],), scan.slice(start, length).collect(), self.dialect)
        return renamed(with_folder_keys(table, file["keys"]))

    def sample(self) -> Table:
        """Stretches from all over."""
        step = max(len(self) // 40, 10_000)
        return self.read(*((start, start + 10_000) for start in range(0, max(len(self), 1), step)))
