"""Seasonal-trend decomposition by loess (Cleveland and others, 1990), for all series at once.

Each smoother is linear, so it is a matrix that is built once and applied to every series.
"""

from functools import lru_cache

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled, forward_fill, group_sums, mean
from forestock.demand.panel import Panel

MOST_YEARS = 8  # that a season is found from
YEARS_REDONE = 6  # without hindsight, so many of the last years each get a season of their own
FEWEST_YEARS = 1.75  # of known weeks, for a series to have its own season


@lru_cache(64)
def _loess(length: int, span: int, ends: int = 0) -> Floats:
    """Local lines under tricube weights: inputs by outputs, which reach `ends` beyond each end."""
    inputs = np.arange(length)
    outputs = np.arange(-ends, length + ends)[:, None]
    distance = np.abs(inputs - outputs)
    reach = np.sort(distance, 1)[:, min(span, length) - 1, None] + max(span - length, 0) // 2
    weights = (1 - (distance / np.maximum(reach, 1e-9)).clip(0, 1) ** 3) ** 3 + 1e-12
    weights /= weights.sum(1, keepdims=True)
    centre = (weights * inputs).sum(1, keepdims=True)
    variance = (weights * (inputs - centre) ** 2).sum(1, keepdims=True)
    variance = np.where(variance > 1e-6 * length**2, variance, 0)  # too little to fit a slope by
    return np.asarray((weights * (1 + (inputs - centre) * divide(outputs - centre, variance, 0))).T)


def _odd(number: float) -> int:
    """The least odd number that is not below it."""
    return int(np.ceil(number)) // 2 * 2 + 1


def _moving_average(values: Floats, span: int) -> Floats:
    sums = np.pad(values, ((0, 0), (1, 0))).cumsum(1)
    return np.asarray((sums[:, span:] - sums[:, :-span]) / span)


def decompose(values: Floats, period: int, seasonal: int = 7, rounds: int = 3) -> tuple[Floats, Floats]:
    """The trend and season of rows that are whole periods long. Gaps are filled with the fit of the round before.

    `seasonal` is how many periods each place in the season is smoothed over.
    """
    rows, length = values.shape
    gaps = np.isnan(values)
    next_known = forward_fill(values[:, ::-1])[:, ::-1]
    complete = filled(filled(forward_fill(values), next_known)).astype(float)
    trend = season = np.zeros_like(complete)
    for _ in range(rounds + 3 if gaps.any() else rounds):
        # Each place in the season is smoothed by itself, one period beyond each end.
        by_place = (complete - trend).reshape(rows, -1, period).swapaxes(1, 2)
        cycles = (by_place @ _loess(length // period, seasonal, 1)).swapaxes(1, 2).reshape(rows, -1)
        low_pass = _moving_average(_moving_average(_moving_average(cycles, period), period), 3)
        season = cycles[:, period:-period] - low_pass @ _loess(length, _odd(period + 1))
        trend = (complete - season) @ _loess(length, _odd(1.5 * period / (1 - 1.5 / seasonal)))
        complete = np.where(gaps, trend + season, complete)
    return trend, season


def yearly_season(panel: Panel, sales: Floats, groupings: list[Ints], hindsight: bool = False) -> Floats | None:
    """Seasonal factors, as series by the periods of history and horizon, or None if there is no season.

    Without hindsight, a year's factors come from the years before it.
    """
    week = panel.grain.week
    weeks_a_year = panel.grain.year // week
    weekly = mean(blocks(sales, week))
    logs = blocks(np.log(weekly + 0.1 * filled(mean(weekly, keepdims=True)) + 1e-9), weeks_a_year)
    years = logs.shape[1]
    season = np.zeros((len(panel), years + 1 + panel.horizon // panel.grain.year, weeks_a_year))
    for year in [years] if hindsight else range(years, max(years - YEARS_REDONE, 1), -1):
        found = _log_season(logs[:, max(year - MOST_YEARS, 0) : year], groupings)
        if found is not None:
            first_year = 0 if hindsight else year
            stop_year = None if year == years else year + 1  # the latest season holds for all the years ahead
            season[:, first_year:stop_year] = found[:, None]
    if not season.any():
        return None
    factors = np.exp(season.reshape(len(panel), -1).clip(-1.2, 1.2), dtype=np.float32).repeat(week, 1)
    start = years * weeks_a_year * week - panel.length
    return np.asarray(factors[:, start : start + panel.length + panel.horizon])


def _log_season(logs: Floats, groupings: list[Ints]) -> Floats | None:
    """From series by years by weeks, to series by weeks. None if no series has history enough.

    A series with less than two years borrows the season of its finest group that has one.
    """
    series, years, weeks = logs.shape
    mature = (~np.isnan(logs)).sum((1, 2)) >= FEWEST_YEARS * weeks
    if not mature.any():
        return None
    flat = logs[mature].reshape(mature.sum(), -1)
    trend, season = decompose(flat, weeks, seasonal=51)
    season = season.reshape(len(flat), -1, weeks).mean(1)
    years_seen = (~np.isnan(flat)).sum(1, keepdims=True) / weeks
    noise = mean((flat - trend - np.tile(season, years)) ** 2, keepdims=True) / np.maximum(years_seen - 1, 0.5)
    if weeks > 12:  # neighbouring weeks are alike, unlike months
        season = (2 * season + np.roll(season, 1, 1) + np.roll(season, -1, 1)) / 4
        noise = noise * 0.4
    own = np.zeros((series, weeks))
    own[mature] = season

    borrowed = np.zeros_like(own)
    for group in groupings:
        members = np.bincount(group, mature)[:, None]
        borrowed = np.where(members[group] > 0, divide(group_sums(own, group), members + 0.1, 0)[group], borrowed)
    # A pattern that is mostly noise is mostly dropped.
    borrowed *= (1 - divide(noise.mean() / mature.sum(), borrowed.var(1, keepdims=True), 1)).clip(0, 1)
    trust = np.zeros((series, 1))
    trust[mature] = (1 - divide(noise, (own - borrowed)[mature].var(1, keepdims=True), 1)).clip(0, 1)
    return trust * own + (1 - trust) * borrowed
