"""What a database sends, as typed columns and then as one file of Parquet."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from forestock.tables.frames import from_objects

LOT_ROWS = 100_000
_EXACT_DIGITS = 15  # that a float holds
_TYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.Null(),
    frozenset({bool}): pl.Boolean(),
    frozenset({float}): pl.Float64(),
    frozenset({int, float}): pl.Float64(),
    frozenset({date}): pl.Date(),
}


def from_values(values: Sequence[Any]) -> pl.Series:
    """One column of a driver's rows. Its values decide the type, since in SQLite any column may hold anything."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if kinds in _TYPES:
        return pl.Series(values, dtype=_TYPES[kinds], strict=False)
    if kinds == {int}:
        whole = pl.Series(values, dtype=pl.Int64, strict=False)
        if whole.null_count() == values.count(None):
            return whole
    if kinds == {Decimal}:
        return from_digits(pl.Series([None if value is None else f"{value:f}" for value in values]))
    if kinds == {datetime} and next(filter(None, values)).tzinfo is None:
        return pl.Series(values, dtype=pl.Datetime("us"))
    return from_objects(list(values))


def from_digits(text: pl.Series) -> pl.Series:
    """Decimals as numbers, so that no --decimal can misread them. A code too long for a number stays text."""
    whole = text.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    floats = text.cast(pl.Float64)
    is_long_code = floats.is_finite() & (floats.abs() >= 10.0**_EXACT_DIGITS)
    return text.str.replace(r"\.0*$", "") if is_long_code.any() else floats


def write_lots(lots: Iterable[pl.DataFrame], file: Path) -> None:
    """Only one lot is in memory at a time. Where the lots differ in a column's type, it gets one that holds all."""
    parts = []
    for number, lot in enumerate(lots):
        parts.append(file.with_name(f"{file.stem}-{number}.parquet"))
        lot.write_parquet(parts[-1], compression="lz4")
    whole = pl.concat([pl.scan_parquet(part, glob=False) for part in parts], how="vertical_relaxed")
    whole.cast({pl.Null: pl.String}).sink_parquet(file, compression="lz4", row_group_size=LOT_ROWS)
    for part in parts:
        part.unlink()
