"""The schedule, transfers between stores and the health of the stock, in cases that can be worked out by hand."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import day, days, held_whole, in_small_blocks, poisson, said
from networks import KEYS, PAST, SERVICE, TODAY, by_store, planned, stock_of

import forestock
from forestock import InputError

COSTS = {"review": 7, "holding_cost": 0.01, "shortage_cost": 2}


def test_the_schedule_waits_for_a_surplus_to_sell_and_then_buys_whole_packs():
    stock = stock_of(("A", 300, "Mill", 2), unit_cost=2.0, pack_size=12, payment_terms="Net 30")
    plan = planned({"A": 10}, stock, 91, is_certain=True, horizon=91, **SERVICE)
    orders = plan.schedule()
    assert orders["ordered"].to_list() == [day(PAST + number) for number in range(28, 91, 7)]
    # Each order brings what has been bought up to the next whole pack above the demand until its next delivery.
    assert orders["quantity"].cum_sum().to_list() == [-(-(10 * (n + 9) - 300) // 12) * 12 for n in range(28, 91, 7)]

    months = plan.by_month().filter(level="total")
    for figure, when in {"purchases": "ordered", "receipts": "arrives", "cash_due": "paid"}.items():
        dated = orders.with_columns(paid=pl.col("arrives").dt.offset_by("30d")).filter(pl.col(when) < day(PAST + 91))
        sums = dict(dated.group_by(pl.col(when).dt.month_start()).agg(pl.sum("value")).rows())
        assert months[figure].to_list() == [sums.get(month, 0) for month in months["month"]]
    assert months.filter(month=date(2022, 2, 1))["closing_stock"].item() == 2 * (300 - 29 * 10)


def test_a_networks_schedule_starts_with_todays_plan_and_counts_only_purchases():
    stock = stock_of(("DC", 300, "Mill", 10), ("A", 20, "DC", 2), ("B", 50, "DC", 2), unit_cost=1.0)
    plan = planned({"A": 10, "B": 10}, stock, 60, horizon=60, **SERVICE)
    orders = plan.schedule()
    assert dict(orders.filter(ordered=TODAY).select("store", "quantity").rows()) == by_store(plan)
    assert orders.filter(pl.col("ordered") > day(PAST + 40), store="DC")["quantity"].mean() == pytest.approx(140, abs=3)
    assert plan.outbound().filter(supplier="DC")["outbound"].sum() == orders.filter(supplier="DC")["quantity"].sum()

    months = plan.by_month().filter(level="supplier")
    assert months["supplier"].unique().to_list() == ["Mill"]
    assert months["purchases"].sum() == orders.filter(store="DC")["quantity"].sum()
    march = months.row(-1, named=True)
    # Four weeks' purchases vary as four weeks' Poisson sales do.
    assert march["purchases_p90"] - march["purchases_p10"] == pytest.approx(2.56 * (28 * 20) ** 0.5, rel=0.4)


def test_a_surplus_goes_to_a_store_that_will_run_out_where_that_pays():
    stock = stock_of(("A", 0, "Mill", 5), ("B", 400, "Mill", 5), ("C", 80, "Mill", 5))
    rates = dict.fromkeys("ABC", 10)
    plan = planned(rates, stock, is_certain=True, transfer_cost=0.5, **COSTS)
    assert plan.transfers().select("from", "to", "quantity", "arrives").rows() == [("B", "A", 40, day(PAST + 1))]
    assert by_store(plan, "transfer") == {"A": 40, "B": -40, "C": 0}
    assert by_store(plan) == {"A": 70, "B": 0, "C": 40}
    assert planned(rates, stock, is_certain=True, transfer_cost=3, **COSTS).transfers().is_empty()
    assert planned(rates, stock, is_certain=True, transfer_cost=0.5, transfer_time=5, **COSTS).transfers().is_empty()


def test_stock_that_would_expire_moves_to_where_it_sells_and_replaces_an_order():
    stock = stock_of(("A", 100, "Mill", 1), ("B", 10, "Mill", 1), expires=day(PAST + 9), unit_cost=1.0)
    plan = planned({"A": 1, "B": 10}, stock, is_certain=True, transfer_cost=0.5, **COSTS)
    assert plan.transfers().select("from", "to", "quantity").rows() == [("A", "B", 70)]
    assert by_store(plan) == {"A": 0, "B": 0}


def test_health_counts_each_unit_once_and_adds_up_by_any_group():
    rates = {("A", "rice"): 10, ("A", "tea"): 1, ("A", "jam"): 0, ("B", "rice"): 10}
    stock = pl.DataFrame(
        [
            ("A", "rice", 1100, "DC", None),
            ("B", "rice", 100, "DC", None),
            ("DC", "rice", 400, "Mill", None),
            ("A", "tea", 50, "Mill", day(PAST + 19)),
            ("A", "jam", 7, "Mill", None),
            ("B", "tea", 3, "Mill", None),
        ],
        [*KEYS, "on_hand", "supplier", "expires"],
        orient="row",
    )
    sales = pl.DataFrame(list(rates), KEYS, orient="row").join(days(200, day(PAST - 200)).to_frame(), how="cross")
    sales = sales.with_columns(quantity=((pl.col("product") != "jam") | (pl.col("date") < day(-160))).cast(int))
    products = pl.DataFrame({"product": ["rice", "tea", "jam"], "category": ["grain", "other", "other"], "cost": 2.0})
    plan = planned(rates, stock, is_certain=True, sales=sales, attributes=products, lead_time=2, **SERVICE)

    figures = ["on_hand_value", "excess_value", "dead_value", "expiring_value", "days_of_cover"]
    assert plan.health("category").select("category", *figures).rows() == [
        ("grain", 3200, 2 * (1100 - 10 * (9 + 91)), 0, 0, 1600 / 20),
        ("other", 120, 0, 2 * (7 + 3), 2 * (50 - 20), 60),
    ]
    assert plan.health("store").filter(store="DC")["days_of_cover"].item() == 400 / 20
    assert plan.health("total")["turns"].item() == pytest.approx(365.25 * 21 / 1660, abs=0.01)
    with pytest.raises(InputError, match="colour"):
        plan.health("colour")


@pytest.fixture(scope="module")
def chain():
    """Six products in three stores, which draw on one warehouse."""
    items = pl.DataFrame({"store": list("ABC")}).join(pl.DataFrame({"product": list("uvwxyz")}), how="cross")
    sales = items.join(days(140).to_frame(), how="cross").with_columns(quantity=poisson(8, 18 * 140))
    stores = items.with_columns(on_hand=np.resize([5, 150, 20, 40, 0], 18), supplier=pl.lit("DC"), lead_time=2)
    warehouse = items.filter(store="A").with_columns(
        store=pl.lit("DC"), on_hand=np.arange(6) * 60, supplier=pl.lit("Mill"), lead_time=5
    )
    return sales, {"stock": pl.concat([stores, warehouse]), "model": "seasonal-naive", "unit_cost": 1, **SERVICE}


def test_a_network_is_planned_alike_in_partitions_and_its_report_is_drawn(chain, tmp_path, visit):
    sales, options = chain
    options = options | {"budget": 700, "transfer_cost": 0.1, "horizon": 21, "schedule": tmp_path / "schedule.csv"}
    with held_whole():
        whole = forestock.plan(sales, report=tmp_path / "plan.html", **options)
    with in_small_blocks(whole=1000, block=900):
        split = forestock.plan(sales, health=tmp_path / "health.csv", **options)
    assert "blocks" in said(split)
    assert len(whole.transfers()) and whole.table["order_value"].sum() <= 700
    for view in (lambda plan: plan.table.sort(KEYS)["order"], lambda plan: plan.schedule()["quantity"]):
        np.testing.assert_allclose(view(split).sum(), view(whole).sum(), rtol=0.03)
    page = visit(tmp_path / "plan.html")
    assert page.locator("#network .sankey-link").count() > 1
    assert [page.locator(f"#{name} table").count() > 0 for name in ("transfers", "schedule", "health")] == [True] * 3


def test_replay_plays_a_network_and_counts_service_in_its_stores(chain):
    sales, options = chain
    result = forestock.replay(sales, rounds=5, **options)
    ours = result.tiers().filter(policy="forestock")
    assert ours["tier"].to_list() == ["stores", "warehouses"]
    assert ours["stock"].sum() == pytest.approx(result.table["stock"][0])
    assert ours["service_level"].to_list() == [result.table["service_level"][0], None]
    assert result.table["fill_rate"][0] > 0.97
    assert result.orders.filter(store="DC")["order"].sum() > 0


def test_a_backtest_scores_each_level(chain):
    sales, _ = chain
    options = {"models": "seasonal-naive", "horizon": 7, "windows": 1, "reconcile": "bottom-up"}
    result = forestock.backtest(sales, levels="total,store", **options)
    scores = result.table.filter(by="level")
    assert scores.select("group", "rows").rows() == [("total", 7), ("store", 21), ("store:product", 126)]
    for by, mae in zip((["date"], ["date", "store"], ["date", *KEYS]), scores["mae"], strict=True):
        sums = result.forecasts.group_by(by).agg(pl.sum("mean", "actual"))
        assert mae == pytest.approx((sums["mean"] - sums["actual"]).abs().mean(), rel=1e-4)
