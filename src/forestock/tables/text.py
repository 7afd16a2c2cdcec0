"""Delimited text as a grid of cells."""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from forestock.messages import InputError, unknown
from forestock.tables.layout import HEAD

Rows = list[list[str]]


def read_head(path: Path, encoding: str | None) -> tuple[Rows, str, str]:
    """The first rows, the separator and the end of a line."""
    with opened(path, encoding) as file:
        sample = list(islice(file, HEAD))
        if "".join(sample)[:200].count("\0") > 20:
            raise UnicodeError
    splits = ((mark, list(csv.reader(sample, delimiter=mark))) for mark in ",;\t|")
    separator, rows = max(splits, key=lambda split: _evenness(split[1]))
    return rows, separator, "\r" if sample and sample[0].endswith("\r") else "\n"


def read_grid(path: Path, encoding: str | None) -> tuple[pl.DataFrame, Rows, str]:
    """Every cell as text, the first rows once more, and the separator."""
    rows, separator, line_end = read_head(path, encoding)
    try:
        grid = pl.read_csv(
            path.resolve() if not encoding else _whole(path, encoding).encode(),
            has_header=False,
            separator=separator,
            schema=_schema(rows),
            missing_columns="insert",
            eol_char=line_end,
            glob=False,
            raise_if_empty=False,
        )
    except pl.exceptions.ComputeError:
        grid = _leniently(_whole(path, encoding), separator, path)
    return grid, rows, separator


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig", newline="") as file:
            yield file
    except UnicodeError:
        remedy = "Name its encoding with --encoding: gbk (Chinese Windows), cp1252 (Western Windows) or utf-16."
        raise InputError(f"The file is not {encoding or 'UTF-8'} text.", remedy, path) from None
    except LookupError:
        raise unknown("encoding", encoding, ["utf-8", "gbk", "cp1252", "utf-16"]) from None


def _whole(path: Path, encoding: str | None) -> str:
    with opened(path, encoding) as file:
        return file.read()


def _evenness(rows: Rows) -> tuple[int, int]:
    """The right separator gives the most rows of one width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _schema(rows: Rows) -> pl.Schema:
    return pl.Schema({str(place): pl.String() for place in range(max([1, *map(len, rows)]))})


def _leniently(text: str, separator: str, path: Path) -> pl.DataFrame:
    """Polars is strict about quotes and widths, and exports are not: 5" nails. Long rows are refused later."""
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
    for number, row in enumerate(rows, 1):
        if any(cell.count("\n") > 1 and separator in cell for cell in row):
            raise InputError("A quote is opened and not closed.", "Close or remove it.", path, number)
    schema = _schema(rows)
    return pl.DataFrame(
        [[cell or None for cell in row] + [None] * (len(schema) - len(row)) for row in rows], schema, orient="row"
    )
