"""Series that are only the sum of others, as a report's rows of totals are."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats
from forestock.demand.panel import Panel
from forestock.messages import Note, Text
from forestock.tables import roles

ROUNDING = 0.002  # the share by which a total may differ from the sum of its parts


def find_totals(panel: Panel, totals: Floats, notes: list[Note], rows: Callable[[Bools], pl.DataFrame]) -> Bools:
    """Which series to leave out, given what each sold in all. `rows` lists the places of such series, for the note."""
    is_sum = _sums_of_others(panel, totals)
    if is_sum.any():
        text = Text("Left out, as the sum of other series: {names}.", names=panel.some(is_sum))
        notes.append(Note("totals", text, "--skip totals", lambda: rows(is_sum)))
    return is_sum


def _sums_of_others(panel: Panel, totals: Floats) -> Bools:
    """Series that are called a total and are one. A brand named Total stays."""
    is_sum = np.zeros(len(panel), bool)
    if not panel.keys:
        return is_sum
    keys = panel.series.select(panel.keys)
    is_called_total = keys.select(pl.all().str.contains(roles.TOTAL.pattern)).to_numpy().any(1)
    if not is_called_total.any():
        return is_sum
    is_part = ~is_called_total

    # "North Total" and "North 小计" sum the rows of North.
    bare_keys = keys.select(pl.all().str.replace(roles.TOTAL.pattern, "").str.strip_chars())
    relabelled = replace(panel, series=panel.series.with_columns(bare_keys))
    attributes = panel.series.select(pl.col(pl.String)).drop(panel.keys).columns[:2]
    for size in range(len(panel.keys) + 1):
        for shared_columns in combinations([*panel.keys, *attributes], size):
            group = relabelled.groups(*shared_columns)
            has_parts = np.bincount(group, is_part)[group] > 0
            sum_of_parts = np.bincount(group, totals * is_part)[group]
            is_equal = np.abs(totals - sum_of_parts) <= ROUNDING * np.abs(sum_of_parts)
            is_sum |= is_called_total & has_parts & is_equal
    return is_sum
