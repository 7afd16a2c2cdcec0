"""One time axis for a log whose times may name several zones. Times are minutes since 1970."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import Note, count, some
from forestock.tables import Table, numbers

HOUR, DAY, WEEK = 60, 1440, 10_080
_ZONED = r"\d:\d\d(?:[.,]\d+)? ?(?:[ap]\.?m\.?)? ?(?:z|utc|gmt|[+-]\d)"


@dataclass(frozen=True)
class Clock:
    """With a zone the axis is UTC, so that a change of the clocks adds no hour. Without, it is the local clock."""

    zone: str | None = None
    offset: float | None = None  # of the local clock from UTC, where times give offsets and no zone is known

    def local(self, minutes: Floats) -> pl.Series:
        stamps = (pl.Series(minutes, nan_to_null=True) * 60).round().cast(pl.Int64) * 1_000_000
        if self.zone is None:
            return stamps.cast(pl.Datetime("us"))
        return stamps.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self.zone).dt.replace_time_zone(None)

    def wall(self, minutes: Floats) -> Floats:
        """What the local clock showed, in minutes since a Monday's midnight."""
        return (minutes if self.zone is None else _minutes(self.local(minutes))) + 3 * DAY

    def axis(self, local: pl.Series) -> Floats:
        if self.zone is None:
            return _minutes(local)
        skipped = local.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null").is_null()
        local = local.dt.offset_by("1h").zip_with(skipped, local)
        return _minutes(local.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null"))


def _minutes(stamps: pl.Series) -> Floats:
    return (stamps.dt.epoch("ms") / 60_000).to_numpy().astype(float)


def _read(table: Table, column: str) -> tuple[pl.Series, Floats]:
    """The times as written, and the offset from UTC of each that has one."""
    cells = table.cells[column]
    if cells.dtype in (pl.Date, pl.Datetime, pl.Null):
        zoned = getattr(cells.dtype, "time_zone", None)
        written = cells.dt.replace_time_zone(None) if zoned else cells.cast(pl.Datetime("us"))
        return written, _minutes(written) - _minutes(cells) if zoned else np.full(len(cells), np.nan)
    written = _in_zone(table, column, None)
    text = table.coded(column)
    tidy = numbers.tidy(text.values.cast(pl.String))
    zoned = text.where(tidy.str.contains(_ZONED) | tidy.str.contains(r"^\d{10}(\d{3})?(\.\d*)?$"))  # or Unix times
    if not zoned.any():
        return written, np.full(len(cells), np.nan)
    return written, np.where(zoned, np.round(_minutes(written) - _minutes(_in_zone(table, column, "UTC"))), np.nan)


def _in_zone(table: Table, column: str, zone: str | None) -> pl.Series:
    return replace(table, dialect=replace(table.dialect, timezone=zone)).dates(column, required=False).spread()


def read_times(table: Table, columns: list[str], like: Clock | None, notes: list[Note]) -> tuple[Clock, list[Floats]]:
    """The columns on one axis, which is that of `like` if there is one."""
    read = [_read(table, column) for column in columns]
    if not read:
        return like or Clock(), []
    offsets = np.stack([offset for _, offset in read])
    found, counts = np.unique(offsets[offsets == offsets], return_counts=True)
    usual = float(found[counts.argmax()]) if len(found) else None
    typed = [zone for column in columns if (zone := getattr(table.cells[column].dtype, "time_zone", None))]
    clock = like or Clock(table.dialect.timezone or next(iter(typed), None), usual)
    shift = 0 if clock.zone else usual if clock.offset is None else clock.offset
    times = [
        np.where(offset == offset, _minutes(written) - offset + (shift or 0), clock.axis(written))
        for written, offset in read
    ]
    bare = np.isnan(offsets) & ~np.isnan(np.stack(times))
    if len(found) + bare.any() > 1 and not (len(typed) == len(columns) and len(set(typed)) == 1):
        kinds = [f"{number:,} in {_named(offset)}" for offset, number in zip(found, counts, strict=True)]
        kinds += [f"{bare.sum():,} with no zone, taken as local"] * bool(bare.any())
        odd = (bare | (np.nan_to_num(offsets - (usual or 0)) != 0)).any(0)
        text = (
            f"Mixed time zones on {count(int(odd.sum()), 'row')} (the first is row {table.places(odd)['row'][0]}): "
            f"{some(kinds)}. Times are compared as instants and shown in {clock.zone or _named(shift or 0)}."
        )
        notes.append(Note("zones", text, "--timezone", lambda: table.places(odd)))
    return clock, times


def _named(offset: float) -> str:
    return f"UTC{'-' if offset < 0 else '+'}{abs(offset) // HOUR:02.0f}:{abs(offset) % HOUR:02.0f}"
