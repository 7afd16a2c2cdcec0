"""The synthetic city at a small share of its size: sampling, streaming, and limits of memory and disk."""

from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import forestock
from forestock import InputError
from forestock.demo.city import write_city
from forestock.graph import store
from forestock.graph.graph import Link
from forestock.graph.network import Network
from forestock.graph.sampling import sample_network

SHARE = 0.002
TABLES = ("transactions", "products", "stations", "users", "cards")


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    return write_city(tmp_path_factory.mktemp("city"), SHARE)


def build(city, **options):
    return forestock.graph_build(**{name: city[name] for name in TABLES}, **options)


@pytest.fixture(scope="module")
def graph(city, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    build(city, out=folder)
    return folder


@pytest.fixture(scope="module")
def embedder(graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    forestock.graph_embed(graph, model="gatne-i", sample=0.1, dimensions=16, epochs=0.4, save=folder, threads=1)
    return folder


def test_the_city_has_the_articles_proportions_and_lacks_its_held_out_links(city, graph):
    found = store.load(graph)
    assert len(found.sizes) == 10 and len(found.relations) == 7
    assert sum(found.sizes.values()) == round(9_867_950 * SHARE) and found.sizes["Product"] == 440_000 * SHARE
    assert found.edge_count() == pytest.approx(28_033_850 * SHARE, rel=0.03)
    edges = pl.concat(found.edges_by_id(link).with_columns(relation=pl.lit(link.relation)) for link in found.edges)
    assert pl.read_parquet(city["held_out"]).join(edges, edges.columns).is_empty()


def test_the_edges_are_those_of_the_tables(city, graph):
    lines = pl.read_parquet(city["transactions"])
    found = store.load(graph)
    for relation, kind, column in (("traded_product", "Product", "product"), ("initiated_by", "Card", "card")):
        expected = lines.select(source="transaction", target=column).drop_nulls().unique()
        assert_frame_equal(found.edges_by_id(Link(relation, "Transaction", kind)), expected, check_row_order=False)
    expected = lines.group_by(id="transaction").agg(pl.first("time").alias("date"), pl.sum("quantity", "amount"))
    assert_frame_equal(found.nodes["Transaction"].collect(), expected.sort("id"))


def test_a_sample_is_a_tenth_with_the_busy_nodes_and_every_edge_among_its_nodes(graph):
    found = store.load(graph)
    network = Network.of(found)
    sample = sample_network(network, 0.1, np.random.default_rng(0))
    kept = set(sample.nodes)
    assert len(kept) == pytest.approx(len(network) / 10, rel=0.02)
    fuels = [found.find_node("Product", name).number for name in ("92 petrol", "0 diesel")]
    assert {network.span("Product")[number] for number in fuels} <= kept
    for key, ends in network.edges.items():
        expected = {pair for pair in zip(*ends, strict=True) if kept.issuperset(pair)}
        assert {*zip(*(sample.nodes[end] for end in sample.part.edges[key]), strict=True)} == expected != set()


def test_streamed_vectors_of_a_tenth_beat_untrained_ones_on_held_out_links(city, graph, embedder, tmp_path):
    options = {"load": embedder, "nodes": "Transaction,EUser,Station", "valid": city["held_out"]}
    result = forestock.graph_embed(graph, out=tmp_path / "vectors.parquet", **options)
    table = pl.read_parquet(tmp_path / "vectors.parquet")
    assert_frame_equal(table, forestock.graph_embed(graph, **options).table)
    assert (
        len(table.filter(kind="Transaction").unique(["node", "relation"])) == 3 * store.load(graph).sizes["Transaction"]
    )

    pairs = pl.read_parquet(city["held_out"]).filter(relation="initiated_by")
    ends = (
        pairs.join(table, left_on=[end, "relation"], right_on=["node", "relation"], maintain_order="left")["vector"]
        for end in ("source", "target")
    )
    expected = 100 * roc_auc_score(pairs["label"], np.einsum("ij,ij->i", *(end.to_numpy() for end in ends)))
    scores = result.scores.filter(relation="initiated_by")
    assert scores["auc"].item() == pytest.approx(expected, abs=0.01)
    assert scores["auc"].item() > scores["untrained"].item() + 10

    nodes, matrix = result.vectors.of("Transaction")
    total = table.filter(node=nodes[-1])["vector"].to_numpy().sum(0)
    assert matrix[-1] == pytest.approx(total / np.linalg.norm(total), abs=1e-5)


def test_a_job_that_cannot_fit_says_how_much_it_needs(city, graph):
    with pytest.raises(InputError, match=r"needs about .* of memory[\s\S]*shorter period"):
        build(city, memory="2MB")
    with pytest.raises(InputError, match=r"needs about 0\.6 GB of memory; there are 0\.5 GB[\s\S]*--model gatne-i"):
        forestock.graph_embed(graph, model="gatne-t", dimensions=2000, memory="500MB")
    with pytest.raises(InputError, match=r"vectors need about 0\.7 GB of memory[\s\S]*--out"):
        forestock.graph_embed(graph, nodes="Transaction", dimensions=2000, memory="500MB")


@contextmanager
def full_disk(room):
    """No file can grow beyond so many bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(InputError, match=r"cannot be written[\s\S]*free space"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_explained_and_leaves_earlier_results_whole(city, embedder, tmp_path):
    folder = tmp_path / "graph"
    vectors = tmp_path / "vectors.parquet"
    build(city, out=folder)
    forestock.graph_embed(folder, load=embedder, out=vectors)
    contents = lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    before = contents()
    with full_disk(50_000):
        build(city, out=folder)
    with full_disk(1_000_000):
        forestock.graph_embed(folder, load=embedder, nodes="Transaction", out=vectors)
    with full_disk(1_000_000):
        forestock.graph_query(folder, cypher="RETURN 1")
    assert contents() == before
    assert forestock.graph_query(folder, cypher="MATCH (p:Product) RETURN count(*)").item() == 440_000 * SHARE
