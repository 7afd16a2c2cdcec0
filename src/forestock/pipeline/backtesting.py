"""A backtest: the fitting and forecasting stages at past cutoffs, beside what then sold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import polars as pl

from forestock.demand import outlook
from forestock.demand.backtest import Window, choose_cutoffs, sees_ahead
from forestock.demand.choice import ModelChoice, choose_rivals
from forestock.demand.diagnosis.describe import classify, seasonality
from forestock.demand.hierarchy import METHODS, find_levels
from forestock.messages import InputError, Note, Text, count, some
from forestock.options import BacktestOptions, names
from forestock.pipeline.backtest_result import BacktestResult, PartitionBacktest, find_dimension
from forestock.pipeline.backtesting_levels import score_levels
from forestock.pipeline.fitting import Fit, fit_models
from forestock.pipeline.history import Cleaner, Cut
from forestock.pipeline.joining import join_frames
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.settings import quantile_levels, way_to_reconcile
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage
from forestock.scores import DECILES
from forestock.tables.calendar import ONE_DAY

BACKTESTING = Stage("Backtesting", 0.2, 0.9)


@dataclass(frozen=True)
class BacktestSettings:
    models: Sequence[ModelChoice]  # the baseline is last
    quantiles: tuple[float, ...] = DECILES
    windows: int | None = None
    by: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    reconcile: str = METHODS[0]

    @staticmethod
    def of(options: BacktestOptions) -> BacktestSettings:
        return BacktestSettings(
            choose_rivals(options),
            quantile_levels(options),
            options.get("windows"),
            by=tuple(names(options.get("by"))),
            levels=tuple(names(options.get("levels"))),
            reconcile=way_to_reconcile(options),
        )


def backtest_models(pipeline: Pipeline, settings: BacktestSettings) -> BacktestResult:
    """At the cutoffs that the settings ask for."""
    by = tuple(find_dimension(pipeline.sample.open().sales.panel, name) for name in settings.by)
    find_levels(pipeline.sample.open().sales.panel, settings.levels)  # wrong names are refused before the fits
    outline = pipeline.outline
    horizon = pipeline.forecast_horizon()
    pipeline.note_horizon(horizon)
    cutoffs = choose_cutoffs(outline, horizon, settings.windows)
    dates = some([outline.calendar.show(cutoff - 1) for cutoff in cutoffs], most=len(cutoffs))
    message = Text("{cutoffs}: {dates}.", cutoffs=count(len(cutoffs), "cutoff"), dates=dates)
    pipeline.notes.append(Note("windows", message, "--windows"))
    if sees_ahead(outline, cutoffs[0]):
        last_day = outline.calendar.starts(cutoffs[0]).astype("M8[D]") - ONE_DAY
        raise InputError(
            Text("The vectors' graph saw transactions up to {date}, after the first cutoff.", date=outline.graph_until),
            Text("Build it with --until {date} and embed it again, or use fewer --windows.", date=last_day),
        )
    result = backtest_at(pipeline, replace(settings, by=by), pipeline.cut(horizon), cutoffs)
    pipeline.add_notes(part.then(attrgetter("notes")) for part in result.parts)
    return result


def backtest_at(
    pipeline: Pipeline, settings: BacktestSettings, cut: Cut, cutoffs: list[int], stage: Stage = BACKTESTING
) -> BacktestResult:
    """Cleaning comes after each cutoff is made, so that it never sees what follows."""
    cuts = [replace(cut, cutoff=cutoff, series="heard of") for cutoff in cutoffs]
    fits = fit_models(pipeline, [(choice, one) for one in cuts for choice in settings.models], stage)
    tasks = [partial(_backtest_partition, partition, fits, settings.quantiles) for partition in pipeline.partitions]
    parts = pipeline.workers.run(stage, tasks)
    opened = [part.open() for part in parts]
    if not any(part.length for part in opened):
        cause = Text("No sales are known after the cutoffs.")
        raise InputError(cause, Text("Use more --windows or a longer --horizon."), pipeline.name)
    by_level = None
    if settings.levels:
        by_level = score_levels(pipeline, fits, settings.levels, settings.reconcile, settings.quantiles)
    return BacktestResult(
        name=pipeline.name,
        notes=pipeline.notes,
        outline=replace(pipeline.outline, series=join_frames([part.series() for part in opened], pipeline.rows)),
        parts=parts,
        rows=pipeline.rows,
        levels=settings.quantiles,
        by=settings.by,
        sales=pipeline.whole,
        by_level=by_level,
    )


def _backtest_partition(partition: Kept[Cleaner], fits: list[Fit], levels: Sequence[float]) -> PartitionBacktest:
    cleaner = partition.open()
    read = cleaner.sales.panel
    frames = []
    for cut in dict.fromkeys(fit.cut for fit in fits):
        history = cleaner.history(cut)
        window = Window.after(read, history.series, cut.cutoff or read.length, cut.horizon)
        for fit in (fit for fit in fits if fit.cut == cut):
            forecast = outlook.forecast(fit.fitted.open(), history.panel)
            frames.append(window.beside(forecast, fit.choice.name, levels))
    rows = pl.concat(frames)
    classes = partial(_classes_at, cleaner, replace(fits[0].cut, horizon=0, series="all"))
    return PartitionBacktest(rows.clone, len(rows), read.series.clone, classes, cleaner.sales.notes)


def _classes_at(cleaner: Cleaner, cut: Cut) -> pl.DataFrame:
    history = cleaner.history(cut).panel
    return classify(history, seasonality(history).seasonal)
