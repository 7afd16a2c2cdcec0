"""What was stored in each format version opens, and answers as it did.

A version's folder has the formats that changed in it. `python tests/stored/test_stored.py 2 transit` writes one from
synthetic data, and `1-models models` wrote the first version's other demand models. Never do so once it is released.
"""

import json
import shutil
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from helpers import day, poisson, said, sales_of
from polars.testing import assert_frame_equal
from safetensors.numpy import load_file, save_file
from workspaces import LENGTH, TODAY, Visitor, decide, lay, serving, upload

import forestock
from forestock.demo.network import simulate
from forestock.graph.features import BUCKETS, describe
from forestock.graph.network import Network
from forestock.workspace import override_clashes
from forestock.workspace.overrides import Override

STORED = Path(__file__).parent
VERSIONS = sorted(path.name for path in STORED.iterdir() if (path / "answers").is_dir())
ANSWERS = {
    "model": lambda at: forestock.forecast(at / "sales.csv", drivers=at / "plan.csv", load=at / "model").table,
    "transit": lambda at: forestock.transit_predict(at / "requests.csv", load=at / "transit").table,
    "graph": lambda at: forestock.graph_query(
        at / "graph", cypher="MATCH (s:Station)--(:Transaction) RETURN s.id AS id, count(*) AS sales ORDER BY id"
    ),
    "embedder": lambda at: forestock.graph_embed(at / "graph", load=at / "embedder").table.explode("vector"),
    "vectors": lambda at: forestock.graph_similar(at / "vectors.parquet", about="S1"),
    "workspace": lambda at: forestock.run(at / "workspace", only="orders").forecast,
    "next run": lambda at: forestock.run(lay(at / "workspace", LENGTH + 7)).orders.select("product", "on_order"),
}


# Demand models of the first version, in 1-models: each one's folder, and the options that it was fitted with.
MODELS = {
    **{kind: {"model": kind, "train_steps": 5} for kind in ("deepar", "seq2seq", "informer", "medfac")},
    **{kind: {"model": kind} for kind in ("linear", "xgboost", "random-forest", "svr", "depot")},
    "per-series": {"model": "linear+no-holidays", "scope": "series", "country": "DE"},
    "blended": {"models": "ets,linear,tsb"},
    "parts": {"model": "fast+box-cox+stl+lds+clusters+change-points+trend+traffic+dip"},
    "select": {"model": "theta+log+drivers+select"},
    "country": {"model": "fast", "country": "DE"},
}

EXAMPLES = [
    (version, name)
    for version in VERSIONS
    for name in ANSWERS
    if (STORED / version / "answers" / f"{name}.parquet").exists()
]


def copy_of(version, tmp_path):
    return shutil.copytree(STORED / version, tmp_path / "stored")


def test_the_first_version_has_an_example_of_everything():
    assert {name for version, name in EXAMPLES if version == "1"} == set(ANSWERS)


@pytest.mark.parametrize(("version", "name"), EXAMPLES)
def test_it_answers_as_it_did(version, name, tmp_path):
    folder = copy_of(version, tmp_path)
    then = pl.read_parquet(folder / "answers" / f"{name}.parquet")
    assert len(then)
    near_zero = {"abs_tol": 1e-3} if name in ("embedder", "vectors") else {}
    now = ANSWERS[name](folder).select(then.columns)
    assert now.schema == then.schema
    # Processors differ in the last digit of exp and log, which can round an arrival to the next second.
    arrivals = cs.starts_with("arrival_")
    assert_frame_equal(now.drop(arrivals), then.drop(arrivals), rel_tol=1e-3, **near_zero)
    for column in then.select(arrivals):
        assert ((now[column.name] - column).abs() <= timedelta(seconds=1)).all(ignore_nulls=False), column.name


def inputs_of_models(at):
    return {"drivers": at / "plan.parquet", "attributes": at / "products.csv"}


