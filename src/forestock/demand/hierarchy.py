"""Groups of series: their own histories, and forecasts that add up."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, group_sums, mean
from forestock.demand.distribution import Forecast
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.demand.registry import Model
from forestock.demand.windows import Running
from forestock.messages import unknown
from forestock.tables import roles

METHODS = ("mint", "bottom-up", "top-down")
TOTAL = "total"


@dataclass(frozen=True)
class Level:
    name: str
    labels: pl.DataFrame  # a row for each group; the total has no columns
    group: Ints  # of each series

    def __len__(self) -> int:
        return int(self.group.max()) + 1


def find_levels(panel: Panel, names: list[str]) -> list[Level]:
    """`region:category` is every pair of the two."""
    levels, choices = {}, [c for c in panel.series.columns if panel.series[c].dtype != pl.Datetime]
    for name in names:
        columns = []
        for part in [] if name.lower() == TOTAL else name.split(":"):
            if not (column := roles.same_header(part, choices)):
                raise unknown("key or attribute", part, [TOTAL, *choices])
            columns.append(column)
        columns = list(dict.fromkeys(columns))
        if not columns or set(columns) != set(panel.keys):
            group = panel.groups(*columns)
            labels = panel.series.select(pl.col(columns).cast(pl.String).gather(np.unique(group, return_index=True)[1]))
            levels[frozenset(columns)] = Level(":".join(columns) or TOTAL, labels, group)
    return list(levels.values())


def summed(history: Panel, levels: list[Level]) -> Panel:
    """The groups of all levels as one panel. A member's unknown period counts as its level, or the sum would dip."""
    sales, length = history.sales, history.length
    unknown_ = np.isnan(sales) & (np.arange(length) > history.first[:, None])
    if history.closed is not None:
        unknown_ &= ~history.closed[:, :length]
    guessed = np.zeros_like(sales)
    if unknown_.any():
        reach = history.grain.windows[3]
        guessed = filled(divide(*Running(sales).rolling(reach, reach))) * unknown_

    def total(values: Floats | Bools) -> Floats:
        return np.vstack([group_sums(values, level.group) for level in levels])

    size = (filled(mean(sales[:, -history.grain.year :])) + 1e-6)[:, None]
    drivers = {}
    for name, driver in history.drivers.items():
        if len(driver.values) <= 2 and not np.ptp(driver.row):
            drivers[name] = replace(driver, row=np.full(sum(map(len, levels)), driver.row[0]))
        elif driver.known and not driver.labels:
            values = driver.full()
            if driver.role in PRICES:
                values = divide(values, values[:, :length].mean(1, keepdims=True), 1)
            values = (total(values * size) / total(size)).astype(np.float32)
            drivers[name] = Driver(driver.role, True, values, np.arange(len(values)))
    sums = np.where(total(sales == sales) > 0, total(filled(sales) + guessed), np.float32(np.nan))
    closed = None if history.closed is None else total(~history.closed) == 0
    whole = total(~history.whole_units[:, None])[:, 0] == 0
    series = pl.DataFrame({"level": [level.name for level in levels for _ in range(len(level))]})
    return Panel(
        series,
        (),
        history.calendar,
        sums,
        history.horizon,
        drivers,
        history.country,
        history.events,
        whole=whole,
        closed=closed,
    )


def forecast_levels(
    history: Panel, leaves: Forecast, levels: list[Level], model: Model, method: str, seed: int
) -> tuple[Forecast, list[Forecast]]:
    """The leaves and each level, with means that add up.

    A group's range comes from forecasting the group itself, so it is calibrated and no sum of quantiles.
    """
    groups = summed(history, levels)
    base = model.fit(groups, seed).forecast(groups)
    means = reconcile(leaves.mean, leaves.deviation() ** 2, base.mean, base.deviation() ** 2, levels, method)
    ends = np.cumsum([0, *map(len, levels)])
    parts = [base.take(slice(start, stop)) for start, stop in pairwise(ends)]
    found = []
    for level, part in zip(levels, parts, strict=True):
        part = part.with_mean(group_sums(means, level.group))
        # A group of one is that series, and a group that has no history yet has only its members to go by.
        alone = np.bincount(level.group)[level.group] == 1
        part.grid[level.group[alone]] = leaves.take(np.flatnonzero(alone)).with_mean(means[alone]).grid
        found.append(part)
    return leaves.with_mean(means), found


def reconcile(
    leaves: Floats, leaf_variance: Floats, groups: Floats, group_variance: Floats, levels: list[Level], method: str
) -> Floats:
    """New means for the leaves, never negative. Each matrix has a column for each period."""
    if method == "bottom-up":
        return leaves
    ends = np.cumsum([0, *map(len, levels)])
    if method == "top-down":
        for index in np.argsort([len(level) for level in levels], kind="stable")[:1]:
            group = levels[index].group
            leaves = leaves * divide(groups[ends[index] : ends[index + 1]], group_sums(leaves, group), 1)[group]
        return leaves
    from scipy.sparse import csr_array, diags_array
    from scipy.sparse.linalg import splu

    rows = np.concatenate([level.group + start for level, start in zip(levels, ends, strict=False)])
    sums = csr_array((np.ones(len(rows)), (rows, np.tile(np.arange(len(leaves)), len(levels)))))
    result = leaves.astype(float)
    # Minimum trace with diagonal weights, solved in the size of the groups, not of the leaves.
    for period, column in enumerate(result.T):
        free = leaf_variance[:, period] * (column > 0)
        for _ in range(10):
            system = sums @ diags_array(free) @ sums.T + diags_array(
                group_variance[:, period] + 1e-9 * (1 + sums @ free)
            )
            moved = column + free * (sums.T @ splu(system.tocsc()).solve(groups[:, period] - sums @ column))
            if not (negative := moved < 0).any():
                break
            column[negative], free[negative] = 0, 0
        column[:] = moved.clip(0)
    return result.astype(np.float32)
