"""The schedule: today's plan, and then the same policy on each later order day, with the sales that are expected."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled, group_sums
from forestock.demand.distribution import Forecast
from forestock.messages import check_unused
from forestock.orders import schedule
from forestock.orders.items import Items, Position
from forestock.orders.network.tree import roots
from forestock.orders.planning import horizon_for, periods_needed
from forestock.orders.playing import PolicyRun, Script
from forestock.orders.reading.supplied import extended, repeating_steps
from forestock.orders.schedule import FIGURES, Levels, Months
from forestock.pipeline.choosing import Shelves, choose_orders, partitioned
from forestock.pipeline.split import SplitForecast
from forestock.scale.workers import Stage, Workers
from forestock.tables import roles
from forestock.tables.calendar import Calendar
from forestock.tables.limits import check_size

BYTES_PER_PLAYED_CELL = 60  # for each item and period
SCHEDULING = Stage("Scheduling", 0.9, 0.9)


@dataclass(frozen=True)
class Outset:
    """Where a schedule starts: today's plan, for the items that have a stock row and their warehouses."""

    today: Calendar
    position: Position
    orders: Floats
    labels: pl.DataFrame  # the keys and supplier of each item
    category: pl.Series


@dataclass(frozen=True)
class _Sums:
    values: Floats


@dataclass(frozen=True)
class Schedule:
    orders: pl.DataFrame
    outbound: pl.DataFrame
    by_month: pl.DataFrame


@dataclass(frozen=True)
class _Played:
    outset: Outset
    forecast: SplitForecast
    run: PolicyRun
    levels: Levels

    def orders(self) -> pl.DataFrame:
        """A row for each order, today's first. What a warehouse sends to its stores has no value."""
        outset, script = self.outset, self.run.script
        moment, item = np.nonzero(self.run.orders)
        quantity = self.run.orders[moment, item]
        items = script.position.items
        columns = {
            "ordered": outset.today.dates(script.periods[moment]),
            "arrives": outset.today.dates(script.arrives[moment, item]),
            "quantity": quantity.round(6),
            "value": (quantity * np.where(items.is_drawn, np.nan, items.unit_cost)[item]).round(2),
        }
        check_unused(outset.labels.columns, columns)
        return outset.labels[item].hstack(pl.DataFrame(columns, nan_to_null=True))

    def outbound(self) -> pl.DataFrame:
        """A row for each supplier or warehouse, product and order date, summed over the locations."""
        outset, script = self.outset, self.run.script
        check_unused(outset.labels.columns, ["outbound"])
        keys = outset.labels.columns[:-1]
        by = ["supplier", *(key for key in keys if key not in roles.having(keys, "location"))]
        moment, item = np.nonzero(script.placing)
        dates = outset.today.dates(script.periods[moment])
        rows = outset.labels.select(by)[item].with_columns(dates, outbound=self.run.orders[moment, item])
        return rows.group_by(*by, "date").agg(pl.sum("outbound").round(2)).sort(*by, "date")

    def by_month(self, workers: Workers) -> pl.DataFrame:
        """The figures and their ranges: in total, by supplier, and by both supplier and category.

        They are at unit cost or, if no item has one, in units. A store's stock counts for the supplier who made it.
        """
        outset = self.outset
        items = outset.position.items
        root = roots(items.source)
        prices = filled(items.unit_cost[root], items.unit_cost) if is_in_money(items) else np.ones(len(items))
        groups = pl.DataFrame({"supplier": outset.labels["supplier"].gather(root), "category": outset.category})
        group = groups.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(int) - 1
        groups = groups[np.unique(group, return_index=True)[1]]

        first_days, months = _find_months(outset.today, len(self.run.stock))
        expected = group_sums(schedule.monthly_figures(self.run, months, prices), group)
        shelves, rows = partitioned(outset.position, self.forecast, root)
        tasks = [
            partial(_play_paths, one, self.levels.take(part), self.run.script.step, months, prices[part], group[part])
            for one, part in zip(shelves, rows, strict=True)
        ]
        paths = np.zeros((*expected.shape, schedule.PATHS))
        for kept in workers.run(SCHEDULING, tasks):
            sums = kept.open().values
            paths[: len(sums)] += sums

        levels = {"total": [], "supplier": ["supplier"], "supplier:category": ["supplier", "category"]}
        if not groups["category"].count():
            del levels["supplier:category"]
        tables = [_months_of(name, groups.select(by), first_days, expected, paths) for name, by in levels.items()]
        labels = ["level", "month", "supplier", "category"]
        table = pl.concat([groups.clear(), *tables], how="diagonal")
        return table.select(*labels, pl.exclude(labels))


