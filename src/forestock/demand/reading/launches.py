"""Series that have no sales yet, and come from a launch date among the attributes."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.demand.panel import Panel
from forestock.messages import Note, Text, count
from forestock.tables import UNKNOWN, roles
from forestock.tables.keys import match

RECENT = np.timedelta64(90, "D")  # what was launched longer ago, and has never sold, is not brought in


def with_launches(panel: Panel, labels: pl.DataFrame, attributes: pl.DataFrame, notes: list[Note]) -> Panel:
    """A new product comes to every location that still sells, and a new location gets every such product.

    `labels` has some of the panel's keys, and `attributes` has a row for each of its rows.
    """
    launch_columns = [
        column for column in roles.having(attributes.columns, "launch") if attributes[column].dtype == pl.Datetime
    ]
    if not launch_columns:
        return panel
    is_new = attributes[launch_columns[0]].to_numpy() >= panel.calendar.starts(panel.length) - RECENT
    label_of_series = match(panel.series.select(labels.columns), labels)
    is_new[label_of_series[label_of_series >= 0]] = False
    if not is_new.any():
        return panel

    added = labels.filter(is_new)
    if other_keys := [key for key in panel.keys if key not in labels.columns]:
        sold_lately = (panel.sales[:, -panel.grain.block :] > 0).any(1)
        is_current = sold_lately | (panel.first == panel.length)
        added = added.join(panel.series.filter(is_current).select(other_keys).unique(maintain_order=True), how="cross")
    larger = with_new_series(panel, added)
    text = Text(
        "{series} with a launch date and no sales yet: {names}.",
        series=count(len(added), "series"),
        names=larger.some(np.arange(len(larger)) >= len(panel)),
    )
    notes.append(Note("launches", text, "--attributes"))
    return larger


def with_new_series(panel: Panel, added: pl.DataFrame) -> Panel:
    """With more series, of which only the keys are known."""
    if added.is_empty():
        return panel
    # The new rows start as copies of the first, and are then emptied.
    larger = panel.take(np.r_[np.arange(len(panel)), np.zeros(len(added), int)])
    new_rows = slice(len(panel), None)
    for matrix in (larger.sales, larger.lines, larger.largest):
        if matrix is not None:
            matrix[new_rows] = np.nan
    if larger.sold_out is not None:
        larger.sold_out[new_rows] = False

    drivers = {}
    for name, driver in panel.drivers.items():
        with_empty_row = np.pad(driver.values, ((0, 1), (0, 0)), constant_values=np.nan)
        row = np.r_[driver.row, np.full(len(added), len(driver.values))]
        drivers[name] = replace(driver, values=with_empty_row, row=row)
    return replace(larger, series=pl.concat([panel.series, added], how="diagonal"), drivers=drivers)


def note_doubtful_launches(panel: Panel) -> list[Note]:
    """Names the launches that have nothing to be forecast by, and those whose predecessor is of no use."""
    is_new = panel.first == panel.length
    attributes = panel.series.drop(panel.keys).select(pl.exclude(pl.Datetime))
    is_described = np.zeros(len(panel), bool)
    for column in attributes:
        is_described |= (column.cast(pl.String).fill_null(UNKNOWN) != UNKNOWN).to_numpy()

    texts = []
    if (is_bare := is_new & ~is_described).any():
        names = panel.some(is_bare)
        texts.append(
            Text("No attributes say what these launches are like, so they go by name alone: {names}.", names=names)
        )
    if predecessor_columns := roles.having(attributes.columns, "predecessor"):
        names_one = (attributes[predecessor_columns[0]] != UNKNOWN).to_numpy()
        if (is_lost := is_new & names_one & (panel.predecessors() < 0)).any():
            names = panel.some(is_lost)
            texts.append(Text("The predecessor has no sales in the same place, and is not used: {names}.", names=names))
    return [Note("launches", text, "--attributes") for text in texts]
