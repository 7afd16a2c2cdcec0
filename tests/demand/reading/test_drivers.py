"""Drivers, the calendar and stock-outs."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import DECILES, day, days, of, poisson, said, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError


def plan_of(values, name, **options):
    return sales_of(values, **options).rename({"quantity": name})


def promoted(items, length, seed=0):
    return (np.random.default_rng(seed).random((items, length // 4 + 1)) < 0.2).repeat(4, 1)[:, :length]


def test_new_products_stores_and_promotion_types_get_forecasts(tmp_path):
    on = promoted(6, 243)
    on[:, 215:220] = True
    kinds = np.where(on, np.where(np.arange(243) < 212, "coupon", "bundle"), "none")
    table = sales_of(poisson(20 * (1 + on)), start=date(2023, 1, 1), promotion=kinds)
    table = pl.concat([table.with_columns(store=pl.lit(store)) for store in "AB"])
    sales, plan = table.filter(pl.col("date") < date(2023, 8, 1)).drop("promotion"), table.drop("quantity")
    products = pl.DataFrame({"product": [f"item {n:03}" for n in range(7)], "category": list("aaabbbb")})
    forestock.forecast(sales, drivers=plan, attributes=products, horizon=31, save=tmp_path / "model")

    launch = pl.when(pl.col("product") == "item 006").then(date(2023, 8, 1))
    stores = pl.DataFrame({"store": list("ABC"), "launch_date": [None, None, date(2023, 8, 10)]})
    result = forestock.forecast(
        sales, drivers=plan, attributes=[products.with_columns(launch_date=launch), stores], load=tmp_path / "model"
    )

    assert result.table.select("store", "product").n_unique() == 3 * 7
    assert of(result.table.filter(store="A"), "item 006").mean() == pytest.approx(22, rel=0.4)
    new_store = of(result.table.filter(store="C"), "item 000")
    assert new_store[:9].max() == 0 and new_store[9:].mean() == pytest.approx(22, rel=0.4)
    assert of(result.table.filter(store="A"), "item 000")[3:8].mean() > 30
    assert all(label in said(result, "new") for label in ("item 006", "C", "bundle"))


def test_nothing_after_a_cutoff_changes_its_forecast():
    on, values = promoted(5, 200), poisson(30, 5, 200)
    sales = sales_of(values * (1 + on), customers=values * 2 + poisson(5, 5, 200, seed=1), promo=on.astype(int))
    late = pl.col("date") >= day(186)

    def forecasts(table):
        result = forestock.backtest(table, horizon=14, windows=1, known="promo", models="default,ets")
        return result.forecasts.drop("actual")

    honest = forecasts(sales)
    assert_frame_equal(forecasts(sales.with_columns(pl.col("quantity", "customers") * (1 + 9 * late))), honest)
    assert not forecasts(sales.with_columns(promo=pl.when(late).then(1).otherwise("promo"))).equals(honest)


def test_a_plan_with_holes_uses_stated_defaults():
    on = promoted(4, 428)
    on[:, 396:], on[:, 402:409] = False, True
    plan = sales_of(on.astype(float), price=np.where(on, 8.0, 10.0)).rename({"quantity": "promo"})
    plan = plan.filter(pl.col("date") < pl.when(pl.col("product") == "item 003").then(day(400)).otherwise(day(414)))
    result = forestock.forecast(sales_of(poisson(30 * (1 + on[:, :400]))), drivers=plan, horizon=28)

    assert of(result, "item 000")[:14] == pytest.approx(30 * (1 + on[0, 400:414]), rel=0.15)
    assert of(result, "item 003")[:14] == pytest.approx(30, rel=0.15)
    assert of(result, "item 000")[14:] == pytest.approx(30 * (1 + on[0, :400].mean()), rel=0.15)
    assert of(result, "item 003")[14:] == pytest.approx(30 * (1 + on[3, :400].mean()), rel=0.15)
    assert all(
        words in said(result, "plan") for words in ("No plan at all: item 003", str(day(413)), "last regular price")
    )
    assert result.changes().filter(step="plan", column="promo", product="item 003")["date"].to_list() == [
        day(n) for n in range(400, 414)
    ]
    expected = result.changes().filter(step="expected offers adjustment", product="item 000")
    assert expected["units"].item() == pytest.approx(14 * 30 * on[0, :400].mean(), rel=0.3)


def test_a_higher_price_never_raises_the_forecast(tmp_path):
    season = 1 + 0.6 * np.sin(2 * np.pi * np.arange(758) / 365)
    prices = np.tile(10 * season**0.4, (4, 1)) * np.random.default_rng(0).choice([0.98, 1, 1.02], (4, 758))
    sales, plan = sales_of(poisson(50 * season[:730], 4, 730)), plan_of(prices, "price")
    base = forestock.forecast(sales, drivers=plan, save=tmp_path / "model")
    rise = (pl.col("date") >= day(730)) & (pl.col("product") == "item 001")
    dearer = forestock.forecast(
        sales, drivers=plan.with_columns(pl.col("price") * (1 + 0.1 * rise)), load=tmp_path / "model"
    )
    assert (of(dearer, "item 001") <= of(base, "item 001")).all()


def test_the_week_of_thanksgiving_gets_the_lift():
    weeks = days(52 * 4, date(2020, 11, 2), "1w").to_numpy()
    feasts = np.array(["2020-11-26", "2021-11-25", "2022-11-24", "2023-11-23", "2024-11-28"], "M8[D]")
    holds = ((feasts >= weeks[:, None]) & (feasts < weeks[:, None] + np.timedelta64(7, "D"))).any(1)
    table = forestock.forecast(
        sales_of(poisson(300 * (1 + holds)), date(2020, 11, 2), "1w"), country="US", horizon=8
    ).table

    feast = table["date"] == date(2024, 11, 25)  # a week later than 52 weeks after the last one
    assert table.filter(feast)["mean"].item() > 500
    assert table.filter(~feast)["mean"].to_numpy() == pytest.approx(300, rel=0.12)


def test_the_spring_festival_moves_and_leaves_no_echo():
    dates = days(4 * 365 + 70, date(2020, 1, 1)).to_numpy()
    festivals = np.array(["2020-01-25", "2021-02-12", "2022-02-01", "2023-01-22", "2024-02-10"], "M8[D]")
    offset = (dates[:, None] - festivals).astype(int)
    run_up, dip = ((offset >= -10) & (offset < 0)).any(1), ((offset >= 0) & (offset < 7)).any(1)
    truth = np.where(run_up, 200, np.where(dip, 30, 100))
    mean = (
        forestock.forecast(sales_of(poisson(truth[:-70]), date(2020, 1, 1)), country="CN", horizon=70)
        .table["mean"]
        .to_numpy()
    )

    assert mean[run_up[-70:]].mean() > 170
    assert mean[dip[-70:]].mean() < 50
    assert mean[12:22].mean() == pytest.approx(100, rel=0.1)  # last year's run-up
    assert mean[22:29].mean() == pytest.approx(100, rel=0.1)  # and dip


@pytest.mark.parametrize("sundays", ["zero", "absent"])
def test_closed_days_are_zero_and_do_not_pull_the_others_down(sundays):
    sales = sales_of(poisson(np.resize([40] * 6 + [0], 209), 3, 209))
    sales = sales.filter(pl.col("quantity") > 0) if sundays == "absent" else sales
    result = forestock.forecast(sales, drivers=pl.DataFrame({"date": [day(212)], "closed": [True]}), horizon=14)

    shut = (pl.col("date").dt.weekday() == 7) | (pl.col("date") == day(212))
    assert result.table.filter(shut).select("mean", *DECILES).to_numpy().max() == 0
    assert result.table.filter(~shut)["mean"].to_numpy() == pytest.approx(40, rel=0.1)


def test_a_slow_seller_is_not_taken_to_be_closed():
    result = forestock.forecast(sales_of(poisson(0.4, 60, 200)), horizon=7)
    assert result.table["mean"].min() > 0


def test_zeros_that_are_out_of_stock_are_not_demand():
    values = poisson(20, 200)
    values[-14:] = 0
    result = forestock.forecast(sales_of(values, in_stock=np.arange(200) < 186), horizon=14)
    assert result.table["mean"].to_numpy() == pytest.approx(20, rel=0.12)


def test_sales_on_a_sold_out_day_are_a_lower_bound():
    demand = poisson(20, 5, 300)
    result = forestock.forecast(sales_of(np.minimum(demand, 19), in_stock=demand < 19), horizon=14)
    assert result.table["mean"].mean() == pytest.approx(20, abs=0.8)  # the sales average 17.7, and the other days 15.5


def test_past_only_drivers_are_told_from_those_known_ahead():
    sales = sales_of(poisson(20, 100), footfall=poisson(99, 100))
    weather = pl.DataFrame({"date": days(110), "temperature": poisson(15, 110), "oil": [1.0, 2.0] * 50 + [None] * 10})
    notes = said(forestock.inspect(sales, drivers=weather), "drivers")
    assert "Known ahead: temperature." in notes and "past: footfall, oil." in notes
    with pytest.raises(InputError, match='no driver "price"'):
        forestock.inspect(sales, known="price")


def test_weather_by_city_reaches_the_stores_of_that_city():
    warmth = np.random.default_rng(0).normal(20, 6, (2, 307))
    sales = sales_of(poisson(60 * np.exp(0.05 * (warmth[[0, 0, 1, 1], :300] - 20))))
    cities = pl.DataFrame({"product": sales["product"].unique().sort(), "city": list("XXYY")})
    weather = plan_of({"X": warmth[0], "Y": warmth[1]}, "temperature").rename({"product": "city"})
    result = forestock.forecast(sales, attributes=cities, drivers=weather, horizon=7)
    assert of(result, "item 003") == pytest.approx(60 * np.exp(0.05 * (warmth[1, 300:] - 20)), rel=0.12)


def test_a_delisted_product_stops():
    products = pl.DataFrame({"product": ["item 000", "item 001"], "delist_date": [day(103), None]})
    result = forestock.forecast(sales_of(poisson(20, 2, 100)), attributes=products, horizon=7)
    assert (of(result, "item 000") > 0).tolist() == [True] * 4 + [False] * 3
    assert of(result, "item 001").min() > 15
