"""Cuts large sales into partitions, each with some products at all of their locations, and draws a sample to fit on.

Partitions follow from the data alone, never from the memory or the workers, so results are the same on any machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from forestock import resources
from forestock.arrays import Ints, renumber
from forestock.demand.cleaning.activity import LocationActivity, location_key
from forestock.demand.panel import Panel
from forestock.demand.reading.drivers import note_known_drivers
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, Text, count, without_kinds_of
from forestock.options import sources
from forestock.scale.catalogue import make_catalogue
from forestock.scale.kept import Computed, Kept
from forestock.scale.partition import Partition, Pattern, SortedSales, SortedTable, read_partition
from forestock.scale.pieces import is_path, stage_table
from forestock.scale.sample import (
    draw_sample,
    strata_of_series,
)
from forestock.scale.sorter import SORTING, Sorter
from forestock.scale.sorting import PieceReport
from forestock.scale.survey import find_sales_columns, survey
from forestock.scale.workers import FolderWorkers
from forestock.tables import Source, roles
from forestock.tables.limits import BYTES_PER_CELL

WHOLE = 8_000_000  # cells, or rows, up to which a job is one partition
BLOCK = 2_500_000  # cells in each partition of a larger job, and in its sample
BYTES_PER_ROW = 200  # at the peak of reading a piece
STAGING_BYTES = 0.5e9


@dataclass(frozen=True)
class Layout:
    name: str
    outline: Panel
    partitions: list[Kept[Partition]]
    rows: list[Ints]  # each partition's series in the outline, rising
    sample: Kept[Partition]
    notes: list[Note]  # on the sales as a whole


def lay_out(workers: FolderWorkers, source: Source, settings: SalesSettings) -> Layout | None:
    """None if the sales are not a row for each date and series, and so can only be read whole."""
    workers.task_bytes = STAGING_BYTES
    staged = stage_table(workers, source, settings.dialect, "the sales")
    piece_rows = workers.as_at_first(_rows_in_a_piece())
    sales, notes = find_sales_columns(staged, settings, piece_rows)
    if sales is None:
        return None
    dialect = settings.dialect.for_other_tables()
    drivers = [stage_table(workers, one, dialect, "the drivers") for one in settings.drivers]

    workers.task_bytes = piece_rows * BYTES_PER_ROW
    surveyed = survey(workers, sales, settings, notes)
    notes = surveyed.notes
    catalogue = make_catalogue(sales, surveyed, settings, notes)
    outline = catalogue.outline
    founder = _founders(outline)
    product, _ = renumber(outline.groups(*_product_keys(outline))[founder])
    order = _product_by_product(outline, product, founder)
    is_large = max(catalogue.lines.sum(), catalogue.cells.sum()) > WHOLE
    rows: list[Ints] = _cut(order, catalogue.cells, product) if is_large else [np.arange(len(outline))]

    sorter = Sorter(workers, catalogue, place=np.argsort(order))
    sales_reports = sorter.sort_sales(sales, surveyed.whole.timeline)
    sorted_drivers = [sorter.sort_drivers(table, piece_rows, notes) for table in drivers]
    sorted_sales = SortedSales(
        table=SortedTable(staged, [report.piece for report in sales_reports]),
        columns=sales.columns,
        whole=replace(surveyed.whole, openings=catalogue.openings),
        drivers=sorted_drivers,
        graph_until=outline.graph_until,
        settings=_for_any_machine(settings),
        series_file=sorter.write_series(),
        sold_file=sorter.write_sold(),
    )

    workers.task_bytes = 2 * BYTES_PER_CELL * max(int(catalogue.cells[series].sum()) for series in rows)
    sampled = rows[0]
    if is_large:
        location = outline.groups(*location_key(outline))
        strata = [*sorter.strata, *strata_of_series(catalogue)]
        sampled = draw_sample(order, catalogue.cells, product, location, BLOCK, strata)
        sorted_sales = replace(sorted_sales, activity=workers.keep(_sum_activity(outline, sales_reports)))
        notes.append(_note_partitions(len(rows), len(sampled)))
    (sample,) = workers.run(
        replace(SORTING, start=SORTING.stop), [partial(read_partition, sorted_sales, sampled, None)]
    )
    seen = sample.open().sales
    notes += without_kinds_of(notes, note_known_drivers(seen.panel) if settings.known_exactly is None else [])
    pattern = Pattern.of(seen)
    partitions: list[Kept[Partition]] = [Computed(partial(read_partition, sorted_sales, one, pattern)) for one in rows]
    return Layout(seen.name, outline, partitions, rows, sample, notes)


def _rows_in_a_piece() -> int:
    """The pieces that all threads read at once may take a quarter of the memory."""
    fitting = resources.memory() / 4 / resources.threads() / BYTES_PER_ROW
    return int(np.clip(fitting, BLOCK // 10, BLOCK * 1.6))


def _note_partitions(partitions: int, sampled: int) -> Note:
    message = Text(
        "Worked through in {partitions:,} blocks, with the model fitted on {series}.",
        partitions=partitions,
        series=count(sampled, "series"),
    )
    return Note("blocks", message)


def _product_keys(outline: Panel) -> list[str]:
    others = [key for key in outline.keys if key not in roles.having(outline.keys, "location")]
    return others or list(outline.keys)


def _founders(outline: Panel) -> Ints:
    """For each series, the first of its line. A successor counts as that product, since it needs its history."""
    founder = np.arange(len(outline))
    for ancestor in outline.lineage(founder):
        founder = np.where(ancestor >= 0, ancestor, founder)
    return founder


def _product_by_product(outline: Panel, product: Ints, founder: Ints) -> Ints:
    """The series, with a product's locations side by side, and a category's products, since those are its rivals."""
    text = outline.series.select(pl.col(pl.String)).columns
    ranks = [product]
    for column in roles.having(text, "group"):
        group = outline.groups(column)[founder]
        if len(np.unique(product * (group.max() + 1) + group)) == product.max() + 1:  # it describes the product
            ranks.append(group)
    return np.lexsort([founder, *sorted(ranks, key=lambda rank: -rank.max())])


def _cut(order: Ints, cells: Ints, product: Ints) -> list[Ints]:
    """Partitions of about equal size. Only a product that would fill more than one by itself is split.

    A launch has no cells, so it stays with the series that it can learn from.
    """
    before = np.r_[0, cells[order].cumsum()]
    borders = np.r_[0, np.flatnonzero(np.diff(product[order])) + 1, len(order)]
    number = -(-int(before[-1]) // BLOCK)
    even = np.searchsorted(before, before[-1] * np.arange(1, number) / number)
    nearest = borders[np.rint(np.interp(even, borders, np.arange(len(borders)))).astype(int)]
    cuts = np.where(np.abs(before[nearest] - before[even]) <= BLOCK / 2, nearest, even)
    cuts = cuts[np.unique(before[cuts], return_index=True)[1]]
    cuts = cuts[(before[cuts] > 0) & (before[cuts] < before[-1])]
    return [np.sort(series) for series in np.split(order, cuts)]


def _sum_activity(outline: Panel, reports: Sequence[PieceReport]) -> LocationActivity:
    key = location_key(outline)
    locations = outline.series[key[0]].unique().sort() if key else pl.Series([""])
    sellers, volume = np.zeros((2, len(locations), outline.length))
    for rows in (report.activity for report in reports if report.activity is not None):
        rows = rows.filter(pl.col("period").is_between(0, outline.length, "left"))
        cells = rows["location"].to_numpy(), rows["period"].to_numpy()
        sellers[cells] += rows["sellers"].to_numpy()
        volume[cells] += rows["volume"].to_numpy()
    return LocationActivity(sellers=sellers.astype(np.float32), volume=volume.astype(np.float32), locations=locations)


def _for_any_machine(settings: SalesSettings) -> SalesSettings:
    """With absolute paths for the small tables that each partition reads, and without those that are read already."""

    def absolute(tables: tuple[Source, ...]) -> tuple[Source, ...]:
        return tuple(
            [Path(one).expanduser().absolute() if is_path(one) else one for one in sources(table)] for table in tables
        )

    return replace(
        settings,
        bundles=absolute(settings.bundles),
        events=absolute(settings.events),
        seasons=absolute(settings.seasons),
        drivers=(),
        attributes=(),
        graph=None,
    )
