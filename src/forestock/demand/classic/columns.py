"""Drivers as the studies prepare them: labels one-hot, numbers min-max scaled, screened by correlation."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.stored import stored_as

MOST_LABELS = 30  # of a driver
SCREENED_SERIES = 500  # about so many decide which columns are kept


@stored_as(driver="driver", label="label", low="low", high="high")
@dataclass(frozen=True)
class Column:
    driver: str
    label: str | None  # that it flags, if the driver has labels
    low: float  # the range of the driver's numbers in training
    high: float

    def at(self, panel: Panel, series: Ints, periods: Ints) -> Floats:
        """Its values, which are zero if cleaning dropped the driver or these series lack the label."""
        driver = panel.drivers.get(self.driver)
        if driver is None:
            return np.zeros(np.broadcast(series, periods).shape, np.float32)
        values = driver.at(series, periods)
        if self.label is not None:
            code = driver.labels.index(self.label) if self.label in driver.labels else -1
            return np.asarray(values == code, np.float32)
        return np.asarray((values - self.low) / (self.high - self.low), np.float32)


def columns_of(panel: Panel, least: float = 0.0) -> tuple[Column, ...]:
    """Those whose correlation with sales, series by series, is at least `least` on average."""
    series = np.arange(0, len(panel), len(panel) // SCREENED_SERIES + 1)
    sales = panel.sales[series]
    kept = []
    for name, driver in panel.drivers.items():
        past = driver.values[:, : panel.length]
        low, high = float(past.min()), float(past.max())
        if not high > low:
            continue
        for label in driver.labels[:MOST_LABELS] or (None,):
            column = Column(name, label, low, high)
            values = np.where(np.isnan(sales), np.nan, column.at(panel, series[:, None], np.arange(panel.length)))
            if filled(mean(np.abs(_correlations(values, sales)))) >= least:
                kept.append(column)
    return tuple(kept)


def _correlations(first: Floats, second: Floats) -> Floats:
    """Row by row, over the periods that are known."""
    first = first - mean(first, keepdims=True)
    second = second - mean(second, keepdims=True)
    return divide(mean(first * second), np.sqrt(mean(first * first) * mean(second * second)))
