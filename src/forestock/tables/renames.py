"""Finds the entries of --rename that do nothing. Only a whole job can tell, since an entry may be for any table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from forestock.messages import InputError, Note, Text, some
from forestock.tables import roles
from forestock.tables.dialect import Dialect
from forestock.tables.files import InputFile, find_files
from forestock.tables.formats import Format, format_of
from forestock.tables.frames import open_parquet
from forestock.tables.limits import Room
from forestock.tables.read import Source, read_file
from forestock.tables.text import open_text, read_lots

_FIRST_CHARACTERS = 100_000  # of a text file, which show its columns


def note_unmatched_renames(main: Source, others: Sequence[Source], dialect: Dialect) -> list[Note]:
    """A note on the entries that name no column of a job's main table or of its other tables, if there are any.

    `dialect` is the main table's. Only headers are read, and only until every entry is found.
    """
    unmatched = [old for old, _ in dialect.rename]
    if not unmatched:
        return []
    as_written = replace(dialect, rename=())
    tables = [(main, as_written), *((source, as_written.for_other_tables()) for source in others)]
    try:
        for headers in _headers_of(tables):
            matched = _matched_entries(headers, dialect)
            unmatched = [old for old in unmatched if old not in matched]
            if not unmatched:
                return []
    except InputError:  # the job reports it, when it comes to read that file
        return []
    message = Text("Not renamed, since no table has such a column: {headers}.", headers=some(unmatched, most=30))
    return [Note("columns", message, "--rename")]


def _matched_entries(headers: list[str], dialect: Dialect) -> set[str]:
    """Entries apply in turn, so one may name the header that an earlier one gave."""
    matched = set()
    for old, new in dialect.rename:
        if column := roles.same_header(old, headers):
            matched.add(old)
            headers = [new if header == column else header for header in headers]
    return matched


def _headers_of(tables: list[tuple[Source, Dialect]]) -> Iterator[list[str]]:
    """Of each frame, file or sheet. Workbooks come last, since they can only be read whole."""
    workbooks = []
    for source, dialect in tables:
        for one in source if isinstance(source, list | tuple) else [source]:
            if not isinstance(one, str | os.PathLike):
                yield _headers_of_frame(one)
                continue
            for file in find_files([one]):
                if format_of(file.path) is Format.WORKBOOK:
                    workbooks.append((file, dialect))
                else:
                    yield [*_headers_of_file(file, dialect), *file.keys]
    for file, dialect in workbooks:
        for table in read_file(file, dialect, Room()):
            yield table.columns


def _headers_of_file(file: InputFile, dialect: Dialect) -> list[str]:
    if format_of(file.path) is Format.PARQUET:
        return open_parquet(file.path).scan.collect_schema().names()
    return next(read_lots(open_text(file.path, dialect.encoding), dialect, _FIRST_CHARACTERS)).columns


def _headers_of_frame(frame: object) -> list[str]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.collect_schema().names()
    # A pandas frame's index is read as columns too. Anything else is refused when the job reads it.
    index_names = getattr(getattr(frame, "index", None), "names", [])
    return [str(name or "index") for name in index_names] + [str(name) for name in getattr(frame, "columns", [])]
