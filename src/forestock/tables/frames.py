"""Typed columns, from Parquet, a frame or an Arrow stream, as the text, numbers and dates of a Table."""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock.messages import InputError, Note, Text, some
from forestock.tables import numbers
from forestock.tables.dialect import Dialect
from forestock.tables.formats import refusing_unreadable
from forestock.tables.limits import Room, check_width, table_bytes
from forestock.tables.table import ROW, Table

LONGEST_CODE = 32  # bytes, as of a SHA-256. Anything longer that is not text is a blob
SAMPLE_ROWS = 100
SHORT_FILE = 10_000  # rows


@dataclass(frozen=True)
class ParquetFile:
    """What its footer and first rows show. They decide for the whole file, so that all its pieces are alike."""

    name: str  # for messages
    scan: pl.LazyFrame
    rows: int
    unused: list[str]  # the columns that hold lists, records or blobs, which `scan` lacks
    row_bytes: float  # in memory


def open_parquet(path: Path, name: str | None = None) -> ParquetFile:
    """`name` is that of the source, if the file is only its extract."""
    with refusing_unreadable(path):
        scan = pl.scan_parquet(path, glob=False)
        schema = scan.collect_schema()
        check_width(len(schema), name or path)
        rows = int(scan.select(pl.len()).collect().item())
        flat = [column for column, kind in schema.items() if not kind.is_nested()]
        # A folder may hold thousands of short files, so their rows are looked at only if need be.
        may_have_blobs = any(kind == pl.Binary or isinstance(kind, pl.BaseExtension) for kind in schema.values())
        if rows > SHORT_FILE or may_have_blobs:
            sample = scan.select(pl.selectors.by_name(flat)).head(SAMPLE_ROWS).collect()
            usable = [column.name for column in sample if _is_usable(column)]
            text = sample[usable].select(pl.selectors.by_dtype(pl.String, pl.Binary))
            text_bytes = text.estimated_size() / max(len(sample), 1)
        else:
            usable = flat
            text_bytes = 0
    cells = sum(1 if schema[column] in (pl.String, pl.Binary) else 0.5 for column in usable)  # a number takes half
    unused = [column for column in schema if column not in usable]
    scan = scan.drop(pl.selectors.by_name(unused)) if unused else scan
    return ParquetFile(name or str(path), scan, rows, unused, table_bytes(1, cells, text_bytes))


def read_parquet(file: ParquetFile, dialect: Dialect, room: Room, start: int = 0, length: int | None = None) -> Table:
    """`length` rows from the index `start`, or all of them."""
    room.take(file.row_bytes * (file.rows if length is None else length), file.name)
    with refusing_unreadable(file.name):
        frame = file.scan.slice(start, length).collect()
    return _as_table(frame, file.unused, file.name, dialect, start)


def read_frame(source: Any, name: str, dialect: Dialect) -> Table:
    frame = as_polars(source, name)
    unused = [column.name for column in frame if not _is_usable(column)]
    return _as_table(frame.drop(pl.selectors.by_name(unused)), unused, name, dialect)


def _as_table(frame: pl.DataFrame, unused: Collection[str], name: str, dialect: Dialect, rows_before: int = 0) -> Table:
    cells = pl.DataFrame([_plain(column).alias(column.name) for column in frame])
    table = Table((name,), cells.with_row_index(ROW, rows_before + 1), dialect)
    if unused:
        message = Text(
            "Not used: {columns} of {file}, which hold lists, records or blobs.", columns=some(unused), file=name
        )
        table.notes.append(Note("unused", message))
    return table


def _stored(column: pl.Series) -> pl.Series:
    """The values behind an extension type, such as a UUID's bytes."""
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column


def _is_usable(column: pl.Series) -> bool:
    column = _stored(column)
    if column.dtype == pl.Binary:
        return _decoded(column) is not None or bool((column.bin.size() <= LONGEST_CODE).all())
    return not column.dtype.is_nested()


def _plain(column: pl.Series) -> pl.Series:
    """As text, numbers, dates or yes and no, which is all that a Table knows."""
    column = _stored(column)
    if column.dtype == pl.Binary:
        return _from_binary(column)
    if column.dtype == pl.Decimal:
        return _from_decimal(column)
    if column.dtype == pl.Duration:  # such as 14d, or 1h 30m
        return column.dt.to_string("polars").str.replace(r"^0\D+$", "0d")
    if column.dtype in (pl.Categorical, pl.Enum, pl.Time):
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        is_empty = column == ""
        if is_empty.any():  # null, as an empty cell of a text file is
            return column.set(is_empty.fill_null(False), None)
    return column


def _decoded(column: pl.Series) -> pl.Series | None:
    """As text, if that is what the bytes are. Codes of a fixed width may be padded with zero bytes."""
    try:
        text = column.cast(pl.String)
    except pl.exceptions.PolarsError:
        return None
    return None if text.str.contains(r"[\x01-\x08\x0e-\x1f]|^\x00|\x00[^\x00]").any() else text


