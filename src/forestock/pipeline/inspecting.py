"""What was read and what was assumed, and what kind of series each one is, before any model runs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.demand.diagnosis.changes import Search
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import Note
from forestock.pipeline.description import Description, describe
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.tables.changes import changes


@dataclass(frozen=True)
class Inspection(Result):
    sales: Sales
    history: Panel
    table: pl.DataFrame  # a row for each series
    description: Description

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


def inspect_sales(pipeline: Pipeline, search: Search) -> Inspection:
    """The pipeline holds the sales whole."""
    cleaner = pipeline.sample.open()
    cleaned = cleaner.history(pipeline.cut(0))
    history = cleaned.panel
    pipeline.notes += cleaned.notes
    pipeline.workers.progress("Finding seasons and changes", 0.5)
    description = describe(history, search)
    columns = [
        *_as_read(cleaner.sales),
        *description.classes.select("class", "abc"),
        *description.seasons.table,
        _list_dates(history, description.change_points),
        _count_outliers(history, cleaned.notes),
    ]
    keys = history.series.select(history.keys)
    renamed = [column.alias(f"{column.name}_") if column.name in keys.columns else column for column in columns]
    return Inspection(
        replace(cleaner.sales, notes=pipeline.notes), history, pl.DataFrame([*keys, *renamed]), description
    )


def _as_read(sales: Sales) -> pl.DataFrame:
    panel = sales.panel
    known = ~np.isnan(panel.sales)
    is_empty = pl.Series(panel.first == panel.length)
    last = panel.length - 1 - known[:, ::-1].argmax(1)
    return pl.DataFrame(
        {
            "first": panel.calendar.dates(panel.first).set(is_empty, None),
            "last": panel.calendar.dates(last).set(is_empty, None),
            "total": sales.totals,
            "known": known.sum(1),
            "zeros": (panel.sales == 0).sum(1),
        }
    )


def _list_dates(history: Panel, change_points: Bools) -> pl.Series:
    series, periods = np.nonzero(change_points)
    dates = pl.DataFrame({"series": series, "date": history.calendar.dates(periods).cast(pl.String).str.slice(0, 16)})
    joined = dates.group_by("series").agg(pl.col("date").str.join("; "))
    numbers = pl.Series("change_points", np.arange(len(history)))
    return numbers.replace_strict(joined["series"], joined["date"], default=None, return_dtype=pl.String)


def _count_outliers(history: Panel, notes: list[Note]) -> pl.Series:
    """For each series, from the rows that cleaning lists."""
    outliers = changes([note for note in notes if note.topic == "outliers"])
    if outliers.is_empty() or not history.keys:
        return pl.Series("outliers", np.full(len(history), len(outliers)))
    counts = outliers.group_by(history.keys).len("\0count")
    of_series = history.series.join(counts, history.keys, "left", maintain_order="left")["\0count"]
    return of_series.fill_null(0).cast(pl.Int64).alias("outliers")
