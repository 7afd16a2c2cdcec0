"""From a table of sales to the Panel's matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled, renumber
from forestock.demand.panel import Panel
from forestock.demand.reading.absent import find_openings, with_absent_rows
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.columns import SalesColumns
from forestock.demand.reading.lines import VOID, in_one_unit
from forestock.demand.reading.other_columns import with_other_columns
from forestock.demand.reading.overlaps import Span, restated_rows
from forestock.demand.reading.periods import Timeline, find_timeline, periods_of
from forestock.demand.reading.series_keys import order_number
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.reading.spacing import times_of
from forestock.demand.reading.strays import strays_to_drop
from forestock.demand.reading.totals import find_totals
from forestock.messages import Note, Term, Text, count, span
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
    """What a partition of the sales must know of all of them."""

    timeline: Timeline
    spans: dict[int, Span]  # of each file
    openings: dict[str, int] | None = None  # the first period of each location with a row; "" if they have no key


@dataclass(frozen=True)
class SeriesRows:
    """The rows of the sales, and the series that each belongs to."""

    table: Table
    series: pl.DataFrame  # the keys of each series; it is empty if there are no keys, and so one series
    row: Ints  # for each row of the table, its place in `series`

    def without(self, dropped: Bools | None) -> SeriesRows:
        """A series goes with the last of its rows."""
        if dropped is None:
            return self
        row, remaining = renumber(self.row[~dropped])
        return SeriesRows(self.table.keep(~dropped), self.series[remaining] if self.series.width else self.series, row)


def cells_of(timeline: Timeline, settings: SalesSettings) -> int:
    """What one series takes: its history, and five cells for each period of its forecast."""
    calendar = timeline.calendar
    horizon = horizon_periods(settings.horizon, calendar.every) or calendar.grain.horizon
    return timeline.span + 5 * horizon


def to_panel(
    table: Table, columns: SalesColumns, settings: SalesSettings, whole: Whole | None = None, most: float = np.inf
) -> tuple[Panel, Floats, str | None]:
    """The panel with the table's own attributes and drivers, each series' total as read, and what a missing row meant.

    The table is as `as_sales` gives it, and its notes are added to. A partition is told of the `whole` sales.
    Raises `Larger` if there are more than `most` rows or cells.
    """
    rows = _rows_that_count(table, columns, settings, whole)
    table = in_one_unit(rows.table, columns)
    notes = table.notes
    amounts = table.numbers(columns.quantity)
    _refuse_broken_labels(table, rows.series, columns, keys_are_named=settings.keys is not None)
    note_keys(rows.series, notes)
    _note_unlabelled(rows, notes)

    timeline = whole.timeline if whole else _timeline_of(table, columns, settings)
    series_count = max(len(rows.series), 1)
    if max(series_count * cells_of(timeline, settings), len(table)) > most:
        raise Larger
    check_size(series_count, timeline.span, table.name)

    stamps = table.dates(columns.date)
    period = periods_of(timeline.calendar, times_of(stamps), timeline.found).astype(np.int32).take(stamps.codes)
    cells = Cells(rows.row, period, series_count, timeline.span)
    _note_periods(timeline, notes, lambda: table.places(np.isin(period, timeline.aside)))
    if amounts.has_nulls():
        _note_empty(table, amounts.is_null().to_numpy() & (period < timeline.stop))

    values = amounts.to_numpy()
    if cells.single:
        panel = Panel(rows.series, tuple(columns.keys), timeline.calendar, cells.placed(values))
    else:
        _check_repeats(table, rows.row, stamps.codes, may_sum="duplicates" in settings.steps)
        lines = cells.sums(amounts.is_not_null().to_numpy()).astype(np.float32)
        sales = np.where(lines > 0, cells.sums(filled(values)), np.nan).astype(np.float32)
        largest = cells.largest(values)
        panel = Panel(rows.series, tuple(columns.keys), timeline.calendar, sales, lines=lines, largest=largest)

    present = cells.shaped(cells.present)
    opened = find_openings(panel, whole.openings if whole else None) if columns.is_log else None
    completed, absent = with_absent_rows(panel, present, timeline.stop, settings.absent, opened, notes)
    panel = _with_rest_of_table(replace(panel, sales=completed), table, columns, cells, timeline, settings)

    totals = np.asarray(np.bincount(rows.row, filled(values) if amounts.has_nulls() else values, series_count), float)
    if "totals" in settings.steps:
        is_sum = find_totals(panel, totals, notes, lambda series: table.places(series[rows.row]))
        if is_sum.any():
            panel = panel.take(np.flatnonzero(~is_sum))
            totals = totals[~is_sum]
    if timeline.aside:
        panel = _without_unfinished_plans(panel)
    return panel, totals, absent


def _rows_that_count(table: Table, columns: SalesColumns, settings: SalesSettings, whole: Whole | None) -> SeriesRows:
    """Without the rows that are restated, void or far off in time."""
    respelling_notes = table.notes if "labels" in settings.steps else None
    rows = SeriesRows(table, *identify(table, columns.keys, respelling_notes))

    # Void lines stay until now, since a later export may cancel a line that an earlier one has.
    dropped = np.zeros(len(table), bool)
    if len(table.parts) > 1:
        stamps = table.dates(columns.date)
        amounts = table.numbers(columns.quantity).to_numpy()
        spans = whole.spans if whole else None
        dropped = restated_rows(table, rows.row, stamps, amounts, settings.overlap, spans, order_number(table))
    if VOID in table.cells.columns:
        dropped |= table.cells[VOID].fill_null(False).to_numpy()
    if dropped.any():
        if dropped.all():
            cause = Text("Every line is cancelled, void or a draft.")
            raise table.error(cause, Text("Export the orders that went through."))
        rows = rows.without(dropped)

    if whole:  # a partition's few dates cannot tell what is far off
        return rows
    return rows.without(strays_to_drop(rows.table, columns.date, rows.table.dates(columns.date)))


def _timeline_of(table: Table, columns: SalesColumns, settings: SalesSettings) -> Timeline:
    stamps = table.dates(columns.date)
    amounts = table.numbers(columns.quantity)
    times = times_of(stamps)
    with_quantity = stamps.codes[amounts.is_not_null().to_numpy()] if amounts.has_nulls() else stamps.codes
    rows_at_time = np.bincount(with_quantity, minlength=len(times))
    return find_timeline(table, columns.date, times, rows_at_time, settings, columns.is_log)


def _with_rest_of_table(
    panel: Panel, table: Table, columns: SalesColumns, cells: Cells, timeline: Timeline, settings: SalesSettings
) -> Panel:
    """With the further columns, and cut to the complete periods. Drivers in later rows become the plan."""
    others = [column for column in table.columns if column not in (columns.date, columns.quantity, *columns.keys)]
    known = [roles.same_header(name, others) for name in settings.known]
    wanted = [column for column in others if column in known or settings.keeps_all_columns]
    panel = with_other_columns(panel, table, others, cells, timeline.stop, columns.is_log, wanted)
    if (timeline.start, timeline.stop) == (0, timeline.span):
        return panel
    return panel.between(timeline.start, timeline.stop, timeline.span - timeline.stop)


def _without_unfinished_plans(panel: Panel) -> Panel:
    """A driver whose only values after the history are those of an unfinished period is not known ahead."""
    drivers = {}
    for name, driver in panel.drivers.items():
        goes_on = not np.isnan(driver.values[:, panel.length + 1 :]).all()
        drivers[name] = replace(driver, known=driver.known and goes_on)
    return replace(panel, drivers=drivers)


def _refuse_broken_labels(table: Table, series: pl.DataFrame, columns: SalesColumns, keys_are_named: bool) -> None:
    """What a spreadsheet has made of several labels would make them one series."""
    for key in series.columns:
        if series[key].str.contains(ERROR_CELL).any():
            table.refuse_error_cells(key)
        if keys_are_named or not series[key].str.contains(ROUNDED_CODE).any():
            continue
        labels = table.labels(key)
        is_rounded = labels.where(labels.values.str.contains(ROUNDED_CODE))
        rounded_rows = table.cells.filter(is_rounded).select(*series.columns, columns.date)
        if columns.is_log or rounded_rows.is_duplicated().any():
            remedy = Text("Export it again without opening it in a spreadsheet, or name the keys with --keys.")
            table.refuse(key, is_rounded, Text("is a code that a spreadsheet has rounded"), remedy)


def _check_repeats(table: Table, series: Ints, time_codes: Ints, may_sum: bool) -> None:
    """Rows with the very same series and time are counted in a note, or refused."""
    series_and_time = pl.Series(series.astype(np.int64) * (int(time_codes.max()) + 1) + time_codes)
    repeats = len(series_and_time) - series_and_time.n_unique()
    if not repeats:
        return
    if not may_sum:
        raise table.error(
            Text("This row has the keys and date of an earlier one ({rows:,} in all).", rows=repeats),
            Text("Add the column that tells them apart to --keys, or let them be summed by not skipping duplicates."),
            (~series_and_time.is_first_distinct()).arg_max(),
        )
    text = Text("{rows} added to others with the same keys and date.", rows=count(repeats, "row"))
    flags = "--keys, --skip duplicates"
    table.notes.append(Note("duplicates", text, flags, lambda: table.places(series_and_time.is_duplicated())))


def note_keys(series: pl.DataFrame, notes: list[Note]) -> None:
    """Says how many series there are, and which columns tell them apart."""
    if not series.width:
        notes.append(Note("keys", Text("One series."), "--keys"))
        return
    keys: str | Text = series.columns[0]
    for key in series.columns[1:]:
        keys = Text("{first} and {second}", first=keys, second=key)
    notes.append(Note("keys", Text("{series}, by {keys}.", series=count(len(series), "series"), keys=keys), "--keys"))


def _note_unlabelled(rows: SeriesRows, notes: list[Note]) -> None:
    """Rows without a product fall into one series, however many things they are."""
    for key in roles.having(rows.series.columns, "product"):
        is_unlabelled = (rows.series[key] == UNKNOWN).to_numpy()
        if is_unlabelled.any():
            unlabelled = count(np.count_nonzero(is_unlabelled[rows.row]), "row")
            text = Text('{rows} without "{key}" taken as "{label}".', rows=unlabelled, key=key, label=UNKNOWN)
            notes.append(Note("unlabelled", text, "--keys"))


def _note_empty(table: Table, is_empty: Bools) -> None:
    if is_empty.any():
        text = Text("{rows} without a quantity taken as unknown.", rows=count(is_empty.sum(), "row"))
        table.notes.append(Note("empty", text, "", lambda: table.places(is_empty)))


def _note_periods(timeline: Timeline, notes: list[Note], rows_aside: Callable[[], pl.DataFrame]) -> None:
    calendar = timeline.calendar
    length = span(timeline.stop - timeline.start, calendar.every)
    first = calendar.show(timeline.start)
    last = calendar.show(timeline.stop - 1)
    if timeline.found == calendar.every:
        text = Text("{length}, {first} to {last}.", length=length, first=first, last=last)
    else:
        parts = {"moment": "transactions", "longer": "longer periods"}.get(timeline.found, f"{timeline.found}s")
        text = Text(
            "{length}, {first} to {last}, summed from {parts}.",
            length=length,
            first=first,
            last=last,
            parts=Term(parts),
        )
    notes.append(Note("periods", text, "--every"))

    if not timeline.aside:
        return
    period = Term(calendar.every)
    dates = [calendar.show(one) for one in timeline.aside]
    if len(dates) == 2:
        text = Text(
            "The unfinished {period} of {first} and that of {last} is set aside.",
            period=period,
            first=dates[0],
            last=dates[1],
        )
    else:
        text = Text("The unfinished {period} of {date} is set aside.", period=period, date=dates[0])
    notes.append(Note("unfinished", text, "--skip unfinished", rows_aside))
