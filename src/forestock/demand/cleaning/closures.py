"""Periods in which nothing can sell: they do not lower the level, and their forecast is zero."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, blocks, divide, group_sums
from forestock.demand.panel import Panel
from forestock.messages import Note, count
from forestock.tables import roles

WEEKS = 13  # of history that must agree before a weekday counts as closed
SURE = 9  # expected selling periods: none at all then happens by chance once in 8,000 times


def with_closures(panel: Panel, infer: bool, notes: list[Note]) -> Panel:
    closed, drivers = (
        _declared(panel),
        {name: one for name, one in panel.drivers.items() if one.role not in ("open", "closed")},
    )
    closed[:, : panel.length] &= ~(panel.sales > 0)
    if infer and panel.grain.week > 1:
        inferred = _inferred(panel) & ~_declared_open(panel)
        if inferred.any():
            before, ahead = (int(part.any(0).sum()) for part in np.hsplit(inferred, [panel.length]))
            past = count(before, f"closed {panel.calendar.every}")
            text = f"{past} found in the history and {ahead:,} expected ahead: {panel.some(inferred)}."
            notes.append(Note("closed", text, "--skip closed", lambda: panel.rows(*np.nonzero(inferred))))
        closed |= inferred
    if not closed.any():
        return replace(panel, drivers=drivers)
    return replace(
        panel, drivers=drivers, closed=closed, sales=np.where(closed[:, : panel.length], np.nan, panel.sales)
    )


def _declared(panel: Panel) -> Bools:
    periods = np.arange(panel.length + panel.horizon)
    closed = np.zeros((len(panel), len(periods)), bool)
    for driver in panel.drivers.values():
        if driver.role in ("open", "closed") and not driver.labels:
            closed |= (driver.values == (driver.role == "closed"))[driver.row]
    if ((launched := panel.launch_periods()) > 0).any():
        sold = np.where((panel.sales > 0).any(1), (panel.sales > 0).argmax(1), len(periods))
        closed |= periods < np.minimum(launched, sold)[:, None]
    for name in roles.having(panel.series.select(pl.col(pl.Datetime)).columns, "delist"):
        closed |= periods > panel.calendar.index(panel.series[name].fill_null(datetime(2999, 1, 1)).to_numpy())[:, None]
    return closed


def _declared_open(panel: Panel) -> Bools:
    told = [
        (d.values == (d.role == "open"))[d.row]
        for d in panel.drivers.values()
        if d.role in ("open", "closed") and not d.labels
    ]
    return np.asarray(np.logical_or.reduce(told) if told else False)


def _inferred(panel: Panel) -> Bools:
    """Weekdays or hours that never sell, days on which a location sold nothing, and holidays that always were such."""
    sold = panel.sales > 0
    started = np.arange(panel.length) >= panel.first[:, None]
    location = panel.groups(*roles.having(panel.keys, "location")[:1])
    sellers = group_sums(sold, location)
    closed = _weekly(sellers, group_sums(started, location) > 0, panel)[location]
    if location.max() + 1 < len(panel):
        closed |= _weekly(sold, started, panel)

    # Whole days without a sale, where that cannot be chance: many products sell, or the few sell in volume.
    volume = group_sums(np.where(sold, panel.sales, 0), location)
    cut, week = blocks(sellers, panel.grain.week), panel.grain.week
    busy = np.repeat((cut > 0).sum(2) >= 0.55 * week, week, 1)[:, -panel.length :]
    expected = ~closed[np.unique(location, return_index=True)[1], : panel.length] & busy
    steady = ((sellers > 0) & busy).sum(1) >= 0.9 * expected.sum(1)
    large = (sellers.sum(1) >= SURE * (sellers > 0).sum(1)) | (volume.sum(1) >= 3 * SURE * (sellers > 0).sum(1))
    shut = (sellers == 0) & busy & (steady & large)[:, None] & (panel.calendar.every == "day")
    shut &= ~_by_chance(sold, started, location, sellers > 0, shut)[:, None]
    if panel.sold_out is not None:
        shut &= group_sums(panel.sold_out, location) == 0
    closed[:, : panel.length] |= shut[location] & (panel.sales == 0)
    holidays = panel.holidays
    for ahead in panel.length + np.flatnonzero(holidays.days_off[panel.length :] > 0):
        same = (holidays.festival == holidays.festival[ahead]) & (holidays.offset == holidays.offset[ahead])
        earlier = np.flatnonzero(same[: panel.length])[-2:]
        if len(earlier) and holidays.near[ahead]:
            always = shut[:, earlier].all(1)
            closed[:, ahead] |= always[location]
    closed[:, : panel.length] &= started & ~sold
    return closed


def _by_chance(sold: Bools, started: Bools, location: Ints, selling: Bools, shut: Bools) -> Bools:
    """The locations whose few products all miss a day about as often as their own days without a sale would have it."""
    open_days = selling[location] & started
    misses = divide((open_days & ~sold).sum(1), open_days.sum(1), 1)
    all_miss = np.exp(np.bincount(location, np.log(misses.clip(1e-9))))
    return np.asarray(shut.sum(1) < 3 * all_miss * selling.sum(1))


def _weekly(sellers: Bools | Floats, started: Bools, panel: Panel) -> Bools:
    """The places in the week at which a row sold nothing lately, although it sells at nearly every other."""
    week = panel.grain.week
    recent = blocks(np.where(started, sellers, np.nan)[:, -WEEKS * week :].astype(np.float32), week)
    weeks, sold = (recent == recent).sum(1), np.nansum(recent, 1)
    open_rate = sold.sum(1) / np.maximum((weeks * (sold > 0)).sum(1), 1)
    regular = (recent > 0).sum((1, 2)) >= 0.6 * (weeks * (sold > 0)).sum(1)
    # A row that sells in nearly every open period needs fewer weeks to be sure of.
    rate = np.maximum(
        open_rate, -np.log1p(-0.95 * (recent > 0).sum((1, 2)) / np.maximum((weeks * (sold > 0)).sum(1), 1))
    )
    never = (sold == 0) & (weeks >= 3) & (weeks * rate[:, None] >= SURE * 0.95) & regular[:, None]
    never &= (~never).sum(1, keepdims=True) > week / 7  # one selling day a week is a rhythm, not six closures
    return np.asarray(never[:, (np.arange(panel.length + panel.horizon) - panel.length) % week])
