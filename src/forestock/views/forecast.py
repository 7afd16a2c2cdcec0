"""The forecast's report."""

from dataclasses import replace
from typing import Any

import numpy as np

from forestock.arrays import Floats, chunks
from forestock.demand.backtest import choose_cutoffs, sees_ahead
from forestock.demand.choice import BASELINE, baseline
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import total_level
from forestock.demand.panel import Panel
from forestock.demand.paths import over_time
from forestock.language import translated
from forestock.messages import InputError, span
from forestock.options import File
from forestock.pipeline.backtesting import BacktestSettings, backtest_at
from forestock.pipeline.description import describe_demand
from forestock.pipeline.forecast_result import ForecastResult
from forestock.pipeline.forecasting import Demand
from forestock.pipeline.levels import forecast_levels
from forestock.scale.workers import Stage
from forestock.views import charts
from forestock.views.attention import worth_a_look
from forestock.views.backtest import accuracy
from forestock.views.headlines import first_and_last, recent_total
from forestock.views.inspect import kinds
from forestock.views.page import write_page

TOP = 8
TESTING = Stage("Backtesting", 0.9, 0.95)


def write_report(demand: Demand, result: ForecastResult, path: File) -> None:
    """The demand has kept its histories."""
    horizon = result.outline.horizon
    history = demand.history
    if horizon < history.horizon:  # a saved model was asked for less than it was fitted for
        closed = None if history.closed is None else history.closed[:, : history.length + horizon]
        history = replace(history, horizon=horizon, closed=closed)
    forecast = result.series.joined(demand.pipeline.workers.allocate)
    total = _forecast_total(demand, forecast)
    low, high = over_time(total).quantiles([0.1, 0.9])[0, 0]
    sold = demand.read.sales[:, -history.length :]
    first, last = first_and_last(history)
    write_page(
        "forecast.html",
        path,
        source=result.name,
        notes=result.notes,
        first=first,
        last=last,
        span=translated(span(horizon, history.calendar.every)),
        series=len(history),
        total=float(forecast.mean.sum(dtype=float)),
        low=float(low),
        high=float(high),
        before=recent_total(result.sold, horizon),
        total_chart=charts.fan(history, _sum_of_series(sold), total, height=330, showlegend=True),
        top=_largest_series(history, sold, forecast),
        accuracy=_test_on_the_past(demand, horizon),
        kinds=kinds(history, *describe_demand(demand)),
        look=worth_a_look(history, forecast),
    )


def _forecast_total(demand: Demand, forecast: Forecast) -> Forecast:
    if len(forecast.mean) == 1:
        return forecast
    (total,) = forecast_levels(demand, [total_level(demand.outline)], "bottom-up").groups
    return total.between(0, forecast.mean.shape[1]).with_mean(forecast.mean.sum(0, keepdims=True))


def _sum_of_series(sold: Floats) -> Floats:
    """NaN where none has a figure."""
    stretches = chunks(len(sold), 20_000)
    known = sum((~np.isnan(sold[rows])).sum(0) for rows in stretches)
    return np.where(known, sum(np.nansum(sold[rows], 0) for rows in stretches), np.nan)


def _largest_series(history: Panel, sold: Floats, forecast: Forecast) -> list[tuple[str, float, charts.Chart]]:
    volume = forecast.mean.sum(1)
    largest = np.argsort(-volume, kind="stable")[: TOP if len(history) > 1 else 0]
    found = []
    for name, series in zip(history.names(largest), largest, strict=True):
        sold_out = None if history.sold_out is None else history.sold_out[series]
        fan = charts.fan(history, sold[series], forecast.take(slice(series, series + 1)), sold_out)
        found.append((name, float(volume[series]), fan))
    return found


def _test_on_the_past(demand: Demand, horizon: int) -> dict[str, Any] | None:
    """None if the history is too short, which the page says."""
    pipeline = demand.pipeline
    choice = demand.fit.choice
    models = [choice] if choice.name == BASELINE else [choice, baseline()]
    try:
        cutoffs = choose_cutoffs(pipeline.outline, horizon, None, most=2)
        cut = replace(pipeline.cut(horizon), uses_graph=not sees_ahead(pipeline.outline, cutoffs[0]))
        return accuracy(backtest_at(pipeline, BacktestSettings(models), cut, cutoffs, TESTING))
    except InputError:
        return None
