"""The knowledge graph: building, querying with a real database, and exporting."""

import json
from datetime import date

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError
from forestock.demo.chain import generate
from forestock.demo.customers import with_customers

HOSTILE = "x'}) DETACH DELETE n // \\ \" `"


@pytest.fixture(scope="module")
def tables():
    tables = with_customers(generate(days=120).tables)
    products = tables["products"].with_columns(subcategory=pl.col("product").str.slice(0, 1), department=pl.lit("all"))
    return tables | {"products": products}


@pytest.fixture(scope="module")
def graph(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp('it\'s a "graph"') / "graph"
    forestock.graph_build(
        tables["transactions"],
        out=folder,
        **{name: tables[name] for name in ("products", "stations", "users", "cards")},
    )
    return folder


def test_the_default_schema_has_ten_entities_and_seven_relations(tables, graph):
    manifest = json.loads((graph / "forestock-graph.json").read_text())
    assert len(manifest["sizes"]) == 10 and len({link[0] for link in manifest["links"]}) == 7
    assert manifest["sizes"]["Transaction"] == tables["transactions"]["transaction"].n_unique()
    assert manifest["until"] == "2026-01-31"


def test_a_plain_log_is_enough_and_until_cuts_it():
    log = pl.DataFrame(
        {
            "日期": [date(2024, 1, n) for n in (1, 2, 3)],
            "加油站": list("AaB"),
            "油品": ["92", "95", "98"],
            "销量": [1, 2, 3],
        }
    )
    built = forestock.graph_build(log, until="2024-01-02")
    assert built.graph.sizes == {"Transaction": 2, "Product": 2, "Station": 1}
    assert built.graph.until == "2024-01-02"


def test_who_bought_this_product_at_which_station(tables, graph):
    lines = tables["transactions"].filter(product="98 petrol")
    expected = lines.group_by("station", customer=pl.coalesce("user", "card")).agg(purchases=pl.len().cast(pl.Int64))
    found = forestock.graph_query(graph, ask="buyers", about="98 petrol")
    assert_frame_equal(found.select(expected.columns), expected, check_row_order=False)


@pytest.mark.parametrize(
    ("question", "about"), [("bought-with", "0 diesel"), ("sold-at", "Station 01"), ("purchases", "U0001")]
)
def test_the_other_ready_questions_have_answers(graph, question, about):
    assert (
        forestock.graph_query(graph, ask=question, about=about)["product"]
        .str.contains("petrol|diesel|coffee|water")
        .any()
    )


def test_an_entity_alone_lists_its_neighbours(tables, graph):
    found = forestock.graph_query(graph, about="Station:Station 02")
    cards, log = (tables[name].filter(station="Station 02") for name in ("cards", "transactions"))
    assert sorted(found["id"]) == sorted({*cards["card"], *log["transaction"]})


def test_cypher_with_parameters(tables, graph):
    cypher = "MATCH (t:Transaction)-[:took_place_at]->(s:Station) WHERE s.city = $city RETURN sum(t.quantity) AS sold"
    expected = tables["transactions"].join(tables["stations"], "station").filter(city="Lakeside")["quantity"].sum()
    assert forestock.graph_query(graph, cypher=cypher, param="city=Lakeside").item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cypher": "MATCH (n RETURN n"}, r"query failed[\s\S]*relations are"),
        ({"cypher": "MATCH (n:Station) DETACH DELETE n"}, "only read"),
        ({"cypher": "RETURN $x"}, r"\$x has no value"),
        ({"ask": "buyers", "about": "89 petrol"}, 'Did you mean "9'),
        ({"about": "Pump:1"}, "no kind of entity"),
        ({}, "Ask one thing"),
    ],
)
def test_a_bad_query_is_explained(graph, options, message):
    with pytest.raises(InputError, match=message):
        forestock.graph_query(graph, **options)


@pytest.mark.parametrize(
    "cypher",
    [
        "COPY (MATCH (s:Station) RETURN s.id) TO 'mine.csv'",
        "/* MATCH */ // RETURN\n copy (RETURN 1) to 'mine.csv'",
        "RETURN ';'; COPY (RETURN 1) TO 'mine.csv'",
        "PROFILE COPY (RETURN 1) TO 'mine.csv'",
        "CALL show_tables() RETURN *; EXPORT DATABASE 'dump'",
        "EXPORT DATABASE 'dump'",
    ],
)
def test_a_query_writes_no_file(graph, cypher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(InputError, match="only read"):
        forestock.graph_query(graph, cypher=cypher)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("mine.csv", "mine")]


