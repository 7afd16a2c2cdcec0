"""Periods in which nothing can sell: they do not lower the level, and their forecast is zero."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, group_sums
from forestock.demand.cleaning.activity import (
    LocationActivity,
    LocationEvidence,
    evidence_from_activity,
    evidence_from_series,
    location_key,
)
from forestock.demand.panel import Driver, Panel
from forestock.messages import Note, Text, count, total

RECENT_WEEKS = 13  # that must agree before a weekday counts as closed
FEWEST_WEEKS = 3  # of history from which that can be told
SURE = 9  # expected selling periods: none at all then happens by chance once in 8,000 times
OPENING_ROLES = ("open", "closed")


def with_closures(panel: Panel, infer: bool, notes: list[Note], activity: LocationActivity | None = None) -> Panel:
    """Sets `closed`, makes those periods' sales unknown, and drops the drivers that declared them.

    With `infer`, closures are also found from the sales: those of `activity`, if given, for whole locations.
    """
    closed = _declared_closed(panel)
    closed[:, : panel.length] &= ~(panel.sales > 0)
    if infer and panel.grain.week > 1:
        inferred = _infer_closures(panel, activity) & ~_declared_open(panel)
        if inferred.any():
            notes.append(_note_closures(panel, inferred))
        closed |= inferred
    drivers = {name: driver for name, driver in panel.drivers.items() if driver.role not in OPENING_ROLES}
    if not closed.any():
        return replace(panel, drivers=drivers)
    sales = np.where(closed[:, : panel.length], np.nan, panel.sales)
    return replace(panel, drivers=drivers, closed=closed, sales=sales)


def _note_closures(panel: Panel, inferred: Bools) -> Note:
    text = Text(
        "{past} found in the history and {ahead:,} expected ahead, summed over {series}: {names}.",
        past=count(np.count_nonzero(inferred[:, : panel.length]), f"closed {panel.calendar.every}"),
        ahead=total(np.count_nonzero(inferred[:, panel.length :])),
        series=count(inferred.any(1).sum(), "series"),
        names=panel.some(inferred),
    )
    return Note("closed", text, "--skip closed", lambda: panel.rows(*np.nonzero(inferred)))


def _opening_drivers(panel: Panel) -> list[Driver]:
    return [driver for driver in panel.drivers.values() if driver.role in OPENING_ROLES and not driver.labels]


def _declared_closed(panel: Panel) -> Bools:
    """Series by periods, with the horizon: closed by a driver, not yet launched, or delisted."""
    periods = np.arange(panel.length + panel.horizon)
    closed = np.zeros((len(panel), len(periods)), bool)
    for driver in _opening_drivers(panel):
        means_closed = 1 if driver.role == "closed" else 0
        closed |= (driver.values == means_closed)[driver.row]

    launch = panel.launch_periods()
    if (launch > 0).any():
        sold = panel.sales > 0
        first_sale = np.where(sold.any(1), sold.argmax(1), len(periods))
        closed |= periods < np.minimum(launch, first_sale)[:, None]

    last_period = panel.delist_periods()
    if (last_period < periods[-1]).any():
        closed |= periods > last_period[:, None]
    return closed


def _declared_open(panel: Panel) -> Bools:
    """Series by periods, with the horizon; or a single False if no driver says."""
    is_open = np.asarray(False)
    for driver in _opening_drivers(panel):
        means_open = 1 if driver.role == "open" else 0
        is_open = is_open | (driver.values == means_open)[driver.row]
    return is_open


def _infer_closures(panel: Panel, activity: LocationActivity | None) -> Bools:
    """Weekdays or hours that never sell, days on which a location sold nothing, and holidays that always were such.

    The result is series by periods, with the horizon.
    """
    sold = panel.sales > 0
    started = np.arange(panel.length) >= panel.first[:, None]
    location = panel.groups(*location_key(panel))
    if activity is None:
        evidence = evidence_from_series(panel, location, sold, started)
    else:
        evidence = evidence_from_activity(panel, location, activity)

    closed_weekly = _weekly_closures(evidence.sellers, evidence.started, panel)  # of each location
    closed = closed_weekly[location]
    each_series_is_a_location = activity is None and location.max() + 1 == len(panel)
    if not each_series_is_a_location:
        closed |= _weekly_closures(sold, started, panel)
    if activity is None:  # a location's first series then speaks for it
        closed_weekly = closed[np.unique(location, return_index=True)[1]]

    if panel.calendar.every == "day":
        shut = _shut_days(evidence, closed_weekly[:, : panel.length])
        if panel.sold_out is not None:  # empty shelves explain a day without a sale
            shut &= group_sums(panel.sold_out, location) == 0
        closed[:, : panel.length] |= shut[location] & (panel.sales == 0)
        closed[:, panel.length :] |= _shut_holidays_ahead(panel, shut)[location]
    closed[:, : panel.length] &= started & ~sold
    return closed


def _shut_days(evidence: LocationEvidence, closed_weekly: Bools) -> Bools:
    """Locations by days: those without a sale, where that cannot be chance."""
    sellers = evidence.sellers
    is_selling = sellers > 0
    selling_days = is_selling.sum(1)
    # A week with few selling days is a pause, or a time before the location opened.
    is_busy_week = (blocks(sellers, 7) > 0).sum(2) >= 4
    in_busy_week = np.repeat(is_busy_week, 7, 1)[:, -sellers.shape[1] :]

    expected_days = (in_busy_week & ~closed_weekly).sum(1)
    is_steady = (is_selling & in_busy_week).sum(1) >= 0.9 * expected_days
    has_many_sellers = sellers.sum(1) >= SURE * selling_days
    has_volume = evidence.volume.sum(1) >= 3 * SURE * selling_days
    shut = ~is_selling & in_busy_week & (is_steady & (has_many_sellers | has_volume))[:, None]

    # A few products may all miss a day about as often as their own days without a sale would have it.
    by_chance = shut.sum(1) < 3 * evidence.chance_of_no_sale * selling_days
    return np.asarray(shut & ~by_chance[:, None])


def _shut_holidays_ahead(panel: Panel, shut: Bools) -> Bools:
    """Locations by the horizon: the days off on which a location was shut the last two times, or the only time."""
    holidays, now = panel.holidays, panel.length
    closed = np.zeros((len(shut), panel.horizon), bool)
    for day in now + np.flatnonzero((holidays.days_off[now:] > 0) & holidays.near[now:]):
        is_same_day = (holidays.festival == holidays.festival[day]) & (holidays.offset == holidays.offset[day])
        earlier = np.flatnonzero(is_same_day[:now])[-2:]
        if len(earlier):
            closed[:, day - now] = shut[:, earlier].all(1)
    return closed


def _weekly_closures(sellers: Bools | Floats, started: Bools, panel: Panel) -> Bools:
    """The weekdays, or hours of the week, at which a row sold nothing lately, although it sells at nearly every other.

    The rows are locations or series. The result has the same rows, and runs on over the horizon.
    """
    week = panel.grain.week
    lately = slice(-RECENT_WEEKS * week, None)
    is_ordinary = panel.holidays.make_up_days[: panel.length] == 0
    recent: Floats = np.where(started[:, lately] & is_ordinary[lately], sellers[:, lately], np.nan).astype(np.float32)
    recent = blocks(recent, week)  # rows by weeks by slots of the week
    weeks_seen = (~np.isnan(recent)).sum(1)
    sellers_in_slot = np.nansum(recent, 1)

    # How a row sells in the slots in which it ever does.
    open_periods = (weeks_seen * (sellers_in_slot > 0)).sum(1)
    selling_periods = (recent > 0).sum((1, 2))
    is_regular = selling_periods >= 0.6 * open_periods
    counted_rate = sellers_in_slot.sum(1) / np.maximum(open_periods, 1)
    # A row that sells in nearly every open period has a high Poisson rate, and needs fewer weeks to be sure of.
    implied_rate = -np.log1p(-0.95 * selling_periods / np.maximum(open_periods, 1))
    expected_sellers = weeks_seen * np.maximum(counted_rate, implied_rate)[:, None]

    is_sure = (weeks_seen >= FEWEST_WEEKS) & (expected_sellers >= SURE * 0.95)
    never = (sellers_in_slot == 0) & is_sure & is_regular[:, None]
    never &= (~never).sum(1, keepdims=True) > week / 7  # one selling day a week is a rhythm, not six closures
    slot = (np.arange(panel.length + panel.horizon) - panel.length) % week
    return _open_on_make_up_days(never, slot, sellers, started, panel)


def _open_on_make_up_days(never: Bools, slot: Ints, sellers: Bools | Floats, started: Bools, panel: Panel) -> Bools:
    """The closures of each period's slot, but for working weekends ahead, unless a row stayed shut on the past ones."""
    closed = never[:, slot]
    make_up = np.flatnonzero(panel.holidays.make_up_days)
    past, ahead = make_up[make_up < panel.length], make_up[make_up >= panel.length]
    at_night = np.tile(never.reshape(len(never), 7, -1).all(1), 7)  # the hours that are closed every day
    could_open = closed[:, past] & ~at_night[:, slot[past]] & started[:, past]
    stayed_shut = could_open.any(1) & ~(could_open & (sellers[:, past] > 0)).any(1)
    closed[:, ahead] &= at_night[:, slot[ahead]] | stayed_shut[:, None]
    return closed
