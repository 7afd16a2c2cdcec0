"""Runs the second pass over all of a large job's tables, and writes down where each series' rows then are."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.cleaning.activity import location_key
from forestock.demand.reading.driver_scope import joined_on
from forestock.demand.reading.periods import Timeline
from forestock.messages import Note, Text, count
from forestock.scale import sorting
from forestock.scale.catalogue import SERIES, Catalogue
from forestock.scale.partition import DRIVER_PLACE, SortedTable
from forestock.scale.pieces import StagedTable
from forestock.scale.sample import (
    PLACE,
    Stratum,
    Variety,
    merge_variety,
    strata_of_table,
)
from forestock.scale.sorting import LOCATION, PieceReport
from forestock.scale.survey import StagedSales
from forestock.scale.work_folder import write_parquet
from forestock.scale.workers import FolderWorkers, Stage

SORTING = Stage("Sorting the rows", 0.1, 0.2)


class Sorter:
    """Gives the rows of each table their places, and gathers what the sample must represent."""

    def __init__(self, workers: FolderWorkers, catalogue: Catalogue, place: Ints) -> None:
        self.workers = workers
        self.catalogue = catalogue
        self.place = place  # of each series of the outline
        self.driver_places: list[pl.Series] = []
        self.strata: list[Stratum] = []
        # A kit's rows lie beside those of its first component.
        first = catalogue.flows.select("source", place=place[catalogue.flows["target"]]).group_by("source").min()
        self.place_of_sold = np.argsort(np.argsort(first.sort("source")["place"].to_numpy(), kind="stable"))

    def sort_sales(self, sales: StagedSales, timeline: Timeline) -> list[PieceReport]:
        catalogue = self.catalogue
        series = catalogue.spellings[SERIES]
        location = np.zeros(len(catalogue.sold), int)
        location[catalogue.flows["source"]] = catalogue.outline.groups(*location_key(catalogue.outline))[
            catalogue.flows["target"]
        ]
        places = catalogue.spellings.drop(SERIES).with_columns(
            pl.Series(PLACE, self.place_of_sold, pl.Int32).gather(series),
            pl.Series(LOCATION, location, pl.Int32).gather(series),
        )
        places_file = self._write("places", places)
        files = self.workers.new_paths("sales", sales.pieces)
        tasks = [partial(sorting.sort_sales, sales, n, places_file, timeline, file) for n, file in enumerate(files)]
        place_of_series = np.full(len(catalogue.outline), -1)
        place_of_series[catalogue.flows["target"]] = self.place_of_sold[catalogue.flows["source"]]
        return self._run(tasks, place_of_series)

    def sort_drivers(self, table: StagedTable, piece_rows: int, notes: list[Note]) -> SortedTable:
        """A driver's rows go with the first of the series that share them."""
        outline = self.catalogue.outline
        on = joined_on(table.read((0, 1000)), outline)
        series = outline.series.select(list(on)) if on else pl.DataFrame()
        series = pl.DataFrame([*series, pl.Series(PLACE, self.place, pl.Int32)])
        series = series.with_columns(pl.col(PLACE).min().over(list(on) or pl.lit(0)))
        places_file = self._write("places", series.unique(PLACE, maintain_order=True))
        self.driver_places.append(series[PLACE].alias(DRIVER_PLACE.format(len(self.driver_places))))

        starts = range(0, max(len(table), 1), piece_rows)
        files = self.workers.new_paths("drivers", len(starts))
        tasks = [
            partial(sorting.sort_drivers, table, (start, start + piece_rows), on, places_file, file)
            for start, file in zip(starts, files, strict=True)
        ]
        reports = self._run(tasks, series[PLACE].to_numpy())
        whole = table.as_table(pl.DataFrame())
        if not any(report.piece.rows for report in reports):
            cause = Text("None of its labels is in the sales.")
            raise whole.error(cause, Text("Write the keys as the sales file does."))
        notes += table.notes()
        if left_out := sum(report.left_out for report in reports):
            message = Text(
                "{file}: no sales for the labels of {rows}, left out.", file=whole.title, rows=count(left_out, "row")
            )
            notes.append(Note("drivers", message))
        return SortedTable(table, [report.piece for report in reports])

    def write_series(self) -> Path:
        """The file in which a partition finds its series, with their attributes and the places of their drivers."""
        series = self.catalogue.outline.series.with_columns(self.driver_places)
        return self._write("series", series.with_row_index(SERIES))

    def write_sold(self) -> Path:
        """The file in which it finds the keys and places of the sales that go to each series."""
        source = self.catalogue.flows["source"]
        series = self.catalogue.flows["target"].alias(SERIES)
        places = pl.Series(PLACE, self.place_of_sold[source], pl.Int32)
        return self._write("sold", self.catalogue.sold[source].with_columns(series, places))

    def _write(self, name: str, table: pl.DataFrame) -> Path:
        (file,) = self.workers.new_paths(name, 1)
        write_parquet(table, file)
        return file

    def _run(self, tasks: list[partial[PieceReport]], place_of_series: Ints) -> list[PieceReport]:
        reports = []
        variety = Variety({}, {})
        for result in self.workers.run(SORTING, tasks):
            report = result.open()
            variety = merge_variety(variety, report.variety)  # at once, since each may be large
            reports.append(replace(report, variety=Variety({}, {})))
        self.strata += strata_of_table(variety, place_of_series)
        return reports
