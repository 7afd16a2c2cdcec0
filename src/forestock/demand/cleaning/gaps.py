"""Long gaps that end: a series' off-season, and a location's pause for a refurbishment or the like."""

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, divide, filled, last_of, last_true
from forestock.demand.cleaning.activity import LocationActivity, location_key, location_sellers
from forestock.demand.panel import Panel

LONG_GAP = {"hour": 56 * 24, "day": 56, "week": 8, "month": 3}  # a shorter one is neither an end nor an off-season
LONGEST_PAUSE = 0.57  # years: a refurbishment or a gap in supply can last half of one
STEADY = 0.6  # the share of periods with a sale, from which a long run of zeros is no chance
UNBROKEN = 0.97  # the share of periods in full swing, in a season that starts and ends at once
FEWEST_UNITS = 5  # in a period of such a season, on average; full swing is from that fraction of the average
BY_CHANCE = 1e-6  # for a run of periods without a sale
FEWEST_SELLERS = 3  # series, whose silence is that of their shop
HOURS_IN_YEAR = 8766


def year_of(panel: Panel) -> int:
    """The periods in a calendar year."""
    return round(HOURS_IN_YEAR / panel.grain.hours)


def gap_lengths(is_present: Bools) -> Ints:
    """For each period, the length of the gap that it lies in, or 0. Gaps at either end of a row count as 0."""
    length = is_present.shape[1]
    before = last_true(is_present)
    after = length - 1 - last_true(is_present[:, ::-1])[:, ::-1]
    return np.asarray(np.where(~is_present & (before >= 0) & (after < length), after - before - 1, 0))


def is_shop(panel: Panel, sellers: Floats) -> Bools:
    """Whether each location's silence is more than that of a product or two. `sellers` is locations by periods."""
    return np.asarray(bool(location_key(panel)) | (sellers.sum(1) >= FEWEST_SELLERS * (sellers > 0).sum(1)))


def find_pauses(panel: Panel, activity: LocationActivity | None) -> Bools | None:
    """Series by periods: weeks on end in which a steady location sold nothing, unless that happens every year."""
    shortest = max(LONG_GAP[panel.calendar.every] // 2, 2)
    _, probes = location_sellers(panel, slice(None, None, shortest - 1), activity)
    if not (np.diff(probes.clip(0, 1)) < 0).any():  # a quick test: no location has fallen silent
        return None
    location, sellers = location_sellers(panel, slice(None), activity)
    is_selling = sellers > 0
    lengths = gap_lengths(is_selling)
    is_paused = lengths >= shortest
    selling = is_selling.sum(1)
    is_steady = selling >= STEADY * (selling + (lengths > 0).sum(1))
    missed = ((lengths > 0) & ~is_paused).sum(1)
    is_paused &= ((missed + 1) / (missed + selling + 1))[:, None] ** lengths < BY_CHANCE
    year = year_of(panel)
    is_yearly = (is_paused[:, year:] & is_paused[:, :-year]).any(1)
    is_paused &= (lengths < LONGEST_PAUSE * year) & (is_steady & is_shop(panel, sellers) & ~is_yearly)[:, None]
    return np.asarray(is_paused[location] & (panel.sales == 0)) if is_paused.any() else None


def may_have_off_season(panel: Panel) -> Bools:
    """A quick test on a few periods, which rules out nearly all series."""
    if panel.length <= year_of(panel):
        return np.zeros(len(panel), bool)
    stride = max(LONG_GAP[panel.calendar.every] // 2 - 1, 1)  # a long gap holds two probes, of different weekdays
    probes = panel.sales[:, 1::stride]
    sold = probes > 0
    next_to_a_zero = sold & (panel.sales[:, :-1:stride] == 0)
    is_dense = next_to_a_zero.sum(1) <= (1 - STEADY) * sold.sum(1)
    is_absent = np.where(is_dense[:, None], ~sold, np.isnan(probes))
    return np.asarray((gap_lengths(~is_absent) >= 2).any(1) | (panel.predecessors() >= 0))


def find_off_seasons(panel: Panel, series: Ints) -> Bools:
    """These series by periods, with the horizon: the times of year at which a seasonal one has never been on sale."""
    year = year_of(panel)
    width = panel.length + panel.horizon
    if panel.length <= year:
        return np.zeros((len(series), width), bool)
    is_away, by_zeros = _long_absences(panel, series)

    # Each period from the first absence on is compared with that of a year before.
    periods = np.arange(panel.length)
    has_left = is_away & np.logical_or.accumulate(~is_away, 1)
    last_present = last_of(~is_away)[:, None]
    came_back = (has_left & (periods < last_present)).any(1)
    counts = (np.logical_or.accumulate(has_left, 1) & (periods <= last_present + year))[:, year:]
    now, then = is_away[:, year:], is_away[:, :-year]
    away_again = (now & then & counts).sum(1)
    differing = ((now != then) & counts).sum(1)
    back_again = (~now & ~then & counts).sum(1)
    # Lumpy sales also have long runs of zeros, so a season between zeros must keep its dates closely.
    is_punctual = back_again >= np.where(by_zeros, np.maximum(2 * differing, 2), 1)
    is_seasonal = came_back & is_punctual & (away_again > differing)

    always_away = filled(blocks(is_away.astype(np.float32), year), 1).all(1)  # at each time of the year
    return np.asarray(always_away[:, (np.arange(width) - panel.length) % year] & is_seasonal[:, None])


def _long_absences(panel: Panel, series: Ints) -> tuple[Bools, Bools]:
    """These series by periods: long gaps in their rows or in unbroken sales, and the times before and after all.

    Also returns whether each series' gaps have zeros in them.
    """
    has_row = np.zeros((len(series), panel.length), bool)
    units = np.zeros(has_row.shape, np.float32)
    for ancestor in panel.lineage(series):  # a successor keeps the seasons of its line
        sales = np.where(ancestor[:, None] >= 0, panel.sales[ancestor], np.nan)
        has_row |= ~np.isnan(sales)
        units += filled(sales)
    sold = units > 0

    def absences(is_present: Bools) -> Bools:
        lengths = gap_lengths(is_present)
        return np.asarray(~is_present & ((lengths == 0) | (lengths >= LONG_GAP[panel.calendar.every])))

    without_sales = absences(sold)
    level = divide(units.sum(1), sold.sum(1), 0)
    in_full_swing = (units >= level[:, None] / FEWEST_UNITS).sum(1)
    is_unbroken = (level >= FEWEST_UNITS) & (in_full_swing >= UNBROKEN * (has_row & ~without_sales).sum(1))
    is_away = np.where(is_unbroken[:, None], without_sales, absences(has_row))
    return is_away, np.asarray((is_away & has_row).any(1))
