"""Whatever the keys are called, rows reach their own series and no others, or the cause is named."""

import polars as pl
import pytest
from helpers import day, days, poisson, said, sales_of

import forestock
from forestock import InputError


def one_offer(**keys):
    return pl.DataFrame({**keys, "start": [day(10), day(102)], "end": [day(16), day(108)]})


@pytest.mark.parametrize("key", ["code", "ID", "type", "product_type", "deal"])
def test_a_plan_keeps_to_its_product_whatever_the_key_is_called(key):
    sales = sales_of(poisson(20, 3, 100)).rename({"product": key})
    result = forestock.forecast(sales, drivers=one_offer(**{key: "item 001"}), keys=key, horizon=14)
    assert result.history.drivers["promotion"].full().sum(1).tolist() == [0, 14, 0]


@pytest.mark.parametrize(("kind", "days"), [("frozen", [0, 14, 14]), ("leaflet", [14, 14, 14])])
def test_a_plans_type_is_that_of_the_products_or_of_the_promotion(kind, days):
    products = pl.DataFrame({"product": ["item 000", "item 001", "item 002"], "type": ["fresh", "frozen", "frozen"]})
    options = {"drivers": one_offer(type=kind), "attributes": products, "horizon": 14}
    result = forestock.forecast(sales_of(poisson(20, 3, 100)), **options)
    assert result.history.drivers["promotion"].full().sum(1).tolist() == days


@pytest.mark.parametrize(("ours", "theirs"), [("product", "code"), ("code", "sku"), ("item", "ID"), ("item", "Ware")])
@pytest.mark.parametrize("table", [one_offer(), pl.DataFrame({"date": [day(5), day(101)], "price": [2.0, 1.0]})])
def test_one_products_drivers_under_another_header_are_not_taken_for_everyones(ours, theirs, table):
    sales, drivers = sales_of(poisson(20, 3, 100)), table.with_columns(pl.lit("item 001").alias(theirs))
    with pytest.raises(InputError, match=f'"{theirs}" has labels that the sales have under "{ours}"'):
        forestock.forecast(sales.rename({"product": ours}), drivers=drivers)


def test_numbered_products_are_told_from_numbered_rows():
    sales = sales_of({"1": poisson(20, 100), "2": poisson(20, 100)})
    prices = sales.select("date", code=pl.col("product").cast(int), price=pl.col("product").cast(float))
    with pytest.raises(InputError, match='"code" has labels that the sales have under "product"'):
        forestock.forecast(sales, drivers=prices)
    weather = days(128).to_frame().with_row_index("id", 1).with_columns(rain=poisson(2, 128))
    assert "rain" in said(forestock.forecast(sales, drivers=weather), "drivers")


CHAIN = pl.concat(sales_of(poisson(20, 2, 100)).with_columns(store=pl.lit(name)) for name in ("north", "south"))


@pytest.mark.parametrize(
    ("drivers", "cause"),
    [
        (one_offer(category="tea"), 'are for a "category"'),
        (one_offer(product="item 001", region="coast"), 'are for a "region"'),
        (one_offer(store="north", brand="Leaf"), 'are for a "brand"'),
        (CHAIN.select("date", city=pl.col("store") + " town", rain=1.0).unique(), 'differ by "city"'),
    ],
)
def test_drivers_for_a_group_that_the_sales_lack_are_refused(drivers, cause):
    with pytest.raises(InputError, match=cause):
        forestock.inspect(CHAIN, drivers=drivers)


def test_a_category_beside_a_product_only_describes_it():
    result = forestock.forecast(CHAIN, drivers=one_offer(product="item 001", category="tea"), horizon=14)
    promoted = result.history.series.with_columns(days=result.history.drivers["promotion"].full().sum(1))
    assert dict(promoted.group_by("product").agg(pl.sum("days")).rows()) == {"item 000": 0, "item 001": 28}


TERMS = {"lead_time": 2, "review": 7, "service_level": 0.9}


@pytest.mark.parametrize(
    ("key", "job"),
    [
        *((key, "plan") for key in ("supplier", "order", "demand", "warning")),
        *((key, "replay") for key in ("policy", "stock")),
        ("p10", "forecast"),
        ("baseline", "explain"),
    ],
)
def test_a_key_that_is_named_like_a_result_is_refused_plainly(key, job):
    sales = sales_of(poisson(20, 2, 100)).rename({"product": key})
    stock = sales.select(pl.col(key).unique(), on_hand=5)
    options = {"plan": TERMS | {"stock": stock}, "replay": TERMS | {"rounds": 3}}.get(job, {})
    with pytest.raises(InputError, match=f'a column "{key}" of its own'):
        getattr(forestock, job)(sales, keys=key, model="ets", **options).table.head()


@pytest.mark.parametrize("key", ["model", "horizon"])
def test_a_backtest_keeps_a_key_that_is_named_like_its_own_columns(key):
    sales = sales_of(poisson(20, 2, 100)).rename({"product": key})
    result = forestock.backtest(sales, keys=key, models="ets", horizon=7, windows=1)
    assert set(result.forecasts[key]) == {"item 000", "item 001"} and f"{key}_" in result.forecasts.columns
    assert result.scores("horizon")["horizon"].max() == 7 and len(result.attribution())


def test_one_product_spelt_in_two_ways_is_one_in_every_table():
    sales, spellings = sales_of({"tea": poisson(20, 100), "milk": poisson(9, 100)}), ["tea", "TEA."]
    result = forestock.plan(
        sales,
        drivers=one_offer(product=spellings),
        stock=pl.DataFrame({"product": [*spellings, "milk"], "on_hand": [5, 6, 1]}),
        open_orders=pl.DataFrame({"product": spellings, "quantity": [10, 20], "due": day(101)}),
        **TERMS,
    )
    assert result.table.filter(product="tea").select("on_hand", "on_order").rows() == [(11, 30)]
    assert result.sales.panel.drivers["promotion"].full().sum(1).tolist() == [0, 14]


def test_the_order_of_a_plans_columns_does_not_matter():
    plan, sales = one_offer(product="item 001", type="leaflet", discount=0.25), sales_of(poisson(20, 2, 100))
    for columns in (plan.columns, plan.columns[::-1]):
        drivers = forestock.inspect(sales, drivers=plan.select(columns)).sales.panel.drivers
        assert {name: one.full().sum() for name, one in drivers.items()} == {"promotion": 14, "discount": 3.5}
