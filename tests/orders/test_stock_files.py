"""Stock lists and purchase lines mean what they say. All values are synthetic."""

import csv
import random
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import day, said, sales_of

import forestock
from forestock import InputError

PAST = 56
TODAY = day(PAST)  # 28 February 2022
SALES = sales_of({"a": np.full(PAST, 10), "b": np.full(PAST, 10)})
TERMS = {"lead_time": 2, "review": 7, "service_level": 0.9, "model": "seasonal-naive"}


def planned(stock=None, sales=SALES, **options):
    stock = stock if isinstance(stock, pl.DataFrame) else pl.DataFrame({"product": "a"} | (stock or {"on_hand": [0]}))
    return forestock.plan(sales, stock=stock, **TERMS | options)


def line(stock=None, **options):
    return planned(stock, **options).table.filter(product="a").row(0, named=True)


def on_order(columns, **options):
    orders = pl.DataFrame({"product": "a", "ordered": day(PAST - 1)} | columns)
    return line(open_orders=orders, **options)["on_order"]


@pytest.mark.parametrize(
    ("stock", "on_hand", "coming"),
    [
        ({"On Hand": [50], "Reserved": 20, "On Order": 7}, 30, 7),
        ({"on_hand": [50], "available": 30, "reserved": 20}, 30, 0),
        ({"on_hand": [50], "on order": 100, "available": 150}, 50, 100),
        ({"on_hand": [50], "available": "yes"}, 50, 0),
        ({"Available (not editable)": [30], "Committed (not editable)": 20, "Incoming (not editable)": 5}, 30, 5),
        (
            {"afn-fulfillable-quantity": [30], "afn-inbound-working-quantity": 4, "afn-inbound-shipped-quantity": 5},
            30,
            9,
        ),
        ({"In stock?": [1], "Stock": 30}, 30, 0),
        ({"Quantity": [50], "Reserved Quantity": 20}, 30, 0),
        ({"Actual Qty": [50], "Reserved Qty": 20, "Ordered Qty": 9, "Projected Qty": 39}, 30, 9),
        ({"Unrestricted": [30], "Value Unrestricted": 900, "Transit and Transfer": 4, "Blocked": 8}, 30, 4),
        ({"库存数量": [50], "锁定数量": 20, "在途数量": 6}, 30, 6),
        ({"End Inventory": [3], "In Transit W+1": 4, "In Transit W+2": 5, "In transit value": 99}, 3, 9),
        ({"on_hand_units": [3], "on_order_units": 4}, 3, 4),
        ({"qty": [30, 5, 8, 2], "status": ["Available", "Damaged", "In transit", "Quality hold"]}, 30, 8),
        ({"on_hand": [3], "unit": "case", "pack_size": 12}, 36, 0),
        ({"on_hand": [3, 5], "uom": ["Case of 12", "each"]}, 41, 0),
        ({"on_hand": [10, 20, 30], "bin": ["1", "2", "Total"]}, 30, 0),
        ({"on_hand": [90, 30, 60], "date": [day(50), day(55), day(53)]}, 30, 0),
        ({"on_hand": [90, 5, 30], "date": [day(50), day(50), day(55)], "lot": ["x", "y", "x"]}, 30, 0),
        ({"on_hand": [10, 20], "date": [day(40), day(50)], "lot": ["x", "y"]}, 30, 0),
        ({"on_hand": [10, 20], "received date": [day(40), day(50)]}, 30, 0),
        ({"on_hand": [9, 10, 20], "as of": [day(50), day(55), day(54)], "store": ["N", "N", "S"]}, 30, 0),
    ],
)
def test_what_is_on_hand_and_on_order(stock, on_hand, coming):
    found = line(stock)
    assert (found["on_hand"], found["on_order"]) == (on_hand, coming)


@pytest.mark.parametrize("label", ["Total", "Grand total", "Total stock", "合计", None])
def test_a_row_of_totals_is_no_item(label):
    stock = pl.DataFrame({"product": ["a", "a", "b", label], "on_hand": [1, 2, 4, 7]})
    assert sorted(planned(stock).table.select("product", "on_hand").rows()) == [("a", 3), ("b", 4)]


