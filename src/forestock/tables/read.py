"""From paths and frames to a Table."""

import csv
import glob
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from forestock.messages import InputError, Note, some, unknown
from forestock.tables import layout, roles
from forestock.tables.table import PART, ROW, Dialect, Table
from forestock.tables.text import read_grid

Source: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | Any"
"""A file, folder or glob; `book.xlsx#Sheet`; a polars or pandas frame; or a list of these."""

TEXT, EXCEL, PARQUET = (
    (".csv", ".tsv", ".txt", ".tab"),
    (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
    (".parquet", ".pq"),
)


def read_table(source: Source, dialect: Dialect, name: str = "the table") -> Table:
    """Read any source. Several files or sheets are stacked; `name` stands for a frame in messages."""
    _check(dialect)
    if isinstance(source, list | tuple) and source:
        return stack([read_table(one, dialect, name) for one in source])
    if not isinstance(source, str | os.PathLike):
        return _from_frame(as_polars(source, name), name, dialect)
    found = files_of(source)
    return stack(
        [one for file, sheet in found for one in _read_file(file, replace(dialect, sheet=sheet or dialect.sheet))]
    )


def files_of(source: str | os.PathLike[str]) -> list[tuple[Path, str | None]]:
    """Each with the sheet that the source names."""
    path, sheet = os.fspath(source), None
    if "#" in path and kind_of(Path(path.rpartition("#")[0])) in EXCEL:
        path, _, sheet = path.rpartition("#")
    return [(file, sheet) for file in _files(path)]


def _check(dialect: Dialect) -> None:
    if dialect.decimal not in (None, ".", ","):
        raise unknown("decimal mark", dialect.decimal, [".", ","])
    if dialect.rows and not re.fullmatch(r"\d*[:-]\d*", dialect.rows):
        raise InputError(f'"{dialect.rows}" is not a range of rows.', "Write it as --rows 7:71.")
    if dialect.timezone:
        from zoneinfo import available_timezones

        if dialect.timezone not in (zones := available_timezones()):
            raise unknown("time zone", dialect.timezone, sorted(zones))


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _files(path: str) -> list[Path]:
    given = Path(path).expanduser()
    if given.exists() and not given.is_dir():
        return [given]
    # As in a shell, hidden folders are passed over: an unfinished job keeps its own files in one.
    pattern = Path(glob.escape(str(given))) / "**" / "*" if given.is_dir() else given
    matches = map(Path, glob.glob(str(pattern), recursive=True))
    files = [file for file in matches if kind_of(file) in TEXT + EXCEL + PARQUET and file.name[0] not in "._~"]
    if not files:
        cause = "The folder has no CSV, Excel or Parquet files." if given.is_dir() else "There is no such file."
        raise InputError(cause, f"Check the path. Relative paths start from {Path.cwd()}.", path)
    return sorted(files)


@contextmanager
def unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"The file cannot be read: {reason}", "Check it, or export it again.", path) from None


def read_parquet_rows(path: Path, dialect: Dialect, start: int = 0, length: int | None = None) -> Table:
    with unreadable(path):
        frame = pl.scan_parquet(path, glob=False).slice(start, length).collect()
    folders = dict(unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)  # partitioned Parquet
    added = [
        pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String).alias(column)
        for column, value in folders.items()
        if column not in frame.columns
    ]
    return _from_frame(frame.with_columns(added), str(path), dialect, start)


def _read_file(path: Path, dialect: Dialect) -> list[Table]:
    if kind_of(path) in PARQUET:
        return [read_parquet_rows(path, dialect)]
    with unreadable(path):
        if kind_of(path) in EXCEL:
            return _read_workbook(path.read_bytes(), str(path), dialect)
        grid, head, separator = read_grid(path, dialect.encoding)
        table = _from_grid(grid, *layout.find_header(head, str(path)), str(path), dialect)
        return [replace(table, separator=separator)]


