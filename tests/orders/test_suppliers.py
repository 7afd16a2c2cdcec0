"""Plans and replays with suppliers that slow down, and with suppliers that deliver short."""

import numpy as np
import polars as pl
import pytest
from helpers import day, poisson, said, sales_of

import forestock

PAST = 200


def purchases(supplier="mill", took=2, received=100, product="tea", every=1):
    """An order of 100 every so many days. `took` and `received` go round, or have a value for each."""
    sent = np.arange(0, PAST, every)
    came = sent + np.resize(took, len(sent))
    ordered, arrived = (np.datetime64(day(0)) + when.astype("m8[D]") for when in (sent, came))
    log = {"po": [f"{supplier}{number}" for number in sent], "supplier": supplier, "product": product}
    log |= {"order date": ordered, "receipt date": arrived, "Qty ordered": 100.0}
    log = pl.DataFrame(log | {"Qty received": np.resize(received, len(sent)).astype(float)})
    return log.with_columns(pl.when(pl.Series(came < PAST)).then(name) for name in ("receipt date", "Qty received"))


def plan(log, suppliers=None, **options):
    """Ten sell each day for certain, and the stock lasts until a delivery that takes two days."""
    suppliers = suppliers or {"tea": "mill"}
    sales = sales_of({product: np.full(PAST, 10) for product in suppliers})
    stock = pl.DataFrame({"product": list(suppliers), "supplier": list(suppliers.values()), "on_hand": 20})
    aim = {} if "shortage_cost" in options else {"service_level": 0.95}
    forecast = sales_of({product: np.full(90, 10) for product in suppliers}, day(PAST))
    forecast = forecast.select("product", "date", mean="quantity", p10="quantity", p50="quantity", p90="quantity")
    options = {"review": 8, "shipments": log, "forecast": forecast} | aim | options
    result = forestock.plan(sales, stock=stock, **options)
    return {row["product"]: row for row in result.table.rows(named=True)}, said(result)


def test_a_change_of_lead_time_is_on_the_orders_line():
    since = np.arange(PAST) >= PAST - 45
    logs = [purchases("mill", np.where(since, 20, 5)), purchases("farm", np.where(since, 2, 9)), purchases("dairy")]
    lines, notes = plan(pl.concat(logs), {"tea": "mill", "eggs": "farm", "milk": "dairy"})
    assert [lines[name]["warning"] for name in ("tea", "eggs", "milk")] == ["lead time rose", "lead time fell", None]
    assert [lines[name]["arrives"] for name in ("tea", "eggs", "milk")] == [
        day(PAST + 20),
        day(PAST + 2),
        day(PAST + 2),
    ]
    assert "mill now takes about 20 days, and took 5 days" in notes


@pytest.mark.parametrize(
    ("received", "options", "order"),
    [
        pytest.param(100, {}, 80, id="in full"),
        pytest.param(80, {}, 100, id="always four fifths"),
        pytest.param(80, {"lead_time": 2}, 100, id="beside a given lead time"),
        pytest.param([100, 100, 100, 50], {}, 160, id="half of one in four, at 95%"),
        pytest.param([100, 100, 100, 50], {"service_level": 0.7}, 80, id="the same at 70%"),
        pytest.param([100, 100, 100, 50], {"holding_cost": 0.01, "shortage_cost": 1}, 160, id="cheap to hold"),
        pytest.param([100, 100, 100, 50], {"holding_cost": 0.1, "shortage_cost": 1}, 80, id="dear to hold"),
        pytest.param([50] * 100 + [100] * 100, {}, 80, id="short only long ago"),
    ],
)
def test_orders_allow_for_the_share_that_arrives(received, options, order):
    lines, notes = plan(purchases(received=received), **options)
    assert lines["tea"]["order"] == pytest.approx(order, abs=1)
    assert "not used" not in notes.lower()


def test_open_orders_come_short_too():
    due = pl.DataFrame({"product": "tea", "quantity": [50], "ordered": day(PAST - 1)})
    lines, notes = plan(purchases(received=80), open_orders=due)
    assert lines["tea"]["order"] == pytest.approx((80 - 40) / 0.8, abs=1)
    assert lines["tea"]["warning"] == "short deliveries" and "mill 80%" in notes


def test_orders_that_bring_nothing_lower_the_service_and_do_not_swell_the_order():
    line = plan(purchases(received=[100] * 4 + [0]))[0]["tea"]
    assert line["order"] <= 200 and line["service_level"] == pytest.approx(0.8, abs=0.03)


def test_one_scarce_product_does_not_raise_its_suppliers_others():
    log = pl.concat([purchases(received=50), purchases(product="rice"), purchases(product="salt")])
    lines, _ = plan(log, {"tea": "mill", "rice": "mill"})
    assert (lines["tea"]["order"], lines["rice"]["order"]) == pytest.approx((160, 80), abs=1)


def test_a_line_that_comes_in_two_deliveries_has_come_in_full():
    log = pl.concat([purchases(received=60), purchases(took=4, received=40)])
    assert "short deliveries" not in plan(log)[1]


def test_quantities_in_another_unit_are_not_taken_for_short_deliveries():
    lines, notes = plan(purchases(received=100 / 12))
    assert lines["tea"]["order"] == 80 and "as if in another unit" in notes


def replay(log, rounds):
    sales = sales_of(poisson(20, 30, PAST))
    stock = pl.DataFrame({"product": sales["product"].unique(), "supplier": "mill", "on_hand": 0})
    options = {"review": 7, "service_level": 0.95, "model": "moving-average", "rounds": rounds}
    return forestock.replay(sales, stock=stock, shipments=log.drop("product"), **options)


def test_a_replay_has_the_lead_times_of_each_date():
    orders = replay(purchases(took=np.where(np.arange(PAST) >= PAST - 45, 12, 3)), rounds=9).orders
    took = orders.group_by("date").agg((pl.col("arrived") - pl.col("date")).dt.total_days().median()).sort("date")
    assert took["arrived"].to_list() == [3] * 3 + [12] * 6


def test_a_replay_delivers_short_and_only_our_orders_allow_for_it():
    table = replay(purchases(received=70), rounds=5).table
    service = dict(table.select("policy", "service_level").rows())
    assert service["forestock"] > 0.88 and service["safety stock"] < 0.5
