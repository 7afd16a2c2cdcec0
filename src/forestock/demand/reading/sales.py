"""From a table of sales to the Panel's matrices."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.demand.panel import Panel
from forestock.demand.reading.absent import with_absent_rows
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.columns import find_keys, find_quantity
from forestock.demand.reading.drivers import to_driver
from forestock.demand.reading.keys import identify
from forestock.demand.reading.periods import Timeline, find_timeline, periods_of, refuse_strays, times_of
from forestock.messages import Note, count, some
from forestock.options import Reading, names, steps
from forestock.tables import UNKNOWN, Table, roles
from forestock.tables.limits import check_size
from forestock.tables.wide import dated

RESERVED = ("date", "mean", "level")  # columns of the output


class Larger(Exception):
    """The sales exceed what the caller wants to hold at once."""


def cells_of(timeline: Timeline, options: Any) -> int:
    """What one series takes: its history, and five cells for each period of its forecast."""
    return int(timeline.span + 5 * options.get("horizon", timeline.calendar.grain.horizon))


def to_panel(
    table: Table, options: Reading, notes: list[Note], timeline: Timeline | None = None, most: float = np.inf
) -> tuple[Panel, Floats, str | None]:
    """The panel with the table's own attributes and drivers, each series' total as read, and what a missing row meant.

    A part of the sales is given the `timeline` of the whole.
    """
    cleaning = steps(options)
    table, date, quantity, keys = find_columns(table, options, notes)
    stamps, amounts = table.dates(date), table.numbers(quantity)
    others = [column for column in table.columns if column not in (date, quantity)]
    series, row = identify(table, keys, notes if "labels" in cleaning else None)
    size = max(len(series), 1)
    note_keys(series, notes)

    times, given = times_of(stamps), amounts.is_not_null().to_numpy()
    if timeline is None:
        refuse_strays(table, date, stamps)
        rows_at = np.bincount(stamps.codes[given] if amounts.has_nulls() else stamps.codes, minlength=len(times))
        timeline = find_timeline(table, date, times, rows_at, options)
    if max(size * cells_of(timeline, options), len(table)) > most:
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
    sales, absent = with_absent_rows(panel, cells.shaped(cells.present), stop, options.get("absent"), notes)
    panel = _with_other_columns(
        replace(panel, sales=sales), table, [c for c in others if c not in keys], cells, stop, notes
    )
    panel = panel.between(start, stop, span - stop) if (start, stop) != (0, span) else panel
    totals = np.asarray(np.bincount(row, filled(values) if amounts.has_nulls() else values, size), float)
    if "totals" in cleaning and (sums := find_totals(panel, totals, notes, lambda sums: table.places(sums[row]))).any():
        return panel.take(np.flatnonzero(~sums)), totals[~sums], absent
    return panel, totals, absent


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


def find_columns(table: Table, options: Reading, notes: list[Note]) -> tuple[Table, str, str, list[str]]:
    """The table with a row for each date and series, and the names of its date, quantity and keys."""
    table, date = dated(table, options.get("date"))
    table = _keys_filled_down(table, notes)
    named, asked = [key for key in dict.fromkeys(names(options.get("keys"))) if key != "none"], options.get("quantity")
    asked = [asked] if isinstance(asked, str) and asked in table.columns else names(asked)
    # A key may be the column that stacking makes of the products' headers.
    table, quantity = find_quantity(
        table, date, asked, [found for key in named if (found := roles.same_header(key, table.columns))]
    )
    stamps = table.dates(date)
    if table.numbers(quantity).is_null().all():
        raise table.error(f'Column "{quantity}" is empty.', "Name the column of quantities with --quantity.")
    others = [column for column in table.columns if column not in (date, quantity)]
    keys = [table.column(key) for key in named] if "keys" in options else find_keys(table, others, stamps.codes)
    if clash := [key for key in keys if key in (date, quantity, *RESERVED)]:
        raise table.error(f'"{clash[0]}" cannot be a key.', "Leave it out of --keys, or rename the column.")
    notes.append(Note("columns", f'Dates in "{date}"; quantities in "{quantity}".', "--date, --quantity"))
    if not options.get("timezone") and _in_utc(table, date):
        notes.append(Note("periods", "The times are in UTC, and so are the periods.", "--timezone"))
    return table, date, quantity, keys


def _in_utc(table: Table, date: str) -> bool:
    text = table.cells[date].head(1).cast(pl.String)
    return bool(text.str.contains(r"(?i)(z|utc|\+00:?00)\s*$|^\d{10}(\d{3})?$").any())


def _keys_filled_down(table: Table, notes: list[Note]) -> Table:
    """Pivot tables and merged cells name a store or product only on the first of its rows."""
    for column in roles.having(table.columns, "location", "product", "group"):
        cells = table.cells[column]
        if cells.dtype == pl.String and cells.has_nulls() and cells[0] is not None:
            named = cells.drop_nulls()
            if len(named) <= len(cells) / 2 and (named != named.shift()).all() and len(named) > 1:
                notes.append(Note("layout", f'Empty cells in "{column}" repeat the one above.'))
                table = replace(table, cells=table.cells.with_columns(cells.forward_fill()))
    return table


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


def _with_other_columns(
    panel: Panel, table: Table, columns: list[str], cells: Cells, stop: int, notes: list[Note]
) -> Panel:
    """Stock flags; then what is fixed for a series is an attribute, and what varies is a driver."""
    drivers, attributes, unused, sold_out = {}, [], [], None
    for column in columns:
        role = roles.role_of(column)
        if role in ("in_stock", "out_of_stock"):
            sold_out = cells.sold_out(table, column)
        elif role in ("transaction", "code", *roles.TIME_ROLES) or table.cells[column].is_null().all():
            unused.append(column)
        elif role in roles.DRIVER_ROLES or (
            role not in (*roles.KEY_ROLES, "launch", "delist") and table.is_numeric(column)
        ):
            drivers[column] = to_driver(table, column, cells, np.arange(len(panel)), stop)
        elif (fixed := cells.fixed(table.labels(column).codes)) is not None:
            attributes.append(table.converted(column).gather(fixed))
        elif role in ("status", "group") or (not role and len(table.coded(column).values) <= 30):
            drivers[column] = to_driver(table, column, cells, np.arange(len(panel)), stop)
        else:
            unused.append(column)
    if unused:
        notes.append(Note("columns", f"Not used: {some(unused, most=8)}.", "--keys"))
    return replace(panel, series=pl.DataFrame([*panel.series, *attributes]), drivers=drivers, sold_out=sold_out)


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
