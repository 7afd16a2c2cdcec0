"""A plain, recent step in a series' level. The history before it is scaled to the new level."""

from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.demand.patterns.seasons import fixed_pattern
from forestock.demand.windows import Running
from forestock.tables.calendar import Grain


class Step(NamedTuple):
    """For each series, the likeliest step in the square root of its sales."""

    start: Ints  # the first period after it
    old: Floats  # the mean before it
    new: Floats
    seen_before: Floats  # known periods
    seen_after: Floats
    gain: Floats  # how much of the squared error it explains
    noise: Floats  # the variance that is left


def find_shifts(panel: Panel, sales: Floats) -> Floats | None:
    """Series by the periods of history and horizon: the old level over the new one before a shift, and 1 elsewhere.

    None if no series has shifted.
    """
    grain = panel.grain
    shortest = max(2 * grain.week, 4)  # periods that a new level must have held
    if panel.length < 4 * shortest:
        return None
    sales = sales[:, -(grain.year + 2 * grain.block) :]
    roots = np.sqrt(sales / fixed_pattern(sales, grain.cycle))
    step = _likeliest_step(roots, grain, shortest)

    ratio = divide(step.new**2 + step.noise, step.old**2 + step.noise)
    is_plain = (step.gain > 40 * step.noise) & ((step.new - step.old) ** 2 > 4 * step.noise)
    is_well_seen = (step.seen_after >= 0.7 * shortest) & (step.seen_before >= 2 * shortest)
    # Down to nothing is a gap in supply more often than a new level, and up from nothing is a launch.
    has_the_size = (np.abs(np.log(ratio + 1e-9)) > 0.35) & (ratio > 0.2) & (ratio < 6)
    found = np.flatnonzero(is_plain & is_well_seen & has_the_size)

    # It must be new to the series, which rules out its season, and must still hold.
    progress = (roots[found] - step.old[found, None]) / (step.new - step.old)[found, None]  # 0 is old, and 1 new
    since_step = np.arange(roots.shape[1]) - step.start[found, None]
    before = mean(blocks(np.where(since_step < 0, progress, np.nan), shortest))
    after = mean(blocks(np.where(since_step >= grain.week // 2, progress, np.nan), grain.week))
    is_new = filled(before).max(1, initial=0) < 0.5
    holds = np.abs(filled(after, 1) - 1).max(1, initial=0) < 0.5
    found = found[is_new & holds]
    if not len(found):
        return None

    factor = np.ones((len(panel), panel.length + panel.horizon), np.float32)
    start = step.start[found] + panel.length - roots.shape[1]
    factor[found] = np.where(np.arange(factor.shape[1]) < start[:, None], 1 / ratio[found, None], 1)
    return factor


def _likeliest_step(roots: Floats, grain: Grain, shortest: int) -> Step:
    """Tries each start from `shortest` periods ago back to two thirds of a block."""
    length = roots.shape[1]
    series = np.arange(len(roots))
    longest = min(grain.block * 2 // 3, length // 2)
    ages = np.arange(shortest, longest + 1, max(grain.week // 7, 1))
    recent = roots[:, -(ages[-1] + grain.block) :]
    starts = recent.shape[1] - ages

    running = Running(recent)
    sum_after, seen_after = running.sums(series[:, None], starts, length)
    sum_before, seen_before = running.sums(series[:, None], 0, starts - 1)
    new = divide(sum_after, seen_after)
    old = divide(sum_before, seen_before)
    gain = filled((new - old) ** 2 * divide(seen_after * seen_before, seen_after + seen_before))

    best = gain.argmax(1)
    old, new, seen_before, seen_after, gain = (
        values[series, best] for values in (old, new, seen_before, seen_after, gain)
    )
    squares, _ = Running(recent**2).sums(series, 0, length)
    unexplained = squares - seen_after * new**2 - seen_before * old**2
    noise = unexplained / np.maximum(seen_after + seen_before - 2, 1)
    return Step(length - ages[best], old, new, seen_before, seen_after, gain, noise)