def _from_binary(column: pl.Series) -> pl.Series:
    if (text := _decoded(column)) is not None:
        return text
    digits = column.bin.encode("hex")
    return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")  # 16 bytes are a UUID


def _from_decimal(column: pl.Series) -> pl.Series:
    """Numbers where they hold every digit that matters, and else text: a code may be 38 digits long."""
    text = column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    floats = text.cast(pl.Float64)
    if (floats.abs() < numbers.LARGEST).all() and floats.n_unique() == column.n_unique():
        return floats
    return text


def is_pandas(source: object) -> bool:
    return hasattr(source, "reset_index")


def is_stream(source: object) -> bool:
    """Whether its rows come only when they are asked for: a lazy frame, a DuckDB relation or any Arrow table."""
    if isinstance(source, pl.LazyFrame):
        return pl.Object not in source.collect_schema().dtypes()  # which no file can hold
    is_held = isinstance(source, pl.DataFrame | pl.Series) or is_pandas(source)
    return hasattr(source, "__arrow_c_stream__") and not is_held


def as_lazy(stream: Any, name: str) -> pl.LazyFrame:
    if isinstance(stream, pl.LazyFrame):
        return stream
    if type(stream).__name__ == "DuckDBPyRelation":
        stream = _with_intervals_as_text(stream)
    try:
        return pl.scan_arrow_c_stream(stream)
    except pl.exceptions.PolarsError, ValueError, TypeError:  # such as a single column
        raise _not_a_table(stream, name) from None


def _with_intervals_as_text(relation: Any) -> Any:
    """Such as "14 days". Polars has no type for months and days together."""
    intervals = [column for column, kind in zip(relation.columns, relation.types, strict=True) if kind == "INTERVAL"]
    quoted = ['"' + column.replace('"', '""') + '"' for column in intervals]
    casts = ", ".join(f"CAST({column} AS VARCHAR) AS {column}" for column in quoted)
    return relation.project(f"* REPLACE ({casts})") if casts else relation


def _not_a_table(source: object, name: str) -> InputError:
    cause = Text("A {type} is not a table.", type=type(source).__name__)
    return InputError(cause, Text("Pass a path, a polars or pandas frame, an Arrow table or a DuckDB relation."), name)


def as_polars(frame: Any, name: str) -> pl.DataFrame:
    """Without Python objects, so that it can be written as Parquet."""
    if is_stream(frame):
        with refusing_unreadable(name):
            return as_lazy(frame, name).collect()
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        whole = frame.lazy().collect()
        objects = [column for column in whole if column.dtype == pl.Object]
        return whole.with_columns(from_objects(column.to_list()).alias(column.name) for column in objects)
    if not is_pandas(frame):
        raise _not_a_table(frame, name)
    # Column by column, since pl.from_pandas needs pyarrow.
    return pl.DataFrame([from_pandas(column).alias(str(title)) for title, column in with_index(frame).items()])


def with_index(frame: Any) -> Any:
    """A pandas frame with its index as columns, if that has a name or holds times."""
    index_is_data = any(frame.index.names) or frame.index.dtype.kind == "M"
    return frame.reset_index(drop=not index_is_data)


def from_pandas(column: Any) -> pl.Series:
    kind = column.dtype.kind  # numpy's: M is a time, m a duration, i and u integers, b yes or no, and f a float
    if kind == "M" and (zone := getattr(column.dtype, "tz", None) or _arrow_zone(column)):
        if str(zone) not in _zones():  # a fixed offset has no name, so each time says it, as in a text file
            codes, times = column.factorize()
            return pl.Series([*map(str, times), None], dtype=pl.String).gather(codes)
        utc = pl.Series(column.dt.tz_convert("UTC").dt.tz_localize(None).to_numpy("datetime64[us]"))
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
    if kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if kind == "m":
        return pl.Series(column.to_numpy("timedelta64[us]"))
    if kind in "iu" and column.hasnans:  # as floats, long codes would lose digits
        return pl.Series(column.to_numpy(object, na_value=None).tolist(), dtype=pl.Int128)
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    objects = values.astype(object)
    objects[column.isna().to_numpy()] = None
    return from_objects(objects.tolist())


def _arrow_zone(column: Any) -> object:
    return getattr(getattr(column.dtype, "pyarrow_dtype", None), "tz", None)


@cache
def _zones() -> set[str]:
    from zoneinfo import available_timezones

    return available_timezones()


def from_objects(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds == {bytes}:
        return pl.Series(values, dtype=pl.Binary)
    if kinds & {list, dict, set, np.ndarray}:  # only the type matters, since it will not be used
        return pl.Series([None] * len(values), dtype=pl.List(pl.Null))
    text = pl.Series([None if value is None else _shown(value) for value in values], dtype=pl.String)
    is_decimal = kinds == {Decimal} and text.str.contains(r"^-?\d+(\.\d+)?$").all()
    return _from_decimal(text) if is_decimal else text


def _shown(value: object) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)  # str would give 1E+3
