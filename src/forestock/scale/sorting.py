"""The second pass over a large job's sales and drivers. Each piece is sorted, so that a partition reads only its part.

Rows are numbered by PLACE, in which the series of one partition are neighbours.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.reading.periods import Timeline, periods_of
from forestock.demand.reading.spacing import times_of
from forestock.scale.pieces import StagedTable
from forestock.scale.sample import PLACE, Variety, find_variety
from forestock.scale.survey import SalesPiece, StagedSales
from forestock.scale.work_folder import scan_parquet, write_parquet
from forestock.tables.keys import identify, match

LOCATION = "\0location"
MOST_RANGES = 64  # that a scan is asked for


@dataclass(frozen=True)
class SortedPiece:
    path: str
    first: int  # place
    last: int
    rows: int


@dataclass(frozen=True)
class PieceReport:
    piece: SortedPiece
    left_out: int  # rows whose labels have no place
    variety: Variety
    activity: pl.DataFrame | None  # of the sales: the sellers and the volume at each location and period


def sort_sales(sales: StagedSales, number: int, places_file: Path, timeline: Timeline, file: Path) -> PieceReport:
    """`places_file` has the keys as they are written, each with its PLACE and the number of its LOCATION."""
    piece = sales.read_piece(number)
    table = piece.table
    columns = sales.columns
    labels, series = identify(table, columns.keys)
    known = labels.join(scan_parquet(places_file).collect(), columns.keys, "left", maintain_order="left")
    places = known[PLACE].gather(series)

    times = piece.times.values
    if times.dtype != pl.Date and (times.dt.truncate("1d") == times).all():
        times = times.cast(pl.Date)
    cells = table.cells.drop(columns.keys).with_columns(piece.times.spread(times).alias(columns.date), piece.quantities)
    others = [column for column in table.columns if column not in (columns.date, columns.quantity, *columns.keys)]
    sorted_piece = _write_sorted(cells.with_columns(places), file)
    activity = _find_activity(piece, known[LOCATION].gather(series), timeline)
    return PieceReport(sorted_piece, len(table) - sorted_piece.rows, find_variety(table, others, places), activity)


def _find_activity(piece: SalesPiece, locations: pl.Series, timeline: Timeline) -> pl.DataFrame:
    """In a log, each line counts as a seller: one series' lines of one day may lie in several pieces."""
    periods = periods_of(timeline.calendar, times_of(piece.times), timeline.found) - timeline.start
    rows = pl.LazyFrame(
        {"location": locations, "period": periods.astype(np.int32).take(piece.times.codes), "volume": piece.quantities}
    )
    sales = rows.filter(pl.col("volume") > 0, pl.Series(piece.is_sale), pl.col("location").is_not_null())
    return sales.group_by("location", "period").agg(pl.len().alias("sellers"), pl.sum("volume")).collect()


def sort_drivers(
    drivers: StagedTable, span: tuple[int, int], joined_on: dict[str, str], places_file: Path, file: Path
) -> PieceReport:
    """`joined_on` has the table's header for each of our columns; `places_file` has their labels, with a PLACE."""
    table = drivers.read(span)
    ours = scan_parquet(places_file).collect()
    labels, row = identify(table, list(joined_on.values()), like=ours.select(list(joined_on)))
    twin = match(labels, ours.drop(PLACE)) if joined_on else np.zeros(1, int)
    places = ours[PLACE].gather(pl.Series(twin).replace(-1, None)).gather(row)
    others = [column for column in table.columns if column not in joined_on.values()]
    sorted_piece = _write_sorted(table.cells.with_columns(places), file)
    return PieceReport(sorted_piece, len(table) - sorted_piece.rows, find_variety(table, others, places), None)


def _write_sorted(cells: pl.DataFrame, file: Path) -> SortedPiece:
    cells = cells.drop_nulls(PLACE)
    if not cells[PLACE].is_sorted():
        cells = cells.sort(PLACE, maintain_order=True)
    write_parquet(cells, file)
    first, last = (cells[PLACE][0], cells[PLACE][-1]) if len(cells) else (0, -1)
    return SortedPiece(str(file), first, last, len(cells))


def read_places(pieces: list[SortedPiece], places: Ints) -> pl.DataFrame:
    """The rows at these places, which rise, from all the pieces of a table."""
    # Ranges let the scan skip the groups of rows that lie between them.
    gaps = np.diff(places)
    widest = np.sort(np.argsort(-gaps, kind="stable")[: min(MOST_RANGES - 1, int((gaps > 1).sum()))])
    ranges = zip(places[np.r_[0, widest + 1]].tolist(), places[np.r_[widest, -1]].tolist(), strict=True)
    wanted = pl.any_horizontal(pl.col(PLACE).is_between(first, last) for first, last in ranges)
    holding = [piece for piece in pieces if piece.first <= places[-1] and piece.last >= places[0]] or pieces[:1]
    rows = pl.concat((scan_parquet(piece.path).filter(wanted) for piece in holding), how="diagonal_relaxed").collect()
    if (gaps > 1).sum() > len(widest):
        return rows.filter(pl.col(PLACE).is_in(pl.Series(places, dtype=rows[PLACE].dtype).implode()))
    return rows
