"""Forecasts of groups of series, such as categories and the total, with means that add up."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from forestock.arrays import Floats, Ints, group_sums
from forestock.demand import outlook
from forestock.demand.choice import ModelChoice
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import GroupSums, Level, first_groups, panel_of_groups, reconcile, sum_groups
from forestock.demand.panel import Panel
from forestock.pipeline.forecasting import Demand
from forestock.pipeline.joining import join_arrays
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage, Workers
from forestock.tables.limits import check_size

GROUPING = Stage("Forecasting", 0.8, 0.85)


@dataclass(frozen=True)
class Reconciled:
    series: SplitForecast
    groups: list[Forecast]  # for each level
    histories: list[Panel]  # likewise


@dataclass(frozen=True)
class Members:
    """The series that the groups are made of."""

    outline: Panel
    histories: list[Kept[Panel]]  # of the same partitions as the forecast
    forecast: SplitForecast


def forecast_levels(demand: Demand, levels: list[Level], method: str) -> Reconciled:
    members = Members(demand.outline, demand.histories(), demand.forecast)
    return reconcile_levels(demand.pipeline.workers, members, demand.fit.choice, levels, method)


def reconcile_levels(
    workers: Workers, members: Members, choice: ModelChoice, levels: list[Level], method: str
) -> Reconciled:
    """A group's range comes from forecasting the group itself, so it is calibrated and no sum of quantiles."""
    starts = first_groups(levels)
    check_size(starts[-1], members.outline.length + members.outline.horizon)
    memberships = [level.group + start for level, start in zip(levels, starts, strict=False)]
    tasks = [
        partial(_sum_partition, history, [group[rows] for group in memberships])
        for history, rows in zip(members.histories, members.forecast.rows, strict=True)
    ]
    sums = [part.open() for part in workers.run(GROUPING, tasks)]
    history = panel_of_groups(sums, levels, members.outline)
    own = outlook.forecast(choice.fit(history), history)

    series = members.forecast
    if method != "bottom-up":
        variance = join_arrays([part.open().deviation() ** 2 for part in series.parts], series.rows)
        series = series.with_mean(reconcile(series.mean, variance, own.mean, own.deviation() ** 2, levels, method))
    groups = [
        _at_sum_of_members(own.take(slice(start, stop)), level, series)
        for level, (start, stop) in zip(levels, pairwise(starts), strict=True)
    ]
    return Reconciled(series, groups, [history.take(np.arange(*ends)) for ends in pairwise(starts)])


def _sum_partition(history: Kept[Panel], memberships: list[Ints]) -> GroupSums:
    return sum_groups(history.open(), memberships)


def _at_sum_of_members(own: Forecast, level: Level, series: SplitForecast) -> Forecast:
    """A group of one is that series, range and all."""
    sums: Floats = group_sums(series.mean, level.group)
    forecast = own.with_mean(sums)
    alone = np.flatnonzero(np.bincount(level.group)[level.group] == 1)
    if len(alone):
        forecast.grid[level.group[alone]] = series.select(alone).open().grid
    return forecast
