"""What has stopped is forecast as zero, what pauses is not, and a successor carries on where its predecessor ends."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import day, days, in_small_blocks, of, poisson, said, sales_of

import forestock

GRAINS = {"1d": (365, day(0)), "1w": (52, day(0)), "1mo": (12, date(2019, 1, 1))}  # a year, and the first date
QUICK = {"model": "moving-average"}


def with_gaps(values, every="1d"):
    """The sales without a row where the value is NaN."""
    return sales_of(values, GRAINS[every][1], every).drop_nans("quantity")


@pytest.mark.parametrize("every", GRAINS)
@pytest.mark.parametrize("absent", [None, "unknown", "zero"])
def test_a_series_whose_rows_stopped_is_forecast_as_zero(every, absent):
    year = GRAINS[every][0]
    values = poisson(50, 3, 3 * year)
    values[0, -year * 3 // 4 :] = np.nan
    result = forestock.forecast(with_gaps(values, every), absent=absent, **QUICK)
    assert of(result, "item 000", "p90").max() == of(result, "item 000").max() == 0
    assert of(result, "item 001").mean() == pytest.approx(50, rel=0.2)
    assert "1 series no longer selling, and forecast as zero: item 000." in said(result, "stopped")


def test_a_pause_is_no_end():
    values = poisson(50, 9, 700)
    values[0, -20:] = np.nan  # a short gap
    values[1, -200:-10] = np.nan  # it has reopened
    values[2, -90:] = np.nan  # it has a price ahead
    values[3, 100:200] = values[3, 330:420] = values[3, -90:] = np.nan  # it often has such gaps
    values[4, -90:] = np.nan
    plan = pl.DataFrame({"product": "item 002", "date": days(730), "price": 2.0})
    result = forestock.forecast(with_gaps(values), drivers=plan, **QUICK)
    assert result.distribution.mean.mean(1) == pytest.approx([50] * 4 + [0] + [50] * 4, rel=0.15)

    for options in ({"absent": "unknown"}, {"skip": "life-cycles"}):
        result = forestock.forecast(with_gaps(values), **options, **QUICK)
        assert of(result, "item 004").mean() == pytest.approx(50, rel=0.15)


@pytest.mark.parametrize("every", GRAINS)
@pytest.mark.parametrize("absent", ["unknown", "zero"])
def test_an_item_without_rows_out_of_season_comes_back_in_it(every, absent):
    year = GRAINS[every][0]
    time_of_year = np.arange(4 * year) % year / year
    truth = np.where((time_of_year >= 0.25) & (time_of_year < 0.5), 60.0, 0)
    values = poisson(60, 4, 3 * year)
    values[0, truth[: 3 * year] == 0] = np.nan
    result = forestock.forecast(with_gaps(values, every), horizon=year, absent=absent, **QUICK)
    assert of(result, "item 000") == pytest.approx(truth[3 * year :], rel=0.2)
    assert "item 000" in said(result, "off-season")
    assert of(forestock.inspect(with_gaps(values, every), absent=absent), "item 000", "class") == "seasonal"


def test_lumpy_sales_have_no_season_and_no_end():
    random = np.random.default_rng(0)
    values = poisson(30, 100, 48) * (random.random((100, 48)) < 0.2)
    result = forestock.inspect(with_gaps(values, "1mo"))
    assert not said(result, "off-season") + said(result, "stopped")


def test_a_closed_store_gets_no_order_and_a_reopened_one_does():
    values = poisson(3, 3, 12, 400)
    values[0, :, -70:] = 0
    values[1, :, -100:-6] = 0
    stores = ["closed", "reopened", "usual"]
    sales = pl.concat(
        sales_of(rows).with_columns(store=pl.lit(name)) for name, rows in zip(stores, values, strict=True)
    )
    sales = sales.filter(pl.col("quantity") > 0)
    stock = sales.select("store", "product", on_hand=0).unique()
    for blocks in (10**9, 4000):
        with in_small_blocks(whole=blocks, block=6000):
            plan = forestock.plan(sales, stock=stock, lead_time=2, review=7, service_level=0.9, **QUICK)
        orders = dict(plan.table.group_by("store").agg(pl.mean("order")).rows())
        assert orders["closed"] == 0
        assert orders["reopened"] == pytest.approx(orders["usual"], rel=0.15)
        assert "12 series no longer selling" in said(plan, "stopped")


def test_a_backtest_knows_only_of_the_ends_before_its_cutoff():
    values = poisson(50, 3, 300)
    values[0, 100:295] = values[1, 290:] = np.nan
    rows = forestock.backtest(with_gaps(values), horizon=14, windows=1, models="tsb").forecasts.filter(model="tsb")
    assert of(rows, "item 000").max() == 0
    assert of(rows, "item 001") == pytest.approx(50, rel=0.15)


def products(*rows):
    columns = {"product": pl.String, "predecessor": pl.String, "launch_date": pl.Date, "delist_date": pl.Date}
    return pl.DataFrame(list(rows), columns, orient="row")


def test_successors_take_over_level_season_weekdays_and_offers():
    now, periods = 900, np.arange(928)
    on_offer = periods // 7 % 6 == 4
    truth = (60 + 30 * np.sin(2 * np.pi * periods / 365)) * np.where(periods % 7 == 5, 1.6, 1) * (1 + on_offer)
    # For each product: its predecessor, its first and last days, and its share of the line's demand.
    overlap = np.clip((periods - 840) / 40, 0, 1)
    lives = {
        "a0": (None, 0, 899, 1), "a1": ("a0", 900, None, 1),  # it has yet to launch
        "b0": (None, 0, 889, 1), "b1": ("b0", 890, None, 1),  # it is in its first weeks
        "c0": (None, 0, 799, 1), "c1": ("c0", 800, 899, 1), "c2": ("c1", 900, None, 1),  # a chain
        "d0": (None, 0, 879, 1 - overlap), "d1": ("d0", 841, None, overlap),  # an overlap that is over
        "e0": (None, 0, 913, 1 - 0.5 * (periods >= 880)), "e1": ("e0", 880, None, 0.5 + 0.5 * (periods > 913)),
        "f0": (None, 0, 879, 1), "f1": ("f0", 880, None, 0.5),  # it sells less
        "g0": (None, 0, 913, 1), "g1": ("g0", 900, None, 0.5 + 0.5 * (periods > 913)),  # an overlap to come
    }  # fmt: skip
    sales, plan, rows, expected = [], [], [], {}
    for seed, (name, (predecessor, first, last, share)) in enumerate(lives.items()):
        on_sale = (periods >= first) & (periods <= (last or 999))
        sales.append(sales_of({name: poisson(truth * share, seed=seed)}).filter(on_sale & (periods < now)))
        plan.append(sales_of({name: on_offer}).rename({"quantity": "promo"}).filter(on_sale))
        rows.append((name, predecessor, day(first), last and day(last)))
        if predecessor:
            expected[name] = (truth * share * on_sale)[now:]
    options = {"drivers": pl.concat(plan), "attributes": products(*rows)}
    result = forestock.forecast(pl.concat(sales), **options)

    for name, right in expected.items():
        assert np.abs(of(result, name) - right).sum() <= 0.12 * right.sum(), name
    totals = result.totals()
    spread = dict(totals.select("product", pl.col("p90") / pl.col("p10")).rows())
    assert spread["a1"] > 1.8 > spread["d1"]  # only its own sales can show that a successor sells as well


@pytest.mark.parametrize("every", ["1w", "1mo"])
def test_a_successor_is_in_the_partition_of_its_predecessor(every):
    year, start = GRAINS[every]
    truth = 300 + 200 * np.sin(2 * np.pi * np.arange(4 * year) / year)
    values = poisson(50, 40, 3 * year)
    values[0] = poisson(truth[: 3 * year])
    sales = sales_of(values, start, every)
    end, launch = days(3 * year + 1, start, every)[-2:]
    attributes = products(("item 000", None, None, end), ("new", "item 000", launch, None))
    with in_small_blocks(whole=1000, block=100 * year):
        result = forestock.forecast(sales, attributes=attributes, horizon=year, model="seasonal-naive")
    assert said(result, "blocks")
    assert of(result, "new") == pytest.approx(truth[3 * year :], rel=0.3)