@pytest.mark.parametrize(
    ("stock", "on_hand", "coming"),
    [
        ({"QtyInBin": [2, 0, 7], "TotalOnHand": 9}, 9, 0),
        ({"QtyInBin": [5, 5], "TotalOnHand": 10}, 10, 0),
        ({"Here": [2, 7], "On hand": 9, "Committed": 3, "On order": 6}, 6, 6),
        ({"Here": [2, 7], "On hand": 9, "Committed": [1, 2], "Available": 6}, 6, 0),
        ({"Here": [2, 7], "On hand": 9, "Available": 1}, 9, 0),
        ({"On hand": [2, 7], "Total on hand": 9, "Committed": 3}, 6, 0),
        ({"Bin qty": [2, 7], "On hand": 9, "expires": [day(PAST - 1), day(PAST + 90)]}, 7, 0),
        ({"Bin qty": [2, 7, 1, 3], "On hand": [9, 9, 4, 4], "Warehouse": list("NNSS")}, 13, 0),
        # These lots only happen to be of one size.
        ({"On hand": [9, 9], "Weight": [2, 8]}, 18, 0),
        ({"On hand": [10, 10], "Weight": 5}, 20, 0),
        ({"On hand": [3, 3], "lot": [1, 2], "reserved": [1, 2]}, 3, 0),
    ],
)
def test_a_total_that_repeats_beside_its_parts_counts_once(stock, on_hand, coming):
    found = line(stock)
    assert (found["on_hand"], found["on_order"]) == (on_hand, coming)


def test_a_repeated_total_holds_where_a_few_items_bins_miss_it():
    names = [name for name in "abcdefghijklmnopqrst" for _ in range(2)]
    result = planned(pl.DataFrame({"product": names, "QtyInBin": [0, 0] + [2, 7] * 19, "TotalOnHand": 9}))
    assert set(result.table["on_hand"]) == {9}
    assert 'in "QtyInBin" count once: TotalOnHand.' in said(result)


def test_a_products_total_is_not_the_stock_of_each_store():
    chain = pl.concat(SALES.with_columns(store=pl.lit(name)) for name in "NS")
    lines = planned({"store": list("NS"), "Total on hand": 9, "Qty here": [2, 7]}, chain).table.filter(product="a")
    assert dict(lines.select("store", "on_hand").rows()) == {"N": 2, "S": 7}


def test_a_pack_size_of_zero_is_no_value():
    assert line({"on_hand": [10, 10], "pack": [0, 25]})["order"] == 75
    assert line({"on_hand": [20], "pack": 0}, pack_size=25)["order"] == 75
    assert line({"on_hand": [2], "pack": 0, "unit": "case"}, pack_size=25)["on_hand"] == 50


def test_a_row_without_stock_is_overruled_by_one_with_stock_or_with_the_spelling_of_the_sales():
    assert line({"on_hand": [0, 20], "pack": [40, 25]})["order"] == 75
    result = planned({"product": ["A", "a"], "on_hand": 0, "pack": [40, 25]})
    assert result.table.filter(product="a")["order"].item() == 75
    assert '"pack" is not used in 1 row without stock' in said(result)
    with pytest.raises(InputError, match='listed again with another "pack"'):
        line({"on_hand": [1, 20], "pack": [40, 25]})


def test_the_unit_of_a_row_without_stock_refuses_nothing():
    assert line({"product": ["A", "a"], "on_hand": 0, "uom": ["CTN", "C12P"]})["on_hand"] == 0
    assert line({"on_hand": [0, 20], "uom": ["kg", "each"]})["on_hand"] == 20
    assert line({"on_hand": [0, 500], "uom": ["kg", "g"]})["on_hand"] == 0.5


