"""The series that a large job's model is fitted on: neighbours from all over, and some of each kind that they miss.

A model can learn only what its sample shows. A promotion that runs in two stores of seventy must be in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints
from forestock.demand.panel import GRAPH
from forestock.messages import InputError
from forestock.scale.catalogue import Catalogue
from forestock.tables import Table, roles

PLACE = "\0place"
STRETCHES = 8  # of neighbouring products, since a series is forecast from what its neighbours do too
FEWEST_PRODUCTS = 128  # to get that many, a chain with many locations is sampled at some of them
MOST_DRIVER_LABELS = 30  # a column with more is a description, not a driver
MOST_ATTRIBUTE_LABELS = 1000
MOST_ADDED = 0.3  # as a share of the stretches

# The share of the sample that each of these should have at the least, if there are that many series.
SHARE_OF_A_DRIVER = 0.05
SHARE_OF_A_KIND = 0.015
SHARE_OF_A_DRIVER_LABEL = 0.01
SHARE_OF_AN_ATTRIBUTE_LABEL = 0.001


@dataclass(frozen=True)
class Variety:
    """What a table's columns hold at each PLACE, as far as one piece shows."""

    ranges: dict[str, pl.DataFrame]  # for each column: `low` and `high`, which differ where its values do
    labels: dict[str, pl.DataFrame]  # for each column of text: each `label` that occurs


@dataclass(frozen=True)
class Stratum:
    series: Ints
    share: float


def find_variety(table: Table, columns: Iterable[str], places: pl.Series) -> Variety:
    ranges = {}
    labels = {}
    for column in columns:
        if roles.role_of(column) in ("code", "counter", "description", *roles.LINE_ROLES, *roles.TIME_ROLES):
            continue
        try:
            values = table.numbers(column) if table.is_numeric(column) else table.labels(column).spread()
        except InputError:
            continue  # reading the partition reports it, if the column is needed
        rows = pl.DataFrame([places, values.alias("label")]).drop_nulls()
        if values.dtype == pl.String:
            labels[column] = rows.unique()
            rows = labels[column].with_columns(pl.col("label").hash() // 4096)  # exact as a float
        value = pl.col("label").cast(pl.Float64)
        ranges[column] = rows.group_by(PLACE).agg(low=value.min(), high=value.max())
        if column in labels and labels[column]["label"].n_unique() > MOST_DRIVER_LABELS:
            labels[column] = labels[column].unique("label").head(MOST_DRIVER_LABELS + 1)  # enough to rule it out
    return Variety(ranges, labels)


def merge_variety(first: Variety, second: Variety) -> Variety:
    def both(one: dict[str, pl.DataFrame], other: dict[str, pl.DataFrame], column: str) -> pl.DataFrame:
        return pl.concat(found[column] for found in (one, other) if column in found)

    ranges = {
        column: both(first.ranges, second.ranges, column).group_by(PLACE).agg(pl.min("low"), pl.max("high"))
        for column in first.ranges | second.ranges
    }
    labels = {column: both(first.labels, second.labels, column).unique() for column in first.labels | second.labels}
    return Variety(ranges, labels)


def strata_of_table(variety: Variety, place_of_series: Ints) -> Iterator[Stratum]:
    """The series that have each column, those in which it varies, and those that have each of its labels."""

    def series_at(rows: pl.DataFrame) -> Ints:
        return np.flatnonzero(np.isin(place_of_series, rows[PLACE].to_numpy()))

    for _, ranges in sorted(variety.ranges.items()):
        yield Stratum(series_at(ranges.filter(pl.col("low") != pl.col("high"))), SHARE_OF_A_DRIVER)
        yield Stratum(series_at(ranges), SHARE_OF_A_DRIVER)
    for _, labels in sorted(variety.labels.items()):
        if labels["label"].n_unique() <= MOST_DRIVER_LABELS:
            for rows in labels.sort("label").partition_by("label"):
                yield Stratum(series_at(rows), SHARE_OF_A_DRIVER_LABEL)


def strata_of_series(catalogue: Catalogue) -> Iterator[Stratum]:
    """Fast and slow sellers, new and dormant ones, launches; and each location and each label of an attribute."""
    outline = catalogue.outline
    magnitude = np.log10(catalogue.totals.clip(0) + 1).astype(int)
    is_short = catalogue.lines < outline.grain.block
    for kind in (magnitude, is_short, catalogue.sells_lately, catalogue.lines == 0):
        yield from (Stratum(series, SHARE_OF_A_KIND) for series in _members(kind.astype(int)))
    attributes = outline.series.select(pl.col(pl.String)).drop(outline.keys).columns
    for column in (*roles.having(outline.keys, "location"), *attributes):
        if not column.startswith(GRAPH) and outline.series[column].n_unique() <= MOST_ATTRIBUTE_LABELS:
            yield from (Stratum(series, SHARE_OF_AN_ATTRIBUTE_LABEL) for series in _members(outline.groups(column)))


def _members(group: Ints) -> list[Ints]:
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def draw_sample(order: Ints, cells: Ints, product: Ints, location: Ints, size: int, strata: Sequence[Stratum]) -> Ints:
    """About `size` cells' worth of series, rising. `order` has the series as the partitions do, product by product."""
    chosen = _draw_stretches(order, cells, product, location, size)
    drawn = int(chosen.sum())
    room = max(int(MOST_ADDED * drawn), 20)
    random = np.random.default_rng(0)
    # If there is not room for all, every stratum gets its first few before any gets its full share.
    for most in (2, drawn):
        for stratum in strata:
            wanted = min(max(int(stratum.share * drawn), 2), most)
            lacking = min(wanted - int(chosen[stratum.series].sum()), room)
            if lacking > 0:
                added = random.permutation(stratum.series[~chosen[stratum.series]])[:lacking]
                chosen[added] = True
                room -= len(added)
    return np.flatnonzero(chosen)


def _draw_stretches(order: Ints, cells: Ints, product: Ints, location: Ints, size: int) -> Bools:
    reach = cells[order].cumsum()
    products = (int(product.max()) + 1) * size / reach[-1]  # in 32 bits, this overflows at 859 products
    thinning = max(min(int(np.ceil(FEWEST_PRODUCTS / products)), location.max() + 1, int(reach[-1] // size)), 1)
    length = thinning * size / STRETCHES
    chosen = np.zeros(len(cells), bool)
    for stretch in range(STRETCHES):
        middle = (stretch + 0.5) / STRETCHES * reach[-1]
        start, stop = np.searchsorted(reach, [middle - length / 2, middle + length / 2])
        series = order[start : stop + 1]
        chosen[series[(location[series] + stretch) % thinning == 0]] = True
    return chosen
