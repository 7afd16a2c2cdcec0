"""Cuts delimited text into cells: with polars where it is well formed, and else with Python's slower reader."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from forestock.messages import InputError, Text
from forestock.tables.grid import grid_schema
from forestock.tables.limits import Room, check_width, table_bytes
from forestock.tables.text_file import Rows, TextFile, next_line, refusing_undecodable

_BATCH_CELLS = 100_000


def parse_cells(file: TextFile, utf8: Path | bytes, room: Room) -> pl.DataFrame:
    """Every row of `utf8`, which is all or part of the file, with each cell as text or null."""
    try:
        return pl.read_csv(
            utf8,
            has_header=False,
            separator=file.separator,
            schema=grid_schema(file.width),
            missing_columns="insert",
            null_values="",  # also between quotes
            eol_char=file.line_end,
            glob=False,
            raise_if_empty=False,
        )
    except pl.exceptions.ComputeError:
        return _parse_leniently(file, utf8, room)


def _parse_leniently(file: TextFile, utf8: Path | bytes, room: Room) -> pl.DataFrame:
    """Polars is strict about quotes and widths, and exports are not: 5" nails. Long rows are refused later."""
    stored = io.BytesIO(utf8) if isinstance(utf8, bytes) else utf8.open("rb")
    with refusing_undecodable(file.path, file.encoding), io.TextIOWrapper(stored, "utf-8-sig", newline="") as text:
        lines = iter(lambda: next_line(text, file.path), "")
        rows = csv.reader(lines, delimiter=file.separator, skipinitialspace=True)
        frames = [_as_frame(batch) for batch in _in_batches(rows, file)]
    # Room was taken for the width of the first rows only.
    added_columns = max(max(frame.width for frame in frames) - file.width, 0)
    added_cells = added_columns * sum(map(len, frames))
    room.take(table_bytes(rows=0, cells=added_cells, text_bytes=0), file.path)
    return pl.concat(frames, how="diagonal")


def _as_frame(rows: Rows) -> pl.DataFrame:
    width = max(map(len, rows))
    padded = [[cell or None for cell in row] + [None] * (width - len(row)) for row in rows]
    return pl.DataFrame(padded, grid_schema(width), orient="row")


def _in_batches(rows: Iterator[list[str]], file: TextFile) -> Iterator[Rows]:
    """Python's lists take several times the memory of a frame, so only a few are kept at once."""
    batch: Rows = []
    width = 1
    for number, row in enumerate(rows, 1):
        has_swallowed_rows = any(cell.count("\n") > 1 and file.separator in cell for cell in row)
        if has_swallowed_rows:
            raise InputError(Text("A quote is opened and not closed."), Text("Close or remove it."), file.path, number)
        if len(row) > width:
            width = len(row)
            check_width(width, file.path)
        if batch and len(batch) * width > _BATCH_CELLS:
            yield batch
            batch = []
        batch.append(row or [""])
    yield batch