def is_in_money(items: Items) -> bool:
    return bool((items.unit_cost > 0).any())


def make_schedule(workers: Workers, outset: Outset, forecast: SplitForecast, horizon: int | None) -> Schedule:
    """Each later order is chosen as today's was, from the forecast of the periods that then lie ahead.

    Without a horizon, it goes on for as long as the forecast covers the orders.
    """
    position = outset.position
    items = position.items
    periods = horizon or max(forecast.mean.shape[1] - int(periods_needed(position).max()) + 1, 1)
    check_size(len(items), periods, bytes_per_cell=BYTES_PER_PLAYED_CELL)
    week = len(position.weekdays)
    ahead = horizon_for(position) + int(items.review.max())
    mean = forecast.mean[items.series]
    mean = mean[:, repeating_steps(mean.shape[1], periods + ahead, week)]
    demand = schedule.expected_demand(mean[:, :periods], items.unit)
    run = PolicyRun(Script.of(position, demand, since=np.zeros(len(items), int), seed=None))

    after_ordering = np.zeros(run.orders.shape)
    for moment, now in enumerate(run.script.periods.tolist()):
        then = forecast.changed(partial(_window, start=now, periods=ahead, week=week))
        before = run.position_at(now)
        run.turn(moment, partial(_orders_then, workers, then) if moment else lambda _: outset.orders)
        after_ordering[moment] = schedule.stock_after_ordering(before, run.orders[moment])
    played = _Played(outset, forecast, run, schedule.find_levels(run, after_ordering, mean))
    return Schedule(played.orders(), played.outbound(), played.by_month(workers))


def _window(forecast: Forecast, start: int, periods: int, week: int) -> Forecast:
    """If the forecast is too short, its last week repeats."""
    steps = repeating_steps(forecast.mean.shape[1], start + periods, week)[start : start + periods]
    return replace(forecast, mean=forecast.mean[:, steps], grid=forecast.grid[:, steps], adjustments={})


def _orders_then(workers: Workers, forecast: SplitForecast, position: Position) -> Floats:
    return choose_orders(workers, position, forecast, SCHEDULING).order


def _find_months(today: Calendar, periods: int) -> tuple[pl.Series, Months]:
    """The first day of each, and their periods. A week counts for the month in which it starts."""
    month = today.starts(np.arange(periods)).astype("M8[M]")
    first_days, starts = np.unique(month, return_index=True)
    return pl.Series("month", first_days.astype("M8[D]")), Months(np.r_[starts, periods])


def _play_paths(shelves: Shelves, levels: Levels, step: int, months: Months, prices: Floats, group: Ints) -> _Sums:
    position, forecast = shelves.open()
    forecast = extended(forecast, int(months.edges[-1]), len(position.weekdays))
    return _Sums(schedule.play_paths(position, forecast, levels, step, months, prices, group))


def _months_of(
    level: str, labels: pl.DataFrame, first_days: pl.Series, expected: Floats, paths: Floats
) -> pl.DataFrame:
    """A row for each month and each distinct row of `labels`. Without columns, all rows of the arrays add up."""
    group = np.zeros(len(expected), int)
    if labels.width:
        group = labels.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(int) - 1
    expected, paths = group_sums(expected, group), group_sums(paths, group)
    low, high = np.quantile(paths, [0.1, 0.9], -1)
    columns = {}
    for number, name in enumerate(FIGURES):
        # Packs and minimums can put an expected order into one month that most paths have in the next.
        figure = expected[:, number]
        columns[name] = figure
        columns[f"{name}_p10"] = np.minimum(low[:, number], figure)
        columns[f"{name}_p90"] = np.maximum(high[:, number], figure)
    first, month = np.meshgrid(np.unique(group, return_index=True)[1], np.arange(len(first_days)), indexing="ij")
    figures = (pl.Series(name, values.ravel().astype(float).round(2)) for name, values in columns.items())
    table = pl.DataFrame([first_days.gather(month.ravel()), *(one.gather(first.ravel()) for one in labels), *figures])
    return table.with_columns(level=pl.lit(level))
