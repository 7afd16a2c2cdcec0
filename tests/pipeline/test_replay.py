"""Replays against a plain simulation of the same orders."""

import numpy as np
import polars as pl
import pytest
from helpers import day, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError

DAYS = 420
COSTS = {"holding_cost": 0.02, "shortage_cost": 1.0}


def shop(series):
    random = np.random.default_rng(0)
    rates = np.geomspace(0.2, 150, series)[:, None] * np.resize([1, 1, 1, 1, 1.3, 1.8, 0.6], DAYS)
    return sales_of(random.poisson(random.gamma(10, rates / 10)))


@pytest.fixture(scope="module")
def sales():
    return shop(90)


def log():
    sent = np.arange(0, DAYS - 12)
    taken = np.random.default_rng(0).choice([1, 2, 8], len(sent), p=[0.5, 0.3, 0.2])
    ready, arrived = (np.datetime64(day(0)) + when.astype("m8[D]") for when in (sent, sent + taken))
    return pl.DataFrame({"origin": "mill", "destination": "shop", "ready": ready, "arrived": arrived})


@pytest.mark.slow
def test_a_service_level_is_met_and_not_overshot():
    """With some 3,000 cycles of fast movers, chance moves the share by less than half a point."""
    result = forestock.replay(shop(600), lead_time=2, review=7, service_level=0.95, rounds=11)
    items = result.items().filter(policy="forestock")
    assert result.table.filter(policy="forestock")["service_level"].item() >= 0.93
    assert 0.93 <= items.filter(pl.col("demand") > 5 * 7 * 11)["service_level"].mean() <= 0.97
    curve = result.curves().filter(policy="forestock")
    assert curve["fill_rate"].is_sorted() and curve["stock"].n_unique() >= 4
    assert result.table["cost"].null_count() == 3


def test_it_costs_less_than_both_rules_with_an_erratic_supplier(sales):
    table = forestock.replay(sales, shipments=log(), review=7, rounds=8, model="ets", **COSTS).table
    assert table["policy"].to_list() == ["forestock", "days of cover", "safety stock"]
    assert table["cost"][0] < table["cost"][1:].min()


@pytest.mark.parametrize("options", [{}, {"shelf_life": 5, "waste_cost": 0.1}, {"backorders": True}])
def test_the_books_agree_with_a_unit_by_unit_simulation(sales, options):
    """The shelf starts empty where nothing sold lately, which makes the first stock known."""
    start, life = DAYS - 42, options.get("shelf_life", 9999)
    quiet = pl.col("date").is_between(day(start - 91), day(start), "left")
    sales = sales.filter(product="item 040").with_columns(quantity=pl.when(quiet).then(0).otherwise("quantity"))
    result = forestock.replay(sales, shipments=log(), review=3, rounds=14, model="ets", skip="all", **COSTS | options)
    deliveries, first = result.orders.select("arrived", "order").rows(), result.orders["arrived"].min()
    shelf, owed, held, short, wasted, missed, asked = [], 0, 0, 0, 0, 0, 0
    for date, demand in sales.select("date", pl.col("quantity").cast(int)).tail(42).rows():
        shelf += [date] * int(sum(units for arrived, units in deliveries if arrived == date))
        shelf, owed = shelf[owed + demand :], max(owed + demand - len(shelf), 0)
        fresh = [came for came in shelf if (date - came).days + 1 < life]
        if date >= first:
            held, short, wasted = held + len(fresh), short + owed, wasted + len(shelf) - len(fresh)
            missed, asked = missed + min(owed, demand), asked + demand
        shelf, owed = fresh, owed * options.get("backorders", 0)
    row = result.table.row(0, named=True)
    assert held and short and bool(wasted) == ("shelf_life" in options)
    assert (row["holding_cost"], row["shortage_cost"], row["waste"]) == pytest.approx((0.02 * held, short, wasted))
    assert row["cost"] == pytest.approx(0.02 * held + short + 0.1 * wasted)
    assert row["fill_rate"] == pytest.approx(1 - missed / asked, abs=1e-4)


def test_later_sales_do_not_change_earlier_orders(sales):
    sales, cut = sales.filter(pl.col("product") > "item 080"), day(DAYS - 14)
    changed = sales.with_columns(pl.col("quantity") * pl.when(pl.col("date") >= cut).then(10).otherwise(1))
    first, second = (forestock.replay(one, lead_time=2, review=7, rounds=4, **COSTS).orders for one in (sales, changed))
    assert_frame_equal(*(one.filter(pl.col("date") <= cut) for one in (first, second)))
    assert second["order"].sum() > 1.5 * first["order"].sum()


def test_steady_demand_has_no_shortage_and_a_doubling_rule_has_bullwhip():
    steady = forestock.replay(sales_of(np.full(200, 10)), lead_time=1, review=2, service_level=0.9, model="ets").table
    assert steady["fill_rate"].to_list() == [1, 1, 1] and steady["service_level"].to_list() == [1, 1, 1]
    noisy = sales_of(np.random.default_rng(0).poisson(50, (20, 300)), every="1w")
    options = {"lead_time": 0, "review": 1, "rounds": 40, "model": "moving-average", "backorders": True, **COSTS}
    # Ordering up to c times a mean of n periods gives 1 + 2c/n + 2(c/n)² (Chen and others, 2000).
    rule = forestock.replay(noisy, cover=6.5, **options).table.filter(policy="days of cover")
    assert rule["bullwhip"].item() == pytest.approx(2.5, rel=0.1)


def test_too_few_rounds_are_refused(sales):
    with pytest.raises(InputError, match="at least 4"):
        forestock.replay(sales, lead_time=14, review=7, rounds=2, **COSTS)
