"""Approved orders have numbers and states, count once, and are never proposed a second time."""

import html
import json
import re
import shutil

import polars as pl
import pytest
from helpers import day, poisson, said, sales_of
from workspaces import LENGTH, NORTH_TEA, TODAY, Visitor, decide, lay, on_purchase_order

import forestock

QUICK = {"model": "ets", "drivers": None, "horizon": 35}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return forestock.run(lay(tmp_path_factory.mktemp("made"), **QUICK)).space.folder


@pytest.fixture
def visitor(made, tmp_path):
    return Visitor(shutil.copytree(made, tmp_path / "workspace"))


def run(visitor, days=0, *listed, **more):
    """With rows of north's tea as the open-orders file."""
    if listed:
        rows = [{"store": "north", "product": "tea"} | row for row in listed if row]
        more["open_orders"] = pl.DataFrame(rows) if rows else pl.DataFrame(schema=["store", "product", "quantity"])
    return forestock.run(lay(visitor.folder, LENGTH + days, **QUICK | more))


def again(visitor):
    return forestock.run(visitor.folder, only="orders")


def on_order(result):
    return result.orders.filter(store="north", product="tea")["on_order"].item()


def sheet(visitor, path="/purchases/download", **query):
    return pl.read_csv(visitor.ask(path, {"format": "csv"} | query).body)


def last_decision(visitor):
    return visitor.ask("/purchases", {"tab": "history"}).field("event")


@pytest.mark.parametrize(
    "when", [{"ordered": day(7 * 29)}, {"ordered": day(7 * 30 + 1), "due": day(7 * 31)}, {"status": "open"}]
)
def test_a_weekly_order_as_large_as_one_that_is_open_is_another_one(tmp_path, when):
    last_weeks = {"product": "tea", "quantity": 24} | when
    tables = {"sales": sales_of({"tea": poisson(20, 30)}, every="1w"), "open_orders": pl.DataFrame([last_weeks])}
    tables["stock"] = pl.DataFrame({"product": ["tea"], "on_hand": 30, "pack_size": 24})
    lay(tmp_path, **QUICK | tables | {"attributes": None, "horizon": 6, "lead_time": 2, "review": 1})
    assert forestock.run(tmp_path).orders.select("on_order", "order").row(0) == (24, 24)

    assert decide(Visitor(tmp_path), "approve", series=0).status == 200
    assert forestock.run(tmp_path).orders.select("on_order", "order").row(0) == (48, 0)


def test_a_budget_is_spent_once(visitor):
    first = run(visitor, budget=150, unit_cost=1).orders
    assert first["order_value"].sum() == 150 and decide(visitor, "approve-all").status == 200

    assert run(visitor, budget=150, unit_cost=1).orders["order"].sum() == 0
    assert run(visitor, 7, budget=150, unit_cost=1).orders["order_value"].sum() == 150


def test_a_rerun_keeps_todays_edits_and_approvals_and_approves_nothing_twice(visitor):
    decide(visitor, "approve", 12)
    decide(visitor, "edit", 18, series=0)
    run(visitor)
    page = visitor.ask("/orders", {"tab": "all"})
    assert (page.field(f"quantity.{NORTH_TEA}"), page.field("quantity.0")) == ("12", "18")

    assert decide(visitor, "approve-all").status == 200
    lines = sheet(visitor)
    assert lines.filter(store="north", product="tea")["quantity"].to_list() == [12] and 18.0 in lines["quantity"]
    run(visitor)
    assert decide(visitor, "approve-all").status == 400 and sheet(visitor).equals(lines)

    # What the plan still asks for is added only on request.
    more = {"run": 3, "more": "yes", "quantity.1": 30, "was.1": "", "seen.1": 10**6}
    assert visitor.send("/orders/edit", **more).status == decide(visitor, "approve").status == 200
    assert on_order(run(visitor)) == 42


