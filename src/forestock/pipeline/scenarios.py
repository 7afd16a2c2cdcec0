"""What a changed price or promotion plan would do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.demand import outlook
from forestock.demand.cleaning import prepare
from forestock.demand.contract import Fitted
from forestock.demand.panel import Driver, Panel
from forestock.demand.reading.drivers import with_drivers
from forestock.messages import InputError, Note, Term, Text, check_unused, some
from forestock.pipeline.fitting import fit_or_load, note_history
from forestock.pipeline.forecasting import note_adjustments
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.pipeline.settings import ModelSettings
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Held
from forestock.tables import Table


@dataclass(frozen=True)
class WhatIf(Result):
    name: str  # of the sales
    notes: list[Note]
    keys: tuple[str, ...]
    table: pl.DataFrame  # the keys, date, and the mean units: base, scenario and difference

    def totals(self) -> pl.DataFrame:
        """Over the horizon, for each series that changes, the largest change first."""
        sums = pl.col("base", "scenario", "difference").sum()
        totals = self.table.group_by(self.keys, maintain_order=True).agg(sums) if self.keys else self.table.select(sums)
        changed = totals.filter(pl.col("difference") != 0)
        largest_first = changed.sort(pl.col("difference").abs(), descending=True, maintain_order=True)
        return largest_first.with_columns(change=pl.col("difference") / pl.col("base"))

    def __repr__(self) -> str:
        return repr(self.totals())


def try_scenario(pipeline: Pipeline, model: ModelSettings, scenario: Sequence[Table]) -> WhatIf:
    """The pipeline holds the sales whole. The scenario is laid out as drivers are."""
    fit = fit_or_load(pipeline, model, pipeline.forecast_horizon())
    history = note_history(pipeline, fit)
    check_unused(history.keys, ["base", "scenario", "difference", "change"])
    fitted = fit.fitted.open()
    forecast = outlook.forecast(fitted, history)
    pipeline.notes += note_adjustments(history, SplitForecast([Held(forecast)], pipeline.rows))
    base = forecast.mean

    pipeline.workers.progress("Forecasting the scenario", 0.8)
    planned = with_drivers(pipeline.outline, list(scenario), [], pipeline.settings.date, [], strict=True)
    _refuse_unlearned(fitted, history, pipeline.outline, planned, scenario[0].name)
    cleaned = prepare(planned, history.horizon, [], fit.cut.steps, expects_gaps=fit.cut.expects_gaps)
    changed = outlook.forecast(fitted, _with_future_of(cleaned, history)).mean

    horizon = pipeline.asked_horizon() or history.horizon
    series, step = np.indices((len(history), horizon)).reshape(2, -1)
    table = history.rows(
        series,
        history.length + step,
        base=base[series, step].astype(float),
        scenario=changed[series, step].astype(float),
    )
    table = table.with_columns(difference=pl.col("scenario") - pl.col("base"))
    return WhatIf(pipeline.name, pipeline.notes, history.keys, table)


def _refuse_unlearned(fitted: Fitted, history: Panel, read: Panel, planned: Panel, file: str) -> None:
    """A scenario can change only the drivers that the model reads ahead, and which days are open."""
    usable = [name for name in fitted.needs() if name in history.drivers and history.drivers[name].known]
    unusable = []
    for name, driver in planned.drivers.items():
        is_changed = name not in read.drivers or driver.values is not read.drivers[name].values
        if is_changed and name not in usable and driver.role not in ("open", "closed"):
            unusable.append(name)
    if unusable:
        known = some(usable, most=10) or Term("none")
        raise InputError(
            Text("The model has no driver {names} that is known ahead.", names=some(unusable)),
            Text("It knows: {names}. To learn another, fit with its past and --known.", names=known),
            file,
        )


def _with_future_of(planned: Panel, history: Panel) -> Panel:
    """The scenario's future on the real past: it cannot change what has been learned."""
    drivers = {name: _spliced(old, planned.drivers[name], history.length) for name, old in history.drivers.items()}
    return replace(history, drivers=drivers, closed=planned.closed)


def _spliced(past: Driver, future: Driver, length: int) -> Driver:
    labels = tuple(dict.fromkeys(past.labels + future.labels))
    ahead = future.full()[:, length:]
    if labels:
        ahead = np.array([*map(labels.index, future.labels)], np.float32)[ahead.astype(int)]
    values = past.full()
    if np.array_equal(ahead, values[:, length:]):
        return past
    return replace(past, values=np.hstack([values[:, :length], ahead]), row=np.arange(len(values)), labels=labels)
