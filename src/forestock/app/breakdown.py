"""The table in which Explore breaks a level down, and lists what a search has found."""

import numpy as np
import polars as pl

from forestock.app.run_view import RunView
from forestock.arrays import Floats, Ints, divide
from forestock.workspace.runs import EXACT

ALL_PERIODS = slice(None)


def sum_by_group(view: RunView, members: Ints, group: Ints) -> pl.DataFrame:
    """A row for each `group` of these series, the most valuable first.

    It has the number of `series`, the forecast's `total` and its `base` without overrides, its `value` and `share` of
    the value, its `growth` on recent sales, and its `change` since the earlier run.
    """
    run = view.run
    facts = run.facts
    horizon = run.history.horizon

    def group_sums(matrix: Floats, periods: slice = ALL_PERIODS) -> Floats:
        return np.asarray(np.bincount(group, _sum_periods(matrix, members, periods)), float)

    total_of_each = _sum_periods(view.mean, members, ALL_PERIODS)
    total = np.bincount(group, total_of_each)
    growth = change = np.full(len(total), np.nan)
    if facts["recent"].shape[1] >= horizon:
        growth = divide(total, group_sums(facts["recent"], slice(-horizon, None))) - 1
    if facts["against"]:
        shared_periods = slice(facts["earlier"].shape[1])
        change = divide(group_sums(run.demand.mean, shared_periods), group_sums(facts["earlier"])) - 1
    columns = {
        "series": np.bincount(group),
        "total": total,
        "base": group_sums(run.demand.mean),
        "value": np.bincount(group, total_of_each * facts["price"][members]),
        "growth": growth,
        "change": change,
    }
    table = pl.DataFrame(columns).with_row_index("group").filter(pl.col("series") > 0)
    return table.with_columns(share=pl.col("value") / pl.sum("value")).sort("value", "group", descending=[True, False])


def _sum_periods(matrix: Floats, members: Ints, periods: slice) -> Floats:
    """For each of these series. For many, one pass over all is quicker than a copy of their rows."""
    weights = np.zeros(matrix.shape[1], matrix.dtype)
    weights[periods] = 1
    sums = matrix[members] @ weights if len(members) <= EXACT else (matrix @ weights)[members]
    return np.asarray(sums, float)
