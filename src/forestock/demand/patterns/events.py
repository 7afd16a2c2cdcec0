"""The lift of festivals and big events, day by day, with their run-up and recovery, learned across products."""

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled, group_sums
from forestock.demand.panel import Panel
from forestock.demand.patterns.make_up_days import without_make_up_days
from forestock.demand.patterns.seasons import fixed_pattern
from forestock.demand.windows import Running


def find_event_lift(panel: Panel, sales: Floats, groupings: list[Ints]) -> Floats | None:
    """That of the country's festivals and the user's events."""
    return learn_lift(panel, sales, groupings, panel.holidays.festival, panel.holidays.offset)


def learn_lift(panel: Panel, sales: Floats, groupings: list[Ints], event: Ints, offset: Ints) -> Floats | None:
    """The lift as series by the periods of history and horizon, or None if there is no past event to learn from.

    Each of those periods has the number of the `event` that it is near, or -1, and its `offset` from it.
    A past occurrence gets what the others show, which is an honest estimate. `groupings` run from the whole panel to
    the finest groups; each is the prior of the next, and the last of each series.
    """
    events = np.flatnonzero(event >= 0)
    past_events = events[events < panel.length]
    is_ordinary = event[: panel.length] < 0
    ordinary = np.flatnonzero(is_ordinary)
    if not len(past_events) or len(ordinary) < 8:
        return None

    sales = without_make_up_days(panel, sales)  # their lift is no doing of the festival beside them

    # The past events, and then some ordinary periods, which show how much sales vary by chance.
    periods = np.r_[past_events, ordinary[:: len(ordinary) // 150 + 1]]
    at_events = slice(len(past_events))
    at_ordinary = slice(len(past_events), None)
    expected = _without_events(panel, sales, periods, is_ordinary)
    known = np.isfinite(sales[:, periods] + expected)
    weight = divide(1, np.sqrt(filled(expected).mean(1, keepdims=True)), 0)  # so that no giant speaks for all
    sold = np.where(known, sales[:, periods] * weight, 0)
    expected = np.where(known, expected * weight, 0)

    # Which past periods inform which: the same day of the same event, in another year.
    _, event_day = np.unique(event[events] * 100_000 + offset[events], return_inverse=True)
    informs = ((event_day[at_events, None] == event_day) & (past_events[:, None] != events)).astype(np.float32)

    lift = np.ones((len(panel), len(events)), np.float32)
    for group in [*groupings, np.arange(len(panel))]:
        group_sold = group_sums(sold, group)
        group_expected = group_sums(expected, group)
        squared_errors = ((group_sold - group_expected)[:, at_ordinary] ** 2).sum(1)
        noise = divide(squared_errors, group_expected[:, at_ordinary].sum(1), np.inf)[:, None] + 1e-6
        prior = group_sums(lift, group) / np.bincount(group)[:, None].astype(np.float32)
        under_prior = group_expected[:, at_events] @ informs * prior
        change = divide(group_sold[:, at_events] @ informs - under_prior, under_prior, 0)
        doubt = divide(noise * np.maximum(prior, 1), under_prior, np.inf).clip(0, 1e6)
        lift *= (1 + _believed(change, doubt))[group].astype(np.float32)

    everywhere = np.ones((len(panel), panel.length + panel.horizon), np.float32)
    everywhere[:, events] = lift.clip(0.03, 30)
    return everywhere


def _believed(change: Floats, doubt: Floats) -> Floats:
    """The part of each relative change that is more than chance. Both are groups by days; `doubt` is a variance."""
    groups = len(change)
    if groups > 8:  # how much the groups really differ on that day
        variance = divide((change**2 / doubt - 2).clip(-3, 10).sum(0), (1 / doubt).sum(0), 0).clip(0) * 0.5
    else:  # among few, only a plain effect counts
        variance = (change**2 - 8 * doubt).clip(0)
    return np.asarray(change.clip(-0.95, 20 if groups == 1 else 2) * variance / (variance + doubt))


def _without_events(panel: Panel, sales: Floats, periods: Ints, is_ordinary: Bools) -> Floats:
    """What each series would have sold in these periods, going by the ordinary ones around them."""
    reach = 4 * panel.grain.week
    ordinary = np.where(is_ordinary, sales, np.float32(np.nan))
    pattern = fixed_pattern(ordinary, panel.grain.week)
    level = Running(ordinary, pattern).mean(np.arange(len(panel))[:, None], periods - reach, periods + reach)
    return level * pattern[:, periods]
