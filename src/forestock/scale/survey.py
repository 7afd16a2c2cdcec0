"""The first pass over large sales, a piece at a time. It finds the series and the calendar of the whole."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.demand.reading.columns import SalesColumns, find_columns
from forestock.demand.reading.lines import VOID, as_sales
from forestock.demand.reading.overlaps import parts_of, spans_of
from forestock.demand.reading.periods import find_timeline
from forestock.demand.reading.sales import Whole
from forestock.demand.reading.series_keys import order_number
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.reading.strays import strays_to_drop
from forestock.messages import Note, add_up, without_kinds_of
from forestock.scale.pieces import StagedTable
from forestock.scale.work_folder import scan_parquet, write_parquet
from forestock.scale.workers import FolderWorkers, Stage
from forestock.tables import ROW, Table
from forestock.tables.coded import Coded
from forestock.tables.keys import identify
from forestock.tables.order_lines import with_order_fields
from forestock.tables.units import unit_column
from forestock.tables.wide import with_dated_rows

SURVEYING = Stage("Finding the series", 0.05, 0.1)
DATE_EXAMPLES = 500

# What is found out about each series. No header of a user's starts with a NUL.
ROWS = "\0rows"
LINES = "\0lines"  # the rows that are not void
FIRST_LINE = "\0first line"
TOTAL = "\0total"
LAST_SALE = "\0last sale"
UNIT = "\0unit"
FIGURES = pl.sum(ROWS, LINES, TOTAL), pl.min(FIRST_LINE), pl.max(LAST_SALE, UNIT)


@dataclass(frozen=True)
class SalesPiece:
    table: Table
    times: Coded
    quantities: pl.Series

    @property
    def is_sale(self) -> Bools:
        """For each row: it is not void."""
        if VOID not in self.table.cells.columns:
            return np.ones(len(self.table), bool)
        return ~self.table.cells[VOID].fill_null(False).to_numpy()


@dataclass(frozen=True)
class StagedSales:
    """Sales with a row for each date and series, and their columns as a sample shows them."""

    table: StagedTable
    columns: SalesColumns
    unit_column: str | None
    date_examples: pl.DataFrame  # rows with dates from all over
    piece_rows: int

    @property
    def pieces(self) -> int:
        return max(-(-len(self.table) // self.piece_rows), 1)

    def read_piece(self, number: int) -> SalesPiece:
        date = self.columns.date
        table = self.table.read((number * self.piece_rows, (number + 1) * self.piece_rows))
        table = with_order_fields(table, order_number(table))
        # One day's file cannot tell 01/02 from 02/01, so each piece is read beside dates from all the others.
        examples = self.date_examples.with_columns(pl.lit(-1, pl.Int64).alias(ROW))
        if table.cells[date].dtype == pl.String:
            table = table.changed(lambda cells: pl.concat([cells, examples], how="diagonal_relaxed"))
        table = with_dated_rows(table, date)[0]
        with_examples = table.dates(date)
        length = int((table.cells[ROW] >= 0).sum())
        table = table.changed(lambda cells: cells.head(length))
        codes = with_examples.codes[:length]
        if (strays := strays_to_drop(table, date, with_examples)) is not None:
            table = table.keep(~strays)
            codes = codes[~strays]
        table = as_sales(table, self.columns)
        return SalesPiece(table, Coded(with_examples.values, codes), table.numbers(self.columns.quantity))


def find_sales_columns(
    staged: StagedTable, settings: SalesSettings, piece_rows: int
) -> tuple[StagedSales | None, list[Note]]:
    """None if the sales have no keys, or if reading has to change their layout, which takes all of their rows."""
    sample = staged.sample()
    table, columns = find_columns(sample, settings)
    if table.is_reshaped or table.columns != sample.columns or not columns.keys:
        return None, []
    unit = None if columns.has_mixed_units or unit_column(table) in columns.keys else unit_column(table)
    dates = table.cells.unique(columns.date, maintain_order=True)
    examples = dates.gather_every(len(dates) // DATE_EXAMPLES + 1)
    return StagedSales(staged, columns, unit, examples, piece_rows), table.notes


@dataclass(frozen=True)
class Survey:
    labels: pl.DataFrame  # each combination of the keys as it is written, sorted, with the FIGURES
    whole: Whole
    notes: list[Note]


@dataclass(frozen=True)
class _PieceSurvey:
    times: pl.DataFrame  # how many rows have a quantity at each
    notes: list[Note]


def survey(workers: FolderWorkers, sales: StagedSales, settings: SalesSettings, notes: list[Note]) -> Survey:
    """`notes` are those of the sample of rows. Where the pieces have counted the same for themselves, theirs stand."""
    label_files = workers.new_paths("labels", sales.pieces)
    moment_files = workers.new_paths("moments", sales.pieces)
    tasks = [partial(_survey_piece, sales, n, label_files[n], moment_files[n]) for n in range(sales.pieces)]
    pieces = [piece.pinned().open() for piece in workers.run(SURVEYING, tasks)]

    keys = sales.columns.keys
    labels = pl.concat(map(scan_parquet, label_files)).group_by(keys).agg(*FIGURES).sort(keys)
    times = pl.concat(piece.times for piece in pieces).group_by("time").sum().sort("time")
    timeline = find_timeline(
        sales.table.as_table(sales.date_examples),
        sales.columns.date,
        times["time"].to_numpy().astype("M8[s]"),
        times["rows"].to_numpy(),
        settings,
        sales.columns.is_log,
    )
    spans = {}
    if len(sales.table.parts) > 1:
        spans = spans_of(pl.concat(map(scan_parquet, moment_files)).unique().collect(engine="streaming"))
    counted = add_up(piece.notes for piece in pieces)
    uncounted = [replace(note, rows=None) for note in without_kinds_of(counted, notes)]
    return Survey(labels.collect(engine="streaming"), Whole(timeline, spans), sales.table.notes() + uncounted + counted)


def _survey_piece(sales: StagedSales, number: int, label_file: Path, moment_file: Path) -> _PieceSurvey:
    piece = sales.read_piece(number)
    table = piece.table
    labels, series = identify(table, sales.columns.keys)
    rows = pl.DataFrame({"series": series, "time": piece.times.spread().cast(pl.Datetime("us"))})
    rows = rows.with_columns(
        quantity=piece.quantities,
        is_sale=piece.is_sale,
        unit=table.labels(sales.unit_column).spread() if sales.unit_column else pl.lit(None, pl.String),
    )
    figures = rows.group_by("series").agg(
        pl.len().cast(pl.Int64).alias(ROWS),
        pl.when("is_sale", pl.col("quantity").is_not_null()).then("time").min().alias(FIRST_LINE),
        pl.sum("is_sale").cast(pl.Int64).alias(LINES),
        pl.first("unit").alias(UNIT),
        pl.sum("quantity").alias(TOTAL),
        pl.when(pl.col("quantity") > 0).then("time").max().alias(LAST_SALE),
    )
    write_parquet(labels.hstack(figures.sort("series").drop("series")), label_file)
    if len(table.parts) > 1:  # files that overlap are found by the times that each has
        moments = pl.DataFrame({"part": parts_of(table), "time": rows["time"].dt.truncate("1s")})
        write_parquet(moments.unique(), moment_file)

    minutes = piece.times.values.cast(pl.Datetime("us")).dt.truncate("1m")  # a till's seconds would be too many
    has_quantity = piece.quantities.is_not_null().to_numpy() & piece.is_sale
    counts = np.bincount(piece.times.codes, has_quantity, len(minutes)).astype(int)
    times = pl.DataFrame({"time": minutes, "rows": counts})
    is_in_piece = np.bincount(piece.times.codes, piece.is_sale, minlength=len(minutes)) > 0
    times = times.filter(is_in_piece).drop_nulls().group_by("time").sum()
    return _PieceSurvey(times, table.notes)
