"""Numbers as a planner reads them."""

import math

import numpy as np
import polars as pl

from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.messages import count

SHARES = {"mape", "smape", "wmape", "accuracy", "bias", "coverage", "change", "share", "error_share", "bias_share"}
SHARES |= {"fill_rate", "service_level", "stockout_chance_with", "stockout_chance_without"}
SHARES |= {"on_time", "peak1_chance", "peak2_chance"}


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.0f}" if size >= 100 or value == round(value) else f"{value:.1f}" if size >= 10 else f"{value:.2f}"


def share(value: float | None, style: str = ".1%") -> str:
    return "" if value is None or not math.isfinite(value) else format(value, style)


def cell(column: str, value: object) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if column in SHARES:
        return f"{value:+.1%}" if column in ("bias", "change", "bias_share") else f"{value:.1%}"
    return f"{value:.3f}" if column in ("wql", "mase", "r2") else number(value)


def filled_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(column for column in table if column.null_count() < len(table))


def recent_total(history: Panel) -> float | None:
    """What sold over as long a time as the horizon, if the history has that much."""
    return (
        float(np.nansum(history.sales[:, -history.horizon :], dtype=float))
        if history.length >= history.horizon
        else None
    )


def headline(history: Panel, forecast: Forecast) -> str:
    total, before = float(forecast.mean.sum(dtype=float)), recent_total(history)
    first, last = (history.calendar.show(history.length + step) for step in (0, history.horizon - 1))
    change = (
        f", {total / before - 1:+.1%} on the last {count(history.horizon, history.calendar.every)}" if before else ""
    )
    return f"Forecast for {first} to {last}: {number(total)} in all{change}."
