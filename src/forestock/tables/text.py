"""Delimited text as a table, whole or some lines at a time."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from forestock.messages import InputError
from forestock.tables import layout
from forestock.tables.dialect import Dialect
from forestock.tables.encoding import encoding_of
from forestock.tables.formats import is_gzip, open_bytes, unreadable
from forestock.tables.grid import from_grid
from forestock.tables.limits import Room, check_width, table_bytes
from forestock.tables.table import ROW, Table

Rows = list[list[str]]

SEPARATORS = ",;\t|"
LONGEST_LINE = 2_000_000  # characters
CHUNK = 1 << 20  # bytes or characters that are read at once
SEPARATOR_LINE = re.compile(r'(?i)"?sep=([\t -~])"?[,;\t]*\s*')  # Excel's way to name the separator


@dataclass(frozen=True)
class TextFile:
    """What the start of a file shows."""

    path: Path
    encoding: str
    separator: str
    line_end: str
    head: Rows

    @property
    def width(self) -> int:
        return max([1, *map(len, self.head)])

    def memory_for(self, lines: float, size: float) -> float:
        return table_bytes(lines, lines * self.width, size)


@dataclass(frozen=True)
class Size:
    lines: float
    cells: float
    bytes: float  # once unpacked


def open_text(path: Path, encoding_option: str | None) -> TextFile:
    with unreadable(path):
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


def estimate_size(path: Path) -> Size:
    """From samples of its bytes, whatever its encoding and separator."""
    with unreadable(path), path.open("rb") as stored:
        size = path.stat().st_size
        if is_gzip(path):
            sample = gzip.GzipFile(fileobj=stored).read(8 * CHUNK)
            share = stored.tell() / size
        else:
            sample = _stretches(stored, size)
            share = len(sample) / size if size else 1
    lines = _count(sample, "\n") or _count(sample, "\r")
    separators = max(_count(sample, mark) for mark in SEPARATORS)
    return Size(lines / share, (lines + separators) / share, len(sample) / share)


def read_text(file: TextFile, dialect: Dialect, room: Room) -> Table:
    with unreadable(file.path):
        if file.encoding == "utf-8" and not is_gzip(file.path):
            size = estimate_size(file.path)
            room.take(file.memory_for(size.lines, size.bytes), file.path)
            return _parse(file, file.path.resolve(), dialect, room)
        return _parse(file, _as_utf8(file, room), dialect, room)


def read_lots(file: TextFile, dialect: Dialect, characters: int) -> Iterator[Table]:
    """The table in lots of about so many characters, each under the file's own header."""
    header_rows = layout.find_header(file.head, str(file.path))[0] + 1
    with unreadable(file.path), _decoded(file.path, file.encoding) as text:
        header = "".join(islice(text, header_rows))
        before = 0
        lines = _next_lot(text, characters, file.path)
        while True:
            data = (header + lines).encode()
            line_count = lines.count(file.line_end)
            room = Room()
            room.take(file.memory_for(line_count, len(data)), file.path)
            try:
                table = _parse(file, data, dialect, room)
            except InputError as error:
                raise InputError(error.cause, error.remedy, file.path, error.row and error.row + before) from None
            yield replace(table, cells=table.cells.with_columns(pl.col(ROW).cast(pl.Int64) + before))
            before += line_count
            if not (lines := _next_lot(text, characters, file.path)):
                return


def _next_lot(text: IO[str], characters: int, path: Path) -> str:
    lines = text.read(characters) + _next_line(text, path)
    quotes = lines.count('"')
    rest: list[str] = []
    while quotes % 2 and len(rest) < 100:  # a quoted cell may hold a line break
        rest.append(_next_line(text, path))
        quotes += rest[-1].count('"')
    return lines + "".join(rest)


def _next_line(text: IO[str], path: Path) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        cause = f"A line has more than {LONGEST_LINE:,} characters."
        raise InputError(cause, "Export it with a row for each date and series.", path)
    return line


def _first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    with _decoded(path, encoding) as text:
        while len(lines) < layout.HEAD and sum(map(len, lines)) < 2 * LONGEST_LINE:
            if not (line := _next_line(text, path)):
                break
            lines.append(line if lines else line.removeprefix("\ufeff"))
        if "".join(lines)[:200].count("\0") > 20:  # UTF-16 without its mark
            raise UnicodeError
    return lines


@contextmanager
def _decoded(path: Path, encoding: str) -> Iterator[IO[str]]:
    with _undecodable(path, encoding), io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        yield text


