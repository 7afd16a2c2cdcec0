"""From paths and frames to a Table."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any, TypeAlias

import polars as pl

from forestock.arrays import in_parallel
from forestock.messages import Note, some
from forestock.tables import roles
from forestock.tables.dialect import Dialect
from forestock.tables.files import InputFile, find_files
from forestock.tables.formats import Format, format_of
from forestock.tables.frames import open_parquet, read_frame, read_parquet
from forestock.tables.limits import Room
from forestock.tables.table import PART, ROW, Table
from forestock.tables.text import open_text, read_text
from forestock.tables.workbook import read_workbook

Source: TypeAlias = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | Any
"""A file, folder or glob; `book.xlsx#Sheet`; a polars or pandas frame; or a list of these."""


def read_table(source: Source, dialect: Dialect, name: str = "the table") -> Table:
    """Read any source. Several files or sheets are stacked; `name` stands for a frame in messages."""
    given: list[Any] = list(source) if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(one, str | os.PathLike) for one in given):
        room = Room()
        read = in_parallel(lambda file: read_file(file, dialect, room), find_files(given))
        return stack([table for tables in read for table in tables])
    if isinstance(source, list | tuple) and source:
        return stack([read_table(one, dialect, name) for one in source])
    return renamed(read_frame(source, name, dialect))


def read_file(file: InputFile, dialect: Dialect, room: Room) -> list[Table]:
    """A workbook may give several tables."""
    dialect = replace(dialect, sheet=file.sheet or dialect.sheet)
    match format_of(file.path):
        case Format.PARQUET:
            tables = [read_parquet(open_parquet(file.path), dialect, room)]
        case Format.WORKBOOK:
            tables = read_workbook(file.path, dialect, room)
        case Format.TEXT:
            tables = [read_text(open_text(file.path, dialect.encoding), dialect, room)]
    return [renamed(with_folder_keys(table, file.keys)) for table in tables]


def with_folder_keys(table: Table, keys: Mapping[str, str | None]) -> Table:
    """A column of the file's own goes before a folder of the same name."""
    added = [
        pl.lit(value, pl.String).alias(column)
        for column, value in keys.items()
        if not roles.same_header(column, table.columns)
    ]
    return replace(table, cells=table.cells.with_columns(added)) if added else table


def renamed(table: Table) -> Table:
    """With the headers that --rename gives. A column that has such a header already makes way."""
    for old, new in table.dialect.rename:
        if (column := roles.same_header(old, table.columns)) is None or column == new:
            continue
        dropped = [other for other in table.columns if other != column and roles.same_header(new, [other])]
        dropped = dropped if new else [column]
        table.note_unused(set(table.columns) - set(dropped), "--rename")
        table = table.with_columns(without=dropped)
        if new:
            table.notes.append(Note("columns", f'{table.name}: "{column}" is read as "{new}".', "--rename"))
            table = replace(table, cells=table.cells.rename({column: new}))
    return table


def stack(tables: list[Table]) -> Table:
    """Parts of one table. They must share their columns, except for those that are dates."""
    from forestock.tables.wide import date_columns

    if len(tables) == 1:
        return tables[0]
    first = tables[0]
    dates = date_columns(first)
    shared = [column for column in first.columns if column not in dates]
    frames = []
    parts: list[str] = []
    for table in tables:
        names = {found: column for column in shared if (found := roles.same_header(column, table.columns))}
        if (len(names) < len(shared) or len(table.columns) > len(shared)) and not date_columns(table):
            cause = (
                f"Its columns ({some(table.columns, most=9)}) are not those of {first.name} ({some(shared, most=9)})."
            )
            raise table.error(
                cause, "Give every part the same columns, or name only the right parts, as in 'sales*.csv'."
            )
        frames.append(table.cells.rename(names).with_columns(pl.col(ROW).cast(pl.Int64) + len(parts) * PART))
        parts += table.parts
    # Text from one part and dates from another meet as text, which every column is parsed from anyway.
    mixed = [column for column in shared if _meet_as_text([frame[column] for frame in frames if column in frame])]
    if mixed:
        frames = [frame.cast({column: pl.String for column in mixed if column in frame}) for frame in frames]
    notes = merge_notes([(table.name, note) for table in tables for note in table.notes])
    is_reshaped = any(table.is_reshaped for table in tables)
    cells = pl.concat(frames, how="diagonal_relaxed")
    return Table(tuple(parts), cells, first.dialect, first.separator, notes, is_reshaped)


def _meet_as_text(columns: list[pl.Series]) -> bool:
    """Whole numbers and fractions stay numbers, unless a long code would lose digits."""
    if len({column.dtype for column in columns}) == 1:
        return False
    return not all(column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < 1e15).all() for column in columns)


def merge_notes(notes: Sequence[tuple[str, Note]]) -> list[Note]:
    """Each note comes after the name of its part. What several parts say alike is said once, of them all."""
    alike: dict[Note, dict[str, None]] = defaultdict(dict)
    rows = defaultdict(list)
    for part, note in notes:
        shape = Note(note.topic, note.message.with_strings(methodcaller("replace", part, "\0")), note.flag)
        alike[shape][part] = None
        if note.rows:
            rows[shape].append(note.rows)

    def merged(shape: Note) -> Note:
        message = shape.message.with_strings(methodcaller("replace", "\0", str(some(alike[shape], most=1))))
        touched = rows[shape]
        return replace(shape, message=message, rows=(lambda: pl.concat(one() for one in touched)) if touched else None)

    return [merged(shape) for shape in alike]