def test_the_terms_of_an_item_without_sales_refuse_nothing():
    terms = {"product": ["a", "x", "x", "y"], "pack": [25, 6, 12, -1], "delivery_days": [None, None, None, "never"]}
    assert line(terms | {"on_hand": 20})["order"] == 75
    stock = {"product": ["a", "x", "y"], "on_hand": 20}
    assert line(stock, attributes=pl.DataFrame(terms).filter(pl.col("pack") != 12))["order"] == 75


@pytest.mark.parametrize("fence", ["```", "~~~"])
@pytest.mark.parametrize("rows", ["product,on_hand\na,3\nb,4", "on_hand,product\n3,a\n4,b"])
def test_a_code_fence_is_no_item(fence, rows, tmp_path):
    (tmp_path / "stock.csv").write_text(f"{fence}csv\n{rows}\n{fence}\n")
    (tmp_path / "orders.csv").write_text(f"{fence}\nproduct,qty,due\na,7,{TODAY}\nb,8,{TODAY}\n{fence}\n")
    table = forestock.plan(SALES, stock=tmp_path / "stock.csv", open_orders=tmp_path / "orders.csv", **TERMS).table
    assert sorted(table.select("product", "on_hand", "on_order").rows()) == [("a", 3, 7), ("b", 4, 8)]


def test_every_column_is_used_or_listed():
    stock = {"on_hand": [5], "reserved": 1, "Aisle": "7", "Reorder point": "see notes"}
    orders = pl.DataFrame({"product": "a", "qty": [5], "due": TODAY, "Buyer": "Ann", "Freight": "n/a 5"})
    log = pl.DataFrame({"supplier": "m", "ordered": day(3), "received": [day(5)], "Carrier": "x", "Paid": "01/02/03"})
    notes = said(planned(stock, open_orders=orders, shipments=log, lead_time=None))
    for unused in ("Aisle, Reorder point.", "Buyer, Freight.", "Carrier, Paid."):
        assert f"not used: {unused}" in notes


def test_any_column_can_be_named_or_left_out(cli, tmp_path):
    stock = {"Qty 1": [5], "on_hand": 99, "Review": 4.5}
    assert line(stock, rename={"qty 1": "on_hand", "Review": None})["on_hand"] == 5
    SALES.write_csv(tmp_path / "sales.csv")
    pl.DataFrame({"product": "a"} | stock).write_csv(tmp_path / "stock.csv")
    terms = ["--lead-time", 1, "--review", 1, "--service-level", 0.9, "--model", "ets"]
    shown = cli("plan", "sales.csv", "--stock", "stock.csv", "--rename", "Qty 1=on_hand,Review=", *terms)
    assert 'stock.csv: "Qty 1" is read as "on_hand"' in shown and "not used: Review" in shown


def test_a_column_for_each_store():
    chain = pl.concat(SALES.with_columns(store=pl.lit(name)) for name in ("Main St", "Dock"))
    for header in ("Current Quantity {}", "In stock [{}]", "{}"):
        stock = {header.format("Main St"): [3], header.format("Dock"): 4}
        lines = planned(stock, chain).table.filter(product="a")
        assert dict(lines.select("store", "on_hand").rows()) == {"Main St": 3, "Dock": 4}


def test_the_stock_is_found_by_whichever_column_has_the_sales_labels():
    stock = pl.DataFrame({"Item ID": [1, 2], "Title": ["Tea", "Mug"], "Variant SKU": ["a", "b"], "on_hand": [3, 4]})
    assert line(stock)["on_hand"] == 3
    sales = SALES.with_columns(pl.col("product").replace({"a": "Tea", "b": "Mug - Blue"}), store=pl.lit("Only"))
    stock = stock.drop("Variant SKU").with_columns(pl.Series("Option1 Value", ["Default Title", "Blue"]))
    assert dict(planned(stock, sales).table.select("product", "on_hand").rows()) == {"Tea": 3, "Mug - Blue": 4}


