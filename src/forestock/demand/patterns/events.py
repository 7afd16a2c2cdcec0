"""The lift of festivals and big events, day by day, with their run-up and recovery, learned across products."""

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, group_sums
from forestock.demand.panel import Panel
from forestock.demand.patterns.seasons import fixed_pattern
from forestock.demand.windows import Running


def find_event_lift(panel: Panel, sales: Floats, groupings: list[Ints]) -> Floats | None:
    """The lift of each series in each period. A past occurrence gets what the others show: an honest estimate.

    `groupings` run from the whole panel to the finest groups; each is the prior of the next, and of each series.
    """
    holidays, length = panel.holidays, panel.length
    periods = np.flatnonzero(holidays.near)
    past, ordinary = periods[periods < length], np.flatnonzero(~holidays.near[:length])
    if not len(past) or len(ordinary) < 8:
        return None
    ordinary = ordinary[:: len(ordinary) // 150 + 1]
    columns = np.r_[past, ordinary]
    expected = _without_events(panel, sales, columns)
    known = np.isfinite(sales[:, columns] + expected)
    weight = divide(1, np.sqrt(filled(expected).mean(1, keepdims=True)), 0)  # so that no giant speaks for all
    sold, expected = (np.where(known, values * weight, 0) for values in (sales[:, columns], expected))
    _, key = np.unique(holidays.festival[periods] * 100_000 + holidays.offset[periods], return_inverse=True)
    # Which past periods inform which: the same day of the same event, in another year.
    alike = ((key[: len(past), None] == key) & (past[:, None] != periods)).astype(np.float32)

    lift, own = np.ones((len(panel), len(periods)), np.float32), slice(len(past), None)
    for group in [*groupings, None]:
        group = np.arange(len(panel)) if group is None else group
        got, base = group_sums(sold, group), group_sums(expected, group)
        noise = divide(((got - base)[:, own] ** 2).sum(1), base[:, own].sum(1), np.inf)[:, None] + 1e-6
        got = got[:, : len(past)] @ alike
        prior = group_sums(lift, group) / np.bincount(group)[:, None].astype(np.float32)
        base = base[:, : len(past)] @ alike * prior
        change = divide(got - base, base, 0)
        doubt = divide(noise * np.maximum(prior, 1), base, np.inf).clip(0, 1e6)
        # How much the groups differ on that day. Among few, only a plain effect counts.
        variety = divide((change**2 / doubt - 2).clip(-3, 10).sum(0), (1 / doubt).sum(0), 0).clip(0)
        variety = variety * 0.5 if len(got) > 8 else (change**2 - 8 * doubt).clip(0)
        change = change.clip(-0.95, 20 if len(got) == 1 else 2)
        lift *= (1 + change * variety / (variety + doubt))[group].astype(np.float32)
    whole = np.ones((len(panel), length + panel.horizon), np.float32)
    whole[:, periods] = lift.clip(0.03, 30)
    return whole


def _without_events(panel: Panel, sales: Floats, columns: Ints) -> Floats:
    """What some periods would have sold, going by the ordinary ones around them."""
    reach = 4 * panel.grain.week
    ordinary = np.where(panel.holidays.near[: panel.length], np.float32(np.nan), sales)
    pattern = fixed_pattern(ordinary, panel.grain.week)
    level = Running(ordinary, pattern).mean(np.arange(len(panel))[:, None], columns - reach, columns + reach)
    return level * pattern[:, columns]
