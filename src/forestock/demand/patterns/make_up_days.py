"""The lift of a make-up day: a weekend day that is worked, in exchange for a day off beside a holiday."""

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.demand.patterns.seasons import cycle_index
from forestock.demand.windows import Running
from forestock.tables.calendar import Grain, weekday

WORKING_DAYS = 5  # in a week, from Monday
# How much each source says of the share of a full working day that a make-up day brings, as precisions.
PRIOR = 4  # the assumption that it brings all
PANEL = 8  # the panel, for one of its series
ONE_DAY = 25  # one day at most, however much it sold: its weather and its festival are shared by all series


def without_make_up_days(panel: Panel, sales: Floats) -> Floats:
    """The sales, with those of make-up days unknown."""
    periods = _make_up_periods(panel)
    if not len(periods):
        return sales
    return np.where(np.isin(np.arange(panel.length), periods), np.float32(np.nan), sales)


def _make_up_periods(panel: Panel) -> Ints:
    """Weeks and months have none, since they do not show what a weekday sells. They count such days as a feature."""
    return np.flatnonzero((panel.holidays.make_up_days > 0) & (panel.grain.hours <= 24))


def find_make_up_lift(panel: Panel, sales: Floats) -> Floats | None:
    """The lift as series by the periods of history and horizon, or None if they have no make-up day.

    Such a day sells as a weekday does, unless past ones show otherwise.
    """
    periods = _make_up_periods(panel)
    if not len(periods):
        return None

    week = panel.grain.week
    ordinary = without_make_up_days(panel, sales)
    noise = _noise(ordinary, week)
    pattern = _weekly_pattern(panel, ordinary, noise)
    full_gain = (_on_working_days(panel, pattern) / pattern - 1)[:, periods % week]

    past = periods[periods < panel.length]
    levels = Running(ordinary, pattern[:, np.arange(panel.length) % week])
    level = levels.mean(np.arange(len(panel))[:, None], past - 3 * week, past + 3 * week)
    expected = level * pattern[:, past % week]
    share = _share_of_gain(sales[:, past], expected, expected * full_gain[:, : len(past)], noise, panel.grain)

    lift = np.ones((len(panel), panel.length + panel.horizon), np.float32)
    lift[:, periods] += share[:, None] * full_gain
    return lift


def _noise(sales: Floats, week: int) -> Floats:
    """For each series, the variance over the mean, from the changes since the week before."""
    usual = filled(mean(sales))
    noise = divide(mean((sales[:, week:] - sales[:, :-week]) ** 2) / 2, usual)
    return np.maximum(filled(noise, 0.2 * usual), 1e-4 * usual + 1e-9).astype(np.float32)


def _weekly_pattern(panel: Panel, sales: Floats, noise: Floats) -> Floats:
    """Series by the calendar's first week: the index that each place in the week has at the end of the history."""
    week = panel.grain.week
    last_week = np.arange(max(panel.length - week, 0), panel.length)
    pattern = np.ones((len(panel), week), np.float32)
    pattern[:, last_week % week] = cycle_index(sales, panel.first, noise, week)[:, last_week]
    return pattern


def _on_working_days(panel: Panel, pattern: Floats) -> Floats:
    """The same pattern, with each day made the mean of Monday to Friday, hour by hour."""
    by_day = pattern.reshape(len(pattern), 7, -1)
    is_working = weekday(panel.calendar.starts(np.arange(pattern.shape[1]))).reshape(7, -1) < WORKING_DAYS
    return np.tile((by_day * is_working).sum(1) / WORKING_DAYS, 7)


def _share_of_gain(sold: Floats, expected: Floats, gain: Floats, noise: Floats, grain: Grain) -> Floats:
    """For each series, how much of the full gain came about, by least squares. Matrices are series by past periods."""
    variance = noise[:, None] * (expected + gain.clip(0))
    is_known = np.isfinite(sold + variance) & (variance > 0)
    evidence = np.where(is_known, divide(gain**2, variance, 0), 0)
    shown = np.where(is_known, divide(gain * (sold - expected), variance, 0), 0)

    most = ONE_DAY * grain.hours / 24
    weight = most / (most + evidence.sum(0))
    of_panel = (shown.sum(0) @ weight + PRIOR) / (evidence.sum(0) @ weight + PRIOR)
    return np.asarray((shown.sum(1) + PANEL * of_panel) / (evidence.sum(1) + PANEL)).clip(0, 1)
