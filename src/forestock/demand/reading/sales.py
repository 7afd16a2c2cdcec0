"""From a table of sales to the Panel's matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled, renumber
from forestock.demand.panel import Panel
from forestock.demand.reading.absent import with_absent_rows
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.columns import SalesColumns
from forestock.demand.reading.lines import VOID, in_one_unit
from forestock.demand.reading.other_columns import with_other_columns
from forestock.demand.reading.overlaps import Span, restated_rows
from forestock.demand.reading.periods import Timeline, find_timeline, periods_of, refuse_strays, times_of
from forestock.demand.reading.series_keys import order_number
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, count
from forestock.tables import UNKNOWN, Table, roles
from forestock.tables.durations import horizon_periods
from forestock.tables.keys import identify
from forestock.tables.limits import check_size
from forestock.tables.order_lines import ROUNDED_CODE
from forestock.tables.table import ERROR_CELL


class Larger(Exception):
    """The sales exceed what the caller wants to hold at once."""


@dataclass(frozen=True)
class Whole:
    """What a block of the sales must know of all of them."""

    timeline: Timeline
    spans: dict[int, Span]  # of each file


def cells_of(timeline: Timeline, settings: SalesSettings) -> int:
    """What one series takes: its history, and five cells for each period of its forecast."""
    calendar = timeline.calendar
    return timeline.span + 5 * (horizon_periods(settings.horizon, calendar.every) or calendar.grain.horizon)


def to_panel(
    table: Table, columns: SalesColumns, settings: SalesSettings, whole: Whole | None = None, most: float = np.inf
) -> tuple[Panel, Floats, str | None]:
    """The panel with the table's own attributes and drivers, each series' total as read, and what a missing row meant.

    The table is as `as_sales` gives it, and its notes are added to.
    """
    cleaning, notes, date, keys = settings.steps, table.notes, columns.date, columns.keys
    respelt: list[Note] | None = notes if "labels" in cleaning else None
    series, row = identify(table, keys, respelt)
    if (kept := _rows_that_count(table, columns, row, settings, whole)) is not None:
        if not kept.any():
            raise table.error("Every line is cancelled, void or a draft.", "Export the orders that went through.")
        table, (row, used) = table.keep(kept), renumber(row[kept])
        series = series[used] if keys else series
    table = in_one_unit(table, columns)
    stamps, amounts = table.dates(date), table.numbers(columns.quantity)
    _refuse_broken_labels(table, series, columns, settings.keys is not None)
    size = max(len(series), 1)
    note_keys(series, notes)

    times, given = times_of(stamps), amounts.is_not_null().to_numpy()
    if whole:
        timeline = whole.timeline
    else:
        refuse_strays(table, date, stamps)
        rows_at = np.bincount(stamps.codes[given] if amounts.has_nulls() else stamps.codes, minlength=len(times))
        timeline = find_timeline(table, date, times, rows_at, settings, columns.is_log)
    if max(size * cells_of(timeline, settings), len(table)) > most:
        raise Larger
    calendar, start, stop, span = timeline.calendar, timeline.start, timeline.stop, timeline.span
    check_size(size, span, table.name)
    period = periods_of(calendar, times, timeline.found).astype(np.int32).take(stamps.codes)
    cells = Cells(row, period, size, span)

    values, lines = amounts.to_numpy(), None
    if cells.single:
        sales = cells.placed(values)
    else:
        lines = cells.sums(given).astype(np.float32)
        sales = np.where(lines > 0, cells.sums(filled(values)), np.nan).astype(np.float32)
    panel = Panel(series, tuple(keys), calendar, sales)
    _note_periods(timeline, notes, lambda: table.places(np.isin(period, timeline.aside)))
    if empty := int((~given & (period < stop)).sum()) if amounts.has_nulls() else 0:
        text = f"{count(empty, 'row')} without a quantity taken as unknown."
        notes.append(Note("empty", text, "", lambda: table.places(~given & (period < stop))))
    if lines is not None:
        panel = _with_lines(panel, table, cells, values, lines, stamps.codes, "duplicates" in cleaning, notes)
    present = cells.shaped(cells.present)
    sales, absent = with_absent_rows(panel, present, stop, settings.absent, columns.is_log, notes)

    others = [column for column in table.columns if column not in (date, columns.quantity, *keys)]
    # A saved model may read any column, and picks its own.
    known = [roles.same_header(name, others) for name in settings.known]
    wanted = [column for column in others if column in known or settings.keeps_all_columns]
    panel = with_other_columns(replace(panel, sales=sales), table, others, cells, stop, columns.is_log, wanted)
    panel = panel.between(start, stop, span - stop) if (start, stop) != (0, span) else panel
    totals = np.asarray(np.bincount(row, filled(values) if amounts.has_nulls() else values, size), float)
    if "totals" in cleaning and (sums := find_totals(panel, totals, notes, lambda sums: table.places(sums[row]))).any():
        return panel.take(np.flatnonzero(~sums)), totals[~sums], absent
    return panel, totals, absent


def _refuse_broken_labels(table: Table, series: pl.DataFrame, columns: SalesColumns, keys_are_named: bool) -> None:
    """What a spreadsheet has made of several labels would make them one series."""
    for key in series.columns:
        if series[key].str.contains(ERROR_CELL).any():
            table.refuse_error_cells(key)
        if series[key].str.contains(ROUNDED_CODE).any() and not keys_are_named:
            labels = table.labels(key)
            rounded = labels.where(labels.values.str.contains(ROUNDED_CODE))
            rows = table.cells.filter(rounded).select(*series.columns, columns.date)
            if columns.is_log or rows.is_duplicated().any():
                remedy = "Export it again without opening it in a spreadsheet, or name the keys with --keys."
                table.refuse(key, rounded, "is a code that a spreadsheet has rounded", remedy)


def _rows_that_count(
    table: Table, columns: SalesColumns, series: Ints, settings: SalesSettings, whole: Whole | None
) -> Bools | None:
    """None if all do. Void lines go last, since a later export may cancel a line that an earlier one has."""
    left_out = np.zeros(len(table), bool)
    if len(table.parts) > 1:
        stamps, amounts = table.dates(columns.date), table.numbers(columns.quantity).to_numpy()
        marks, spans = (order_number(table),), whole.spans if whole else None
        left_out = restated_rows(table, series, stamps, amounts, settings.overlap, spans, marks)
    if VOID in table.cells.columns:
        left_out |= table.cells[VOID].fill_null(False).to_numpy()
    return ~left_out if left_out.any() else None


def note_keys(series: pl.DataFrame, notes: list[Note]) -> None:
    text = f"{len(series):,} series, by {' and '.join(series.columns)}." if series.width else "One series."
    notes.append(Note("keys", text, "--keys"))


def _note_periods(timeline: Timeline, notes: list[Note], rows: Callable[[], pl.DataFrame]) -> None:
    calendar, found, start, stop = timeline.calendar, timeline.found, timeline.start, timeline.stop
    summed = f", summed from {'transactions' if found == 'moment' else found + 's'}" if found != calendar.every else ""
    text = f"{count(stop - start, calendar.every)}, {calendar.show(start)} to {calendar.show(stop - 1)}{summed}."
    notes.append(Note("periods", text, "--every"))
    if aside := timeline.aside:
        text = f"The unfinished {calendar.every} of {' and that of '.join(map(calendar.show, aside))} is set aside."
        notes.append(Note("unfinished", text, "--skip unfinished", rows))


def find_totals(panel: Panel, totals: Floats, notes: list[Note], rows: Callable[[Bools], pl.DataFrame]) -> Bools:
    if (sums := _sums_of_others(panel, totals)).any():
        text = f"Left out, as the sum of other series: {panel.some(sums)}."
        notes.append(Note("totals", text, "--skip totals", lambda: rows(sums)))
    return sums


def _with_lines(
    panel: Panel,
    table: Table,
    cells: Cells,
    values: Floats,
    lines: Floats,
    when: Ints,
    may_sum: bool,
    notes: list[Note],
) -> Panel:
    """Some periods have several rows. Those with the very same time are counted, or refused."""
    same_time = pl.Series(cells.row.astype(np.int64) * (int(when.max()) + 1) + when)
    repeats = len(same_time) - same_time.n_unique()
    if repeats and not may_sum:
        index = (~same_time.is_first_distinct()).arg_max()
        remedy = "Add the column that tells them apart to --keys, or let them be summed by not skipping duplicates."
        raise table.error(f"This row has the keys and date of an earlier one ({repeats:,} in all).", remedy, index)
    if repeats:
        text = f"{count(repeats, 'row')} added to others with the same keys and date."
        notes.append(
            Note("duplicates", text, "--keys, --skip duplicates", lambda: table.places(same_time.is_duplicated()))
        )
    return replace(panel, lines=lines, largest=cells.largest(values))


def _sums_of_others(panel: Panel, totals: Floats) -> Bools:
    """Series that are called a total and are one. A brand named Total stays."""
    found = np.zeros(len(panel), bool)
    if not panel.keys:
        return found
    keys = panel.series.select(panel.keys)
    called = keys.select(pl.all().str.contains(roles.TOTAL.pattern))
    if not called.to_numpy().any():
        return found
    loose = called.to_numpy() | (keys.select(pl.all() == UNKNOWN).to_numpy() & called.to_numpy().any(1, keepdims=True))
    detail = ~loose.any(1)
    # "North Total" and "North 小计" sum the rows of North.
    bare = keys.select(pl.all().str.replace(roles.TOTAL.pattern, "").str.strip_chars())
    for size in range(len(panel.keys) + 1):
        for within in combinations(
            [*panel.keys, *panel.series.select(pl.col(pl.String)).drop(panel.keys).columns[:2]], size
        ):
            labels = panel.series.with_columns(bare)
            group = replace(panel, series=labels).groups(*within)
            others = np.bincount(group, totals * detail)[group]
            found |= (
                ~detail & (np.bincount(group, detail)[group] > 0) & (np.abs(totals - others) <= 0.002 * np.abs(others))
            )
    return found
