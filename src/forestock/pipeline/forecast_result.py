"""A finished forecast, and its tables. Each table is made in parts, so that one of any size can be written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import methodcaller

import numpy as np
import polars as pl

from forestock.arrays import Floats, chunks, group_sums
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import find_levels
from forestock.demand.labelled import LabelledForecast, check_span, widened
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import InputError, Note, Text, check_unused, count
from forestock.options import Quantiles
from forestock.options.parsing import parse_value
from forestock.pipeline import split
from forestock.pipeline.forecasting import Demand, note_adjustments
from forestock.pipeline.levels import forecast_levels
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.pipeline.settings import ForecastSettings
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Computed, Held, Kept
from forestock.tables.changes import changes

View = Callable[[LabelledForecast], LabelledForecast]
TableTasks = list[partial[pl.DataFrame]]


@dataclass(frozen=True)
class ForecastResult(Result):
    """A forecast, and the views of it. `table` is what --out writes."""

    name: str  # of the sales
    model: str
    notes: list[Note]
    settings: ForecastSettings
    outline: Panel  # the series, the calendar and the horizon
    series: SplitForecast
    labels: pl.DataFrame  # of each series, as the table has them
    value: Floats | None  # the mean in money
    groups: list[LabelledForecast]  # for each level
    sold: Floats  # in each period of the history
    # Only a job that is held whole has these two.
    sales: Sales | None
    history: Panel | None  # as the model saw it

    @cached_property
    def distribution(self) -> Forecast:
        return self.series.joined()

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.quantiles(self.settings.quantiles)

    def quantiles(self, levels: Quantiles) -> pl.DataFrame:
        return _collect(self._period_tasks(parse_value("quantiles", levels, Quantiles)))

    def totals(self, levels: Quantiles | None = None) -> pl.DataFrame:
        """The sum over the horizon, whose range reflects how errors persist."""
        return _collect(self.total_tasks(parse_value("quantiles", levels, Quantiles) if levels is not None else ()))

    def events(self) -> pl.DataFrame:
        """The total over each festival or event within the horizon, with its range: what to stock up for."""
        return _collect(self.event_tasks())

    def paths(self, samples: int = 100, seed: int = 0) -> Floats:
        """Possible futures: series, in the order of the table, by periods by samples."""
        return self.distribution.paths(samples, seed)

    def changes(self) -> pl.DataFrame:
        """The rows that reading and cleaning touched."""
        return changes(self.notes)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])

    def table_tasks(self) -> TableTasks:
        tasks = self._period_tasks(())
        return [partial(_wide_table, task) for task in tasks] if self.settings.is_wide else tasks

    def _period_tasks(self, levels: Sequence[float]) -> TableTasks:
        span = self.settings.roll_up
        return self._tasks(methodcaller("rolled_up", span) if span else None, levels)

    def total_tasks(self, levels: Sequence[float] = ()) -> TableTasks:
        return self._tasks(LabelledForecast.total, levels)

    def event_tasks(self) -> TableTasks:
        check_unused(self._label_columns(), ["event"])
        outline = self.outline
        holidays = outline.holidays
        event = np.where(holidays.during, holidays.festival, -1)[outline.length :]
        starts = np.flatnonzero(np.diff(event, prepend=-2))
        tasks = []
        for start, stop in pairwise([*starts.tolist(), len(event)]):
            if event[start] >= 0:
                first, last = outline.calendar.dates(outline.length + np.array([start, stop - 1]))
                label = pl.DataFrame({"event": [holidays.names[event[start]]], "start": [first], "end": [last]})
                tasks += self._tasks(partial(_total_between, start, stop, label), ())
        return tasks or [partial(_no_events, self.total_tasks()[0])]

    def _label_columns(self) -> list[str]:
        frames = [self.labels, *(group.labels for group in self.groups)]
        return list(dict.fromkeys(column for frame in frames for column in frame.columns))

    def _tasks(self, view: View | None, levels: Sequence[float]) -> TableTasks:
        """The series a stretch at a time, and then each level."""
        dates = dates_ahead(self.outline)
        size = len(self.series) if len(self.series.parts) == 1 else split.CELLS // len(dates)
        parts: list[Kept[LabelledForecast]] = []
        for rows in chunks(len(self.series), size):
            labels = self.labels[rows] if self.labels.width else self.labels
            value = None if self.value is None else self.value[rows]
            parts.append(Computed(partial(_labelled, labels, dates, self.series.select(np.r_[rows]), value)))
        parts += map(Held, self.groups)
        levels = levels or self.settings.quantiles
        return [partial(_forecast_table, part, view, levels, self._label_columns()) for part in parts]


def dates_ahead(history: Panel) -> pl.DataFrame:
    return history.calendar.dates(history.length + np.arange(history.horizon)).to_frame()


def _labelled(
    labels: pl.DataFrame, dates: pl.DataFrame, forecast: Kept[Forecast], value: Floats | None
) -> LabelledForecast:
    return LabelledForecast(labels, dates, forecast.open(), value)


def _forecast_table(
    part: Kept[LabelledForecast], view: View | None, levels: Sequence[float], labels: list[str]
) -> pl.DataFrame:
    """With a column for each of these labels, of which a level has only some."""
    forecast = view(part.open()) if view else part.open()
    table = forecast.table(levels)
    lacking = [pl.lit(None, pl.String).alias(label) for label in labels if label not in forecast.labels.columns]
    return table.with_columns(lacking).select(*map(pl.selectors.by_name, labels), ~pl.selectors.by_name(labels))


def _total_between(start: int, stop: int, label: pl.DataFrame, forecast: LabelledForecast) -> LabelledForecast:
    return forecast.between(start, stop).over_time(np.zeros(1, int), label)


def _wide_table(long: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    return widened(long())


def _no_events(totals: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    return totals().clear().insert_column(0, pl.Series("event", [], pl.String))


def _collect(tasks: TableTasks) -> pl.DataFrame:
    return pl.concat([task() for task in tasks])


def check_views(pipeline: Pipeline, settings: ForecastSettings) -> None:
    """Wrong names are refused before the fit."""
    find_levels(pipeline.sample.open().sales.panel, settings.levels)
    if settings.roll_up:
        check_span(settings.roll_up, pipeline.outline.calendar)


def finish_forecast(demand: Demand, settings: ForecastSettings) -> ForecastResult:
    """With its levels and its value, over the horizon that was asked for."""
    pipeline = demand.pipeline
    outline = demand.outline
    series = demand.forecast
    labels = outline.series.select(outline.keys)
    levels = find_levels(outline, settings.levels)
    of_levels: list[Forecast] = []
    if levels:
        reconciled = forecast_levels(demand, levels, settings.reconcile)
        series = reconciled.series
        of_levels = reconciled.groups
        labels = _named(":".join(outline.keys) or "series", labels, len(outline))
        groups = count(sum(map(len, levels)), "group")
        message = Text("{groups} forecast too, and reconciled by {method}.", groups=groups, method=settings.reconcile)
        pipeline.notes.append(Note("levels", message, "--reconcile"))
    value = series.mean * _prices(demand) if settings.in_money else None

    # A saved model always runs over the horizon that it was fitted for.
    horizon = pipeline.asked_horizon() or outline.horizon
    labelled = []
    for level, forecast in zip(levels, of_levels, strict=True):
        worth = None if value is None else group_sums(value, level.group)
        group = LabelledForecast(_named(level.name, level.labels, len(level)), dates_ahead(outline), forecast, worth)
        labelled.append(group.between(0, horizon))
    series = series.first_periods(horizon)
    pipeline.notes += note_adjustments(outline, series)
    history = demand.history if pipeline.whole else None
    return ForecastResult(
        name=pipeline.name,
        model=demand.fit.choice.name,
        notes=pipeline.notes,
        settings=settings,
        outline=replace(outline, horizon=horizon),
        series=series,
        labels=labels,
        value=None if value is None else value[:, :horizon],
        groups=labelled,
        sold=demand.sold(),
        sales=pipeline.whole,
        history=history.between(0, history.length, horizon) if history and horizon < history.horizon else history,
    )


def _prices(demand: Demand) -> Floats:
    if not (prices := demand.prices()):
        cause = Text("There are no prices to turn units into money.")
        raise InputError(cause, Text("Add a price column to the sales, --drivers or --attributes."))
    demand.pipeline.notes.append(Note("value", Text('Money is by "{column}".', column=prices.column), "--value"))
    return prices.ahead


def _named(level: str, labels: pl.DataFrame, rows: int) -> pl.DataFrame:
    check_unused(labels.columns, ["level"])
    return pl.DataFrame([pl.repeat(level, rows, eager=True).alias("level"), *labels])
