"""An item's order does not depend on which other items are planned with it. All values are synthetic."""

from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from scipy import stats

from forestock.messages import add_up
from forestock.orders.items import NEVER, Items, Lots, OpenOrders, Position
from forestock.orders.reading.supplied import SuppliedForecast, as_forecast
from forestock.orders.weekdays import ANY_DAY
from forestock.pipeline.choosing import choose_and_explain
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Held
from forestock.scale.workers import Workers

ITEMS = 60
PERIODS = 40
MONDAY_AND_THURSDAY = 0b0001001


def supplied_forecast(random):
    """Some series are sold loose, some have an edited mean, and one ends before the others."""
    mean = random.choice([0.3, 2, 9, 40], (ITEMS, 1)) * random.uniform(0.5, 1.5, (ITEMS, PERIODS + 5))
    levels = np.arange(1, 10) / 10
    is_whole = random.random(ITEMS) < 0.6
    counts = stats.nbinom.ppf(levels, 8, 8 / (8 + mean[..., None]))
    quantiles = np.where(is_whole[:, None, None], counts, stats.gamma.ppf(levels, 5, scale=mean[..., None] / 5))
    mean[::7] *= 2
    mean[0, PERIODS:] = np.nan
    labels = pl.DataFrame({"product": np.arange(ITEMS).astype(str)})
    return SuppliedForecast(labels, mean.astype(np.float32), quantiles.astype(np.float32), levels), is_whole


def varied_position(random, forecast, backorders, is_shared):
    """Uncertain lead times that overtake each other, open orders of all ages, lots, and every kind of term."""

    def sometimes(value, otherwise):
        return np.where(random.random(ITEMS) < 0.3, value, otherwise)

    rate = forecast.mean.mean(1).astype(float)
    supplier = random.integers(1, 4, ITEMS)
    items = Items(
        series=np.arange(ITEMS),
        on_hand=(rate * random.uniform(0, 5, ITEMS)).round(),
        lane=random.integers(0, 3, ITEMS),
        supplier=supplier,
        review=random.choice([1, 4], ITEMS),
        holding_cost=random.uniform(0.01, 0.3, ITEMS),
        shortage_cost=random.uniform(0.5, 5, ITEMS),
        waste_cost=np.full(ITEMS, np.nan),
        priced=np.ones(ITEMS, bool),
        service_level=sometimes(0.9, np.nan),
        unit=np.ones(ITEMS),
        pack_size=sometimes(6.0, 0),
        min_order=sometimes(10.0, 0),
        capacity=sometimes(8 * rate, np.inf),
        shelf_life=sometimes(5, NEVER),
        delivery_days=sometimes(MONDAY_AND_THURSDAY, ANY_DAY),
        unit_cost=random.uniform(0.5, 4, ITEMS),
        supplier_minimum=np.where(is_shared & (supplier == 1), 900.0, 0),
    ).completed(forecast.whole, rate, None)
    dated, ordered = random.integers(0, ITEMS, 10), random.integers(0, ITEMS, 50)
    due = np.where(random.random(50) < 0.3, 3, np.nan)
    return Position(
        items,
        Lots(dated, (items.on_hand[dated] / 3).round(), random.integers(0, 6, 10)),
        OpenOrders(ordered, np.ceil(rate[ordered]), random.integers(-12, 1, 50), due),
        lanes=np.array([[0, 0, 1, 1, 1, 1, 1], [0, 0.3, 0.6, 0.6, 0.6, 0.7, 1], [0.1, 0.2, 0.3, 0.8, 1, 1, 1]]),
        weekdays=np.arange(7),
        backorders=backorders,
        overflow_risk=0.02,
        budget=2500 if is_shared else np.inf,
    )


def partitions(random, number):
    return [np.sort(rows) for rows in np.array_split(random.permutation(ITEMS), number)]


def assert_same(actual, expected, is_whole):
    """The last binary digit of the demand may move an order of goods sold loose by its smallest amount, 0.01."""
    for column in fields(expected):
        ours, theirs = (getattr(table, column.name).astype(float) for table in (actual, expected))
        np.testing.assert_allclose(ours[is_whole], theirs[is_whole], atol=1e-4, err_msg=column.name)
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=0.011, err_msg=column.name)


@pytest.mark.parametrize("number", [2, ITEMS])
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("backorders", [False, True])
def test_a_position_is_planned_alike_whole_and_in_parts(backorders, is_shared, number):
    random = np.random.default_rng(0)
    supplied, is_whole = supplied_forecast(random)
    forecast = as_forecast(supplied, None, is_whole, [])
    position = varied_position(random, forecast, backorders, is_shared)
    whole = choose_and_explain(Workers(), position, SplitForecast([Held(forecast)], [np.arange(ITEMS)]))
    assert (whole.choice.order > 0).sum() > ITEMS / 4

    parts = [np.sort(rows) for rows in partitions(random, number)]
    split = choose_and_explain(Workers(), position, SplitForecast([Held(forecast.take(rows)) for rows in parts], parts))
    assert_same(split.choice, whole.choice, is_whole)
    assert_same(split.figures, whole.figures, is_whole)


@pytest.mark.parametrize("number", [2, ITEMS])
def test_a_supplied_forecast_is_the_same_in_parts_and_its_notes_add_up(number):
    random = np.random.default_rng(0)
    supplied, is_whole = supplied_forecast(random)
    notes, notes_of_parts = [], []
    whole = as_forecast(supplied, None, is_whole, notes)
    for rows in partitions(random, number):
        notes_of_parts.append([])
        part = as_forecast(supplied.take(rows), None, is_whole[rows], notes_of_parts[-1])
        for name in ("mean", "grid", "whole", "lasting", "fading"):
            np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[rows], name)
    assert notes and add_up(notes_of_parts) == notes
