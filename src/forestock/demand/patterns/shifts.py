"""A plain, recent step in a series' level. The history before it is scaled to the new level."""

import numpy as np

from forestock.arrays import Floats, blocks, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.demand.patterns.seasons import fixed_pattern
from forestock.demand.windows import Running


def find_shifts(panel: Panel, sales: Floats) -> Floats | None:
    """The old level over the new one for the periods before a shift, and 1 elsewhere."""
    grain = panel.grain
    shortest, longest = max(2 * grain.week, 4), grain.block * 2 // 3
    if panel.length < 4 * shortest:
        return None
    sales = sales[:, -(grain.year + 2 * grain.block) :]
    roots = np.sqrt(sales / fixed_pattern(sales, grain.cycle))
    length, rows = roots.shape[1], np.arange(len(panel))[:, None]
    since = np.arange(shortest, min(longest, length // 2) + 1, max(grain.week // 7, 1))
    recent = roots[:, -(since[-1] + grain.block) :]
    at = recent.shape[1] - since
    sums, squares = Running(recent), Running(recent**2)
    (new, seen), (old, earlier) = (sums.sums(rows, *span) for span in ((at, length), (0, at - 1)))
    new, old = divide(new, seen), divide(old, earlier)
    gain = filled((new - old) ** 2 * divide(seen * earlier, seen + earlier))
    best = gain.argmax(1)[:, None]
    new, old, seen, earlier, gain = (
        np.take_along_axis(part, best, 1)[:, 0] for part in (new, old, seen, earlier, gain)
    )
    at = length - since[best[:, 0]]
    noise = (squares.sums(rows[:, 0], 0, length)[0] - seen * new**2 - earlier * old**2) / np.maximum(
        seen + earlier - 2, 1
    )
    ratio = divide(new**2 + noise, old**2 + noise)
    plain = (gain > 40 * noise) & ((new - old) ** 2 > 4 * noise) & (seen >= 0.7 * shortest) & (earlier >= 2 * shortest)
    # Down to nothing is a gap in supply more often than a new level, and up from nothing is a launch.
    found = np.flatnonzero(plain & (np.abs(np.log(ratio + 1e-9)) > 0.35) & (ratio > 0.2) & (ratio < 6))
    # It must be new to the series, which rules out its season, and must still hold.
    towards = (roots[found] - old[found, None]) / (new - old)[found, None]
    before = mean(blocks(np.where(np.arange(length) < at[found, None], towards, np.nan), shortest))
    after = mean(blocks(np.where(np.arange(length) >= at[found, None] + grain.week // 2, towards, np.nan), grain.week))
    found = found[(filled(before).max(1, initial=0) < 0.5) & (np.abs(filled(after, 1) - 1).max(1, initial=0) < 0.5)]
    if not len(found):
        return None
    factor = np.ones((len(panel), panel.length + panel.horizon), np.float32)
    factor[found] = np.where(
        np.arange(factor.shape[1]) < (at[found] + panel.length - length)[:, None], 1 / ratio[found, None], 1
    )
    return factor
