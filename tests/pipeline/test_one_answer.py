"""One question has one answer: from `plan` and a workspace's run, held whole or in partitions, on threads or on Dask.

The shops, terms, constraints and overrides are drawn at random. All data is synthetic.
"""

import numpy as np
import polars as pl
import pytest
import tomlkit
from clusters import dask_cluster
from helpers import day, days, held_whole, in_small_blocks, said
from own_models import Trending
from polars.testing import assert_frame_equal

import forestock

LENGTH = 120
KEYS = ["store", "product"]
CASES = range(6)


def small_blocks():
    return in_small_blocks(whole=4_000, block=3_000)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as (connected, _):
        yield connected


@pytest.fixture
def trending_by_name(tmp_path, monkeypatch):
    """As an installed package would register it."""
    (package := tmp_path / "site" / "trending-1.0.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: trending\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[forestock.models]\ntrending = own_models:Trending\n")
    monkeypatch.syspath_prepend(package.parent)


def lay_shop(folder, case):
    """Writes the files, and returns the options that name them. Every case has an offer just after its lead time."""
    random = np.random.default_rng(case)
    lead_time = [35, 2, 60, 9, 21, 44][case]
    stores = pl.DataFrame({"store": ["east", "north", "west"]})
    items = stores.join(pl.DataFrame({"product": [f"P{number:02}" for number in range(14)]}), how="cross")
    offset = np.arange(LENGTH + 100) - LENGTH
    offered = np.where(offset < 0, offset % 30 < 5, (offset > lead_time) & (offset < lead_time + 5))
    rates = random.uniform(1, 30, (len(items), 1))
    sold = random.poisson(rates * np.where(offered[:LENGTH], 3, 1))
    stock = items.with_columns(
        on_hand=(rates[:, 0] * random.uniform(0, lead_time + 7, len(items))).round(),
        supplier=random.choice(["dairy", "mill", "works"], len(items)),
        unit_cost=random.choice([1, 2.5], len(items)),
        pack_size=random.choice([1, 6], len(items)),
        lead_time=lead_time - random.choice([0, 1], len(items)),
    )
    tables = {
        "sales": items.join(days(LENGTH).to_frame(), how="cross").with_columns(quantity=sold.ravel()),
        "drivers": days(len(offset)).to_frame().with_columns(promo=offered.astype(int)),
        "stock": stock,
        "open_orders": items.gather_every(5).with_columns(quantity=40, ordered=day(LENGTH - 1)),
    }
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    options = {name: str(folder / f"{name}.csv") for name in tables} | {"review": int(random.choice([1, 7]))}
    options |= {"service_level": 0.95} if case % 2 else {"holding_cost": 0.02, "shortage_cost": 1.5}
    shared = [{}, {"budget": 150}, {"supplier_minimum": 900}, {"budget": 900, "supplier_minimum": 400}]
    return options | shared[case % 4] | ({"horizon": 14} if case == 4 else {}), lead_time


def orders_of_run(folder, options, **more):
    (folder / "forestock.toml").write_text(tomlkit.dumps(options | more))
    return forestock.run(folder).orders


def assert_same(orders, expected):
    assert_frame_equal(orders.sort(KEYS), expected.sort(KEYS), abs_tol=0.011)
    assert orders.sort(KEYS)["order"].equals(expected.sort(KEYS)["order"])


@pytest.mark.parametrize("case", CASES)
def test_a_run_orders_what_plan_does_and_shows_what_forecast_does(case, tmp_path, client):
    """With the default model, whose fit depends on its horizon and on its sample."""
    options, _ = lay_shop(tmp_path, case)
    options["preset"] = "fast"
    with small_blocks() if case % 2 else held_whole():
        planned = forestock.plan(**options)
        assert bool(said(planned, "blocks")) == bool(case % 2) and planned.table["order"].sum() > 0
        assert_same(orders_of_run(tmp_path, options), planned.table)
        assert_same(forestock.plan(cluster=client, out=tmp_path / "orders.csv", **options).table, planned.table)
        reading = {name: options[name] for name in ("sales", "drivers", "preset", "horizon") if name in options}
        shown = forestock.run(tmp_path, only="orders").forecast.drop("untouched")
        assert_frame_equal(shown, forestock.forecast(**reading).table)


@pytest.mark.usefixtures("trending_by_name")
@pytest.mark.parametrize("case", CASES)
def test_partitions_and_overrides_change_no_order(case, tmp_path, client):
    """A run with an override is compared with plans from a model that has the override built in."""
    options, lead_time = lay_shop(tmp_path, case)
    during = lead_time - 1, lead_time + 4
    override = {"product": "P07", "start": day(LENGTH + during[0]), "end": day(LENGTH + during[1] - 1)}
    pl.DataFrame([override | {"percent": 50, "reason": "a fair"}]).write_csv(tmp_path / "overrides.csv")
    model = Trending(lifted="P07", during=during)
    with held_whole():
        expected = forestock.plan(model=model, **options).table
        untouched = forestock.plan(model=Trending(), **options).table
        assert expected.filter(product="P07")["demand"].sum() > untouched.filter(product="P07")["demand"].sum()
        assert expected["order_value"].sum() <= options.get("budget", np.inf)
        assert_same(orders_of_run(tmp_path, options, model="trending", overrides="overrides.csv"), expected)
    with small_blocks():
        assert_same(orders_of_run(tmp_path, options, model="trending", overrides="overrides.csv"), expected)
        for cluster in (None, client):
            planned = forestock.plan(model=model, cluster=cluster, out=tmp_path / "orders.csv", **options)
            assert said(planned, "blocks")
            assert_same(planned.table, expected)
