"""What is fixed for a series: category, brand, launch date."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints
from forestock.demand.panel import Panel
from forestock.messages import Note, some
from forestock.tables import UNKNOWN, Table, roles
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.keys import identify, match, matching_columns, unmatched
from forestock.tables.layout import without_remarks
from forestock.tables.order_lines import with_codes_filled

RECENT = np.timedelta64(90, "D")


def with_attributes(panel: Panel, tables: list[Table], respell: bool, notes: list[Note]) -> Panel:
    joins = [_prepared(panel, table) for table in tables]
    for table, on, labels, values in joins:
        panel = _with_launches(panel, on, labels, values, notes)
        notes += table.notes
    series = panel.series
    for table, on, labels, values in joins:
        row = match(series.select(on), labels)
        if (row < 0).all():
            raise unmatched(table, labels)
        if (row < 0).any():
            notes.append(
                Note("attributes", f"{table.name} has no row for {(row < 0).sum():,} series: {panel.some(row < 0)}.")
            )
        for column in values.select(pl.all().gather(pl.Series(row).replace(-1, None))):
            if column.name not in series.columns:
                series = series.with_columns(column)
            elif column.name not in panel.keys:  # both products and stores may have a launch date
                both = pl.max_horizontal if roles.role_of(column.name) == "launch" else pl.coalesce
                same = column.dtype == series[column.name].dtype
                series = series.with_columns(
                    both(column.name, column) if same else column.alias(f"{on[0]} {column.name}")
                )
    for column in series.drop(panel.keys).select(pl.col(pl.String)):
        coded = Coded.of(column)
        coded = Coded(coded.values.alias(column.name), coded.codes)
        series = series.with_columns(coded.spread(one_spelling(coded, notes) if respell else None).fill_null(UNKNOWN))
    panel = replace(panel, series=series)
    _check_launches(panel, notes)
    if found := series.drop(panel.keys).columns:
        notes.append(Note("attributes", f"Attributes: {some(found, most=200)}.", "--attributes"))
    return panel


def _check_launches(panel: Panel, notes: list[Note]) -> None:
    new, told = panel.first == panel.length, panel.series.drop(panel.keys).select(pl.exclude(pl.Datetime))
    described = [(column.cast(pl.String).fill_null(UNKNOWN) != UNKNOWN).to_numpy() for column in told]
    if (bare := new & ~np.any([np.zeros(len(panel), bool), *described], 0)).any():
        text = f"No attributes say what these launches are like, so they go by name alone: {panel.some(bare)}."
        notes.append(Note("launches", text, "--attributes"))
    for name in roles.having(told.columns, "predecessor")[:1]:
        if (lost := new & (told[name] != UNKNOWN).to_numpy() & (panel.predecessors() < 0)).any():
            notes.append(
                Note(
                    "launches",
                    f"The predecessor has no sales in the same place, and is not used: {panel.some(lost)}.",
                    "--attributes",
                )
            )


def keyed(table: Table, series: pl.DataFrame) -> tuple[Table, dict[str, str], pl.DataFrame, Ints]:
    """The table less its remarks; its columns for the keys of `series` that it has; its labels; and each row's."""
    on = matching_columns(table, series, all_needed=False)
    if not on or not len(table):
        cause = (
            f"It has none of the sales' keys ({some(series.columns) or 'there are none'})."
            if len(table)
            else "It has no rows."
        )
        raise table.error(
            cause, "Give it a row for each product or location, under the header that the sales file uses."
        )
    for column in roles.having(on.values(), "product"):
        table, _ = with_codes_filled(table, column)
    table = without_remarks(table, table.cells.select(pl.all_horizontal(pl.col(on.values()).is_not_null())).to_series())
    return table, on, *identify(table, list(on.values()), like=series.select(list(on)))


def _prepared(panel: Panel, table: Table) -> tuple[Table, list[str], pl.DataFrame, pl.DataFrame]:
    """The table, our keys that it has, its distinct labels for them, and its values for each."""
    table, on, labels, row = keyed(table, panel.series.select(panel.keys))
    values = pl.DataFrame([table.converted(column) for column in table.columns if column not in on.values()])
    _, first = np.unique(row, return_index=True)
    for column in values:
        if (differs := column.ne_missing(column.gather(first[row]))).any():
            index = int(differs.arg_true()[0])
            cause = f'"{" / ".join(labels.row(row[index]))}" is listed again with another "{column.name}".'
            raise table.error(cause, "Keep one row for each. What changes over time belongs in --drivers.", index)
    return table, list(on), labels, values[first] if values.width else values


def _with_launches(panel: Panel, on: list[str], labels: pl.DataFrame, values: pl.DataFrame, notes: list[Note]) -> Panel:
    """A new product comes to every location that still sells, and a new location gets every such product."""
    launch = next((values[c] for c in roles.having(values.columns, "launch") if values[c].dtype == pl.Datetime), None)
    if launch is None:
        return panel
    new = launch.to_numpy() >= panel.calendar.starts(panel.length) - RECENT
    row = match(panel.series.select(on), labels)
    new[row[row >= 0]] = False
    if not new.any():
        return panel
    added = labels.filter(new).rename(dict(zip(labels.columns, on, strict=True)))
    if rest := [key for key in panel.keys if key not in on]:
        selling: Bools = (panel.sales[:, -panel.grain.block :] > 0).any(1) | (panel.first == panel.length)
        added = added.join(panel.series.filter(selling).select(rest).unique(maintain_order=True), how="cross")
    larger = grown(panel, added)
    names = larger.some(np.arange(len(larger)) >= len(panel))
    text = f"{len(added):,} series with a launch date and no sales yet: {names}."
    notes.append(Note("launches", text, "--attributes"))
    return larger


def grown(panel: Panel, added: pl.DataFrame) -> Panel:
    """With more series, of which only the keys are known."""
    if added.is_empty():
        return panel
    larger = panel.take(np.r_[np.arange(len(panel)), np.zeros(len(added), int)])
    for matrix in (larger.sales, larger.lines, larger.largest, larger.sold_out):
        if matrix is not None:
            matrix[len(panel) :] = False if matrix is larger.sold_out else np.nan
    drivers = {
        name: replace(
            one,
            values=np.pad(one.values, ((0, 1), (0, 0)), constant_values=np.nan),
            row=np.r_[one.row, np.full(len(added), len(one.values))],
        )
        for name, one in panel.drivers.items()
    }
    return replace(larger, series=pl.concat([panel.series, added], how="diagonal"), drivers=drivers)
