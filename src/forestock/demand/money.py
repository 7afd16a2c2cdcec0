"""What a unit is worth."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, divide, filled, mean
from forestock.demand.panel import PRICES, Panel
from forestock.tables import roles


def unit_prices(history: Panel, past: bool = False) -> tuple[Floats, str] | None:
    """The price of each series in each period ahead, or over the last year, and the column that it comes from."""
    shape = len(history), 1 if past else history.horizon
    last_year = slice(max(history.length - history.grain.year, 0), history.length)
    numeric_drivers = [name for name, driver in history.drivers.items() if not driver.labels]
    numeric_attributes = history.series.select(pl.selectors.numeric()).columns

    if found := roles.having(numeric_drivers, *PRICES):
        prices = history.drivers[found[0]].full()
        return prices[:, last_year].mean(1, keepdims=True) if past else prices[:, history.length :], found[0]
    if found := roles.having(numeric_attributes, *PRICES, "value"):
        price = filled(history.series[found[0]].cast(pl.Float32).to_numpy())
    elif found := roles.having(numeric_drivers, "value"):
        price = _takings_per_unit(history, history.drivers[found[0]].full()[:, last_year], last_year)
    else:
        return None
    return np.broadcast_to(price[:, None], shape), found[0]


def _takings_per_unit(history: Panel, takings: Floats, periods: slice) -> Floats:
    sold = history.sales[:, periods]
    if history.lines is not None:  # a period holds the mean of its rows
        takings = takings * history.lines[:, periods]
    return divide(mean(np.where(sold > 0, takings, np.nan)), mean(np.where(sold > 0, sold, np.nan)), 0)
