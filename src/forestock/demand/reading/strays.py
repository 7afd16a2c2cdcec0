"""Dates that lie years from all the others. One mistyped year would move the whole forecast, or fill the memory."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Ints
from forestock.demand.reading.spacing import times_of
from forestock.messages import Note, Text, count
from forestock.tables import Table
from forestock.tables.calendar import Times
from forestock.tables.coded import Coded

# Gaps between dates, in days.
WIDE = 300  # a narrower one is never looked at
TOO_WIDE = 20 * 365  # for any history, however many rows lie beyond it
BEFORE_THE_REST = 3 * 365  # beyond which a few early rows are strays
AFTER_THE_REST = 0.8 * 365  # likewise for late ones, which would move the start of the forecast


@dataclass(frozen=True)
class Strays:
    rows: Bools
    distance: int  # in days, from the first of these rows to the nearest of the others


def strays_to_drop(table: Table, column: str, stamps: Coded) -> Bools | None:
    """The stray rows, which a note then lists, or None if there are none. Without --drop-undated they are refused.

    `stamps` may go on past the table's rows, with dates from the rest of a file that is read in pieces.
    """
    strays = _find_strays(stamps)
    if strays is None or not (rows := strays.rows[: len(table)]).any():
        return None
    if not table.dialect.drop_undated:
        index = int(rows.argmax())
        cause = Text(
            '"{cell}" in column "{column}" is {days:,} days from the rest ({rows:,} in all).',
            cell=table.cells[column][index],
            column=column,
            days=strays.distance,
            rows=rows.sum(),
        )
        raise table.error(cause, Text("Correct the date, or pass --drop-undated to leave such rows out."), index)
    message = Text(
        "{file}: {rows} with a date far from all the others left out.", file=table.title, rows=count(rows.sum(), "row")
    )
    table.notes.append(Note("undated", message, "--drop-undated", lambda: table.places(rows)))
    return rows


def _find_strays(stamps: Coded) -> Strays | None:
    days, day_of_stamp = np.unique(times_of(stamps).astype("M8[D]"), return_inverse=True)
    if not len(_wide_gaps(days)):
        return None
    day_of_row = day_of_stamp[stamps.codes]
    rows_on_day = np.bincount(day_of_row, minlength=len(days))

    # Strays may lie on both sides, and behind each other.
    kept = np.arange(len(days))
    while (is_stray := _outermost_strays(days[kept], rows_on_day[kept])) is not None:
        kept = kept[~is_stray]
    rows = (day_of_row < kept[0]) | (day_of_row > kept[-1])
    if not rows.any():
        return None
    distances = np.abs(days[kept[[0, -1]]] - days[day_of_row[rows.argmax()]])
    return Strays(rows, int(distances.astype(int).min()))


def _wide_gaps(days: Times) -> Ints:
    """Of some distinct days in order, the places of those that an unusually long gap follows."""
    gaps = np.diff(days).astype(int)
    if len(gaps) <= 3:  # too few to tell what is usual
        return np.flatnonzero(gaps > TOO_WIDE)
    usual = np.median(gaps[: len(gaps) // 2 + 1])
    return np.flatnonzero(gaps > max(WIDE, 20 * usual))


def _outermost_strays(days: Times, rows_on_day: Ints) -> Bools | None:
    """The days on the lesser side of the first gap that cuts strays off, or None if no gap does."""
    all_rows = rows_on_day.sum()
    for place in _wide_gaps(days):
        is_late = np.arange(len(days)) > place
        late_are_fewer = rows_on_day[is_late].sum() <= all_rows / 2
        is_stray: Bools = is_late if late_are_fewer else ~is_late
        are_few = rows_on_day[is_stray].sum() <= max(2, all_rows / 1000) or is_stray.sum() == 1
        gap = (days[place + 1] - days[place]).astype(int)
        if gap > TOO_WIDE or (are_few and gap > (AFTER_THE_REST if late_are_fewer else BEFORE_THE_REST)):
            return is_stray
    return None