def test_an_order_goes_through_its_states_and_back(visitor):
    def state():
        return sheet(visitor, number=1).select("status", "quantity", "received").row(0)

    decide(visitor, "approve", 60)
    assert state() == ("approved", 60, 0)
    on_purchase_order(visitor, "send", 1)
    assert state() == ("sent", 60, 0) and decide(visitor, "reopen").status == 400
    run(visitor, 7)

    # Until a newer stock has them, units that came after the count are still on order.
    on_purchase_order(visitor, "receive", 1, day=day(LENGTH + 5), **{"units.1": 10})
    on_purchase_order(visitor, "receive", 1, day=day(LENGTH + 8), **{"units.1": 20})
    assert state() == ("partly received", 60, 30) and on_order(again(visitor)) == 50
    assert on_order(run(visitor, 14)) == 30  # past due, but someone keeps track of it
    on_purchase_order(visitor, "cancel", 1)
    assert state() == ("cancelled", 30, 30) and on_order(again(visitor)) == 0

    assert visitor.send("/orders/undo", event=1).status == 409  # later decisions stand in its way
    cancelling = last_decision(visitor)
    assert [visitor.send("/orders/undo", event=cancelling).status for _ in range(2)] == [200, 409]
    assert on_order(again(visitor)) == 30
    on_purchase_order(visitor, "receive", 1, day=day(LENGTH + 13))
    assert state() == ("received", 60, 60) and on_order(again(visitor)) == 0
    history = visitor.ask("/purchases/order", {"number": 1}).text.partition('id="history"')[2]
    actions = ["received", "order undone", "cancelled", "received", "received", "sent", "approved"]
    assert re.findall("<b>(.*?)</b>", history) == actions


def test_an_undone_approval_is_proposed_again_and_its_number_is_not_reused(visitor):
    proposed = visitor.ask("/orders", {"tab": "all"}).field(f"quantity.{NORTH_TEA}")
    decide(visitor, "approve", 60)
    visitor.send("/orders/undo", event=last_decision(visitor))
    assert on_order(again(visitor)) == 0
    assert visitor.ask("/orders").field(f"quantity.{NORTH_TEA}") == proposed

    decide(visitor, "approve", 66)
    decide(visitor, "reopen")
    assert visitor.ask("/orders").field(f"quantity.{NORTH_TEA}") == "66"
    decide(visitor, "approve")
    assert sheet(visitor).select("order_id", "quantity").rows() == [("FS-000003", 66)]


def test_every_line_and_supplier_can_be_found_after_a_rerun_and_a_cancelled_line_is_marked(tmp_path):
    sales = sales_of(poisson(20, 147, 40))
    stock = sales.select("product").unique(maintain_order=True)
    stock = stock.with_columns(on_hand=0, supplier=pl.format("mill {}", pl.int_range(147) % 6))
    tables = {"sales": sales, "stock": stock, "attributes": None, "lead_time": 1, "review": 2, "horizon": 14}
    forestock.run(lay(tmp_path, **QUICK | tables))
    visitor = Visitor(tmp_path)
    assert "147 lines approved" in decide(visitor, "approve-all", series=first_series(visitor)).text
    forestock.run(tmp_path)

    assert len(sheet(visitor)) == 147
    for path in ("/orders", "/purchases"):
        assert len(re.findall('<option value="mill', visitor.ask(path).text)) == 6
    pages = [visitor.ask("/purchases/order", {"number": number}).text for number in range(1, 7)]
    lines = [re.findall(r'name="pick\.(\d+)"', page) for page in pages]
    assert sum(map(len, lines)) == 147

    on_purchase_order(visitor, "cancel", 1, **{f"pick.{lines[0][0]}": "on"})
    of_run = sheet(visitor, "/orders/download", run=1)
    assert of_run.filter(status="cancelled")["quantity"].to_list() == [0] and len(sheet(visitor)) == 146


def first_series(visitor):
    return re.search(r'name="was\.(\d+)"', visitor.ask("/orders", {"tab": "all"}).text)[1]


def test_our_own_download_serves_as_the_open_orders_file(visitor):
    decide(visitor, "approve", 60)
    listed = sheet(visitor)
    assert on_order(run(visitor, 7, open_orders=listed)) == 60
    on_purchase_order(visitor, "receive", 1, day=day(LENGTH + 3), **{"units.1": 24})
    assert on_order(again(visitor)) == 36  # the file has yet to hear of it
    assert on_order(run(visitor, 7, open_orders=sheet(visitor))) == 36
    on_purchase_order(visitor, "cancel", 1)
    assert on_order(run(visitor, 7, open_orders=listed)) == 0


