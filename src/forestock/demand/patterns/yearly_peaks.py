"""Weeks in which a whole shop peaks every year, although no calendar names them, such as its Black Friday.

Such a peak comes a week early in some years. Week by week the years then disagree, and it would pass for chance.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from forestock.arrays import Floats, Ints, divide, filled, mean, quantile
from forestock.demand.panel import Panel
from forestock.demand.patterns.events import learn_lift

USUAL_WEEKS = 6  # on either side of a week, whose median it is measured against
LEAST_HEIGHT = np.log(1.25)
BEYOND_CHANCE = 4  # standard deviations
MEDIAN_SIZE = 0.6745  # of a normal variable, in standard deviations
LEEWAY = np.array([0, -1, 1])  # weeks by which a peak may move from one year to the next
SHOULDERS = (-1, 1)  # the weeks beside a peak, which have a lift of their own


def find_peak_lift(panel: Panel, sales: Floats, groupings: list[Ints]) -> Floats | None:
    """The lift as series by the periods of history and horizon, or None if no peak has come two years running."""
    if panel.calendar.every != "week" or panel.length <= panel.grain.year:
        return None
    peaks = _recurring_peaks(_heights(sales), panel)
    if not peaks:
        return None
    event = np.full(panel.length + panel.horizon, -1)
    offset = np.zeros_like(event)
    for distance in (*SHOULDERS, 0):  # a peak's own week outranks another's shoulder
        for number, weeks in enumerate(peaks):
            near = weeks + distance
            near = near[(near >= 0) & (near < len(event))]
            event[near], offset[near] = number, distance
    return learn_lift(panel, sales, groupings, event, offset)


def _heights(sales: Floats) -> Floats:
    """The logarithm of each week's sales over those around it. A series counts by the square root of its size."""
    size = np.sqrt(filled(mean(sales)))
    total = divide(divide(1, size, 0) @ filled(sales), size @ ~np.isnan(sales))
    around = sliding_window_view(np.pad(total, USUAL_WEEKS, constant_values=np.nan), 2 * USUAL_WEEKS + 1)
    return np.asarray(np.log(divide(total, quantile(around, 0.5), 1).clip(0.01)))


def _recurring_peaks(heights: Floats, panel: Panel) -> list[Ints]:
    """For each peak of the last year that the year before had too, its weeks: past ones, and those ahead."""
    year = panel.grain.year
    deviation = np.median(np.abs(heights)) / MEDIAN_SIZE
    is_high = heights > max(LEAST_HEIGHT, BEYOND_CHANCE * deviation)
    # A rise that fills four weeks of five is a season, and no peak.
    five_weeks = np.ones(5)
    is_middle = np.convolve(is_high, five_weeks, "same") > 3
    is_season = np.convolve(is_middle, five_weeks, "same") > 0
    is_high &= ~is_season & (np.arange(panel.length) >= 2)  # the first weeks cannot show which it is
    is_top = heights >= sliding_window_view(np.pad(heights, 1), 3).max(1)
    peaks = []
    for latest in np.flatnonzero(is_high & is_top & (np.arange(panel.length) >= panel.length - year)):
        weeks = [int(latest)]
        while earlier := [week for week in (weeks[-1] - year + LEEWAY).tolist() if week >= 0 and is_high[week]]:
            weeks.append(max(earlier, key=lambda week: heights[week]))
        if len(weeks) > 1:
            peaks.append(np.array([*weeks, *range(latest + year, panel.length + panel.horizon + 1, year)]))
    return peaks
