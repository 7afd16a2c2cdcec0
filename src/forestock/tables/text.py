"""Delimited text as a table, whole or some lines at a time."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from forestock.messages import InputError
from forestock.tables.dialect import Dialect
from forestock.tables.encoding import encoding_of
from forestock.tables.formats import is_gzip, refusing_unreadable
from forestock.tables.grid import from_grid
from forestock.tables.headers import HEAD, find_header
from forestock.tables.limits import Room, check_width
from forestock.tables.table import ROW, Table
from forestock.tables.text_cells import parse_cells
from forestock.tables.text_file import (
    CHUNK,
    LONGEST_LINE,
    TextFile,
    count_character,
    next_line,
    open_decoded,
    read_as_utf8,
)

SEPARATORS = ",;\t|"
SEPARATOR_LINE = re.compile(r'(?i)"?sep=([\t -~])"?[,;\t]*\s*')  # Excel's way to name the separator
_SAMPLED_STRETCHES = 32
_MOST_LINES_IN_CELL = 100


@dataclass(frozen=True)
class Size:
    lines: float
    cells: float
    bytes: float  # once unpacked


def open_text(path: Path, encoding_option: str | None) -> TextFile:
    """Finds a file's encoding, line ends and separator from its first lines."""
    with refusing_unreadable(path):
        encoding = encoding_of(path, encoding_option)
        lines = _first_lines(path, encoding)
        line_end = "\r" if lines and lines[0].endswith("\r") else "\n"
        separators = SEPARATORS
        if lines and (named := SEPARATOR_LINE.fullmatch(lines[0])):
            separators = named[1]
            lines[0] = line_end  # it still counts as a row
        present = [mark for mark in separators if any(mark in line for line in lines)]
        separator = max(present or separators, key=lambda mark: _evenness(lines, mark))
        head = list(csv.reader(lines, delimiter=separator))
    file = TextFile(path, encoding, separator, line_end, head)
    check_width(file.width, path)
    return file


def _first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    with open_decoded(path, encoding) as text:
        while len(lines) < HEAD and sum(map(len, lines)) < 2 * LONGEST_LINE:
            line = next_line(text, path)
            if not line:
                break
            lines.append(line if lines else line.removeprefix("\ufeff"))
        is_unmarked_utf16 = "".join(lines)[:200].count("\0") > 20
        if is_unmarked_utf16:
            raise UnicodeError
    return lines


def _evenness(lines: list[str], separator: str) -> tuple[int, int]:
    """The most rows of one width that a separator gives, and that width. The right one gives the most."""
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    except csv.Error:  # a wrong one leaves a wide row as one cell, which is too long
        return 0, 0
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def estimate_size(path: Path) -> Size:
    """From samples of its bytes, whatever its encoding and separator."""
    with refusing_unreadable(path), path.open("rb") as stored:
        size = path.stat().st_size
        if is_gzip(path):
            sample = gzip.GzipFile(fileobj=stored).read(8 * CHUNK)
            share = stored.tell() / size
        else:
            sample = _sample_bytes(stored, size)
            share = len(sample) / size if size else 1
    lines = count_character(sample, "\n") or count_character(sample, "\r")
    separators = max(count_character(sample, mark) for mark in SEPARATORS)
    return Size(lines / share, (lines + separators) / share, len(sample) / share)


def _sample_bytes(stored: IO[bytes], size: int) -> bytes:
    """Stretches from all over a file, or all of a small one."""
    length = CHUNK // _SAMPLED_STRETCHES
    stretches = []
    for start in range(0, size, max(size // _SAMPLED_STRETCHES, length)):
        stored.seek(start)
        stretches.append(stored.read(length))
    return b"".join(stretches)


def read_text(file: TextFile, dialect: Dialect, room: Room) -> Table:
    with refusing_unreadable(file.path):
        if file.encoding == "utf-8" and not is_gzip(file.path):  # polars reads it straight from the disk
            size = estimate_size(file.path)
            room.take(file.memory_for(size.lines, size.bytes), file.path)
            return _parse_table(file, file.path.resolve(), dialect, room)
        return _parse_table(file, read_as_utf8(file, room), dialect, room)


def read_lots(file: TextFile, dialect: Dialect, characters: int) -> Iterator[Table]:
    """The table in lots of about so many characters, each under the file's own header. There is at least one."""
    header_index, _ = find_header(file.head, str(file.path))
    with refusing_unreadable(file.path), open_decoded(file.path, file.encoding) as text:
        header = "".join(islice(text, header_index + 1))
        lines_before = 0
        lot = _next_lot(text, characters, file.path)
        while True:
            utf8 = (header + lot).encode()
            lines = lot.count(file.line_end)
            room = Room()
            room.take(file.memory_for(lines, len(utf8)), file.path)
            try:
                table = _parse_table(file, utf8, dialect, room)
            except InputError as error:
                row = error.row and error.row + lines_before
                raise InputError(error.cause, error.remedy, file.path, row) from None
            yield replace(table, cells=table.cells.with_columns(pl.col(ROW).cast(pl.Int64) + lines_before))
            lines_before += lines
            lot = _next_lot(text, characters, file.path)
            if not lot:
                return


def _next_lot(text: IO[str], characters: int, path: Path) -> str:
    """About so many characters, up to the end of a row."""
    lot = text.read(characters) + next_line(text, path)
    quotes = lot.count('"')
    rest: list[str] = []
    while quotes % 2 and len(rest) < _MOST_LINES_IN_CELL:  # a quoted cell may hold a line break
        rest.append(next_line(text, path))
        quotes += rest[-1].count('"')
    return lot + "".join(rest)


def _parse_table(file: TextFile, utf8: Path | bytes, dialect: Dialect, room: Room) -> Table:
    grid = parse_cells(file, utf8, room).with_row_index(ROW, 1)
    table = from_grid(grid, file.head, str(file.path), dialect)
    return replace(table, separator=file.separator)
