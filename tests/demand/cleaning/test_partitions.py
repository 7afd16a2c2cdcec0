"""A partition holds some products at all their locations, and is cleaned as it would be among all of them."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import day, days, poisson, sales_of

import forestock
from forestock.demand.cleaning import LocationActivity, prepare
from forestock.messages import add_up

STORES = ("east", "north", "west")
PRODUCTS, DAYS, HORIZON = 60, 720, 14
CHRISTMAS = (date(2022, 12, 25) - day(0)).days
FLOOD = 600


@pytest.fixture(scope="module")
def chain():
    """Synthetic slow sellers. North shuts on Sundays, west for Christmas and a flood, and east never."""
    values = poisson(0.3, len(STORES), PRODUCTS, DAYS)
    values[1, :, 6::7] = 0
    values[2][:, [CHRISTMAS, FLOOD]] = 0
    sales = pl.concat(
        sales_of(rows).with_columns(store=pl.lit(store)) for store, rows in zip(STORES, values, strict=True)
    )
    activity = LocationActivity((values > 0).sum(1), values.sum(1), pl.Series(STORES))
    return forestock.inspect(sales, country="US").sales.panel, activity


def series_where(panel, condition):
    return panel.series.select(condition).to_series().arg_true().to_numpy()


@pytest.mark.parametrize("cutoff", [None, FLOOD - 3, FLOOD + 20])
def test_a_few_products_show_their_stores_closures_given_the_activity(chain, cutoff):
    panel, activity = chain
    few = series_where(panel, (pl.col("product") < "item 003") & (pl.col("store") != "east"))
    expected = prepare(panel, HORIZON, [], cutoff=cutoff).closed[few]

    assert prepare(panel.take(few), HORIZON, [], cutoff=cutoff).closed is None
    closed = prepare(panel.take(few), HORIZON, [], cutoff=cutoff, activity=activity).closed
    assert (closed == expected).all()
    assert closed[:, 6::7].all(1).sum() == 3
    assert closed[:, FLOOD].sum() == (0 if cutoff == FLOOD - 3 else 3)  # no cutoff sees what follows it


def test_a_store_that_the_activity_lacks_is_not_closed(chain):
    panel, activity = chain
    few = series_where(panel, pl.col("product") == "item 000")
    without_west = LocationActivity(activity.sellers[:2], activity.volume[:2], activity.locations[:2])
    history = prepare(panel.take(few), HORIZON, [], activity=without_west)
    assert history.series.filter(history.closed.any(1))["store"].to_list() == ["north"]


def test_the_activity_of_a_single_shop_is_cut_to_the_history_that_is_used():
    values = poisson(0.3, PRODUCTS, 1600)
    values[:, 1550] = 0
    activity = LocationActivity((values > 0).sum(0)[None], values.sum(0)[None], pl.Series([""]))
    history = prepare(forestock.inspect(sales_of(values[:2])).sales.panel, HORIZON, [], activity=activity)
    assert history.length < 1600
    assert history.rows(*np.nonzero(history.closed))["date"].to_list() == [day(1550)] * 2


def test_the_notes_of_partitions_add_up_to_those_of_the_whole():
    values = poisson(30, 8, 200) + 1
    values[:, 6::7] = 0  # closed
    values[1::2, 50] = -3  # returns
    values[[0, 5], [100, 120]] = 2000  # outliers
    prices = np.full(205, 2.5)  # one row that all series share, with a plan that is too short
    prices[[10, 11]] = 0, 250
    drivers = pl.DataFrame({"date": days(205), "price": prices})
    panel = forestock.inspect(sales_of(values), drivers=drivers).sales.panel

    whole, first, second = [], [], []
    prepare(panel, HORIZON, whole)
    prepare(panel.take(slice(0, 4)), HORIZON, first)
    prepare(panel.take(slice(4, 8)), HORIZON, second)

    assert {note.topic for note in whole} >= {"returns", "prices", "closed", "gaps", "plan", "outliers"}
    assert list(map(str, add_up([first, second]))) == list(map(str, whole))
