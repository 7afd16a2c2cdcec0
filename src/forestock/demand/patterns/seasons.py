"""Seasonal patterns as they looked at each moment, so that no training row sees its own future."""

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled
from forestock.demand.panel import Panel
from forestock.demand.windows import Running


def fixed_pattern(values: Floats, cycle: int) -> Floats:
    """For each period, the index of its place in the cycle over the whole history."""
    cut = blocks(values, cycle)
    sums, counts = filled(cut).sum(1), (cut == cut).sum(1)
    level = divide(sums.sum(1), counts.sum(1), 0)[:, None]
    pattern = divide(sums + 2 * level, (counts + 2) * level, 1).astype(np.float32)
    return np.asarray(pattern[:, (np.arange(values.shape[1]) - values.shape[1]) % cycle])


def cycle_index(values: Floats, first: Ints, noise: Floats, cycle: int) -> Floats:
    """For each period, the index of its place in the cycle, once that period is seen.

    It is the decayed ratio to the trailing mean. Where sales are too few or noisy, it leans on the panel's pattern.
    """
    series, length = values.shape
    level = divide(*Running(values).rolling(cycle - 1))
    usable = (values == values) & (np.arange(length) >= first[:, None] + cycle - 1)
    pairs = np.zeros((series, -(-length // cycle) * cycle), np.complex64)
    np.copyto(pairs.real[:, :length], values, where=usable)
    np.copyto(pairs.imag[:, :length], level, where=usable)
    cut = pairs.reshape(series, -1, cycle)
    keep = np.float32({7: 0.97, 12: 0.82}.get(cycle, 0.9))
    for turn in range(1, cut.shape[1]):
        cut[:, turn] += keep * cut[:, turn - 1]
    sold, expected = pairs.real[:, :length], pairs.imag[:, :length]
    trust = (1 / noise).astype(np.float32)
    # Each series counts by how sure its pattern is, but no giant drowns the rest.
    trust /= 1 + trust * expected.max(1) / 200
    doubt = 10
    pooled = (trust @ sold + doubt) / (trust @ expected + doubt)
    prior = doubt * noise[:, None].astype(np.float32)
    return np.asarray(((sold + prior * pooled) / (expected + prior)).clip(0.02))


def year_profile(values: Floats, weights: Floats, first: Ints, panel: Panel) -> Running:
    """What this time of year sold in earlier years, over their level; the weight is the evidence, in periods."""
    year, length, span = panel.grain.year, panel.length, panel.length + panel.horizon
    # The year that a period is measured against must have ended by the origin of any row that looks back at it.
    after = int(np.clip(year - panel.horizon - panel.grain.windows[3], 0, year // 2))
    sums, total = Running(values, weights).rolling(year - 1 - after, after)
    level = divide(sums, total)
    whole = np.minimum(first + year - 1 - after, length - 1)[:, None]
    level = np.where(np.arange(length) < whole, np.take_along_axis(level, whole, 1), level)
    usable = (values == values) & (level > 0)
    own = np.zeros((len(values), span), np.complex64)
    np.divide(values, level, out=own.real[:, :length], where=usable)
    np.copyto(own.imag[:, :length], weights, where=usable)

    ago = panel.holidays.year_ago
    for _ in range((panel.horizon - 1) // year):  # more than a year ahead, last year has not happened either
        ago = np.where(ago >= 0, panel.holidays.year_ago[ago.clip(0)], -1)
    profile, stride = np.zeros_like(own), max(year // 2, 1)
    for start in range(0, span, stride):
        periods = start + np.flatnonzero(ago[start : start + stride] >= 0)
        profile[:, periods] = own[:, ago[periods]] + np.float32(0.75) * profile[:, ago[periods]]
    return Running(profile.real, profile.imag)
