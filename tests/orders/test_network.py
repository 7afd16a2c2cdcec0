"""Warehouses and their stores, in cases that can be worked out by hand."""

import polars as pl
import pytest
from helpers import day, said
from networks import KEYS, PAST, SERVICE, TODAY, by_store, planned, stock_of

from forestock import InputError

STORES = (("A", 20, "DC", 2), ("B", 20, "DC", 2), ("C", 80, "DC", 2))
RATES = dict.fromkeys("ABC", 10)
COSTS = {"review": 7, "holding_cost": 0.01, "shortage_cost": 1}


def certain(stock, rates=RATES, **options):
    return planned(rates, stock, is_certain=True, **(SERVICE | options))


def test_a_warehouse_buys_what_its_stores_will_draw_until_its_next_delivery():
    """They draw 150 today, and 210 on days 7 and 14. The next purchase comes on day 17."""
    plan = certain(stock_of(("DC", 400, "Mill", 10), *STORES, unit_cost=2.0))
    assert by_store(plan) == {"A": 70, "B": 70, "C": 10, "DC": 150 + 2 * 210 - 400}
    assert by_store(plan, "order_value") == {"A": None, "B": None, "C": None, "DC": 340}
    assert "your warehouses, and send only what they have: DC" in said(plan)
    assert plan.projection(plan.table["store"].index_of("DC"))["p50"].to_list()[6:15:4] == [250, 210, 0]


def test_sales_that_are_lost_before_the_purchase_comes_are_not_bought():
    assert by_store(certain(stock_of(("DC", 0, "Mill", 10), *STORES)))["DC"] == 210
    assert by_store(certain(stock_of(("DC", 0, "Mill", 10), *STORES), backorders=True))["DC"] == 23 * 30 - 120


def test_a_purchase_follows_the_stores_promotions_packs_and_order_days():
    rates = {"A": [10] * 16 + [50] * 7 + [10] * 22}
    stock = stock_of(("DC", 140, "Mill", 10), ("A", 20, "DC", 2))
    assert by_store(certain(stock, rates))["DC"] == 350
    in_packs = stock.with_columns(pack_size=pl.Series([1, 100]), on_hand=pl.Series([200, 20]))
    assert by_store(certain(in_packs, rates)) == {"A": 100, "DC": 300}
    fortnightly = stock.with_columns(review=pl.Series([14, 14]))
    assert by_store(certain(fortnightly, rates)) == {"A": 140, "DC": 350 + 70}


def test_warehouses_lie_to_any_depth_and_may_sell():
    stock = stock_of(("Hub", 1000, "Mill", 7), ("DC", 150, "Hub", 7), *STORES)
    assert by_store(certain(stock)) == {"A": 70, "B": 70, "C": 10, "DC": 210, "Hub": 0}
    selling = certain(stock_of(("DC", 420, "Mill", 10), *STORES), RATES | {"DC": 5})
    assert by_store(selling)["DC"] == 150 + 2 * 210 + 17 * 5 - 420


def test_a_selling_warehouse_keeps_a_share_for_its_own_customers():
    orders = by_store(planned({"A": 10, "DC": 10}, stock_of(("DC", 80, "Mill", 7), ("A", 20, "DC", 2)), **SERVICE))
    assert 30 < orders["A"] < 50


def test_a_shortage_is_shared_in_whole_packs_and_each_line_says_so():
    plan = planned(RATES, stock_of(("DC", 92, "Mill", 10), *STORES, pack_size=6), **SERVICE)
    orders, asked = by_store(plan), by_store(plan, "asked")
    assert (sorted([orders["A"], orders["B"]]), orders["C"]) == ([42, 48], 0)
    assert asked["A"] == asked["B"] == 84
    assert by_store(plan, "constraint")["A"] == "warehouse short"
    # Next week's order finds the warehouse empty, so the risk runs until the one after.
    assert by_store(plan, "next_delivery")["C"] == day(PAST + 16)
    assert by_store(plan, "stockout_chance_with")["C"] == 1


def test_stores_with_a_service_level_run_the_same_risk():
    stock = stock_of(("DC", 700, "Mill", 1), ("A", 0, "DC", 0), ("B", 300, "DC", 0), ("C", 0, "DC", 0))
    levels = by_store(planned({"A": 5, "B": 100, "C": 35}, stock, **SERVICE), "service_level")
    assert 0.5 < levels["B"] < 0.8
    assert [levels["A"], levels["C"]] == pytest.approx([levels["B"]] * 2, abs=0.06)


def test_with_costs_a_short_unit_goes_where_it_saves_most():
    stock = stock_of(("DC", 100, "Mill", 1), ("A", 0, "DC", 0), ("B", 0, "DC", 0), shortage_cost=[1, 1, 5])
    assert by_store(planned({"A": 10, "B": 10}, stock, is_certain=True, **COSTS)) | {"DC": 0} == {
        "A": 30,
        "B": 70,
        "DC": 0,
    }


