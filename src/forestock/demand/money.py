"""What a unit is worth."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, divide, filled, mean
from forestock.demand.panel import PRICES, Panel
from forestock.tables import roles


def unit_prices(history: Panel, past: bool = False) -> tuple[Floats, str] | None:
    """The price of each series in each period ahead, or over the last year, and the column that it comes from."""
    shape = len(history), 1 if past else history.horizon
    numeric = [name for name, driver in history.drivers.items() if not driver.labels]
    for name in roles.having(numeric, *PRICES):
        prices = history.drivers[name].full()
        lately = prices[:, : history.length][:, -history.grain.year :]
        return lately.mean(1, keepdims=True) if past else prices[:, history.length :], name
    for name in roles.having(history.series.select(pl.selectors.numeric()).columns, *PRICES, "value"):
        return np.broadcast_to(filled(history.series[name].cast(pl.Float32).to_numpy())[:, None], shape), name
    for name in roles.having(numeric, "value"):
        sold = history.sales[:, -history.grain.year :]
        money = history.drivers[name].full()[:, : history.length][:, -history.grain.year :]
        lines = (
            1 if history.lines is None else history.lines[:, -history.grain.year :]
        )  # a period holds the mean of its rows
        price = divide(mean(np.where(sold > 0, money * lines, np.nan)), mean(np.where(sold > 0, sold, np.nan)), 0)
        return np.broadcast_to(price[:, None], shape), name
    return None