def answer_of_model(at, name):
    return forestock.forecast(at / "sales.parquet", load=at / name, **inputs_of_models(at)).table


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_demand_model_answers_as_it_did(name):
    at = STORED / "1-models"
    then = pl.read_parquet(at / "answers" / f"{name}.parquet")
    assert len(then)
    assert_frame_equal(answer_of_model(at, name), then, rel_tol=1e-3, abs_tol=1e-3)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_stored_workspace_shows_its_decisions_and_plans_again(version, tmp_path):
    folder = copy_of(version, tmp_path) / "workspace"
    before = forestock.run(folder, only="orders")
    before_orders = before.orders
    assert "84 days" in said(before, "periods")
    with serving(folder) as server:
        assert all(server.ask(page).status == 200 for page in ("/", "/explore"))
        assert "a street fair" in server.ask("/overrides").text
        assert server.ask("/orders", {"tab": "all"}).field("quantity.0") == "66"
        assert pl.read_csv(server.ask("/purchases/download", {"number": 1, "format": "csv"}).body)[
            "quantity"
        ].to_list() == [66]

    fair = Override({"store": "south"}, TODAY, day(LENGTH + 27), "percent", 100, "a fair", "me")
    override_clashes.add(before.space, fair, before.run.index)
    then, now = (
        orders.sort("store", "product") for orders in (before_orders, forestock.run(folder, only="orders").orders)
    )
    assert_frame_equal(now.filter(store="north"), then.filter(store="north"), rel_tol=1e-3)
    assert now.filter(store="south")["demand"].to_numpy() == pytest.approx(
        2 * then.filter(store="south")["demand"].to_numpy(), rel=0.01
    )


def test_a_workspace_that_planners_used_opens_with_all_its_runs_scores_overrides_and_orders(tmp_path):
    at = copy_of("1-workbench", tmp_path)
    folder = at / "workspace"
    visitor = Visitor(folder)

    def orders():
        tables = [pl.read_csv(visitor.ask("/purchases/download", {"number": n, "format": "csv"}).body) for n in (1, 2)]
        return pl.concat(tables).select("product", "quantity", "status").rows()

    assert orders() == [("coffee", 96, "approved"), ("sugar", 40, "received"), ("tea", 200, "approved")]
    page = visitor.ask("/orders", {"tab": "all"})
    assert [page.field(f"quantity.{series}") for series in (1, 2)] == ["33", "200"]
    assert all(reason in visitor.ask("/overrides").text for reason in ("a fair", "a slip", "a cold week"))
    assert all(visitor.ask(path).status == 200 for path in ("/", "/start", "/explore", "/purchases"))
    assert (folder / "backups/decisions-format-1.sqlite").exists()

    # Its overrides name one day of a week, and meant all of it.
    result = forestock.run(folder, only="orders")
    assert_frame_equal(result.forecast, pl.read_parquet(at / "expected/forecast.parquet"), rel_tol=1e-3)
    assert_frame_equal(result.scores, pl.read_parquet(at / "expected/scores.parquet"))

    upload(visitor, "sales", sales_of({"coffee": [90], "sugar": [30], "tea": [140]}, start=day(7 * 21)))
    later = forestock.run(folder)
    assert later.number == 3 and later.scores["run"].to_list() == [1, 2] and "22 weeks" in said(later, "periods")
    assert later.run.table("value_added")["override"].to_list() == [1, 3]
    on_order = dict(later.orders.select("product", "on_order").rows())
    assert on_order == {"coffee": 96, "sugar": 0, "tea": 200, "cocoa": 0}


def store_model(at):
    random = np.random.default_rng(0)
    promoted = random.random((4, 117)) < 0.3
    sales_of(poisson(20 * 3.0**promoted)[:, :110]).write_csv(at / "sales.csv")
    sales_of(promoted).rename({"quantity": "promo"}).write_csv(at / "plan.csv")
    forestock.forecast(at / "sales.csv", drivers=at / "plan.csv", model="fast", horizon=7, save=at / "model")
    assert all(json.loads((at / "model" / "forestock-fit.json").read_text())[part] for part in ("network", "offers"))


