"""Networks played through time: against Clark and Scarf's optimum, and for what must always hold. All is synthetic."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import day
from networks import KEYS, PAST, SERVICE, TODAY, by_store, planned, stock_of

from forestock.orders.playing import PolicyRun, Script
from forestock.orders.replay import record, summary
from forestock.pipeline.choosing import choose_orders
from forestock.scale.workers import Workers


def for_products(stock, rates, number):
    names = [f"p{n:03}" for n in range(number)]
    stock = pl.concat(stock.with_columns(product=pl.lit(name)) for name in names)
    return {(store, name): rate for store, rate in rates.items() for name in names}, stock


def played(plan, demand, seed=0):
    """`demand` is periods by items. The forecast is steady, so it serves at every moment."""
    run = PolicyRun(Script.of(plan.network, demand.astype(np.float32), np.zeros(demand.shape[1], int), seed))
    for moment in range(len(run.orders)):
        run.turn(moment, lambda position: choose_orders(Workers(), position, plan.forecast).order)
    return run


def poisson_demand(plan, periods):
    items = plan.network.items
    return np.random.default_rng(0).poisson(plan.forecast.mean[items.series, 0] * items.sells, (periods, len(items)))


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_a_chain_with_backorders_costs_within_two_percent_of_clark_and_scarfs_optimum(monkeypatch):
    from stockpyl import helpers, ssm_serial

    def find_nearest(array, value, *more):
        """numpy 2 no longer takes a number for an array of one, or the reverse, as stockpyl expects."""
        found = helpers.find_nearest(array, np.atleast_1d(value), *more)
        return found if np.ndim(value) else found.item()

    monkeypatch.setattr(ssm_serial, "find_nearest", find_nearest)
    places, leads, holding, shortage, start = ("Shop", "DC", "Hub"), (1, 1, 2), (1, 0.5, 0.25), 9, (15, 5, 10)
    levels, _ = ssm_serial.optimize_base_stock_levels(
        num_nodes=3,
        echelon_holding_cost={1: 0.5, 2: 0.25, 3: 0.25},
        lead_time={
            1: leads[0] + 1,
            2: leads[1],
            3: leads[2],
        },  # the shop also waits out the period until it next orders
        stockout_cost=shortage,
        demand_source=ssm_serial.DemandSource(type="P", mean=5),
    )
    stock = stock_of(*zip(places, start, ("DC", "Hub", "Mill"), leads, strict=True), holding_cost=np.array(holding))
    plan = planned(*for_products(stock, {"Shop": 5}, 30), periods=12, review=1, shortage_cost=shortage, backorders=True)
    demand = poisson_demand(plan, 60)
    run = played(plan, demand)
    ours = (run.stock * plan.network.items.holding_cost + run.short * shortage)[10:].sum()

    on_hand = np.repeat(np.array(start, float)[:, None], 30, 1)
    due = np.zeros((3, 30, 63))
    optimum = 0
    for period, sold in enumerate(demand[:, plan.network.items.sells]):
        on_hand += due[..., period]
        echelon = (on_hand + due[..., period + 1 :].sum(2)).cumsum(0)
        for stage in range(3):
            order = (levels[stage + 1] - echelon[stage]).clip(0)
            if stage < 2:
                order = np.minimum(order, on_hand[stage + 1])
                on_hand[stage + 1] -= order
            due[stage, :, period + leads[stage]] += order
        on_hand[0] -= sold
        optimum += (period >= 10) * (np.array(holding) @ on_hand.clip(0) + shortage * (-on_hand[0]).clip(0)).sum()
    assert ours == pytest.approx(optimum, rel=0.02)


def test_stores_reach_their_service_level_under_a_warehouse():
    stock = stock_of(("DC", 1500, "Mill", 10), *((store, 100, "DC", 2) for store in "ABC"))
    plan = planned(*for_products(stock, {"A": 10, "B": 20, "C": 40}, 25), periods=32, **SERVICE)
    outcome = record(played(plan, poisson_demand(plan, 7 * 20))).select(summary())
    assert 0.94 < outcome["service_level"][0] < 0.97


def random_network(seed):
    """Eight products, each with a tree of its own and every kind of term."""
    random = np.random.default_rng(seed)
    rows, rates = [], {}
    for product in "abcdefgh":
        places = ["Hub", "East", "West", *(f"S{number}" for number in range(5))]
        suppliers = ["Mill", "Hub", random.choice(["Hub", "East"]), "East", "West", *random.choice(places[:3], 3)]
        by_service, life = random.random() < 0.5, random.choice([None, None, 12])
        for place, supplier in zip(places, suppliers, strict=True):
            is_store = place.startswith("S")
            if is_store or random.random() < 0.2:
                rates[place, product] = random.choice([0.3, 3, 12])
            terms = {
                "on_hand": random.integers(0, 20 if is_store else 150),
                "lead_time": random.choice([0, 1, 2] if is_store else [0, 1, 4]),
                "review": random.choice([2, 4]),
                "pack_size": random.choice([1, 1, 6]),
                "min_order": random.choice([0, 0, 12]),
                "capacity": random.choice([1e6, 1e6, 40 if is_store else 0 if (place, product) not in rates else 1e6]),
                "shelf_life": life,
                "service_level": 0.9 if by_service else None,
                "shortage_cost": random.uniform(1, 3),
            }
            rows.append({"store": place, "product": product, "supplier": str(supplier), "unit_cost": 1.0} | terms)
    return rates, pl.DataFrame(rows, infer_schema_length=None)


@pytest.fixture(scope="module", params=range(3))
def network(request):
    rates, stock = random_network(request.param)
    options = {"periods": 40, "holding_cost": 0.02, "backorders": request.param == 1}
    options |= {"budget": 300} if request.param == 2 else {}
    return rates, stock, options, planned(rates, stock, **options)


def test_no_constraint_breaks_and_nothing_is_sent_that_is_not_there(network):
    _, stock, options, plan = network
    lines = stock.join(plan.table.select(*KEYS, "order"), KEYS)
    order = pl.col("order")
    assert len(lines.filter(order > 0)) > 10
    assert lines.filter((order % pl.col("pack_size") != 0) | ((order > 0) & (order < pl.col("min_order")))).is_empty()
    assert lines.filter(pl.col("capacity").is_between(1, order, "left")).is_empty()
    assert lines.filter(supplier="Mill")["order"].sum() <= options.get("budget", np.inf)
    sent = lines.group_by(store="supplier", product="product").agg(sent=order.sum())
    there = pl.col("on_hand") + order * (pl.col("lead_time") == 0)
    assert lines.join(sent, KEYS).filter(pl.col("sent") > there).is_empty()


def test_a_plan_that_is_recorded_and_run_again_adds_nothing(network):
    rates, stock, options, plan = network
    recorded = plan.table.filter(pl.col("order") > 0).select(*KEYS, quantity="order", ordered=TODAY)
    left = {"budget": options["budget"] - plan.table["order_value"].sum()} if "budget" in options else {}
    again = planned(rates, stock, open_orders=recorded, **(options | left))
    assert again.table.filter(pl.col("order") > 0).select(*KEYS, "order").rows() == []


def test_units_are_conserved_through_time(network):
    plan = network[-1]
    items = plan.network.items
    demand = poisson_demand(plan, 10)
    run = played(plan, demand)
    script = run.script
    received = (run.orders * (script.arrives < len(demand))).sum(0)
    sent = np.bincount(items.source[items.is_drawn], run.orders.sum(0)[items.is_drawn], len(items))
    missed = run.short[-1] if script.position.backorders else run.short.sum(0)
    left = items.on_hand + received - sent - (demand.sum(0) - missed) - run.waste.sum(0)
    np.testing.assert_allclose(run.stock[-1], left, atol=1e-3)
    assert sent.sum() > 300
    assert (run.orders % items.pack_size == 0).all()
    assert not run.short[:, ~items.sells].any()


def test_a_tree_is_planned_alike_among_any_others(network):
    rates, stock, options, plan = network
    if "budget" in options:
        options = options | {"budget": 1e9}
        plan = planned(rates, stock, **options)
    alone = planned({key: rate for key, rate in rates.items() if key[1] == "c"}, stock.filter(product="c"), **options)
    assert by_store(alone) == by_store(replace(plan, table=plan.table.filter(product="c")))


@pytest.mark.parametrize("aim", [{"service_level": 0.95}, {"holding_cost": 0.01, "shortage_cost": 1}])
@pytest.mark.parametrize(("held", "pack"), [(0, 1), (7, 1), (100, 6), (333, 1), (333, 12)])
def test_like_stores_get_like_shares(held, pack, aim):
    stores = [f"S{number}" for number in range(7)]
    stock = stock_of(("DC", held, "Mill", 5), *((store, 15, "DC", 2) for store in stores), pack_size=pack)
    orders = by_store(planned(dict.fromkeys(stores, 10), stock, periods=25, review=7, **aim))
    shares = [orders[store] for store in stores]
    assert max(shares) - min(shares) <= pack
    assert sum(shares) == held // pack * pack


def test_a_location_outside_any_network_gets_the_order_that_it_would_get_alone():
    shop = ("Shop", 30, "Mill", 3)
    coming = pl.DataFrame({"store": "Shop", "product": "rice", "quantity": 12, "ordered": day(PAST - 1)})
    alone = planned({"Shop": 9}, stock_of(shop), open_orders=coming, **SERVICE).table
    stock = stock_of(shop, ("DC", 50, "Mill", 10), ("A", 0, "DC", 2))
    beside = planned({"Shop": 9, "A": 4}, stock, open_orders=coming, **SERVICE).table
    assert beside.filter(store="Shop").drop("asked").equals(alone)
