"""Sold-out periods, whose sales are only a lower bound on demand."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Floats, blocks, divide, filled, mean
from forestock.demand.cleaning.edits import Edit, Places, edit_sales
from forestock.demand.panel import Panel
from forestock.demand.windows import Running
from forestock.messages import Note, Text

MOST_ROUNDS = 12
SETTLED = 0.001  # a series is done when a round moves its demand by less than this share of all its sales
FEWEST_CYCLES = 6  # of history, from which a weekly or yearly pattern is estimated
HOURS_IN_WEEK = 168

STOCK_OUTS = Edit(
    "stock-outs",
    "in_stock",
    lambda periods, names: Text(
        "{periods} out of stock taken as a lower bound on demand: {names}.", periods=periods, names=names
    ),
)


def with_lost_sales(panel: Panel, notes: list[Note]) -> Panel:
    """Demand in a sold-out period is at least its sales: its expected value given that, fitted as a censored normal."""
    if panel.sold_out is None:
        return panel
    sold_out = Places.where(panel.sold_out & ~np.isnan(panel.sales))
    sold = panel.sales[sold_out]
    demand = np.where(sold > 0, sold, np.nan)  # an empty shelf all period long says nothing
    hidden_variance = np.zeros_like(sold)
    tolerance = SETTLED * filled(panel.sales).sum(1)

    # Most series are seldom sold out, and settle at once.
    unsettled = np.arange(len(sold) if (sold > 0).any() else 0)
    for _ in range(MOST_ROUNDS):
        if not len(unsettled):
            break
        places = sold_out.keep(unsettled)
        before = demand[unsettled]
        demand[unsettled], hidden_variance[unsettled] = _uncensor(panel, places, before, hidden_variance[unsettled])
        movement = np.bincount(places.series, filled(np.abs(demand[unsettled] - before)), len(panel))
        unsettled = unsettled[(movement > tolerance)[places.series]]
    return replace(panel, sales=edit_sales(panel, sold_out, demand, STOCK_OUTS, notes))


def _uncensor(panel: Panel, places: Places, demand: Floats, hidden_variance: Floats) -> tuple[Floats, Floats]:
    """One round of expectation-maximisation: for each place, a better demand and the variance that it hides."""
    from scipy.special import log_ndtr

    series, row = np.unique(places.series, return_inverse=True)
    in_history = Places(row, places.periods)
    history = panel.sales[series]
    history[in_history] = demand
    level = _expected_sales(history, panel)

    squared_errors = (history - level) ** 2
    squared_errors[in_history] += hidden_variance
    dispersion = divide(mean(squared_errors), mean(level), 1)[row]
    centre = level[in_history]
    least_variance = np.minimum(centre, (0.1 * centre) ** 2)
    spread = np.sqrt(np.maximum(dispersion * centre, least_variance)) + 1e-9

    # The mean and variance of a normal variable that is known to exceed what sold.
    sold = panel.sales[places]
    z = ((sold - centre) / spread).clip(-30, 30)
    hazard = np.exp(-z * z / 2 - log_ndtr(-z)) / np.sqrt(2 * np.pi)
    demand = np.where(sold > 0, np.maximum(centre + spread * hazard, sold), np.nan)
    return demand, filled(spread**2 * (1 + z * hazard - hazard**2).clip(0, 1))


def _expected_sales(history: Floats, panel: Panel) -> Floats:
    """A centred moving average of each row, times its pattern over the week or year if the history shows one."""
    reach = panel.grain.block // 2
    level = divide(*Running(history).rolling(reach, reach))
    cycle = min(panel.grain.cycle, HOURS_IN_WEEK)
    if panel.length <= FEWEST_CYCLES * cycle:
        return level
    pattern = filled(mean(blocks(divide(history, level), cycle), 1), 1)
    return level * pattern[:, (np.arange(panel.length) - panel.length) % cycle]
