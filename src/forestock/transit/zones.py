"""Columns of times, which may name several time zones or none, read onto one clock."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats
from forestock.messages import Note, Text, count, some
from forestock.tables import Table, numbers
from forestock.transit.clock import HOUR, Clock, minutes_since_1970

_TIME_WITH_ZONE = r"\d:\d\d(?:[.,]\d+)? ?(?:[ap]\.?m\.?)? ?(?:z|utc|gmt|[+-]\d)"
_UNIX_TIME = r"^\d{10}(\d{3})?(\.\d*)?$"


@dataclass(frozen=True)
class _WrittenTimes:
    """A column's times as the file shows them."""

    local: pl.Series
    offsets: Floats  # minutes ahead of UTC, or NaN where a cell names no zone


def read_times(table: Table, columns: list[str], like: Clock | None, notes: list[Note]) -> tuple[Clock, list[Floats]]:
    """The clock, which is `like` if there is one, and the instants of each column on it. An empty cell is NaN."""
    if not columns:
        return like or Clock(), []
    written = [_read_column(table, column) for column in columns]
    offsets = np.stack([times.offsets for times in written])
    commonest = _commonest_offset(offsets)
    column_zones = [_zone_of(table.cells[column]) for column in columns]
    clock = like or Clock(table.dialect.timezone or next(filter(None, column_zones), None), commonest)

    axis_offset = _offset_of_axis(clock, commonest)
    instants = [_place_on_clock(times, clock, axis_offset) for times in written]

    without_zone = np.isnan(offsets) & ~np.isnan(np.stack(instants))
    kinds = _count_by_zone(offsets, without_zone)
    # Columns whose type names one zone have two offsets in a year, and are not mixed.
    typed_alike = all(column_zones) and len(set(column_zones)) == 1
    if len(kinds) > 1 and not typed_alike:
        unusual_offset = np.nan_to_num(offsets - (commonest or 0)) != 0
        unusual_rows = (without_zone | unusual_offset).any(0)
        message = Text(
            "Mixed time zones on {rows} (the first is row {first}): {kinds}. "
            "Times are compared as instants and shown in {zone}.",
            rows=count(unusual_rows.sum(), "row"),
            first=table.places(unusual_rows)["row"][0],
            kinds=some(kinds),
            zone=clock.zone or _name_offset(axis_offset),
        )
        notes.append(Note("zones", message, "--timezone", lambda: table.places(unusual_rows)))
    return clock, instants


def _read_column(table: Table, column: str) -> _WrittenTimes:
    cells = table.cells[column]
    no_offsets = np.full(len(cells), np.nan)
    if _zone_of(cells):
        local = cells.dt.replace_time_zone(None)
        return _WrittenTimes(local, minutes_since_1970(local) - minutes_since_1970(cells))
    if cells.dtype in (pl.Date, pl.Datetime, pl.Null):
        return _WrittenTimes(cells.cast(pl.Datetime("us")), no_offsets)

    local = _parse_in_zone(table, column, None)
    coded = table.coded(column)
    text = numbers.tidy(coded.values.cast(pl.String))
    has_zone = coded.where(text.str.contains(_TIME_WITH_ZONE) | text.str.contains(_UNIX_TIME))
    if not has_zone.any():
        return _WrittenTimes(local, no_offsets)
    in_utc = _parse_in_zone(table, column, "UTC")
    offsets = np.round(minutes_since_1970(local) - minutes_since_1970(in_utc))
    return _WrittenTimes(local, np.where(has_zone, offsets, np.nan))


def _zone_of(cells: pl.Series) -> str | None:
    """The zone that is part of a column's type."""
    return getattr(cells.dtype, "time_zone", None)


def _parse_in_zone(table: Table, column: str, zone: str | None) -> pl.Series:
    table = replace(table, dialect=replace(table.dialect, timezone=zone))
    return table.dates(column, required=False).spread()


def _commonest_offset(offsets: Floats) -> float | None:
    distinct, counts = np.unique(offsets[~np.isnan(offsets)], return_counts=True)
    return float(distinct[counts.argmax()]) if len(distinct) else None


def _offset_of_axis(clock: Clock, commonest: float | None) -> float:
    """How far the clock's axis is ahead of UTC."""
    if clock.zone:
        return 0
    if clock.offset is not None:
        return clock.offset
    return commonest or 0


def _place_on_clock(times: _WrittenTimes, clock: Clock, axis_offset: float) -> Floats:
    by_own_offset = minutes_since_1970(times.local) - times.offsets + axis_offset
    return np.where(np.isnan(times.offsets), clock.to_instants(times.local), by_own_offset)


def _count_by_zone(offsets: Floats, without_zone: Bools) -> list[Text]:
    distinct, counts = np.unique(offsets[~np.isnan(offsets)], return_counts=True)
    kinds = [
        Text("{times:,} in {zone}", times=number, zone=_name_offset(float(offset)))
        for offset, number in zip(distinct, counts, strict=True)
    ]
    if without_zone.any():
        kinds.append(Text("{times:,} with no zone, taken as local", times=without_zone.sum()))
    return kinds


def _name_offset(offset: float) -> str:
    """Such as UTC+01:00."""
    sign = "-" if offset < 0 else "+"
    hours, minutes = divmod(abs(offset), HOUR)
    return f"UTC{sign}{hours:02.0f}:{minutes:02.0f}"
