"""Drivers as the studies prepare them: labels one-hot, numbers min-max scaled, screened by correlation."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.stored import stored_as


@stored_as(driver="driver", label="label", low="low", high="high")
@dataclass(frozen=True)
class Column:
    driver: str
    label: str | None  # that it flags
    low: float
    high: float

    def at(self, panel: Panel, series: Ints, periods: Ints) -> Floats:
        if not (driver := panel.drivers.get(self.driver)):
            return np.zeros(np.broadcast(series, periods).shape, np.float32)
        values = driver.at(series, periods)
        if self.label is not None:
            code = driver.labels.index(self.label) if self.label in driver.labels else -1
            return np.asarray(values == code, np.float32)
        return np.asarray((values - self.low) / (self.high - self.low), np.float32)


def columns_of(panel: Panel, least: float = 0.0) -> tuple[Column, ...]:
    """Those whose correlation with sales, series by series, is at least `least` on average."""
    series, periods = np.arange(0, len(panel), len(panel) // 500 + 1)[:, None], np.arange(panel.length)
    sales, kept = panel.sales[series[:, 0]], []
    for name, driver in panel.drivers.items():
        low, high = float(driver.values[:, : panel.length].min()), float(driver.values[:, : panel.length].max())
        for label in (driver.labels[:30] or (None,)) if high > low else ():
            column = Column(name, label, low, high)
            x = np.where(sales == sales, column.at(panel, series, periods), np.nan)
            x, y = (values - mean(values, keepdims=True) for values in (x, sales))
            correlation = divide(mean(x * y), np.sqrt(mean(x * x) * mean(y * y)))
            if filled(mean(np.abs(correlation))) >= least:
                kept.append(column)
    return tuple(kept)
