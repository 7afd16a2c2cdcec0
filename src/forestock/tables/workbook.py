"""The tables on a workbook's sheets."""

import marshal
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import polars as pl

from forestock.messages import InputError, Note, some, unknown
from forestock.resources import gigabytes
from forestock.tables import layout, workbook_process
from forestock.tables.dialect import Dialect
from forestock.tables.grid import from_grid
from forestock.tables.limits import Room, check_width, table_bytes
from forestock.tables.table import ROW, Table

# A workbook needs some 20 times its size. One that asks for far more has stray cells, however much memory there is.
LEAST_MEMORY, MOST_EXPANSION = 500e6, 300
BYTES_PER_SHEET_CELL = 32  # in the library, for every cell up to the last, be it empty


def read_workbook(path: Path, dialect: Dialect, room: Room) -> list[Table]:
    """A table for each sheet that the dialect names, or else for the only visible one that has a table."""
    book = _read_apart(path, dialect.sheet, room)
    names = book["names"]
    if missing := [sheet for sheet in book["wanted"] if sheet not in names]:
        raise unknown("sheet", missing[0], names, path)
    grids = {}
    for sheet, (row_numbers, width, text) in book["sheets"].items():
        check_width(width, path)
        room.take(table_bytes(len(row_numbers), len(row_numbers) * width, len(text)), path)
        grids[sheet] = _as_grid(row_numbers, width, text)
    chosen = [sheet for sheet, grid in grids.items() if _holds_table(grid)]
    if len(chosen) > 1 and dialect.sheet is None:
        remedy = f"Choose one with --sheet NAME or as {path}#NAME, or stack them with --sheet all."
        raise InputError(f"The workbook has {len(chosen)} sheets with tables: {some(chosen)}.", remedy, path)
    if not grids:
        raise InputError("The file is empty.", "Export it again, with a header row and the data below.", path)
    tables = []
    for sheet in chosen or [max(grids, key=lambda sheet: grids[sheet].height * grids[sheet].width)]:
        name = f"{path}#{sheet}" if len(names) > 1 else str(path)
        tables.append(from_grid(grids[sheet], _head(grids[sheet]), name, dialect))
    if dialect.sheet in (None, "all") and (hidden := [sheet for sheet in names if sheet not in grids]):
        tables[0].notes.append(Note("unused", f"Not used: the hidden sheets {some(hidden)} of {path}.", "--sheet"))
    return tables


def _read_apart(path: Path, sheet: str | None, room: Room) -> dict[str, Any]:
    memory = int(min(room.left, LEAST_MEMORY + MOST_EXPANSION * path.stat().st_size))
    request = {"path": str(path), "sheet": sheet, "memory": memory, "most_cells": memory // BYTES_PER_SHEET_CELL}
    done = subprocess.run(
        [sys.executable, "-P", "-S", workbook_process.__file__],
        input=marshal.dumps(request),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
    )
    if done.returncode == 0:
        return dict(marshal.loads(done.stdout))
    if done.returncode == workbook_process.TOO_LARGE or re.search(rb"memory allocation|MemoryError", done.stderr):
        raise InputError(
            f"The workbook's cells need more than {gigabytes(memory)} of memory.",
            "Delete any stray cell far from the table, which Ctrl+End finds. Or save the sheet as .csv.",
            path,
        )
    if b"ModuleNotFoundError" in done.stderr:
        raise ModuleNotFoundError(done.stderr.decode(errors="replace").splitlines()[-1])
    raise InputError(
        "The file is not a workbook that can be opened.", "Save it again as .xlsx, without a password.", path
    )


def _as_grid(row_numbers: list[int], width: int, text: bytes) -> pl.DataFrame:
    numbers = pl.Series(ROW, row_numbers, pl.UInt32)
    if not text:
        return numbers.to_frame()
    cells = pl.read_csv(
        text + workbook_process.ROW_END.encode(),
        has_header=False,
        schema={str(place): pl.String() for place in range(width)},
        separator=workbook_process.CELL_END,
        eol_char=workbook_process.ROW_END,
        quote_char=None,
    )
    return cells.insert_column(0, numbers)


def _head(grid: pl.DataFrame) -> list[layout.Cells]:
    """The first rows, with the empty ones that the grid lacks."""
    filled = {number: cells for number, *cells in grid.head(layout.HEAD).rows() if number <= layout.HEAD}
    return [filled.get(number, [None] * (grid.width - 1)) for number in range(1, max(filled, default=0) + 1)]


def _holds_table(grid: pl.DataFrame) -> bool:
    rows = [[cell for cell in row if cell] for row in _head(grid)]
    return sum(len(row) > 1 and bool(re.search(r"\d", "".join(row))) for row in rows) > 2
