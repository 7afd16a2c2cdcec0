"""What is done to a model's forecast afterwards: closures, adjustments and launches."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from forestock import arrays
from forestock.arrays import Floats, divide, filled
from forestock.demand.distribution import Forecast
from forestock.demand.models.launches import with_launches
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import Lookback

LEAST_GROWTH, MOST_GROWTH = 1.2, 10  # times in a year; less may be chance

Adjustment = Callable[[Lookback, Floats], Floats]
"""Given the mean, it returns a factor on it. Both are series by periods ahead."""


def cap(lookback: Lookback, mean: Floats) -> Floats:
    """No mean is over twice the best period ever, unless growth, or a greater lift than ever, takes it further."""
    panel = lookback.panel
    lift = lookback.lift
    if lift is None:
        lift = np.ones((len(mean), panel.length + mean.shape[1]), np.float32)
    unseen_lift = (lift[:, panel.length :] / lift[:, : panel.length].max(1, keepdims=True)).clip(1)
    best = filled(np.fmax.reduce(panel.sales, 1))[:, None]
    has_shown_its_best = (panel.length - panel.first >= panel.grain.year)[:, None] & (best > 0)
    years_ahead = np.arange(1, mean.shape[1] + 1, dtype=np.float32) / panel.grain.year
    most = 2 * best * unseen_lift * _yearly_growth(panel)[:, None] ** years_ahead
    return np.where(has_shown_its_best, np.minimum(divide(most, mean, 1), 1), 1)


def _yearly_growth(panel: Panel) -> Floats:
    """Each series' latest sales over those of a year before, from 1 to MOST_GROWTH."""
    lately = panel.sales[:, -panel.block :]
    year_before = panel.sales[:, : -panel.grain.year][:, -panel.block :]
    growth = divide(arrays.mean(lately), arrays.mean(year_before))
    return np.where(growth > LEAST_GROWTH, np.minimum(growth, MOST_GROWTH), 1)


def apply_closures_and_launches(
    forecast: Forecast,
    lookback: Lookback,
    history: Panel,
    parts: tuple[str, ...],
    adjustments: Mapping[str, Adjustment] | None = None,
) -> Forecast:
    """With closures, these adjustments, the cap if it is among the parts, and launches.

    The forecast's arrays are changed in place.
    """
    mean = forecast.mean
    grid = forecast.grid
    if history.closed is not None:
        closed = history.closed[:, history.length :]
        mean[closed] = grid[closed] = 0
    steps = dict(adjustments or {})
    if "cap" in parts:
        steps["cap"] = cap
    units_added = {}
    for name, adjust in steps.items():
        factor = adjust(lookback, mean).astype(np.float32)
        if (factor != 1).any():
            units_added[name] = mean * (factor - 1)
            mean *= factor
            grid *= factor[..., None]
    forecast = replace(forecast, adjustments=units_added)
    return with_launches(forecast, lookback, history if "graph" in parts else history.without_graph())