def test_stock_is_held_back_for_a_later_shipment_that_uses_it_better():
    rates = {"A": 10, "B": [0] * 9 + [20] * 7 + [0] * 29}
    stock = stock_of(("DC", 170, "Mill", 12), ("A", 20, "DC", 2), ("B", 0, "DC", 2), shortage_cost=[1, 1, 5])
    plan = planned(rates, stock, is_certain=True, **COSTS)
    assert (by_store(plan)["A"], by_store(plan, "constraint")["A"]) == (170 - 140, "held back")


def test_what_is_due_today_can_be_sent_and_what_is_due_tomorrow_cannot():
    def sent(due):
        coming = pl.DataFrame({"store": "DC", "product": "rice", "quantity": 500, "ordered": day(PAST - 9), "due": due})
        return sum(by_store(certain(stock_of(("DC", 30, "Mill", 10), *STORES), open_orders=coming))[s] for s in "ABC")

    assert (sent(TODAY), sent(day(PAST + 1))) == (150, 30)


def test_a_cross_dock_passes_on_all_that_comes():
    capacity = [0, 999, 999, 999]
    plan = certain(stock_of(("DC", 300, "Mill", 7), *STORES, capacity=capacity))
    assert by_store(plan) == {"A": 120, "B": 120, "C": 60, "DC": 60}
    assert by_store(plan, "constraint")["A"] == "cross-dock"
    at_once = certain(stock_of(("DC", 0, "Mill", 0), *STORES, capacity=capacity))
    assert by_store(at_once) == {"A": 70, "B": 70, "C": 10, "DC": 150}


def test_the_oldest_lots_go_first_and_one_that_would_expire_on_the_way_stays():
    lots = [("DC", quantity, "Mill", 10) for quantity in (30, 50, 100)]
    stock = stock_of(*lots, *STORES[:2], expires=[day(PAST + 1), day(PAST + 20), *[day(PAST + 40)] * 3])
    plan = certain(stock, {"A": 10, "B": 5})
    assert by_store(plan, "expires") == {"A": day(PAST + 20), "B": day(PAST + 40), "DC": None}
    assert by_store(plan, "expected_waste")["DC"] == 30


def test_a_store_is_sent_no_more_of_an_old_lot_than_it_can_sell():
    stock = stock_of(("DC", 500, "Mill", 10), STORES[0], expires=[day(PAST + 4), day(PAST + 40)])
    assert by_store(certain(stock, {"A": 10}))["A"] == 30


def test_a_budget_and_a_minimum_hold_for_purchases_only():
    stock = stock_of(("DC", 400, "Mill", 10), *STORES, unit_cost=2.0)
    assert by_store(certain(stock, budget=100)) == {"A": 70, "B": 70, "C": 10, "DC": 50}
    filled_up = certain(stock, supplier_minimum=1000)
    assert by_store(filled_up) == {"A": 70, "B": 70, "C": 10, "DC": 500}
    assert "not used for 3 items from your own warehouses" in said(filled_up)


def test_a_warehouse_without_a_row_for_a_product_has_none_of_it():
    stock = pl.concat([stock_of(*STORES), stock_of(("dc ", 9, "Mill", 10)).with_columns(product=pl.lit("tea"))])
    rice = certain(stock).table.filter(product="rice").sort("store")
    assert rice["order"].to_list() == [0, 0, 0, None]
    assert rice["warning"][-1] == "no stock row"
    assert rice["need"][-1] > 0


def test_a_circle_is_refused_by_name():
    with pytest.raises(InputError, match="DC / rice ← Hub / rice ← DC / rice"):
        certain(stock_of(("DC", 5, "Hub", 1), ("Hub", 5, "DC", 1), *STORES))


def test_each_lane_learns_its_own_lead_time():
    trips = [("Mill", "DC", 10), ("DC", "A", 1), ("DC", "B", 4)]
    rows = [(f"{to} {n}", at, to, day(n - 90), day(n - 90 + days)) for at, to, days in trips for n in range(60)]
    log = pl.DataFrame(rows, ["shipment", "origin", "destination", "ready", "arrived"], orient="row")
    stock = stock_of(("DC", 400, "Mill", 0), *STORES[:2]).drop("lead_time")
    arrives = by_store(certain(stock, {"A": 10, "B": 10}, shipments=log), "arrives")
    assert arrives == {"DC": day(PAST + 10), "A": day(PAST + 1), "B": day(PAST + 4)}


def test_a_warehouse_holds_more_for_stores_that_sell_together():
    stores = [f"S{number:02}" for number in range(12)]
    stock = stock_of(("DC", 2000, "Mill", 10), *((store, 30, "DC", 2) for store in stores))
    days = pl.DataFrame({"date": [day(number) for number in range(PAST)]})
    grid = pl.DataFrame({"store": stores, "product": "rice"}).join(days, how="cross")

    def bought(*by):
        sales = grid.with_columns(quantity=pl.struct(by).hash(1) % 20)
        return by_store(planned(dict.fromkeys(stores, 10), stock, sales=sales, **SERVICE))["DC"]

    assert bought("date") > bought(*KEYS, "date") + 60
