"""Numbers as a planner reads them."""

import math

import numpy as np
import polars as pl

from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.messages import span

# How the columns of our tables are written, where that is not as `number` writes them.
SIGNED_SHARES = {"bias", "change", "bias_share"}
SHARES = {"mape", "smape", "wmape", "accuracy", "coverage", "share", "error_share"}
SHARES |= {"fill_rate", "service_level", "stockout_chance_with", "stockout_chance_without"}
SHARES |= {"on_time", "peak1_chance", "peak2_chance"}
RATIOS = {"wql", "mase", "r2"}


def number(value: float) -> str:
    """With at least three digits, unless it is whole or below 1."""
    if abs(value) >= 100 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def signed(value: float) -> str:
    if value > 0:
        return f"+{number(value)}"
    return number(value + 0.0)  # adding zero takes the sign off -0.0


def share(value: float | None, style: str = ".1%") -> str:
    return "" if value is None or not math.isfinite(value) else format(value, style)


def cell(column: str, value: object) -> str:
    """A value of one of our tables, in the way that suits its column."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if column in SIGNED_SHARES:
        return f"{value:+.1%}"
    if column in SHARES:
        return f"{value:.1%}"
    return f"{value:.3f}" if column in RATIOS else number(value)


def split_terms(cell: str) -> list[str]:
    """The terms that one cell lists, such as an order line's warnings."""
    return cell.split("; ") if cell else []


def filled_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that are empty throughout."""
    return table.select(column for column in table if column.null_count() < len(table))


def recent_total(history: Panel) -> float | None:
    """What sold over as long a time as the horizon, if the history has that much."""
    if history.length < history.horizon:
        return None
    return float(np.nansum(history.sales[:, -history.horizon :], dtype=float))


def headline(history: Panel, forecast: Forecast) -> str:
    """The forecast in one English sentence, for the terminal."""
    first = history.calendar.show(history.length)
    last = history.calendar.show(history.length + history.horizon - 1)
    total = float(forecast.mean.sum(dtype=float))
    sentence = f"Forecast for {first} to {last}: {number(total)} in all"
    if recent := recent_total(history):
        sentence += f", {total / recent - 1:+.1%} on the last {span(history.horizon, history.calendar.every)}"
    return sentence + "."
