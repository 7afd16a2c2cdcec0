"""Drivers as the studies prepare them: labels one-hot, numbers min-max scaled, screened by correlation."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.stored import stored_as

MOST_LABELS = 30  # of a driver
SCREENED_SERIES = 500  # about so many decide which columns are kept
WEAKEST = 0.05  # correlation that keeps a driver
FALSE_ALARMS = 0.01  # the share of unrelated drivers that are kept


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


def columns_of(panel: Panel, screened: bool = False) -> tuple[Column, ...]:
    """Those that vary, and if `screened`, only those that are correlated with the sales."""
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
            if not screened or _is_correlated(values, sales):
                kept.append(column)
    return tuple(kept)


def _is_correlated(values: Floats, sales: Floats) -> bool:
    """Whether the series' Pearson correlations, of either sign, are beyond chance and large enough to matter."""
    from scipy.special import chdtri

    x = _standardised(values)
    y = _standardised(sales)
    products = x * y
    correlations = mean(products)
    varies = np.isfinite(correlations)
    if not varies.any():
        return False
    x, y, products, correlations = x[varies], y[varies], products[varies], correlations[varies]

    # By chance, a correlation has a variance of one over the periods, and more if both sides move slowly (Bartlett).
    persistence = filled(mean(x[:, 1:] * x[:, :-1]) * mean(y[:, 1:] * y[:, :-1])).clip(0, 0.98)
    by_chance: Floats = (1 + persistence) / (1 - persistence) / np.isfinite(products).sum(1)
    independent = _count_independent(products)
    is_beyond_chance = np.mean(correlations**2 / by_chance) > chdtri(independent, FALSE_ALARMS) / independent
    return bool(is_beyond_chance and np.mean(correlations**2 - by_chance) >= WEAKEST**2)


def _standardised(values: Floats) -> Floats:
    """Row by row, over the periods that are known. A row that does not vary is NaN."""
    values = values - mean(values, keepdims=True)
    return divide(values, np.sqrt(mean(values * values, keepdims=True)) - 1e-6)


def _count_independent(products: Floats) -> float:
    """How many series' worth of evidence these are. Those that move together repeat each other's luck."""
    rows = filled(products)
    rows = divide(rows, np.linalg.norm(rows, axis=1, keepdims=True), 0)
    overlap = float(np.mean((rows @ rows.T) ** 2))
    return 1 / max(overlap, 1 / len(rows))
