"""Whether a peak is one of many like it, in its own series or across like series."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.panel import Panel
from forestock.tables import roles

ALIKE = 3  # a peak is like those that are at most so many times smaller
FEWEST_IN_SERIES = 3  # like peaks, with itself
FEWEST_IN_GROUP = 5
LEAST_PER_SERIES = 0.2  # like peaks for each series of a group: a few in a large range are accidents
LEAST_SHARE = 0.02  # that like peaks add to the sales: without less, the mean is none the worse


def recurs(panel: Panel, series: Ints, size: Floats) -> Bools:
    """For each peak, given its series and its size: how many ordinary periods' sales it adds."""
    if not len(series):
        return np.zeros(0, bool)
    periods = (~np.isnan(panel.sales)).sum(1)

    def recurs_within(group: Ints, fewest: int) -> Bools:
        own = group[series]
        number, added = _like_peaks(own, size)
        are_many = number >= np.maximum(fewest, LEAST_PER_SERIES * np.bincount(group)[own])
        return np.asarray(are_many & (added >= LEAST_SHARE * np.bincount(group, periods)[own]))

    found = recurs_within(np.arange(len(panel)), FEWEST_IN_SERIES)
    labels = panel.series.select(pl.col(pl.String)).columns
    for group in [panel.groups(), *map(panel.groups, roles.having(labels, "product", "group", "location"))]:
        found |= recurs_within(group, FEWEST_IN_GROUP)
    return found


def _like_peaks(group: Ints, size: Floats) -> tuple[Ints, Floats]:
    """For each peak, how many of its group are like it, and the sum of their sizes."""
    # Complex numbers sort by their real part first, so one array orders the peaks by group and then by size.
    ordered = np.sort(group + 1j * size)
    first = np.searchsorted(ordered, group + 1j * size / ALIKE)
    stop = np.searchsorted(ordered, group + 1)
    sums = np.r_[0, ordered.imag.cumsum()]
    return stop - first, sums[stop] - sums[first]