def test_units_follow_those_of_the_sales():
    def sold_in(unit):
        return SALES.with_columns(unit=pl.lit(unit))

    assert line({"on_hand": [2500], "unit": "g"}, sales=sold_in("kg"))["on_hand"] == 2.5
    assert line({"on_hand": [3], "unit": "box", "pack_size": 10}, sales=sold_in("Box"))["on_hand"] == 3
    with pytest.raises(InputError, match='"kg" here, and in "each"'):
        line({"on_hand": [3], "unit": "kg"}, sales=sold_in("each"))
    with pytest.raises(InputError, match=r'"case" in column "unit" holds an unknown number[\s\S]*pack_size'):
        line({"on_hand": [3], "unit": "case"})


@pytest.mark.parametrize(
    ("pack", "order"),
    [("500 ml", 70), ("10 tablets", 70), ("25", 75), ("case of 25", 75), ("25 x 330ml", 75), ("25 pcs", 75)],
)
def test_a_pack_is_a_number_of_units_and_not_a_size(pack, order):
    assert line({"on_hand": [20], "pack": pack})["order"] == order


@pytest.mark.parametrize("error", ["#REF!", "#N/A"])
@pytest.mark.parametrize("column", ["pack_size", "lead_time", "reserved", "supplier", "expires"])
def test_a_broken_formula_is_not_an_empty_cell(column, error):
    with pytest.raises(InputError, match=f'row 1: "{error}" in column "{column}" is a spreadsheet\'s error'):
        line({"on_hand": [20], column: error})


@pytest.mark.parametrize("month", ["02/2022", "2022-02", "Feb-22", "02/22", "2022年2月", "202202"])
def test_a_month_of_expiry_lasts_to_its_end(month):
    found, same = (line({"on_hand": [50], "expiry": written}) for written in (month, date(2022, 2, 28)))
    assert found == same and (found["on_hand"], found["expected_waste"]) == (50, 40)


@pytest.mark.parametrize(
    ("stock", "flag"),
    [
        ({"Lead time (days)": 14}, None),
        ({"lead_time_days": 14}, None),
        ({"LEADTIMEINWEEKS": 2}, None),
        ({"lead time": "14d"}, None),
        ({"Lead time (days)": "2 weeks"}, None),
        ({"提前期（天）": 14}, None),
        ({"PLIFZ": 14}, None),
        ({"Lead time (working days)": 10}, None),
        ({"lead time": 2}, None),
        ({}, "14d"),
        ({}, "2"),
        ({}, timedelta(14)),
    ],
)
def test_a_lead_time_carries_its_unit(stock, flag):
    assert line({"on_hand": [0]} | stock, every="week", review="1w", lead_time=flag)["arrives"] == TODAY + timedelta(14)


def test_other_lengths_of_time_carry_theirs(cli, tmp_path):
    assert line(review="2w", shelf_life="1mo") == line(review=14, shelf_life=30)
    costs = {"service_level": None, "shortage_cost": 1}
    yearly = line({"on_hand": [0], "Holding cost (per year)": 36.5}, **costs)
    assert yearly == line(holding_cost=0.1, **costs)
    SALES.write_csv(tmp_path / "sales.csv")
    cli("forecast", "sales.csv", "--horizon", "3w", "--model", "ets")
    assert pl.read_csv(tmp_path / "forecast.csv")["date"].n_unique() == 21
    with pytest.raises(InputError, match='"5-7 days" in column "lead time" is not a length of time'):
        line({"on_hand": [0], "lead time": "5-7 days"})
    with pytest.raises(InputError, match='"soon" is not a length of time'):
        line(lead_time="soon")


