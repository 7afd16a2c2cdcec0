"""Demand for each series and period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Unpack, cast

import numpy as np
import polars as pl

from forestock.arrays import Floats, group_sums
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import METHODS, find_levels, forecast_levels
from forestock.demand.labelled import LabelledForecast, widened
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.demand.registry import lookup
from forestock.jobs.blocks import read_or_run
from forestock.jobs.common import asked_horizon, job, levels_of, write_changes
from forestock.jobs.fitting import check_fitting, checked_forecast, fit_or_load
from forestock.messages import InputError, Note, Progress, check_unused, count, silent, unknown
from forestock.options import ForecastOptions, names
from forestock.options.parsing import parse_options
from forestock.tables import Source, write_table
from forestock.tables.changes import changes

if TYPE_CHECKING:
    from forestock.jobs.blocks.forecast import WrittenForecast

WHAT = {
    "trend": "A short-term trend is carried on",
    "traffic": "A change in traffic is followed",
    "dip": "A dip after a big promotion is allowed for",
    "cap": "An implausible forecast is capped",
    "launch": "Similar launches set the forecast",
}


@dataclass(frozen=True)
class ForecastResult:
    """A forecast, and the views of it. `table` is what --out writes."""

    sales: Sales
    history: Panel  # as the model saw it
    model: str
    outlooks: list[LabelledForecast]  # the series, then each level
    options: ForecastOptions

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @property
    def distribution(self) -> Forecast:
        return self.outlooks[0].forecast

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.quantiles(levels_of(self.options))

    def quantiles(self, levels: Sequence[float]) -> pl.DataFrame:
        span = self.options.get("roll_up")
        return _stacked([one.rolled_up(span) if span else one for one in self.outlooks], levels)

    def totals(self, levels: Sequence[float] | None = None) -> pl.DataFrame:
        """The sum over the horizon, whose range reflects how errors persist."""
        return _stacked([one.total() for one in self.outlooks], levels or levels_of(self.options))

    def events(self) -> pl.DataFrame:
        """The total over each festival or event within the horizon, with its range: what to stock up for."""
        holidays, history, tables = self.history.holidays, self.history, []
        check_unused((name for one in self.outlooks for name in one.labels.columns), ["event"])
        event = np.where(holidays.during, holidays.festival, -1)[history.length :]
        starts = np.flatnonzero(np.diff(event, prepend=-2))
        for start, stop in pairwise([*starts, len(event)]):
            if event[start] >= 0:
                first, last = history.calendar.dates(history.length + np.array([start, stop - 1]))
                label = pl.DataFrame({"event": [holidays.names[event[start]]], "start": [first], "end": [last]})
                totals = [one.between(start, stop).over_time(np.zeros(1, int), label) for one in self.outlooks]
                tables.append(_stacked(totals, levels_of(self.options)))
        return (
            pl.concat(tables) if tables else self.totals().clear().insert_column(0, pl.Series("event", [], pl.String))
        )

    def paths(self, samples: int = 100, seed: int = 0) -> Floats:
        """Possible futures: series, in the order of the table, by periods by samples."""
        return self.distribution.paths(samples, seed)

    def changes(self) -> pl.DataFrame:
        return changes(self.notes)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


def _stacked(outlooks: list[LabelledForecast], levels: Sequence[float]) -> pl.DataFrame:
    tables = [one.table(levels_of({"quantiles": levels})) for one in outlooks]
    labels = list(dict.fromkeys(column for one in outlooks for column in one.labels.columns))
    return pl.concat(tables, how="diagonal").select(*labels, pl.exclude(labels)) if len(tables) > 1 else tables[0]


TABLES: dict[str, Callable[[ForecastResult], pl.DataFrame]] = {
    "out": lambda result: widened(result.table) if result.options.get("wide") else result.table,
    "totals": ForecastResult.totals,
    "event_totals": ForecastResult.events,
}


@job
def forecast(
    sales: Source, *, progress: Progress = silent, **options: Unpack[ForecastOptions]
) -> "ForecastResult | WrittenForecast":
    """Forecast every series of `sales`. The options are those of `forestock forecast --help`, with _ for -."""
    options = parse_options(options, ForecastOptions)
    check_fitting(sales, options)
    if options.get("reconcile", METHODS[0]) not in METHODS:
        raise unknown("way to reconcile", options["reconcile"], METHODS)
    progress("Reading", 0)
    read = read_or_run("forecast", sales, options, progress)
    if not isinstance(read, Sales):
        return cast("WrittenForecast", read)
    read, history, model, fitted = fit_or_load(read, options, progress)
    progress("Forecasting", 0.7)
    result = forecast_of(read, history, model, checked_forecast(read, history, fitted, options), options)
    progress("Writing", 0.9)
    for name, table in TABLES.items():
        if name in options:
            write_table(table(result), options[name])
    write_changes(read.notes, options)
    if "report" in options:
        from forestock.views.forecast import write_report

        write_report(result, options["report"], progress)
    return result


def forecast_of(read: Sales, history: Panel, model: str, leaves: Forecast, options: ForecastOptions) -> ForecastResult:
    horizon = asked_horizon(options, history.calendar.every) or history.horizon
    outlooks = _outlooks(history, leaves, model, options, read.notes)
    if horizon < history.horizon:  # a saved model always runs over the horizon that it was fitted for
        outlooks = [one.between(0, horizon) for one in outlooks]
        history = history.between(0, history.length, horizon)
    _note_adjustments(history, outlooks[0].forecast, read.notes)
    return ForecastResult(read, history, model, outlooks, options)


def _note_adjustments(history: Panel, forecast: Forecast, notes: list[Note]) -> None:
    for name, units in forecast.adjustments.items():
        if len(touched := np.flatnonzero((units != 0).any(1))):
            text = (
                f"{WHAT[name]} in {len(touched):,} series, by {units.sum():+,.0f} in all: {history.some(units != 0)}."
            )
            rows = partial(history.rows, touched, units=units[touched].sum(1))
            notes.append(
                Note(f"{name} adjustment", text, "" if name == "launch" else f"--model default+no-{name}", rows)
            )


def _outlooks(
    history: Panel, leaves: Forecast, model: str, options: ForecastOptions, notes: list[Note]
) -> list[LabelledForecast]:
    dates = history.calendar.dates(history.length + np.arange(history.horizon)).to_frame()
    keys = history.series.select(history.keys)
    if levels := find_levels(history, names(options.get("levels"))):
        method = options.get("reconcile", METHODS[0])
        leaves, groups = forecast_levels(
            history, leaves, levels, lookup(model, options), method, options.get("seed", 0)
        )
        notes.append(
            Note(
                "levels",
                f"{count(sum(map(len, levels)), 'group')} forecast too, and reconciled by {method}.",
                "--reconcile",
            )
        )
    value = None
    if options.get("value"):
        if not (found := unit_prices(history)):
            raise InputError(
                "There are no prices to turn units into money.",
                "Add a price column to the sales, --drivers or --attributes.",
            )
        value = leaves.mean * found[0]
        notes.append(Note("value", f'Money is by "{found[1]}".', "--value"))
    outlooks = [LabelledForecast(keys, dates, leaves, value)]
    if levels:
        outlooks = [replace(outlooks[0], labels=_named(":".join(history.keys) or "series", keys, len(history)))]
        for level, group in zip(levels, groups, strict=True):
            worth = None if value is None else group_sums(value, level.group)
            outlooks.append(LabelledForecast(_named(level.name, level.labels, len(level)), dates, group, worth))
    return outlooks


def _named(level: str, labels: pl.DataFrame, rows: int) -> pl.DataFrame:
    check_unused(labels.columns, ["level"])
    return pl.DataFrame([pl.repeat(level, rows, eager=True).alias("level"), *labels])