def _read_workbook(data: bytes, name: str, dialect: Dialect) -> list[Table]:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        names = book.sheet_names
        if dialect.sheet not in (None, "all"):
            wanted = [dialect.sheet] if dialect.sheet in names else str(dialect.sheet).split(",")
            if missing := [sheet for sheet in wanted if sheet not in names]:
                raise unknown("sheet", missing[0], names, name)
            names = wanted
        grids = {
            sheet: pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string"))
            for sheet in names
        }
    except fastexcel.FastExcelError:
        remedy = "Save it again as .xlsx, without a password. If it is really text, rename it to .csv."
        raise InputError("The file is not a workbook that can be opened.", remedy, name) from None

    def holds_table(grid: pl.DataFrame) -> bool:
        rows = [[cell for cell in row if cell] for row in grid.head(layout.HEAD).rows()]
        return sum(len(row) > 1 and bool(re.search(r"\d", "".join(row))) for row in rows) > 2

    grids = {sheet: grid for sheet, grid in grids.items() if holds_table(grid)} or dict(
        [max(grids.items(), key=lambda item: item[1].height * item[1].width)]
    )
    if len(grids) > 1 and dialect.sheet is None:
        remedy = f"Choose one with --sheet NAME or as {name}#NAME, or stack them with --sheet all."
        raise InputError(f"The workbook has {len(grids)} sheets with tables: {some(grids)}.", remedy, name)
    tables = []
    for sheet, grid in grids.items():
        part = f"{name}#{sheet}" if len(book.sheet_names) > 1 else name
        tables.append(_from_grid(grid, *layout.find_header(grid.head(layout.HEAD).rows(), part), part, dialect))
    return tables


def _from_grid(grid: pl.DataFrame, index: int, header: list[str], name: str, dialect: Dialect) -> Table:
    first, last = re.split("[:-]", dialect.rows or ":")
    grid = grid.with_row_index(ROW, 1)[max(index + 1, int(first or 1) - 1) : int(last or len(grid))]
    table = Table((name,), layout.name_columns(grid, header, name, index + 1), dialect)
    if index:
        table.notes.append(Note("layout", f"{name}: the header is on row {index + 1}."))
    return layout.without_padding(table) if len(table) else table


def as_polars(frame: Any, name: str) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        return frame.lazy().collect()
    if not hasattr(frame, "reset_index"):
        raise InputError(f"A {type(frame).__name__} is not a table.", "Pass a path, or a polars or pandas frame.", name)
    # Column by column, since pl.from_pandas needs pyarrow.
    frame = frame.reset_index(drop=not any(frame.index.names) and frame.index.dtype.kind != "M")
    columns = []
    for title, column in frame.items():
        if column.dtype.kind == "M":
            zone = column.dt.tz
            series = pl.Series((column.dt.tz_convert(None) if zone else column).to_numpy("datetime64[us]"))
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone)) if zone else series
        elif (values := column.to_numpy()).dtype.kind in "biuf":
            series = pl.Series(values, nan_to_null=True)
        else:
            series = pl.Series(column.astype(str).to_numpy(object, na_value="").tolist(), dtype=pl.String)
            series = series.set(pl.Series(column.isna().to_numpy()), None)
        columns.append(series.alias(str(title)))
    return pl.DataFrame(columns)


def _from_frame(frame: pl.DataFrame, name: str, dialect: Dialect, before: int = 0) -> Table:
    usable = [name for name, kind in frame.schema.items() if not (kind.is_nested() or kind in (pl.Binary, pl.Object))]
    cells = frame[usable].with_row_index(ROW, before + 1)
    return Table((name,), cells.cast({pl.Categorical: pl.String, pl.Enum: pl.String}), dialect)


def stack(tables: list[Table]) -> Table:
    """Parts of one table. They must share their columns, except for those that are dates."""
    from forestock.tables.wide import date_columns

    if len(tables) == 1:
        return tables[0]
    first, frames, parts = tables[0], [], 0
    shared = [column for column in first.columns if column not in date_columns(first)]
    for table in tables:
        names = {found: column for column in shared if (found := roles.same_header(column, table.columns))}
        if not date_columns(table) and (len(names) < len(shared) or len(table.columns) > len(shared)):
            cause = (
                f"Its columns ({some(table.columns, most=9)}) are not those of {first.name} ({some(shared, most=9)})."
            )
            raise table.error(
                cause, "Give every part the same columns, or name only the right parts, as in 'sales*.csv'."
            )
        frames.append(table.cells.rename(names).with_columns(pl.col(ROW).cast(pl.Int64) + parts * PART))
        parts += len(table.parts)
    # Text from one part and dates from another meet as text, which every column is parsed from anyway.
    mixed = {c for c in shared if len({f[c].dtype for f in frames if c in f.columns}) > 1}
    frames = [frame.cast({column: pl.String for column in mixed if column in frame.columns}) for frame in frames]
    names_ = tuple(part for table in tables for part in table.parts)
    return Table(names_, pl.concat(frames, how="diagonal_relaxed"), first.dialect, first.separator, first.notes)
