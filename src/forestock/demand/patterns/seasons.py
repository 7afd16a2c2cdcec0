"""Seasonal patterns as they looked at each moment, so that no training row sees its own future."""

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled
from forestock.demand.panel import Panel
from forestock.demand.windows import Running, Spans

MEMORY = {7: 0.97, 12: 0.82, 168: 0.9}  # for each cycle, the weight that its earlier turns keep with each new one
YEARLY_MEMORY = np.float32(0.75)
DOUBT = 10  # how much a pattern is drawn towards its prior, in units of noise


def fixed_pattern(values: Floats, cycle: int) -> Floats:
    """Series by periods: the index of each period's place in the cycle, over the whole history."""
    length = values.shape[1]
    turns = blocks(values, cycle)
    sums = filled(turns).sum(1)
    counts = (~np.isnan(turns)).sum(1)
    level = divide(sums.sum(1), counts.sum(1), 0)[:, None]
    pattern = divide(sums + 2 * level, (counts + 2) * level, 1).astype(np.float32)
    return np.asarray(pattern[:, (np.arange(length) - length) % cycle])


def cycle_index(values: Floats, first: Ints, noise: Floats, cycle: int) -> Floats:
    """Series by periods: the index of each period's place in the cycle, once that period is seen.

    It is the decayed ratio to the trailing mean. Where sales are too few or noisy, it leans on the panel's pattern.
    """
    series, length = values.shape
    level = divide(*Running(values).rolling(cycle - 1))
    usable = ~np.isnan(values) & (np.arange(length) >= first[:, None] + cycle - 1)
    # What sold and what the level expected lie in one complex number, so one pass decays both.
    pairs = np.zeros((series, length + -length % cycle), np.complex64)
    sold = pairs.real[:, :length]
    expected = pairs.imag[:, :length]
    np.copyto(sold, values, where=usable)
    np.copyto(expected, level, where=usable)
    turns = pairs.reshape(series, -1, cycle)
    memory = np.float32(MEMORY[cycle])
    for turn in range(1, turns.shape[1]):
        turns[:, turn] += memory * turns[:, turn - 1]

    # Each series counts by how sure its pattern is, but no giant drowns the rest.
    trust = (1 / noise).astype(np.float32)
    trust /= 1 + trust * expected.max(1) / 200
    of_panel = (trust @ sold + DOUBT) / (trust @ expected + DOUBT)
    prior_units = DOUBT * noise[:, None].astype(np.float32)
    return np.asarray(((sold + prior_units * of_panel) / (expected + prior_units)).clip(0.02))


def year_profile(values: Floats, weights: Floats, first: Ints, panel: Panel) -> Running:
    """For each row and each period of history and horizon, what that time of year sold in earlier years.

    The values are relative to those years' levels, and the weights are the evidence in periods.
    """
    year = panel.grain.year
    length = panel.length
    span = length + panel.horizon
    # The year that a period is measured against must have ended by the origin of any row that looks back at it.
    after = int(np.clip(year - panel.horizon - Spans.of(panel.grain).young, 0, year // 2))
    level = divide(*Running(values, weights).rolling(year - 1 - after, after))
    # A row's first periods are measured against its first whole year.
    first_whole = np.minimum(first + year - 1 - after, length - 1)[:, None]
    level = np.where(np.arange(length) < first_whole, np.take_along_axis(level, first_whole, 1), level)
    usable = ~np.isnan(values) & (level > 0)
    relative = np.zeros((len(values), span), np.complex64)  # with its weight as the imaginary part
    np.divide(values, level, out=relative.real[:, :length], where=usable)
    np.copyto(relative.imag[:, :length], weights, where=usable)

    year_ago = panel.holidays.year_ago
    for _ in range((panel.horizon - 1) // year):  # more than a year ahead, last year has not happened either
        year_ago = np.where(year_ago >= 0, panel.holidays.year_ago[year_ago.clip(0)], -1)
    # Half a year at a time, so that the periods looked back at are already done.
    profile = np.zeros_like(relative)
    stride = max(year // 2, 1)
    for start in range(0, span, stride):
        periods = start + np.flatnonzero(year_ago[start : start + stride] >= 0)
        profile[:, periods] = relative[:, year_ago[periods]] + YEARLY_MEMORY * profile[:, year_ago[periods]]
    return Running(profile.real, profile.imag)
