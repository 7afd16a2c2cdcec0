"""Seasonal-trend decomposition by loess (Cleveland and others, 1990), for all series at once.

Each smoother is linear, so it is a matrix that is built once and applied to every series.
"""

from functools import lru_cache

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled, forward_fill, group_sums, mean
from forestock.demand.panel import Panel


@lru_cache(64)
def _loess(length: int, span: int, ends: int = 0) -> Floats:
    """Local lines under tricube weights: inputs by outputs, which reach `ends` beyond each end."""
    x, at = np.arange(length), np.arange(-ends, length + ends)[:, None]
    distance = np.abs(x - at)
    reach = np.sort(distance, 1)[:, min(span, length) - 1, None] + max(span - length, 0) // 2
    weights = (1 - (distance / np.maximum(reach, 1e-9)).clip(0, 1) ** 3) ** 3 + 1e-12
    weights /= weights.sum(1, keepdims=True)
    centre = (weights * x).sum(1, keepdims=True)
    spread = (weights * (x - centre) ** 2).sum(1, keepdims=True)
    return np.asarray(
        (weights * (1 + (x - centre) * divide(at - centre, np.where(spread > 1e-6 * length**2, spread, 0), 0))).T
    )


def _odd(number: float) -> int:
    return int(np.ceil(number)) // 2 * 2 + 1


def _moving(values: Floats, span: int) -> Floats:
    sums = np.pad(values, ((0, 0), (1, 0))).cumsum(1)
    return np.asarray((sums[:, span:] - sums[:, :-span]) / span)


def decompose(values: Floats, period: int, seasonal: int = 7, rounds: int = 3) -> tuple[Floats, Floats]:
    """The trend and season of rows that are whole periods long. Gaps are filled with the fit of the round before."""
    rows, length = values.shape
    gaps = np.isnan(values)
    y = filled(filled(forward_fill(values), forward_fill(values[:, ::-1])[:, ::-1])).astype(float)
    trend = season = np.zeros_like(y)
    for _ in range(rounds + 3 * bool(gaps.any())):
        cycles = (
            (y - trend).reshape(rows, -1, period).swapaxes(1, 2) @ _loess(length // period, seasonal, 1)
        ).swapaxes(1, 2)
        cycles = cycles.reshape(rows, -1)
        low = _moving(_moving(_moving(cycles, period), period), 3) @ _loess(length, _odd(period + 1))
        season = cycles[:, period:-period] - low
        trend = (y - season) @ _loess(length, _odd(1.5 * period / (1 - 1.5 / seasonal)))
        y = np.where(gaps, trend + season, y)
    return trend, season


def yearly_season(panel: Panel, sales: Floats, groupings: list[Ints], hindsight: bool = False) -> Floats | None:
    """Seasonal factors over history and horizon. Without hindsight, a year's come from the years before it.

    A series with less than two years borrows the season of its finest group that has one.
    """
    week, year = panel.grain.week, panel.grain.year // panel.grain.week
    weekly = mean(blocks(sales, week))
    years = blocks(np.log(weekly + 0.1 * filled(mean(weekly, keepdims=True)) + 1e-9), year)
    total = years.shape[1]
    season = np.zeros((len(panel), total + 1 + panel.horizon // panel.grain.year, year))
    for until in range(total, total - 1 if hindsight else max(total - 6, 1), -1):
        past = years[:, max(until - 8, 0) : until]
        mature = (past == past).sum((1, 2)) >= 1.75 * year
        if not mature.any():
            continue
        flat = past[mature].reshape(mature.sum(), -1)
        trend, found = decompose(flat, year, seasonal=51)
        found = found.reshape(len(flat), -1, year).mean(1)
        # Neighbouring weeks are alike, and a pattern that is mostly noise is mostly dropped.
        noise = mean((flat - trend - np.tile(found, past.shape[1])) ** 2, keepdims=True)
        seen = (flat == flat).sum(1, keepdims=True) / year
        noise = noise / np.maximum(seen - 1, 0.5)
        if year > 12:
            found, noise = (2 * found + np.roll(found, 1, 1) + np.roll(found, -1, 1)) / 4, noise * 0.4
        own = np.zeros((len(panel), year))
        own[mature] = found
        borrowed = np.zeros_like(own)
        for group in groupings:
            members = np.bincount(group, mature)[:, None]
            borrowed = np.where(members[group] > 0, divide(group_sums(own, group), members + 0.1, 0)[group], borrowed)
        borrowed *= (1 - divide(noise.mean() / mature.sum(), borrowed.var(1, keepdims=True), 1)).clip(0, 1)
        trust = np.zeros((len(panel), 1))
        trust[mature] = (1 - divide(noise, (own - borrowed)[mature].var(1, keepdims=True), 1)).clip(0, 1)
        season[:, 0 if hindsight else until : None if until == total else until + 1] = (
            trust * own + (1 - trust) * borrowed
        )[:, None]
    if not season.any():
        return None
    factors = np.exp(season.reshape(len(panel), -1).clip(-1.2, 1.2), dtype=np.float32).repeat(week, 1)
    start = total * year * week - panel.length
    return np.asarray(factors[:, start : start + panel.length + panel.horizon])