def test_terms_in_the_attributes_reach_the_order_and_the_finest_wins():
    chain = pl.concat(SALES.with_columns(store=pl.lit(name)) for name in "NS")
    stock = pl.DataFrame(
        {"store": list("NNSS"), "product": list("abab"), "on_hand": 20, "pack_size": [None] * 3 + [11]}
    )
    products = pl.DataFrame(
        {"product": ["a", "b"], "Vendor": "Mill", "pack_size": [250, None], "cost": 2, "origin": "IT"}
    )
    stores = pl.DataFrame({"store": ["N", "S"], "case pack": [40, None], "Lead time (weeks)": [None, 0]})
    table = planned(stock, chain, attributes=[stores, products], pack_size=3).table.sort("store", "product")
    assert table["order"].to_list() == [250, 80, 250, 55]
    assert table["order_value"].to_list() == [500, 160, 500, 110] and set(table["supplier"]) == {"Mill"}
    assert table["arrives"].to_list() == [day(PAST + 2)] * 2 + [TODAY] * 2


@pytest.mark.parametrize(
    ("still_to_come", "closed"),
    [
        ("Confirmed", "Cancelled"),
        ("Partially received", "Received"),
        ("not received", "CLOSED"),
        ("To Receive and Bill", "To Bill"),
        ("Awaiting delivery", "Draft"),
        ("Purchase Order", "RFQ Sent"),
        ("purchase", "sent"),
        ("部分到货", "已入库"),
        (None, "Delivered"),
    ],
)
def test_only_orders_that_are_still_to_come_count(still_to_come, closed):
    assert on_order({"quantity": [7, 100], "status": [still_to_come, closed], "Payment status": "Completed"}) == 7


def test_a_status_that_does_not_tell_is_asked_about():
    columns = {"quantity": [7, 100], "status": ["20", "85"]}
    with pytest.raises(InputError, match=r"20, 85[\s\S]*--open-status"):
        on_order(columns)
    assert on_order(columns, open_status="20") == 7


@pytest.mark.parametrize(
    "received",
    [
        {"received": ["no", "yes"]},
        {"received": [False, True]},
        {"received": [0, 1]},
        {"received": [None, day(50)]},
        {"Received Qty": [0, 100]},
        {"ELIKZ": [None, "X"]},
        {"Still to be delivered (value)": [70, 0], "Still to be delivered (qty)": [7, 0]},
    ],
)
def test_what_has_been_received_is_not_on_order(received):
    assert on_order({"quantity": [7, 100]} | received) == 7


def test_orders_in_cases_are_counted_in_units():
    assert on_order({"quantity": [10], "received": 4, "unit": "case", "pack_size": 12}) == 72
    assert on_order({"quantity": [10], "unit": "CS"}, stock={"on_hand": [0], "case pack": 6}) == 60
    assert on_order({"MENGE": [10], "MEINS": "KAR", "UMREZ": 25, "UMREN": 2}) == 125


def test_an_order_line_that_is_listed_again_counts_once():
    assert on_order({"quantity": [7, 7], "po": "1"}) == 7
    assert on_order({"quantity": [7, 7], "po": "1", "status": ["Confirmed", "Received"]}) == 0
    assert on_order({"quantity": [7, 7], "po": ["1", "2"]}) == 14
    assert on_order({"quantity": [7, 7], "po": "1", "line": [1, 2]}) == 14
    assert on_order({"quantity": [7, 7], "po": "1", "due": [day(60), day(61)]}) == 14
    earlier, later = (pl.DataFrame({"po": "1", "product": "a", "qty": [units], "due": TODAY}) for units in (7, 9))
    assert line(open_orders=[earlier, later])["on_order"] == 9
    with pytest.raises(InputError, match=r"row 2: This row repeats an earlier one[\s\S]*order_id"):
        on_order({"quantity": [7, 7]})


@pytest.mark.parametrize("progress", [{"Outstanding Quantity": [70, 14]}, {"Quantity Received": [30, 86]}])
def test_lines_that_differ_in_what_is_left_add_up_unless_one_restates_the_other(progress):
    lines = {"Document No.": "1", "Quantity": 100} | progress
    assert on_order(lines) == on_order(lines | {"status": "Released"}) == 84
    assert on_order(lines | {"line": 1}) == 14
    assert on_order(lines | {"status": ["Confirmed", "Partially received"]}) == 14


