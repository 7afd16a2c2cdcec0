"""Drivers that move so slowly, as a price index does, that any trend or season would pass for their effect.

Only their changes from week to week can tell. These must go with those of the sales, and better than they would at
other dates.
"""

import numpy as np

from forestock.arrays import Floats, blocks, filled, mean
from forestock.demand.panel import PRICES, Driver, Panel, is_flag

SLOW = 0.08  # the variance of a driver's weekly changes, over its own
BEYOND_CHANCE = 3  # standard deviations
FEWEST_WEEKS = 26
MOST_SERIES = 2000


def is_slow_and_unclear(driver: Driver, panel: Panel) -> bool:
    week = panel.grain.week
    if is_flag(driver) or panel.length < FEWEST_WEEKS * week:
        return False
    sample = slice(None, None, len(panel) // MOST_SERIES + 1)
    values = mean(blocks(driver.values[driver.row[sample], : panel.length], week))
    changes: Floats = filled(np.diff(values))
    if changes.var(1).sum() >= SLOW * filled(values - mean(values, keepdims=True)).var(1).sum():
        return False
    if driver.role in PRICES and (changes != 0).mean() < 0.5:  # a shop's own prices move in steps, and do matter
        return False

    weekly = mean(blocks(panel.sales[sample], week))
    growth: Floats = filled(np.diff(np.log(weekly + 0.1 * mean(weekly, keepdims=True) + 1e-9)))
    changes -= changes.mean(1, keepdims=True)
    # How well the two agree, with the driver moved round by 0, 1, 2 and more weeks.
    agreement = np.fft.irfft((np.fft.rfft(growth) * np.fft.rfft(changes).conj()).sum(0), growth.shape[1])
    return bool(abs(agreement[0]) <= BEYOND_CHANCE * agreement[2:-1].std())
