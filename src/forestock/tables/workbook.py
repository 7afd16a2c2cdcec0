"""The tables on a workbook's sheets."""

import marshal
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from forestock.messages import InputError, Note, Text, some, unknown
from forestock.resources import gigabytes
from forestock.tables import workbook_process
from forestock.tables.dialect import Dialect
from forestock.tables.grid import from_grid, grid_schema
from forestock.tables.headers import HEAD, Cells, empty_file
from forestock.tables.limits import Room, check_width, table_bytes
from forestock.tables.table import ROW, Table

# A workbook needs some 20 times its size. One that asks for far more has stray cells, however much memory there is.
LEAST_MEMORY = 500e6
MOST_EXPANSION = 300
BYTES_PER_SHEET_CELL = 32  # in the library, for every cell up to the last, be it empty


@dataclass(frozen=True)
class _Book:
    """What workbook_process answers."""

    names: list[str]  # of all worksheets
    wanted: list[str]  # those that were asked for, or else the visible ones
    sheets: dict[str, workbook_process.SheetText]


def read_workbook(path: Path, dialect: Dialect, room: Room) -> list[Table]:
    """A table for each sheet that the dialect names, or else for the only visible one that has a table."""
    book = _read_in_own_process(path, dialect.sheet, room)
    if missing := [sheet for sheet in book.wanted if sheet not in book.names]:
        raise unknown("sheet", missing[0], book.names, path)
    grids = {}
    for sheet, (row_numbers, width, text) in book.sheets.items():
        check_width(width, path)
        room.take(table_bytes(len(row_numbers), len(row_numbers) * width, len(text)), path)
        grids[sheet] = _as_grid(row_numbers, width, text)
    tables = []
    for sheet in _choose_sheets(grids, path, dialect):
        name = f"{path}#{sheet}" if len(book.names) > 1 else str(path)
        tables.append(from_grid(grids[sheet], _head(grids[sheet]), name, dialect))
    hidden = [sheet for sheet in book.names if sheet not in grids]
    if hidden and dialect.sheet in (None, "all"):
        message = Text(
            "Not used: the hidden sheets {sheets} of {file}.", sheets=some(hidden), file=some([path], most=1)
        )
        tables[0].notes.append(Note("unused", message, dialect.if_main("--sheet")))
    return tables


def _choose_sheets(grids: dict[str, pl.DataFrame], path: Path, dialect: Dialect) -> list[str]:
    """Those that hold a table. If none seems to, the largest is tried."""
    if not grids:
        raise empty_file(path)
    chosen = [sheet for sheet, grid in grids.items() if _holds_table(grid)]
    if len(chosen) > 1 and dialect.sheet is None:
        cause = Text("The workbook has {number} sheets with tables: {sheets}.", number=len(chosen), sheets=some(chosen))
        if dialect.is_main:
            remedy = Text("Choose one with --sheet NAME or as {file}#NAME, or stack them with --sheet all.", file=path)
        else:
            remedy = Text("Choose one as {file}#NAME, or stack them as {file}#all.", file=path)
        raise InputError(cause, remedy, path)
    return chosen or [max(grids, key=lambda sheet: grids[sheet].height * grids[sheet].width)]


def _read_in_own_process(path: Path, sheet: str | None, room: Room) -> _Book:
    memory = int(min(room.left, LEAST_MEMORY + MOST_EXPANSION * path.stat().st_size))
    request = {"path": str(path), "sheet": sheet, "memory": memory, "most_cells": memory // BYTES_PER_SHEET_CELL}
    # Without the site module it starts faster, but must be told where the libraries are.
    process = subprocess.run(
        [sys.executable, "-P", "-S", workbook_process.__file__],
        input=marshal.dumps(request),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
    )
    if process.returncode == 0:
        return _Book(**marshal.loads(process.stdout))
    if process.returncode == workbook_process.TOO_LARGE or re.search(rb"memory allocation|MemoryError", process.stderr):
        raise InputError(
            Text("The workbook's cells need more than {memory} of memory.", memory=gigabytes(memory)),
            Text("Delete any stray cell far from the table, which Ctrl+End finds. Or save the sheet as .csv."),
            path,
        )
    if b"ModuleNotFoundError" in process.stderr:
        raise ModuleNotFoundError(process.stderr.decode(errors="replace").splitlines()[-1])
    cause = Text("The file is not a workbook that can be opened.")
    raise InputError(cause, Text("Save it again as .xlsx, without a password."), path)


def _as_grid(row_numbers: list[int], width: int, text: bytes) -> pl.DataFrame:
    numbers = pl.Series(ROW, row_numbers, pl.UInt32)
    if not text:
        return numbers.to_frame()
    cells = pl.read_csv(
        text + workbook_process.ROW_END.encode(),
        has_header=False,
        schema=grid_schema(width),
        separator=workbook_process.CELL_END,
        eol_char=workbook_process.ROW_END,
        quote_char=None,
    )
    return cells.insert_column(0, numbers)


def _head(grid: pl.DataFrame) -> list[Cells]:
    """The first rows, with the empty ones that the grid lacks."""
    filled = {number: cells for number, *cells in grid.head(HEAD).rows() if number <= HEAD}
    empty = [None] * (grid.width - 1)
    return [filled.get(number, empty) for number in range(1, max(filled, default=0) + 1)]


def _holds_table(grid: pl.DataFrame) -> bool:
    """Whether more than two of its first rows have several cells, with a digit among them."""
    rows = [[cell for cell in row if cell] for row in _head(grid)]
    return sum(len(row) > 1 and bool(re.search(r"\d", "".join(row))) for row in rows) > 2
