"""A backtest of groups of series: at each cutoff, the forecast that `forecast --levels` would have made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled, group_sums
from forestock.demand import outlook
from forestock.demand.backtest import Window
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import find_levels
from forestock.demand.panel import Panel
from forestock.pipeline.fitting import Fit
from forestock.pipeline.history import Cleaner
from forestock.pipeline.joining import join_arrays, join_frames
from forestock.pipeline.levels import Members, reconcile_levels
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage
from forestock.scores import added_up, r_squared, score, sums, with_r_squared

STAGE = Stage("Backtesting", 0.9, 0.9)


@dataclass(frozen=True)
class _Origin:
    """The series of a partition that were heard of at a cutoff."""

    series: Ints
    history: Panel
    forecast: Forecast
    actual: Floats  # over the horizon, and NaN where the demand is not known


def score_levels(
    pipeline: Pipeline, fits: Sequence[Fit], names: Sequence[str], method: str, quantiles: Sequence[float]
) -> pl.DataFrame:
    """A row for each level and model. The last level is the series themselves, as reconciled."""
    summed = pl.concat(one for fit in fits for one in _sum_errors(pipeline, fit, names, method, quantiles))
    medians = summed.explode("r2").group_by("level", "model").agg(pl.median("r2"))  # over series and cutoffs
    by_level = added_up(summed.drop("r2"), ["level", "model"])
    place = {name: number for number, name in enumerate(by_level["level"].unique(maintain_order=True))}
    in_order = by_level.sort(pl.col("level").replace_strict(place), maintain_order=True)
    return with_r_squared(score(in_order, ["level", "model"]), medians, ["level", "model"])


def _sum_errors(
    pipeline: Pipeline, fit: Fit, names: Sequence[str], method: str, quantiles: Sequence[float]
) -> list[pl.DataFrame]:
    parts = pipeline.workers.run(STAGE, [partial(_forecast_at, partition, fit) for partition in pipeline.partitions])
    origins = [part.open() for part in parts]
    heard_of = [rows[origin.series] for rows, origin in zip(pipeline.rows, origins, strict=True)]
    in_order = np.sort(np.concatenate(heard_of))
    places = [np.searchsorted(in_order, rows) for rows in heard_of]
    first = origins[0].history
    outline = Panel(
        series=join_frames([origin.history.series for origin in origins], places),
        keys=first.keys,
        calendar=first.calendar,
        sales=np.broadcast_to(np.float32(np.nan), (len(in_order), first.length)),
        horizon=first.horizon,
        country=first.country,
        events=first.events,
    )
    levels = find_levels(outline, names)
    forecast = SplitForecast([part.then(attrgetter("forecast")) for part in parts], places)
    members = Members(outline, [part.then(attrgetter("history")) for part in parts], forecast)
    reconciled = reconcile_levels(pipeline.workers, members, fit.choice, levels, method) if levels else None

    def errors(level: str, history: Panel, forecast: Forecast, actual: Floats) -> pl.DataFrame:
        whole = Panel(history.series, history.keys, history.calendar, np.hstack([history.sales, actual]))
        window = Window.after(whole, np.arange(len(whole)), history.length, actual.shape[1])
        rows = window.beside(forecast, fit.choice.name, quantiles)
        r2 = rows.group_by("series").agg(r2=r_squared())["r2"].implode()
        return rows.select(level=pl.lit(level), model=pl.lit(fit.choice.name), **sums(quantiles)).with_columns(r2)

    summed = []
    if reconciled:
        forecast = reconciled.series
        actual = join_arrays([origin.actual for origin in origins], places)
        is_known = ~np.isnan(actual)
        for level, history, of_groups in zip(levels, reconciled.histories, reconciled.groups, strict=True):
            # A member whose demand is not known is left out on both sides.
            of_known = of_groups.with_mean(group_sums(forecast.mean * is_known, level.group))
            sold = np.where(group_sums(is_known, level.group) > 0, group_sums(filled(actual), level.group), np.nan)
            summed.append(errors(level.name, history, of_known, sold))
    for origin, rows in zip(origins, places, strict=True):
        summed.append(
            errors(":".join(outline.keys) or "series", origin.history, forecast.select(rows).open(), origin.actual)
        )
    pipeline.workers.discard(parts)
    return summed


def _forecast_at(partition: Kept[Cleaner], fit: Fit) -> _Origin:
    cleaner = partition.open()
    read = cleaner.sales.panel
    history = cleaner.history(fit.cut)
    window = Window.after(read, history.series, fit.cut.cutoff or read.length, fit.cut.horizon)
    actual = np.full((len(history.series), fit.cut.horizon), np.nan, np.float32)
    actual[window.forecast_row, window.step] = window.facts["actual"].to_numpy()
    return _Origin(history.series, history.panel, outlook.forecast(fit.fitted.open(), history.panel), actual)
