"""GATNE learns planted structure, and its vectors reach forecasts without leaking the future."""

import numpy as np
import polars as pl
import pytest
import torch
from helpers import day, of, poisson, sales_of
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import forestock
from forestock import InputError
from forestock.graph.edge_list import graph_from_edges
from forestock.graph.features import add_own_rows
from forestock.graph.gatne import Gatne
from forestock.graph.network import Network
from forestock.graph.recipes import RECIPES
from forestock.graph.walks import plan_routes
from forestock.tables import Dialect, read_table

torch.set_num_threads(1)


@pytest.fixture(scope="module")
def edges():
    """Two relations over the same 120 nodes, each with communities of its own."""
    random = np.random.default_rng(0)
    rows = []
    for relation, community in (("viewed", np.arange(120) % 4), ("bought", np.arange(120) // 30)):
        a, b = random.integers(0, 120, (2, 6000))
        rows.append(
            pl.DataFrame({"relation": relation, "source": a, "target": b, "label": community[a] == community[b]})
        )
    pairs = (
        pl.concat(rows)
        .filter(pl.col("source") < pl.col("target"))
        .unique(maintain_order=True)
        .cast({"source": pl.String, "target": pl.String})
    )
    held = random.random(len(pairs)) < 0.2
    return pairs.filter(~held & pairs["label"].to_numpy()).drop("label"), pairs.filter(held)


@pytest.mark.parametrize("model", RECIPES)
def test_each_relation_gets_its_own_communities(edges, model):
    train, test = edges
    result = forestock.graph_embed(train, valid=test, model=model, dimensions=32)
    vectors = {(node, relation): np.array(vector) for node, _, relation, vector in result.table.rows()}
    aucs = {
        name: roc_auc_score(own["label"], [vectors[a, name] @ vectors[b, name] for _, a, b, _ in own.rows()])
        for (name,), own in test.group_by("relation")
    }
    assert min(aucs.values()) > 0.9
    assert result.auc == pytest.approx(100 * np.mean(list(aucs.values())), abs=0.2)


def test_the_same_seed_gives_the_same_vectors(edges):
    assert_frame_equal(
        *(forestock.graph_embed(edges[0], epochs=1, dimensions=8).table for _ in range(2)), check_exact=True
    )


def test_a_vector_follows_the_papers_equations(edges):
    network = Network.of(graph_from_edges(read_table(edges[0], Dialect()), []))
    model = Gatne(RECIPES["gatne-t"], add_own_rows(120), 2, 16, torch.device("cpu"))
    base = model.base.values.numpy()
    edge = model.edge.values.numpy().reshape(120, 2, -1)
    query, key, mix = (weights.detach().numpy()[1] for weights in (model.query, model.key, model.mix))
    around = network.draw_neighbours(np.array([7]), 10, 0)[0]
    gathered = np.array([edge[around[relation], relation].mean(0) for relation in range(2)])
    attention = np.exp(np.tanh(gathered @ query) @ key)
    expected = base[7] + attention / attention.sum() @ gathered @ mix
    assert model.vectors(network, np.array([7]), 1)[0] == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def log_of(length=200, seed=0):
    """Twelve stations of two kinds, each kind with its own ten products."""
    random = np.random.default_rng(seed)
    station = random.integers(0, 12, 4000)
    when = random.integers(0, length, 4000)
    product = pl.Series(random.integers(0, 10, 4000) * 2 + station % 2).cast(pl.String)
    return pl.DataFrame(
        {
            "date": np.datetime64(day(0)) + when.astype("m8[D]"),
            "station": "S" + pl.Series(station).cast(pl.String),
            "product": "P" + product,
        }
    )


def test_walks_follow_a_meta_path():
    graph = forestock.graph_build(log_of()).graph
    network = Network.of(graph)
    route = plan_routes(network, [["Station", "Transaction", "Product", "Transaction"]])[-1]
    walks, alive = route.draw_walks(200, 9, np.random.default_rng(0))
    kinds = np.array(network.kinds)[np.searchsorted(network.offsets, walks, "right") - 1]
    assert (kinds == np.resize(["Station", "Transaction", "Product", "Transaction"], 9)).all() and alive.all()
    linked = {pair for ends in network.edges.values() for pair in zip(*ends, strict=True)}
    assert set(zip(walks[:, :-1].ravel(), walks[:, 1:].ravel(), strict=True)) <= linked


@pytest.mark.parametrize("model", RECIPES)
def test_nearest_neighbours_are_of_the_same_kind_of_station(model):
    vectors = forestock.graph_embed(forestock.graph_build(log_of()), model=model, dimensions=32, epochs=1)
    assert set(vectors.table["kind"]) == {"Product", "Station"}
    assert {int(name[1:]) % 2 for name in forestock.graph_similar(vectors, about="S3", top=4)["node"]} == {1}


def test_gatne_i_trains_on_a_tenth_and_places_a_product_that_it_never_saw(tmp_path):
    products = pl.DataFrame(
        {"product": [f"P{n}" for n in range(21)], "name": [f"{['lorry', 'family'][n % 2]} item {n}" for n in range(21)]}
    )
    forestock.graph_embed(
        forestock.graph_build(log_of(), products=products.head(20)),
        sample=0.1,
        dimensions=32,
        epochs=4,
        save=tmp_path / "embedder",
    )
    later = forestock.graph_embed(forestock.graph_build(log_of(), products=products), load=tmp_path / "embedder")
    assert {int(name[1:]) % 2 for name in forestock.graph_similar(later, about="P20", top=5)["node"]} == {0}
    with pytest.raises(InputError, match="--model gatne-i"):
        forestock.graph_embed(forestock.graph_build(log_of()), model="gatne-t", sample=0.1)


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.parquet"
    forestock.graph_embed(forestock.graph_build(log_of(), until=day(185)), dimensions=32, epochs=1, out=path)
    return path


SALES = sales_of({f"P{n}": poisson([10, 60][n % 2], 200, seed=n) for n in range(18)})


def test_a_backtest_refuses_vectors_that_saw_past_its_cutoff(vectors):
    with pytest.raises(InputError, match=f"up to {day(185)}[\\s\\S]*--until {day(184)}"):
        forestock.backtest(SALES, graph=vectors, horizon=15, windows=1)
    result = forestock.backtest(
        SALES.with_columns(station=pl.lit("S1")),
        graph=vectors,
        horizon=14,
        windows=1,
        models="default,linear",
        scope="all,series",
    )
    expected = ["default", "linear", "linear+per-series"]
    assert result.scores()["model"].to_list() == [name + twin for name in expected for twin in ("", "+no-graph")] + [
        "seasonal-naive"
    ]


def test_vectors_tell_new_products_apart(vectors):
    launches = pl.DataFrame({"product": ["P18", "P19", "P0"], "launch_date": [day(200), day(200), None]})
    told, blind = (
        forestock.forecast(SALES, attributes=launches, graph=vectors, model=model, horizon=7)
        for model in ("default", "default+no-graph")
    )
    assert [of(told, name).mean() for name in ("P18", "P19")] == pytest.approx([10, 60], rel=0.3)
    assert of(blind, "P18").mean() == pytest.approx(of(blind, "P19").mean(), rel=0.05)


def test_vectors_of_other_things_are_refused(vectors, tmp_path):
    with pytest.raises(InputError, match="No key of the sales"):
        forestock.forecast(sales_of([[1, 2]]), graph=vectors)
    SALES.write_parquet(tmp_path / "sales.parquet")
    with pytest.raises(InputError, match="not a file of vectors"):
        forestock.forecast(SALES, graph=tmp_path / "sales.parquet")


def test_a_relation_that_leads_both_ways_keeps_all_of_its_edges(tmp_path):
    (tmp_path / "schema.toml").write_text(
        "[entities]\nDepot = {}\nShop = {}\n[relations]\n"
        'ships = [["deliveries", "Depot", "Shop"], ["returns", "Shop", "Depot"]]\n'
    )
    tables = {
        "deliveries": pl.DataFrame({"depot": ["d", "e"], "shop": ["s", "t"]}),
        "returns": pl.DataFrame({"depot": ["d", "d"], "shop": ["s", "u"]}),
    }
    network = Network.of(forestock.graph_build(schema=tmp_path / "schema.toml", table=tables).graph)
    around = network.draw_neighbours(np.arange(5), 10, 0)[:, 0]
    assert ["".join("destu"[node] for node in np.unique(row)) for row in around] == ["su", "t", "d", "e", "d"]