@contextmanager
def _undecodable(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        remedy = (
            f"Name its encoding, as in --encoding {_quoted(path.name)}=cp1252. "
            "Usual ones are gbk (Chinese Windows), cp1252 (Western Windows) and utf-16."
        )
        shown = "UTF-8" if encoding == "utf-8" else encoding
        raise InputError(f"The file is not {shown} text.", remedy, path) from None


def _quoted(name: str) -> str:
    """As any shell takes it."""
    return name if re.fullmatch(r"[\w.+-]+", name) else f'"{name}"'


def _count(data: bytes, character: str) -> int:
    """Several times faster than bytes.count."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _stretches(stored: IO[bytes], size: int) -> bytes:
    """From all over a file, or all of a small one."""
    length = CHUNK // 32
    stretches = []
    for start in range(0, size, max(size // 32, length)):
        stored.seek(start)
        stretches.append(stored.read(length))
    return b"".join(stretches)


def _as_utf8(file: TextFile, room: Room) -> bytes:
    """Unpacked and decoded. It is counted as it comes, since a small file may unpack to any size."""
    whole = io.BytesIO()
    for chunk in _utf8_chunks(file):
        room.take(file.memory_for(_count(chunk, file.line_end), len(chunk)), file.path)
        whole.write(chunk)
    return whole.getvalue()


def _utf8_chunks(file: TextFile) -> Iterator[bytes]:
    if file.encoding == "utf-8":
        with open_bytes(file.path) as stored:
            yield from iter(lambda: stored.read(CHUNK), b"")
    else:
        with _decoded(file.path, file.encoding) as text:
            yield from iter(lambda: text.read(CHUNK).encode(), b"")


def _parse(file: TextFile, utf8: Path | bytes, dialect: Dialect, room: Room) -> Table:
    try:
        grid = pl.read_csv(
            utf8,
            has_header=False,
            separator=file.separator,
            schema=_schema(file.width),
            missing_columns="insert",
            null_values="",  # also between quotes
            eol_char=file.line_end,
            glob=False,
            raise_if_empty=False,
        )
    except pl.exceptions.ComputeError:
        grid = _parse_leniently(file, utf8, room)
    table = from_grid(grid.with_row_index(ROW, 1), file.head, str(file.path), dialect)
    return replace(table, separator=file.separator)


def _evenness(lines: list[str], separator: str) -> tuple[int, int]:
    """The right separator gives the most rows of one width."""
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    except csv.Error:  # a wrong one leaves a wide row as one cell, which is too long
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _schema(width: int) -> pl.Schema:
    return pl.Schema({str(place): pl.String() for place in range(width)})


def _parse_leniently(file: TextFile, utf8: Path | bytes, room: Room) -> pl.DataFrame:
    """Polars is strict about quotes and widths, and exports are not: 5" nails. Long rows are refused later."""
    stored = io.BytesIO(utf8) if isinstance(utf8, bytes) else utf8.open("rb")
    frames = []
    with _undecodable(file.path, file.encoding), io.TextIOWrapper(stored, "utf-8-sig", newline="") as text:
        lines = iter(lambda: _next_line(text, file.path), "")
        rows = csv.reader(lines, delimiter=file.separator, skipinitialspace=True)
        for batch in _in_batches(rows, file):
            width = max(map(len, batch))
            padded = [[cell or None for cell in row] + [None] * (width - len(row)) for row in batch]
            frames.append(pl.DataFrame(padded, _schema(width), orient="row"))
    # Room was taken for the width of the first rows only.
    added_columns = max(frame.width for frame in frames) - file.width
    room.take(table_bytes(0, max(added_columns, 0) * sum(map(len, frames)), 0), file.path)
    return pl.concat(frames, how="diagonal")


def _in_batches(rows: Iterator[list[str]], file: TextFile) -> Iterator[Rows]:
    """Python's lists take several times the memory of a frame, so only a few are kept at once."""
    batch: Rows = []
    width = 1
    for number, row in enumerate(rows, 1):
        if any(cell.count("\n") > 1 and file.separator in cell for cell in row):
            raise InputError("A quote is opened and not closed.", "Close or remove it.", file.path, number)
        if len(row) > width:
            width = len(row)
            check_width(width, file.path)
        if batch and len(batch) * width > 100_000:
            yield batch
            batch = []
        batch.append(row or [""])
    yield batch
