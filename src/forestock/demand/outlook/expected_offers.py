"""Beyond the reach of the plan, offers come as often as they did, on days that nobody knows yet.

The model forecasts a few stretches of past offers, laid over the horizon. That shows what it makes of them, with their
dips and their rivals. Each unplanned period is then a mixture of an ordinary one and of offers of a few depths.
"""

import math
from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, divide, filled, mean
from forestock.demand.contract import Fitted
from forestock.demand.distribution import Forecast
from forestock.demand.offers import offer_drivers, on_offer, regular_prices
from forestock.demand.outlook.mixture import mixed, rounded_share
from forestock.demand.panel import Panel
from forestock.demand.windows import Spans

MOST_REPLAYS = 4  # each costs a forecast
DEPTHS = 3  # of offers, that are told apart
FEWEST_WEEKS = 12  # or months; a series with fewer is taken to have had offers as often as the others for the rest


def with_expected_offers(forecast: Forecast, fitted: Fitted, history: Panel) -> Forecast:
    """The model's own forecast of this history, with offers in its unplanned periods."""
    if history.unplanned is None or not set(fitted.needs()) & set(offer_drivers(history)):
        return forecast  # a model that reads no offers has them in its level
    now = history.length
    is_on = on_offer(history)
    unplanned = history.unplanned[:, now:] & ~is_on[:, now:] & (forecast.mean > 0)
    if not unplanned.any():
        return forecast
    stretches = _stretches_to_replay(history, is_on)
    lifts = _replayed_lifts(fitted, history, stretches, history.unplanned.any(0))
    factors = _factors(lifts, is_on[:, stretches.ravel()])

    series, step = np.nonzero(unplanned)
    chance = _chance_of_offer(history, is_on)[series, step % history.grain.week, None]
    chances = np.hstack([1 - chance, chance.repeat(DEPTHS, 1) / DEPTHS])
    means = forecast.mean.copy()
    means[unplanned] *= (chances * factors[series]).sum(1)
    grid = forecast.grid.copy()
    grid[unplanned] = mixed(grid[unplanned], factors[series], chances)
    return _less_persistent(forecast, replace(forecast, mean=means, grid=grid), history.grain.week > 1)


def _stretches_to_replay(history: Panel, is_on: Bools) -> Ints:
    """Replays by steps: periods of the past, of the same weekday as each step.

    They cover the last year if they can, and are otherwise its stretches with the most offers.
    """
    week = history.grain.week
    past = max(min(history.grain.year, history.length) // week, 1) * week
    length = math.ceil(history.horizon / week) * week
    steps: Ints = np.arange(math.ceil(past / length) * length).reshape(-1, length)
    periods_back: Ints = past - steps % past
    stretches: Ints = (history.length - periods_back[:, : history.horizon]).clip(0)
    offers: Ints = is_on[:, : history.length].sum(0)[stretches].sum(1)
    most_first: Ints = np.argsort(-offers, kind="stable")
    return stretches[most_first[:MOST_REPLAYS]]


def _replayed_lifts(fitted: Fitted, history: Panel, stretches: Ints, is_beyond_plan: Bools) -> Floats:
    """Series by the replayed periods, in a row: the mean under those offers, over the mean without any."""
    now = history.length
    ordinary: dict[str, Floats] = {}
    past = {}
    for name, driver in offer_drivers(history).items():
        past[name] = driver.values[:, :now]
        ordinary[name] = np.zeros((len(driver.values), 1), np.float32)
        if driver.role == "price":  # past cuts are taken from today's regular price
            regular = regular_prices(past[name], history.grain)
            ordinary[name] = np.median(driver.values[:, is_beyond_plan], 1, keepdims=True)
            today: Floats = np.maximum(regular[:, -1:], ordinary[name])
            past[name] = divide(past[name], regular, 1) * today

    def mean_under(ahead: dict[str, Floats]) -> Floats:
        drivers = dict(history.drivers)
        for name, values in ahead.items():
            drivers[name] = replace(drivers[name], values=drivers[name].values.copy())
            drivers[name].values[:, now:] = values
        return fitted.forecast(replace(history, drivers=drivers)).mean

    without = mean_under(ordinary)
    replays = [mean_under({name: values[:, periods] for name, values in past.items()}) for periods in stretches]
    lifts = np.hstack([divide(replay, without) for replay in replays])
    # Where nothing is known to have sold, the drivers were only filled in.
    sold: Floats = history.sales[:, stretches.ravel()]
    is_unknown: Bools = np.isnan(sold)
    return np.where(is_unknown, np.nan, lifts)


def _factors(lifts: Floats, is_on: Bools) -> Floats:
    """For each series, the mean lift of a period without an offer, and then that of each depth of offer."""
    ordinary = filled(mean(np.where(is_on, np.nan, lifts)), 1)
    ordered = np.sort(np.where(is_on, lifts, np.nan), 1)  # NaN goes last
    offers: Ints = (~np.isnan(ordered)).sum(1)[:, None]
    # Each depth is an equal part of the ordered lifts. One at a border counts towards both parts.
    place = np.arange(ordered.shape[1])
    depths = []
    for depth in range(DEPTHS):
        start: Floats = offers * depth / DEPTHS
        stop: Floats = offers * (depth + 1) / DEPTHS
        overlap: Floats = np.minimum(place + 1, stop) - np.maximum(place, start)
        total: Floats = (overlap.clip(0) * filled(ordered)).sum(1)
        depths.append(divide(total, offers[:, 0] / DEPTHS))
    by_depth = np.stack(depths, 1)
    return np.c_[ordinary, filled(by_depth, filled(mean(by_depth, 0), 1))]


def _chance_of_offer(history: Panel, is_on: Bools) -> Floats:
    """Series by the weekdays from the first period ahead, or by one column for weeks and months."""
    past = slice(max(history.length - Spans.of(history.grain).long, 0), history.length)
    had_offer = blocks(np.where(np.isnan(history.sales[:, past]), np.nan, is_on[:, past]), history.grain.week)
    offers = filled(had_offer).sum(1)
    seen = (~np.isnan(had_offer)).sum(1)
    unseen = (FEWEST_WEEKS - seen).clip(0)
    return divide(offers + unseen * divide(offers.sum(0), seen.sum(0), 0), seen + unseen)


def _less_persistent(before: Forecast, after: Forecast, offers_last: bool) -> Forecast:
    """Whether an offer comes is an error that does not last. It fades if offers last for several periods."""
    kept = divide(before.deviation() ** 2, after.deviation() ** 2, 1).clip(0, 1).mean(1)
    kept = rounded_share(kept + 0.025)
    return replace(after, lasting=before.lasting * kept, fading=before.fading * kept + (1 - kept) * offers_last / 2)