def store_models(at):
    """Weekly sales by weight, with a yearly season, a promotion, a price, visits and one step in level."""
    random = np.random.default_rng(0)
    series, weeks, horizon = 32, 155, 2
    promoted = random.random((series, weeks + horizon)) < 0.2
    price = random.choice([4, 5, 6], (series, weeks + horizon))
    season = 1 + 0.4 * np.sin(2 * np.pi * np.arange(weeks + horizon) / 52)
    rate = np.geomspace(1, 300, series)[:, None] * season * 2.0**promoted * (price / 5) ** -1.5
    rate[-1, 120:] *= 3
    visits = poisson(np.where(np.arange(weeks) < weeks - 2, 900, 600), series, weeks)
    sales_of(poisson(rate)[:, :weeks] / 4, every="1w", visits=visits).write_parquet(at / "sales.parquet")
    plan = sales_of(price, every="1w", promo=promoted.astype(int)).rename({"quantity": "price"})
    plan.write_parquet(at / "plan.parquet")
    products = plan.select("product").unique(maintain_order=True)
    products.with_columns(category=pl.Series(["tea", "coffee"] * (series // 2))).write_csv(at / "products.csv")
    for name, options in MODELS.items():
        sales = pl.read_parquet(at / "sales.parquet")
        if name in ("xgboost", "random-forest", "svr"):  # these grow with the rows that they are fitted on
            sales = sales.filter(pl.col("product").is_in(["item 020", "item 021"]) & (pl.col("date") > day(7 * 90)))
        forestock.forecast(sales, horizon=horizon, save=at / name, **inputs_of_models(at), **options)
        answer_of_model(at, name).write_parquet(at / "answers" / f"{name}.parquet")


def store_transit(at):
    """Its parcels take four times as long in the second week, so that it has a pace to store."""
    legs = simulate(400, 6, 14, ended=True)
    requested = pl.min("ready").over("shipment")
    slowness = pl.when(requested > legs["ready"].min() + timedelta(7)).then(4).otherwise(1)
    legs = legs.with_columns(
        (requested + (pl.col(name) - requested) * slowness).alias(name) for name in ("ready", "departed", "arrived")
    )
    legs.filter(pl.col("shipment").rank("dense") <= 5).drop("departed", "arrived").with_columns(
        pl.when(leg=1).then("ready")
    ).write_csv(at / "requests.csv")
    forestock.transit_fit(legs, save=at / "transit")


def store_graph(at):
    random = np.random.default_rng(0)
    station, product = (pl.Series(random.integers(0, 6, 200)).cast(pl.String) for _ in range(2))
    log = pl.DataFrame({"date": [day(n) for n in range(200)], "station": "S" + station, "product": "P" + product})
    graph = forestock.graph_build(log, out=at / "graph").graph
    forestock.graph_embed(at / "graph", dimensions=8, epochs=1, save=at / "embedder", out=at / "vectors.parquet")
    # Rows that no node reads are 3 MB of noise, which git cannot compress.
    weights = load_file(file := at / "embedder" / "forestock-weights.safetensors")
    used = np.isin(np.arange(BUCKETS), describe(graph, Network.of(graph), {}).rows)[:, None]
    save_file(weights | {name: np.where(used, weights[name], 0) for name in ("base", "edge")}, file)


def store_workspace(at):
    (at / "workspace").mkdir()
    fair = {"store": "north", "start": TODAY, "end": day(LENGTH + 6), "percent": 20, "reason": "a street fair"}
    forestock.run(lay(at / "workspace", overrides=pl.DataFrame([fair])))
    with serving(at / "workspace") as server:
        assert decide(server, "approve", 66, series=0).status == 200
    for made_again in (".forestock", "backups"):
        shutil.rmtree(at / "workspace" / made_again)


STORES = {
    "model": (store_model, ["model"]),
    "models": (store_models, []),
    "transit": (store_transit, ["transit"]),
    "graph": (store_graph, ["graph", "embedder", "vectors"]),
    "workspace": (store_workspace, ["workspace", "next run"]),
}

if __name__ == "__main__":
    made, (store, names) = STORED / sys.argv[1], STORES[sys.argv[2]]
    (made / "answers").mkdir(parents=True, exist_ok=True)
    store(made)
    for name in names:
        copy = shutil.copytree(made, STORED / "scratch")
        ANSWERS[name](copy).write_parquet(made / "answers" / f"{name}.parquet")
        shutil.rmtree(copy)
