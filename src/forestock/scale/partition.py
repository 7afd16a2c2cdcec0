"""One partition of large sales, read as any sales are, but on the calendar and with the attributes of the whole."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.cleaning.activity import LocationActivity
from forestock.demand.offers import plan_reach
from forestock.demand.panel import Driver, Panel
from forestock.demand.reading import Sales, with_drivers_and_events
from forestock.demand.reading.attributes import with_attributes
from forestock.demand.reading.bundles import find_flows, read_recipes, split_bundles
from forestock.demand.reading.columns import SalesColumns
from forestock.demand.reading.launches import with_new_series
from forestock.demand.reading.sales import Whole, to_panel
from forestock.demand.reading.settings import SalesSettings
from forestock.scale.catalogue import SERIES
from forestock.scale.kept import Kept
from forestock.scale.pieces import StagedTable
from forestock.scale.sample import PLACE
from forestock.scale.sorting import SortedPiece, read_places
from forestock.scale.work_folder import scan_parquet
from forestock.tables import ROW, UNKNOWN, Table

DRIVER_PLACE = "\0place in drivers {}"


@dataclass(frozen=True)
class Partition:
    sales: Sales
    activity: LocationActivity | None = None  # of all series; None if the partition has them all
    plan_reach: int | None = None  # likewise


@dataclass(frozen=True)
class SortedTable:
    staged: StagedTable
    pieces: list[SortedPiece]


@dataclass(frozen=True)
class SortedSales:
    """All that a worker needs to read any partition."""

    table: SortedTable
    columns: SalesColumns
    whole: Whole
    drivers: list[SortedTable]
    graph_until: str | None
    settings: SalesSettings
    series_file: Path  # each SERIES of the outline, with its keys, its attributes and each DRIVER_PLACE
    sold_file: Path  # for each SERIES, the keys and the PLACE of the sales that go to it: its own, and those of kits
    activity: Kept[LocationActivity] | None = None


@dataclass(frozen=True)
class Pattern:
    """What the sample settles for every partition, so that one model fits them all."""

    absent: str | None  # what a missing row means
    attributes: dict[str, pl.DataType]
    drivers: dict[str, Driver]  # without their values
    plan_reach: int  # the first period for which offers are not planned

    @staticmethod
    def of(sample: Sales) -> Pattern:
        panel = sample.panel
        empty = np.zeros((0, 0), np.float32)
        drivers = {name: replace(one, values=empty, row=np.zeros(0, int)) for name, one in panel.drivers.items()}
        return Pattern(sample.absent, dict(panel.series.schema), drivers, plan_reach(panel))


def read_partition(source: SortedSales, series: Ints, pattern: Pattern | None) -> Partition:
    """These series of the outline, in that order. The sample is read without a pattern."""
    settings = source.settings
    if pattern:
        known = tuple(name for name, driver in pattern.drivers.items() if driver.known)
        guessed = None if source.columns.is_log else pattern.absent  # a log says so itself
        settings = replace(settings, absent=settings.absent or guessed, known=(), known_exactly=known)
    is_wanted = pl.col(SERIES).is_in(series.tolist())
    wanted = scan_parquet(source.series_file).filter(is_wanted).collect()
    table = _read_sales_rows(source, scan_parquet(source.sold_file).filter(is_wanted).collect())

    # The whole has had its labels respelt and its totals left out.
    own_steps = replace(settings, steps=settings.steps - {"labels", "totals"}, known=source.settings.known)
    panel, totals, absent = to_panel(table, source.columns, own_steps, source.whole)
    notes = table.notes
    for recipe in read_recipes(settings, []):
        panel, totals = split_bundles(panel, totals, find_flows(panel, recipe, may_lack_kits=True), [])
    panel, totals = _as_listed(panel, totals, wanted)
    panel = with_attributes(replace(panel, graph_until=source.graph_until), [], "labels" in settings.steps, notes)

    driver_tables = [_read_driver_rows(one, wanted[DRIVER_PLACE.format(n)]) for n, one in enumerate(source.drivers)]
    panel = with_drivers_and_events(panel, [one for one in driver_tables if len(one)], settings, notes)
    panel = _like_the_sample(panel, pattern) if pattern else panel
    activity = source.activity.open() if source.activity else None
    return Partition(Sales(table.name, panel, totals, notes, absent), activity, pattern.plan_reach if pattern else None)


def _read_sales_rows(source: SortedSales, sold: pl.DataFrame) -> Table:
    sold = sold.unique(PLACE).sort(PLACE)
    cells = read_places(source.table.pieces, sold[PLACE].to_numpy())
    if not cells[PLACE].is_sorted():
        cells = cells.sort(PLACE, maintain_order=True)
    keys = sold.select(source.columns.keys)[np.searchsorted(sold[PLACE].to_numpy(), cells[PLACE].to_numpy())]
    return source.table.staged.as_table(cells.drop(PLACE).hstack(keys))


def _read_driver_rows(table: SortedTable, places: pl.Series) -> Table:
    cells = read_places(table.pieces, places.unique().sort().to_numpy())
    return table.staged.as_table(cells.sort(ROW).drop(PLACE))


def _as_listed(panel: Panel, totals: Floats, wanted: pl.DataFrame) -> tuple[Panel, Floats]:
    """Just the wanted series, in their order and with their attributes. Launches are added."""
    keys = list(panel.keys)
    panel = with_new_series(panel, wanted.select(keys).join(panel.series, keys, "anti", maintain_order="left"))
    numbered = panel.series.select(keys).with_row_index(SERIES)
    rows = wanted.select(keys).join(numbered, keys, "left", maintain_order="left")[SERIES].to_numpy()
    totals = np.pad(totals, (0, len(panel) - len(totals)))[rows]
    if not np.array_equal(rows, np.arange(len(panel))):
        panel = panel.take(rows)
    attributes = [one for one in wanted if one.name not in panel.series.columns and not one.name.startswith("\0")]
    return replace(panel, series=panel.series.with_columns(attributes)), totals


def _like_the_sample(panel: Panel, pattern: Pattern) -> Panel:
    """With the sample's drivers and attributes, and no others. One may be empty here, or not vary."""
    drivers = {
        name: panel.drivers[name] if name in panel.drivers else _unvarying(panel, name, like)
        for name, like in pattern.drivers.items()
    }
    columns = [
        pl.col(name)
        if name in panel.series.columns
        else pl.lit(UNKNOWN if kind == pl.String else None, kind).alias(name)
        for name, kind in pattern.attributes.items()
    ]
    return replace(panel, series=panel.series.select(columns), drivers=drivers)


def _unvarying(panel: Panel, name: str, like: Driver) -> Driver:
    """A driver of which this partition has no rows, or only one label for each series, which reads as an attribute."""
    if like.labels and name in panel.series.columns:
        labels, row = np.unique(panel.series[name].cast(pl.String).to_numpy().astype(str), return_inverse=True)
        values = np.arange(len(labels), dtype=np.float32)[:, None].repeat(panel.length, 1)
        return replace(like, values=values, row=row, labels=tuple(labels.tolist()))
    return replace(like, values=np.full((1, panel.length), like.beyond, np.float32), row=np.zeros(len(panel), int))