def test_the_file_answers_for_a_line_that_it_lists_by_number(visitor):
    decide(visitor, "approve", 60)
    ours = {"po": "fs 1", "quantity": 54, "ordered": day(LENGTH - 1)}  # cut by the supplier, and dated wrongly
    other = {"po": "4711", "quantity": 60, "ordered": TODAY}
    assert on_order(run(visitor, 7, ours, other)) == 114
    assert on_order(run(visitor, 14, ours)) == 54  # past due, and still listed
    assert on_order(run(visitor, 14, {})) == 0
    assert on_order(run(visitor, 14, ours)) == 54  # the export without it was a mistake
    assert sheet(visitor, number=1)["status"].to_list() == ["sent"]


@pytest.mark.parametrize(("same", "units"), [("yes", 54), ("no", 114)])
def test_a_row_without_our_number_is_asked_about(visitor, same, units):
    decide(visitor, "approve", 60)
    row = {"po": "4711", "quantity": 54, "ordered": day(LENGTH + 1)}
    assert on_order(result := run(visitor, 7, row)) == 54 and "Confirm them" in said(result)
    decide(visitor, "approve-all", series=0)
    assert sheet(visitor).filter(store="north", product="tea")["quantity"].to_list() == [60]

    page = visitor.ask("/purchases", {"tab": "asked"})
    form = {name: page.field(name) for name in ("run", "seen", "line", "mark")}
    assert visitor.send("/purchases/match", same=same, **form).status == 200
    for result in (again(visitor), run(visitor, 7, row)):
        assert on_order(result) == units and "Confirm them" not in said(result)


def test_a_line_that_is_past_due_is_taken_to_have_come_until_someone_says_otherwise(visitor):
    decide(visitor, "approve", 60)
    assert on_order(run(visitor, 7, {"quantity": 30, "ordered": day(LENGTH - 3)})) == 90  # an older order
    late = run(visitor, 14)
    assert on_order(late) == 0 and "assumed by a run" in visitor.ask("/purchases/order", {"number": 1}).text

    visitor.send("/start/take-back-run", run=late.number)
    assert sheet(visitor, number=1)["status"].to_list() == ["approved"]
    run(visitor, 14)
    assert on_purchase_order(visitor, "expect", 1, day=day(LENGTH + 23)).status == 200
    assert on_order(again(visitor)) == on_order(run(visitor, 21)) == 60


def test_a_clash_shows_theirs_beside_mine_and_saves_the_rest(visitor):
    page = visitor.ask("/orders", {"tab": "all"})
    decide(visitor, "edit", 120, page=page, name="first")
    others = {"was.0": page.field("was.0"), "seen.0": page.field("seen.0"), "quantity.0": 61, "pick.0": "on"}
    answer = json.loads(decide(visitor, "approve", 60, page=page, name="second", **others).body)

    assert answer["said"] == "1 line approved. Quantities that break a constraint: 1."
    assert "first has made it 120 (edited). Yours, 60, is not saved." in answer["clashes"]
    assert sheet(visitor)["quantity"].to_list() == [61]
    assert "north / tea" in decide(visitor, "approve-all", series=2, page=page).text  # it never saw the 120
    assert visitor.ask("/orders").field(f"quantity.{NORTH_TEA}") == "120"


@pytest.mark.parametrize(
    ("typed", "status", "told"),
    [
        ("-1", 400, "north / tea: An order cannot be negative"),
        ("", 400, "north / tea: An order cannot be negative or empty"),
        ("1,250", 400, 'north / tea: "1,250" could be 1250 or 1.25'),
        ("99,999,999,999", 409, "99,999,999,999 of north / tea is far more"),
        ("12,5", 200, "1 line approved"),
    ],
)
def test_a_doubtful_quantity_is_not_approved_and_its_line_is_named(visitor, typed, status, told):
    answer = decide(visitor, "approve", typed)
    assert answer.status == status and told in html.unescape(answer.text)
    assert (visitor.ask("/purchases/download").status == 200) == (status == 200)


def test_a_page_of_an_earlier_run_or_without_a_name_changes_nothing(visitor):
    page = visitor.ask("/orders", {"tab": "all"})
    assert decide(visitor, "approve", 6, name=" ").status == 400
    run(visitor)
    assert "A new run has come" in decide(visitor, "approve", 6, page=page).text
    assert visitor.ask("/purchases/download").status == 400
