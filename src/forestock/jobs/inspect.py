"""What was read and what was assumed, and what kind of series each one is, before any model runs."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.demand.cleaning import prepare
from forestock.demand.diagnosis.changes import Search
from forestock.demand.diagnosis.describe import Seasonality, classify, level_changes, seasonality
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.demand.reading.settings import SalesSettings
from forestock.jobs.common import check_outputs, job, write_changes
from forestock.messages import Note, Progress, silent
from forestock.options import InspectOptions, steps
from forestock.options.parsing import parse_options
from forestock.tables import Source, write_table
from forestock.tables.changes import changes


@dataclass(frozen=True)
class Inspection:
    sales: Sales
    history: Panel
    table: pl.DataFrame  # a row for each series
    seasons: Seasonality
    change_points: Bools  # series by the periods of the history

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    def changes(self) -> pl.DataFrame:
        """The rows that cleaning touched."""
        return changes(self.notes)

    def classes(self) -> pl.DataFrame:
        counts = self.table.group_by("class").agg(series=pl.len(), total=pl.sum("total"))
        return counts.with_columns(share=pl.col("total") / pl.sum("total")).sort("total", "class", descending=True)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


@job
def inspect(sales: Source, *, progress: Progress = silent, **options: Unpack[InspectOptions]) -> Inspection:
    """Describe each series. The options are those of `forestock inspect --help`, with _ for -."""
    options = parse_options(options, InspectOptions)
    check_outputs(sales, options)
    search = Search(
        options.get("change_cost", Search.cost),
        options.get("change_search", "pelt"),
        options.get("change_penalty"),
        options.get("change_count"),
    )
    progress("Reading", 0)
    read = read_sales(sales, SalesSettings.of(options))
    history = prepare(read.panel, 0, read.notes, steps(options))
    progress("Finding seasons and changes", 0.5)
    seasons, found = seasonality(history), level_changes(history, search)
    columns = [
        *_as_read(read),
        *classify(history, seasons.seasonal),
        *seasons.table,
        _listed(history, found),
        _outliers(history, read.notes),
    ]
    keys = history.series.select(history.keys)
    table = pl.DataFrame(
        [*keys, *(column.alias(column.name + "_" * (column.name in keys.columns)) for column in columns)]
    )
    result = Inspection(read, history, table, seasons, found)
    if "out" in options:
        write_table(table, options["out"])
    write_changes(read.notes, options)
    if "report" in options:
        from forestock.views.inspect import write_report

        write_report(result, options["report"])
    return result


def _as_read(read: Sales) -> pl.DataFrame:
    panel = read.panel
    known = panel.sales == panel.sales
    ends = {"first": panel.first, "last": panel.length - 1 - known[:, ::-1].argmax(1)}
    dates = {name: panel.calendar.dates(at).set(pl.Series(~known.any(1)), None) for name, at in ends.items()}
    return pl.DataFrame(dates | {"total": read.totals, "known": known.sum(1), "zeros": (panel.sales == 0).sum(1)})


def _listed(history: Panel, found: Bools) -> pl.Series:
    series, periods = np.nonzero(found)
    dates = pl.DataFrame({"series": series, "date": history.calendar.dates(periods).cast(pl.String).str.slice(0, 16)})
    joined = dates.group_by("series").agg(pl.col("date").str.join("; "))
    return pl.Series("change_points", np.arange(len(history))).replace_strict(
        joined["series"], joined["date"], default=None, return_dtype=pl.String
    )


def _outliers(history: Panel, notes: list[Note]) -> pl.Series:
    rows = [note.rows() for note in notes if note.topic == "outliers" and note.rows]
    if not rows or not history.keys:
        return pl.Series("outliers", np.full(len(history), sum(map(len, rows))))
    counts = rows[0].group_by(history.keys).len("\0n")
    return (
        history.series.join(counts, history.keys, "left", maintain_order="left")["\0n"]
        .fill_null(0)
        .cast(pl.Int64)
        .alias("outliers")
    )
