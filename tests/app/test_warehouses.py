"""A warehouse's purchases and shipments are lines like any other, although it has no sales."""

import re
import shutil

import polars as pl
import pytest
from workspaces import LENGTH, Visitor, chain, decide, lay

import forestock

NORTH, SOUTH, DEPOT = 0, 1, 2  # the items


def with_a_depot(folder, length=LENGTH, on_hand=(100, 100, 300), **more):
    stock = pl.DataFrame(
        {"store": ["north", "south", "depot"], "product": "tea", "on_hand": on_hand, "unit_cost": 2}
        | {"supplier": ["depot", "depot", "Leaf"], "lead_time": [1, 1, 5]}
    )
    sales = chain(length)["sales"].filter(product="tea")
    quick = {"model": "ets", "drivers": None, "attributes": None, "lead_time": None}
    return lay(folder, length, sales=sales, stock=stock, **quick, **more)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return forestock.run(with_a_depot(tmp_path_factory.mktemp("made")))


@pytest.fixture
def visitor(made, tmp_path):
    return Visitor(shutil.copytree(made.space.folder, tmp_path / "workspace"))


def by_store(result, column):
    return dict(result.orders.select("store", column).rows())


def risk(visitor, item):
    return int(re.search(rf'id="risk-{item}".*?>(\d+)%', visitor.ask("/orders", {"tab": "all"}).text)[1])


def test_what_is_approved_is_not_proposed_again(made, visitor):
    proposed = by_store(made, "order")
    assert proposed["north"] + proposed["south"] == 300 and proposed["depot"] > 0
    assert decide(visitor, "approve-all", series=DEPOT).status == 200

    again = forestock.run(visitor.folder)
    assert by_store(again, "on_order") == proposed
    assert set(by_store(again, "order").values()) == {0}
    assert "Nothing is left to review" in visitor.ask("/orders").text
    assert f"{2 * proposed['depot']:,.0f} at unit cost" in visitor.ask("/orders").text  # shipments cost nothing


def test_shipments_take_nothing_from_the_budget(visitor):
    first = forestock.run(with_a_depot(visitor.folder, budget=200))
    assert by_store(first, "order")["depot"] == 100
    assert decide(visitor, "approve", series=SOUTH).status == 200
    assert by_store(forestock.run(visitor.folder), "order")["depot"] == 100


def test_a_warehouse_is_found_and_explained(visitor):
    assert f"quantity.{DEPOT}" in visitor.ask("/orders", {"q": "tea"}).text
    assert f"quantity.{DEPOT}" not in visitor.ask("/orders", {"q": "north"}).text
    run = visitor.ask("/orders").field("run")
    assert "Projected stock" in visitor.ask("/orders/line", {"run": run, "series": DEPOT}).text


def test_a_share_beyond_the_warehouses_stock_is_pointed_out(made, visitor):
    shares = by_store(made, "order")
    assert "more than the warehouse has" in decide(visitor, "edit", shares["north"] + 50, NORTH).body.decode()
    assert decide(visitor, "edit", shares["south"] - 50, SOUTH).status == 200
    assert "more than the warehouse has" not in visitor.ask("/orders").text


def test_a_smaller_purchase_has_a_greater_risk(tmp_path):
    forestock.run(with_a_depot(tmp_path, on_hand=(400, 800, 300)))
    visitor = Visitor(tmp_path)
    before = risk(visitor, DEPOT)
    assert decide(visitor, "edit", 0, DEPOT).status == 200
    assert before < risk(visitor, DEPOT) == 100


def test_the_transfers_that_orders_count_on_are_shown(tmp_path):
    forestock.run(with_a_depot(tmp_path, on_hand=(5000, 0, 0), transfer_cost=0.1))
    visitor = Visitor(tmp_path)
    assert "Transfers between stores" in visitor.ask("/orders").text
    moves = pl.read_csv(visitor.ask("/orders/download", {"what": "transfers"}).body)
    assert moves.select("from", "to").rows() == [("north", "south")]