@pytest.mark.parametrize("column", ["Item Quantity", "Qty of this line"])
def test_a_whole_orders_quantity_is_not_that_of_each_line(column):
    lines = {"product": list("aba"), "Order ID": list("112"), "Order Quantity": [11, 11, 2], column: [4, 7, 2]}
    assert on_order(lines) == 6


def test_a_line_is_due_when_it_is_expected_or_else_when_it_was_requested():
    def plan_with(**dates):
        orders = pl.DataFrame({"product": ["a", "b"], "Outstanding": 500} | dates)
        return planned({"product": ["a", "b"], "on_hand": 0}, open_orders=orders).table

    soon, late = day(PAST + 1), day(PAST + 40)
    expected = plan_with(due=[late, soon])
    assert expected.sort("product")["order"].to_list() == [70, 0]
    for dates in (
        {"Requested Receipt Date": [soon, None], "Expected Receipt Date": [late, soon]},
        {"Requested Receipt Date": [soon, soon], "Expected Receipt Date": [late, None]},
        {"Requested Delivery Date": [soon, late], "Confirmed Delivery Date": [late, soon]},
        {"Invoice Due Date": [soon, late], "Requested Receipt Date": [late, soon]},
    ):
        assert plan_with(**dates).equals(expected)


def test_an_order_that_both_files_have_counts_once():
    assert on_order({"quantity": [7]}, stock={"on_hand": [0], "on order": 7}) == 7
    assert on_order({"quantity": [7]}, stock={"on_hand": [0], "on order": 12}) == 12


def test_the_lines_of_a_cancelled_order_are_cancelled_with_it():
    orders = pl.DataFrame(
        [
            ("P1", day(55), "Cancelled", "b", 5),
            (None, None, None, "a", 100),
            ("P2", day(55), "Purchase Order", "b", 5),
            (None, None, None, "a", 7),
        ],
        ["Order Reference", "Confirmation Date", "Status", "Order Lines/Product", "Order Lines/Quantity"],
        orient="row",
    )
    assert line(open_orders=orders)["on_order"] == 7


@pytest.mark.parametrize("seed", range(25))
def test_stock_and_orders_give_one_plan_however_they_are_saved(seed, tmp_path):
    chance = random.Random(seed)
    case, mark = chance.choice([str, str.upper, str.title]), chance.choice(".,")
    written = chance.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%y", "%Y%m%d"])
    stock = {"product": list("aab"), "date": [day(47), day(55), day(55)], "on hand": [9.5, 1234.5, 20.25]}
    stock |= {"reserved": [0.0, 1200.5, 0.25], "lead time (days)": [3.0, 3.0, 4.0], "unit cost": [1.5, 1.5, 2.75]}
    orders = {"po number": ["1", "2", "3"], "product": list("abb"), "qty": [2.0, 8.5, 99.0], "received": ["no"] * 3}
    orders |= {"unit": ["case of 6", "each", "each"], "status": ["open", "sent", "cancelled"], "ordered": [day(54)] * 3}

    def cell(value):
        if isinstance(value, float):
            return chance.choice([f"{value:,.2f}", f"{value:.2f}"]).translate(
                str.maketrans(",.", ".," if mark == "," else ",.")
            )
        return case(value) if isinstance(value, str) else value.strftime(written)

    for name, columns in {"stock": stock, "orders": orders}.items():
        order = chance.sample(list(columns), len(columns))
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            writer = csv.writer(file, delimiter=chance.choice(",;\t|"), quoting=chance.choice([0, csv.QUOTE_ALL]))
            writer.writerows([map(case, order), *zip(*(map(cell, columns[column]) for column in order), strict=True)])
    saved = forestock.plan(SALES, stock=tmp_path / "stock.csv", open_orders=tmp_path / "orders.csv", **TERMS).table
    assert saved.sort("product").select("on_hand", "on_order").rows() == [(34, 12), (20, 8.5)]
    assert saved.equals(planned(pl.DataFrame(stock), open_orders=pl.DataFrame(orders)).table)
