"""A table of any size as pieces of Parquet, each small enough to read whole."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from forestock.messages import InputError
from forestock.options import sources
from forestock.scale.work import Work
from forestock.tables import ROW, Dialect, Table, read_table
from forestock.tables.layout import find_header
from forestock.tables.read import PARQUET, TEXT, files_of, kind_of, read_parquet_rows, stack, unreadable
from forestock.tables.table import PART
from forestock.tables.text import opened, read_head

BYTES_PER_ROW = 200  # at the peak of reading a piece
TEXT_ROWS = 1_000_000


def estimated_rows(sales: Any) -> float:
    """Quickly, and without reading the data. Frames are in memory already, and count for nothing."""
    rows = 0.0
    for one in sources(sales):
        for file, _ in files_of(one) if isinstance(one, str | os.PathLike) else ():
            if file.is_file() and (size := file.stat().st_size) > 10_000:
                rows += _length(file) if kind_of(file) in PARQUET else size / (6 if file.suffix == ".gz" else 30)
    return rows


def _length(file: Path) -> int:
    with unreadable(file):
        return int(pl.scan_parquet(file, glob=False).select(pl.len()).collect().item())


def inputs(work: Work) -> list[tuple[int, Path, str | None]]:
    """Every file and its sheet, numbered by its table: 0 for the sales, then each of the drivers."""
    tables = [work.options["sales"], *work.options.get("drivers", [])]
    return [(n, *found) for n, table in enumerate(tables) for one in sources(table) for found in files_of(one)]


def stage(work: Work, number: int) -> list[dict[str, Any]]:
    """The pieces of some files. Parquet stays where it is; text and workbooks are copied, every cell still as text."""
    found = []
    for place, (table, file, sheet) in list(enumerate(inputs(work)))[number :: work.result(count_stagers)]:
        about = {"table": table, "place": place, "name": str(file), "separator": ""}
        if kind_of(file) in PARQUET:
            found.append(about | {"path": str(file), "rows": _length(file)})
            continue
        dialect = Dialect.beside(work.options) if table else Dialect.of(work.options)
        for part, one in enumerate(_in_parts(work, place, file, replace(dialect, sheet=sheet or dialect.sheet))):
            work.write(one.cells.with_columns(pl.col(ROW).cast(pl.Int64) % PART), "text", place, part)
            path = f"{work.path('text', place, part)}.parquet"
            found.append(about | {"name": one.parts[0], "separator": one.separator, "path": path, "rows": len(one)})
    return found


def count_stagers(work: Work, _: int) -> int:
    return min(len(inputs(work)), 64)


def _in_parts(work: Work, place: int, file: Path, dialect: Dialect) -> Iterator[Table]:
    """A long text file is read some lines at a time, each lot under the file's own header."""
    if kind_of(file) not in TEXT or file.stat().st_size < 10 * TEXT_ROWS or dialect.rows:
        yield read_table(file, dialect)
        return
    top = find_header(read_head(file, dialect.encoding)[0], str(file))[0] + 1
    with unreadable(file), opened(file, dialect.encoding) as text, TemporaryDirectory(dir=work.folder) as scratch:
        header, before, lot = list(islice(text, top)), 0, Path(scratch) / "lot.csv"
        while lines := "".join(islice(text, TEXT_ROWS)):
            rest = iter(islice(text, 100))
            while lines.count('"') % 2 and (line := next(rest, "")):  # a quoted cell may hold a line break
                lines += line
            lot.write_text("".join(header) + lines, "utf-8", newline="")
            try:
                table = read_table(lot, replace(dialect, encoding=None))
            except InputError as error:
                raise InputError(error.cause, error.remedy, file, error.row and error.row + before) from None
            yield replace(table, parts=(str(file),), cells=table.cells.with_columns(pl.col(ROW) + before))
            before += lines.count("\n")


@dataclass(frozen=True)
class Pieces:
    """One table's, in the order of its rows."""

    files: list[dict[str, Any]]
    dialect: Dialect

    @staticmethod
    def of(work: Work, table: int) -> "Pieces":
        staged = [one for number in range(work.result(count_stagers)) for one in work.result(stage, number)]
        files = sorted((one for one in staged if one["table"] == table), key=lambda one: one["place"])
        return Pieces(files, Dialect.beside(work.options))

    def __len__(self) -> int:
        return sum(file["rows"] for file in self.files)

    def table(self, cells: pl.DataFrame) -> Table:
        """Of rows that `read` numbered, so that a message names their file and row."""
        names = tuple(dict.fromkeys(file["name"] for file in self.files))
        return Table(names, cells, self.dialect, self.files[0]["separator"])

    def read(self, *spans: tuple[int, int]) -> Table:
        """Rows by their place in the whole table, under the first file's headers."""
        names = {name: number for number, name in enumerate(dict.fromkeys(file["name"] for file in self.files))}
        tables, parts, end = [self._rows(self.files[0], 0, 0)], [0], 0
        for file in self.files:
            begin, end = end, end + file["rows"]
            for start, stop in spans:
                if (length := min(stop, end) - max(start, begin)) > 0:
                    tables.append(self._rows(file, max(start - begin, 0), length))
                    parts.append(names[file["name"]])
        part = pl.lit(pl.Series(parts)).gather(pl.col(ROW).cast(pl.Int64) // PART)
        return self.table(stack(tables).cells.with_columns((part * PART + pl.col(ROW) % PART).alias(ROW)))

    def _rows(self, file: dict[str, Any], start: int, length: int) -> Table:
        if file["path"] == file["name"]:
            return read_parquet_rows(Path(file["path"]), self.dialect, start, length)
        cells = pl.scan_parquet(file["path"], glob=False).slice(start, length).collect()
        return Table((file["name"],), cells, self.dialect)

    def sample(self) -> Table:
        """Stretches from all over."""
        step = max(len(self) // 40, 10_000)
        return self.read(*((start, start + 10_000) for start in range(0, max(len(self), 1), step)))
