"""The characters of a text file: unpacked, decoded and cut into lines."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from forestock.messages import InputError, Text
from forestock.tables.formats import open_bytes
from forestock.tables.limits import Room, table_bytes

Rows = list[list[str]]

LONGEST_LINE = 2_000_000  # characters
CHUNK = 1 << 20  # bytes or characters that are read at once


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

    def memory_for(self, lines: float, text_bytes: float) -> float:
        """The bytes that so much of the file takes as a table."""
        return table_bytes(lines, lines * self.width, text_bytes)


@contextmanager
def open_decoded(path: Path, encoding: str) -> Iterator[IO[str]]:
    with refusing_undecodable(path, encoding), io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        yield text


@contextmanager
def refusing_undecodable(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        cause = Text("The file is not {encoding} text.", encoding="UTF-8" if encoding == "utf-8" else encoding)
        remedy = Text(
            "Name its encoding, as in --encoding {file}=cp1252. "
            "Usual ones are gbk (Chinese Windows), cp1252 (Western Windows) and utf-16.",
            file=_quote_for_shell(path.name),
        )
        raise InputError(cause, remedy, path) from None


def _quote_for_shell(name: str) -> str:
    """Unlike shlex.quote, in a way that Windows takes too."""
    return name if re.fullmatch(r"[\w.+-]+", name) else f'"{name}"'


def next_line(text: IO[str], path: Path) -> str:
    """Empty at the end of the file."""
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        cause = Text("A line has more than {most:,} characters.", most=LONGEST_LINE)
        raise InputError(cause, Text("Export it with a row for each date and series."), path)
    return line


def count_character(data: bytes, character: str) -> int:
    """Several times faster than bytes.count."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def read_as_utf8(file: TextFile, room: Room) -> bytes:
    """The whole file. It takes its room as it comes, since a small file may unpack to any size."""
    whole = io.BytesIO()
    for chunk in _utf8_chunks(file):
        room.take(file.memory_for(count_character(chunk, file.line_end), len(chunk)), file.path)
        whole.write(chunk)
    return whole.getvalue()


def _utf8_chunks(file: TextFile) -> Iterator[bytes]:
    if file.encoding == "utf-8":
        with open_bytes(file.path) as stored:
            while chunk := stored.read(CHUNK):
                yield chunk
    else:
        with open_decoded(file.path, file.encoding) as text:
            while characters := text.read(CHUNK):
                yield characters.encode()