def test_a_query_may_return_a_column_twice_and_speak_of_copies(graph):
    cypher = "// the stations\nMATCH (s:Station) WHERE s.id <> '; COPY' RETURN s.id, s.id ORDER BY s.id;"
    found = forestock.graph_query(graph, cypher=cypher)
    assert found.columns == ["s.id", "s.id_2"]
    assert found.row(0) == ("Station 01", "Station 01")
    assert "Station" in forestock.graph_query(graph, cypher="CALL show_tables() RETURN name")["name"]


def test_users_text_never_becomes_cypher(tmp_path):
    log = pl.DataFrame(
        {"date": date(2024, 1, 1), "product": [HOSTILE, "b"], "store": "s", "customer": ["c", "d"], HOSTILE: HOSTILE}
    )
    forestock.graph_build(log, out=tmp_path / "graph")
    assert forestock.graph_query(tmp_path / "graph", ask="buyers", about=HOSTILE)["customer"].to_list() == ["c"]
    assert (
        forestock.graph_query(tmp_path / "graph", cypher="MATCH (t:Transaction) RETURN t.x_detach_delete_n")
        .to_series()
        .to_list()
        == [HOSTILE] * 2
    )
    (tmp_path / "bad.toml").write_text('[entities]\n"a`b" = {}\n[relations]\n')
    with pytest.raises(InputError, match="cannot name an entity"):
        forestock.graph_build(log, schema=tmp_path / "bad.toml")


def test_another_schema_with_unknown_ids_self_loops_and_isolated_nodes(tmp_path):
    (tmp_path / "schema.toml").write_text(
        '[entities]\nPart = { table = "parts" }\nSupplier = {}\n'
        '[relations]\nsupplies = [["orders", "Supplier", "Part"]]\n'
    )
    parts = pl.DataFrame({"part": list("abc"), "kg": [1, 2, 3]})
    orders = pl.DataFrame({"Supplier ID": ["s", "s"], "part": ["a", "z"]})
    built = forestock.graph_build(schema=tmp_path / "schema.toml", table={"parts": parts, "orders": orders})
    notes = {note.topic: note.text for note in built.notes}
    assert built.graph.sizes == {"Part": 4, "Supplier": 1}
    assert notes["unknown ids"].endswith(": z.") and notes["isolated"].startswith("2 Part nodes")

    edges = pl.DataFrame({"relation": "r", "source": list("aabc"), "target": list("abac")})
    embedded = forestock.graph_embed(edges, epochs=0.1)
    notes = {note.topic: note.text for note in embedded.notes}
    assert notes["self-loops"].startswith("2 self-loops") and notes["isolated"].startswith("1 node")
    assert embedded.table["vector"].explode().is_finite().all() and len(embedded.table) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[entities]\nPart = {}\n", "it lacks 'relations'"),
        ("[entities\n", "cannot be read"),
        ('[entities]\nPart = { tabel = "parts" }\n[relations]\n', 'Did you mean "table"'),
        ('[entities]\nPart = {}\n[relations]\nfits = [["parts", "Part", "Prat"]]\n', 'no entity "Prat"'),
    ],
)
def test_a_bad_schema_is_explained(text, message, tmp_path):
    (tmp_path / "schema.toml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        forestock.graph_build(schema=tmp_path / "schema.toml")
    assert raised.value.file == tmp_path / "schema.toml"


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (forestock.graph_build, {"until": "soon"}, '"soon" is not a date'),
        (forestock.graph_build, {"table": "parts=parts.csv"}, 'no table in the schema "parts"'),
        (forestock.graph_query, {"ask": "buyers"}, "No entity is named"),
        (forestock.graph_query, {"ask": "buyers", "cypher": "RETURN 1"}, "Ask one thing"),
        (forestock.graph_embed, {"dimensions": 1}, "1 is out of range for --dimensions"),
        (forestock.graph_embed, {"sample": 0}, "0 is out of range for --sample"),
        (forestock.graph_embed, {"epochs": 1001}, "1001 is out of range for --epochs"),
        (forestock.graph_embed, {"seed": -1}, "-1 is out of range for --seed"),
        (forestock.graph_embed, {"model": "gatne-x"}, 'no model "gatne-x"'),
        (forestock.graph_export, {"format": "xml"}, 'no format "xml"'),
    ],
)
def test_bad_options_are_refused_before_any_file_is_read(job, options, message):
    with pytest.raises(InputError, match=message):
        job("no such file.csv", **options)


