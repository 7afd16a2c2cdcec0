"""What is fixed for a series: category, brand, launch date."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.panel import Panel
from forestock.demand.reading.launches import note_doubtful_launches, with_launches
from forestock.messages import Note, Text, count, some
from forestock.tables import UNKNOWN, Table, roles
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.keys import identify, match, matching_columns, no_shared_labels_error
from forestock.tables.layout import without_remarks
from forestock.tables.order_lines import with_codes_filled


@dataclass(frozen=True)
class AttributeTable:
    table: Table
    labels: pl.DataFrame  # its distinct labels, under the names of the sales' keys
    attributes: pl.DataFrame  # a row for each of them


def with_attributes(panel: Panel, tables: list[Table], respell: bool, notes: list[Note]) -> Panel:
    """With the tables' launches as new series, and their other columns beside the keys.

    With `respell`, the labels of any attribute that differ only in case or spacing become one.
    """
    sources = [_read_attributes(panel, table) for table in tables]
    for source in sources:  # all launches come first, so that every table describes them
        panel = with_launches(panel, source.labels, source.attributes, notes)
        notes += source.table.notes
    series = panel.series
    for source in sources:
        series = _join_attributes(series, source, panel, notes)

    for column in series.drop(panel.keys).select(pl.col(pl.String)):
        coded = Coded.of(column)
        coded = Coded(coded.values.alias(column.name), coded.codes)
        spelling = one_spelling(coded, notes) if respell else None
        series = series.with_columns(coded.spread(spelling).fill_null(UNKNOWN))
    panel = replace(panel, series=series)

    notes += note_doubtful_launches(panel)
    if names := series.drop(panel.keys).columns:
        notes.append(Note("attributes", Text("Attributes: {names}.", names=some(names, most=200)), "--attributes"))
    return panel


def match_keys(table: Table, series: pl.DataFrame) -> tuple[Table, dict[str, str], pl.DataFrame, Ints]:
    """Matches a table that has some of the keys of `series`.

    Gives the table less its remarks; its column for each key that it has; its distinct labels; and each row's label.
    """
    on = matching_columns(table, series, all_needed=False)
    remedy = Text("Give it a row for each product or location, under the header that the sales file uses.")
    if not len(table):
        raise table.error(Text("It has no rows."), remedy)
    if not on:
        keys = some(series.columns) or Text("there are none")
        raise table.error(Text("It has none of the sales' keys ({keys}).", keys=keys), remedy)

    key_columns = list(on.values())
    for column in roles.having(key_columns, "product"):
        table, _ = with_codes_filled(table, column)
    has_keys = table.cells.select(pl.all_horizontal(pl.col(key_columns).is_not_null())).to_series()
    table = without_remarks(table, has_keys)
    labels, label_of_row = identify(table, key_columns, like=series.select(list(on)))
    return table, on, labels, label_of_row


def _read_attributes(panel: Panel, table: Table) -> AttributeTable:
    """A label may be listed twice, but only with the same values."""
    table, on, labels, label_of_row = match_keys(table, panel.series.select(panel.keys))
    values = pl.DataFrame([table.converted(column) for column in table.columns if column not in on.values()])
    _, first_row = np.unique(label_of_row, return_index=True)
    for column in values:
        differs = column.ne_missing(column.gather(first_row[label_of_row]))
        if differs.any():
            index = int(differs.arg_true()[0])
            label = " / ".join(labels.row(label_of_row[index]))
            cause = Text('"{label}" is listed again with another "{column}".', label=label, column=column.name)
            raise table.error(cause, Text("Keep one row for each. What changes over time belongs in --drivers."), index)
    labels = labels.rename(dict(zip(labels.columns, on, strict=True)))
    return AttributeTable(table, labels, values[first_row] if values.width else values)


def _join_attributes(series: pl.DataFrame, source: AttributeTable, panel: Panel, notes: list[Note]) -> pl.DataFrame:
    """`series` are the panel's, with the attributes so far. A later table fills the gaps of an earlier one."""
    row = match(series.select(source.labels.columns), source.labels)
    is_unlisted = row < 0
    if is_unlisted.all():
        raise no_shared_labels_error(source.table, source.labels)
    if is_unlisted.any():
        text = Text(
            "{file} has no row for {series}: {names}.",
            file=source.table.name,
            series=count(is_unlisted.sum(), "series"),
            names=panel.some(is_unlisted),
        )
        notes.append(Note("attributes", text))

    for column in source.attributes.select(pl.all().gather(pl.Series(row).replace(-1, None))):
        name = column.name
        if name in panel.keys:
            continue
        if name not in series.columns:
            series = series.with_columns(column)
        elif column.dtype != series[name].dtype:
            series = series.with_columns(column.alias(f"{source.labels.columns[0]} {name}"))
        elif roles.role_of(name) == "launch":  # both the product and the store must have started
            series = series.with_columns(pl.max_horizontal(name, column))
        else:
            series = series.with_columns(pl.coalesce(name, column))
    return series
