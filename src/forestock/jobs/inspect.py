"""What was read and what was assumed, before any model runs."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import polars as pl

from forestock.demand.cleaning import prepare
from forestock.demand.reading import Sales, read_sales
from forestock.jobs.common import changes, check_outputs, given, write_changes
from forestock.messages import Note, Progress, silent
from forestock.options import InspectOptions, steps
from forestock.tables import Source, write_table


@dataclass(frozen=True)
class Inspection:
    sales: Sales
    table: pl.DataFrame  # a row for each series

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    def changes(self) -> pl.DataFrame:
        return changes(self.notes)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


def inspect(sales: Source, *, progress: Progress = silent, **options: Unpack[InspectOptions]) -> Inspection:
    """Describe each series. The options are those of `forestock inspect --help`, with _ for -."""
    options = given(options, InspectOptions)
    check_outputs(sales, options)
    progress("Reading", 0)
    read = read_sales(sales, options)
    panel = read.panel
    prepare(panel, 0, read.notes, steps(options))
    known = panel.sales == panel.sales
    dates = panel.calendar.dates
    table = panel.rows(np.arange(len(panel)), total=read.totals, known=known.sum(1), zeros=(panel.sales == 0).sum(1))
    ends = {"first": panel.first, "last": panel.length - 1 - known[:, ::-1].argmax(1)}
    table = table.select(
        *panel.keys,
        *(pl.when(pl.col("known") > 0).then(dates(at)).alias(n) for n, at in ends.items()),
        pl.exclude(panel.keys),
    )
    if "out" in options:
        write_table(table, options["out"])
    write_changes(read.notes, options)
    return Inspection(read, table)