def test_an_id_that_two_kinds_share_needs_its_kind():
    log = pl.DataFrame({"date": date(2024, 1, 1), "product": ["1", "2"], "station": ["1", "3"]})
    vectors = forestock.graph_embed(forestock.graph_build(log), dimensions=4, epochs=0.05)
    with pytest.raises(InputError, match=r"Product, Station[\s\S]*--about Product:1"):
        forestock.graph_similar(vectors, about="1")
    assert forestock.graph_similar(vectors, about="station:1")["node"].to_list() == ["3"]


def test_a_rebuild_that_fails_leaves_the_earlier_graph_and_one_that_works_is_seen(tables, tmp_path):
    log = tables["transactions"]
    folder = tmp_path / "graph"
    count = lambda: forestock.graph_query(folder, cypher="MATCH (t:Transaction) RETURN count(*)").item()
    forestock.graph_build(log.head(1), out=folder)
    assert count() == 1
    with pytest.raises(InputError, match="names its rows"):
        forestock.graph_build(log, products=pl.DataFrame({"colour": ["red"]}), out=folder)
    assert count() == 1
    forestock.graph_build(log, out=folder)
    assert count() == 6000


def test_the_export_follows_arangoimports_rules(graph, tmp_path):
    folder = forestock.graph_export(graph, out=tmp_path / "arango")
    documents = {file.stem.removeprefix("forestock-"): pl.read_ndjson(file) for file in folder.glob("*.jsonl")}
    handles = {f"{name}/{key}" for name, rows in documents.items() if "_key" in rows.columns for key in rows["_key"]}
    edges = pl.concat(rows for rows in documents.values() if "_from" in rows.columns)

    assert len(documents) == 17 and len(handles) == sum(
        len(rows) for rows in documents.values() if "_key" in rows.columns
    )
    assert all(handle.partition("/")[2].isalnum() for handle in handles)
    assert {*edges["_from"], *edges["_to"]} <= handles
    assert (folder / "forestock-import.sh").read_text().count("--create-collection-type edge") == 7


def test_the_csv_export_has_the_users_ids(tables, graph, tmp_path):
    folder = forestock.graph_export(graph, out=tmp_path / "csv", format="csv")
    assert set(pl.read_csv(folder / "forestock-card_issued_at.csv").select("source", "target").rows()) == set(
        tables["cards"].select("card", "station").rows()
    )


@pytest.mark.slow
def test_the_commands(cli, tables, tmp_path):
    tables["transactions"].write_csv(tmp_path / "till.csv")
    assert "traded_product" in cli("graph", "build", "till.csv", "--until", "2026-01-10")
    assert "Station 0" in cli("graph", "query", "graph", "--ask", "buyers", "--about", "0 diesel")
    assert "pairs a second" in cli("graph", "embed", "graph", "--epochs", "0.2", "--dimensions", "16")
    assert "similarity" in cli("graph", "similar", "vectors.parquet", "--about", "Station 01")
    assert "no such file" in cli("graph", "embed", "nothing.csv", ok=False)


def test_sheet_and_rows_are_those_of_the_log_alone(tmp_path):
    log = pl.DataFrame({"date": [date(2024, 1, 1)] * 3, "station": "S1", "product": ["a", "b", "c"]})
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        log.head(1).write_excel(book, "trial")
        log.write_excel(book, "real")
    pl.DataFrame({"station": ["S1", "S2", "S3"]}).write_csv(tmp_path / "stations.csv")
    built = forestock.graph_build(tmp_path / "log.xlsx", stations=tmp_path / "stations.csv", sheet="real", rows="1:3")
    sizes = {kind: number for kind, *_, number in built.graph.summary().rows()}
    assert (sizes["Product"], sizes["Station"]) == (2, 3)


def test_a_saved_embedder_takes_no_options_of_training(graph, tmp_path):
    with pytest.raises(InputError, match="--epochs has nothing to do"):
        forestock.graph_embed(graph, load=tmp_path, epochs=3)
