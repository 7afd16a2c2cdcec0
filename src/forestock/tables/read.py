"""From paths and frames to a Table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from forestock.arrays import in_parallel
from forestock.messages import Note, Text, add_up, some
from forestock.tables import numbers, roles
from forestock.tables.dialect import Dialect
from forestock.tables.files import InputFile, find_files
from forestock.tables.formats import Format, format_of
from forestock.tables.frames import open_parquet, read_frame, read_parquet
from forestock.tables.limits import Room
from forestock.tables.table import PART, ROW, Table
from forestock.tables.text import open_text, read_text
from forestock.tables.wide import date_columns
from forestock.tables.workbook import read_workbook

Source = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | Any
"""A file, folder or glob; `book.xlsx#Sheet`; a frame or an Arrow table; or a list of these.

A database's address is a source only at a job's door, which makes an `Extract` of it. Below that, all text is a path.
"""


def read_table(source: Source, dialect: Dialect, name: str = "the table") -> Table:
    """Reads any source. Several files or sheets are stacked; `name` stands for a frame in messages."""
    listed: list[Any] = list(source) if isinstance(source, list | tuple) else []
    given = listed or [source]
    if all(isinstance(one, str | os.PathLike) for one in given):
        room = Room()
        tables_of_files = in_parallel(lambda file: read_file(file, dialect, room), find_files(given))
        return stack([table for tables in tables_of_files for table in tables])
    if listed:
        return stack([read_table(one, dialect, name) for one in given])
    return apply_renames(read_frame(source, name, dialect))


def read_file(file: InputFile, dialect: Dialect, room: Room) -> list[Table]:
    """The tables of one file, with its folders' keys and the new headers. Only a workbook may give several."""
    dialect = replace(dialect, sheet=file.sheet or dialect.sheet)
    match format_of(file.path):
        case Format.PARQUET:
            tables = [read_parquet(open_parquet(file.path, file.name), dialect, room)]
        case Format.WORKBOOK:
            tables = read_workbook(file.path, dialect, room)
        case Format.TEXT:
            tables = [read_text(open_text(file.path, dialect.encoding), dialect, room)]
    return [apply_renames(with_folder_keys(table, file.keys)) for table in tables]


def with_folder_keys(table: Table, keys: Mapping[str, str | None]) -> Table:
    """With a column for each folder such as store=A, unless the file has a column of that name."""
    added = [
        pl.lit(value, pl.String).alias(column)
        for column, value in keys.items()
        if not roles.same_header(column, table.columns)
    ]
    return replace(table, cells=table.cells.with_columns(added)) if added else table


def apply_renames(table: Table) -> Table:
    """With the headers that --rename gives. A column that has such a header already makes way."""
    for old, new in table.dialect.rename:
        column = roles.same_header(old, table.columns)
        if column is None or column == new:
            continue
        if not new:
            table = _without_columns(table, [column])
            continue
        in_the_way = [other for other in table.columns if other != column and roles.same_header(new, [other])]
        table = _without_columns(table, in_the_way)
        message = Text('{file}: "{old}" is read as "{new}".', file=table.title, old=column, new=new)
        table.notes.append(Note("columns", message, "--rename"))
        table = replace(table, cells=table.cells.rename({column: new}))
    return table


def _without_columns(table: Table, dropped: list[str]) -> Table:
    table.note_unused(set(table.columns) - set(dropped), "--rename")
    return table.with_columns(without=dropped)


def stack(tables: list[Table]) -> Table:
    """One table from its parts. They must share their columns, except for those that are headed by dates."""
    first = tables[0]
    if len(tables) == 1:
        return first
    dated = date_columns(first)
    shared = [column for column in first.columns if column not in dated]
    frames = []
    parts: list[str] = []
    for table in tables:
        cells = _under_shared_headers(table, shared, first)
        frames.append(cells.with_columns(pl.col(ROW).cast(pl.Int64) + len(parts) * PART))
        parts += table.parts
    # Text from one part and dates from another meet as text, which every column is parsed from anyway.
    mixed = [column for column in shared if _meet_as_text([frame[column] for frame in frames if column in frame])]
    if mixed:
        frames = [frame.cast({column: pl.String for column in mixed if column in frame}) for frame in frames]
    return Table(
        tuple(parts),
        pl.concat(frames, how="diagonal_relaxed"),
        first.dialect,
        first.separator,
        notes=merge_notes([(table.name, note) for table in tables for note in table.notes]),
        is_reshaped=any(table.is_reshaped for table in tables),
    )


def _under_shared_headers(table: Table, shared: list[str], first: Table) -> pl.DataFrame:
    """A part's cells, with its headers spelt as in the first part."""
    spellings = {found: column for column in shared if (found := roles.same_header(column, table.columns))}
    differs = len(spellings) < len(shared) or len(table.columns) > len(shared)
    if differs and not date_columns(table):
        cause = Text(
            "Its columns ({columns}) are not those of {first} ({expected}).",
            columns=some(table.columns, most=9),
            first=first.title,
            expected=some(shared, most=9),
        )
        remedy = Text("Give every part the same columns, or name only the right parts, as in 'sales*.csv'.")
        raise table.error(cause, remedy)
    return table.cells.rename(spellings)


def _meet_as_text(columns: list[pl.Series]) -> bool:
    """Whole numbers and fractions stay numbers, unless a long code would lose digits."""
    if len({column.dtype for column in columns}) == 1:
        return False
    return not all(
        column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < numbers.LARGEST).all() for column in columns
    )


def merge_notes(notes: Sequence[tuple[str, Note]]) -> list[Note]:
    """What several parts say alike is said once, of them all, with their counts added up and their rows joined.

    Each note comes after the name of its part.
    """
    return add_up([replace(note, message=_with_part_as_list(note.message, part))] for part, note in notes)


def _with_part_as_list(message: Text, part: str) -> Text:
    """Lists of names are joined when notes add up, whereas two different strings keep them apart."""
    values = {name: some([part], most=1) if value == part else value for name, value in message.values}
    return message.with_values(**values)
