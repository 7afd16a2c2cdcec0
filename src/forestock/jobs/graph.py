"""The knowledge graph: build, query, embed, find neighbours and export."""

import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from forestock.extras import require
from forestock.graph import build, database, store
from forestock.graph.export import export
from forestock.graph.limits import BUILD_BYTES, check_memory
from forestock.graph.questions import QUESTIONS
from forestock.graph.schema import read_schema
from forestock.jobs.common import check_outputs, job
from forestock.jobs.inputs import check_encoding, check_stored_folder, input_paths
from forestock.messages import InputError, Note, Progress, silent, unknown
from forestock.options import File, names, pairs
from forestock.options.graph import BuildOptions, EmbedOptions, ExportOptions, QueryOptions, SimilarOptions
from forestock.options.parsing import parse_options
from forestock.stored import folders
from forestock.stored.atomic import check_writable
from forestock.tables import Dialect, Source, read_table, write_table
from forestock.tables.vectors import Vectors, check_room, read_vectors, write_vectors


@dataclass(frozen=True)
class Built:
    graph: store.Graph
    notes: list[Note]


@dataclass(frozen=True)
class Embedded:
    vectors: Vectors
    notes: list[Note]
    pairs_per_second: float | None = None
    scores: pl.DataFrame | None = None  # the ROC-AUC on `valid` in each relation, beside that of untrained vectors

    @property
    def auc(self) -> float | None:
        return None if self.scores is None else self.scores.item(-1, "auc")

    @property
    def table(self) -> pl.DataFrame:
        return self.vectors.table


@job
def graph_build(transactions: Source = None, *, progress: Progress = silent, **options: Unpack[BuildOptions]) -> Built:
    """Build the graph from a transaction log and any other tables, and write it to `out`."""
    options = parse_options(options, BuildOptions)
    schema = read_schema(options.get("schema"))
    inputs = input_paths(transactions, options)
    check_encoding(inputs, options)
    if "out" in options:
        folders.check(store.KIND, options["out"])
        check_stored_folder(options["out"], inputs)
    try:
        until = date.fromisoformat(str(options["until"])[:10]) if "until" in options else None
    except ValueError:
        raise InputError(f'"{options["until"]}" is not a date.', "Write --until as 2025-12-31.") from None
    named: dict[str, Any] = {}
    if transactions is not None and not (isinstance(transactions, list) and not transactions):
        named[build.LOG] = transactions
    named |= {name: value for name, value in options.items() if name in ("products", "stations", "users", "cards")}
    named |= pairs(options.get("table"))
    for name in named.keys() - set(schema.tables):
        raise unknown("table in the schema", name, schema.tables)
    progress("Reading", 0)
    tables = {
        name: read_table(source, Dialect.of(options).for_other_tables(), f"the {name}")
        for name, source in named.items()
    }
    cells = sum(len(table) * len(table.columns) for table in tables.values())
    check_memory(BUILD_BYTES * cells, "Build it from a shorter period, or leave out columns that it does not need.")
    progress("Building", 0.3)
    notes: list[Note] = []
    graph = build.build(schema, tables, until, notes)
    if "out" in options:
        store.save(graph, options["out"])
    return Built(graph, notes)


@job
def graph_query(graph: File, **options: Unpack[QueryOptions]) -> pl.DataFrame:
    """Run Cypher or a ready question. With `report`, draw the neighbourhood of the entity that it is `about`."""
    options = parse_options(options, QueryOptions)
    check_outputs(graph, options)
    found, asked = store.load(graph), options.get("ask")
    if ("cypher" in options) + bool(asked) > 1 or not options.keys() & {"cypher", "ask", "about"}:
        raise InputError("Ask one thing.", "Give --cypher QUERY, or --ask QUESTION --about ID, or --about KIND:ID.")
    if asked and asked not in QUESTIONS:
        raise unknown("question", asked, QUESTIONS)
    if (asked or "report" in options) and "about" not in options:
        raise InputError("No entity is named.", "Name it with --about, such as --about Product:95.")
    kind, number, label = "", 0, str(options.get("about", ""))
    if "about" in options:
        if asked:
            kind = QUESTIONS[asked].about
            label = label.removeprefix(f"{kind}:")
        else:
            kind, _, label = label.partition(":")
        kind = found.entity(kind)
        number = found.number(kind, label)
    if asked:
        table = database.run(found, graph, QUESTIONS[asked].cypher, {"id": label})
    elif "cypher" in options:
        table = database.run(found, graph, options["cypher"], pairs(options.get("param")))
    else:
        table = found.around(kind, [number]).drop("from", "number")
    if "out" in options:
        write_table(table, options["out"])
    if "report" in options:
        from forestock.views.graph import write_report

        write_report(found, str(graph), kind, number, table, options["report"])
    return table


@job
def graph_embed(graph: Source, *, progress: Progress = silent, **options: Unpack[EmbedOptions]) -> Embedded:
    """Vectors for the nodes of a built graph, or of a table of relation, source and target."""
    options = parse_options(options, EmbedOptions)
    require("torch", "Embedding a graph")
    from forestock.graph import embed
    from forestock.training import seeded

    if "out" in options:
        check_writable(options["out"], (".parquet",))
    check_outputs(graph, options)
    if "save" in options:
        folders.check(embed.KIND, options["save"])
    if not (
        2 <= options.get("dimensions", 2) <= 2048
        and 0 < options.get("sample", 1) <= 1
        and 0 < options.get("epochs", 1) <= 1000
        and options.get("seed", 0) >= 0
    ):
        raise InputError(
            "A number is out of range.",
            "--dimensions is 2 to 2,048; --sample above 0 and up to 1; --epochs up to 1,000; --seed from 0.",
        )
    notes: list[Note] = []
    progress("Reading", 0)
    if isinstance(graph, str | os.PathLike) and (Path(graph) / store.KIND.manifest).exists():
        found = store.load(graph)
    elif isinstance(graph, Built):
        found = graph.graph
    else:
        found = build.from_edges(read_table(graph, Dialect.of(options).for_other_tables(), "the edges"), notes)
    kinds = [found.entity(name) for name in names(options.get("nodes"))] or found.embed or list(found.nodes)
    kinds = list(dict.fromkeys(kinds))
    size = embed.saved_dimensions(options["load"]) if "load" in options else options.get("dimensions", embed.DIMENSIONS)
    check_room(found.vector_count(kinds), size, options.get("out"))
    valid = (
        read_table(options["valid"], Dialect.of(options).for_other_tables(), "the validation edges")
        if "valid" in options
        else None
    )
    with seeded(options.get("seed", 0)):
        if "load" in options:
            embedder = embed.load(found, valid, options["load"], options.get("device"), notes)
        else:
            paths = [[found.entity(kind) for kind in path.split("-")] for path in names(options.get("meta_paths"))]
            embedder = embed.fit(found, valid, paths or found.walkable(), options, notes, progress)
        if "save" in options:
            embedder.save(options["save"])
        blocks = embedder.blocks(found, kinds, progress)
        if "out" in options:
            vectors = write_vectors(blocks, found.until, options["out"])
        else:
            vectors = Vectors(pl.concat(blocks).lazy(), found.until)
    return Embedded(vectors, notes, embedder.pairs_per_second, embedder.scores)


@job
def graph_similar(vectors: Any, **options: Unpack[SimilarOptions]) -> pl.DataFrame:
    """The nodes of the same kind whose vectors are nearest to that of the one it is `about`."""
    options = parse_options(options, SimilarOptions)
    check_outputs(vectors, options)
    found, about = read_vectors(vectors), str(options.get("about", ""))
    kind, _, label = about.partition(":")
    kinds = [one for one in found.kinds() if one.lower() == kind.lower()]
    if not kinds:  # the id alone
        kinds, label = found.nodes.filter(node=about)["kind"].unique().sort().to_list(), about
    if len(kinds) > 1:
        raise InputError(
            f'"{about}" is the id of a {" and of a ".join(kinds)}.', f"Say which, as in --about {kinds[0]}:{about}."
        )
    if not kinds:
        raise unknown("node", label, found.nodes["node"].head(20_000).unique().sort())
    nodes, matrix = found.of(kinds[0])
    if (index := nodes.index_of(label)) is None:
        raise unknown("node", label, nodes.head(20_000))
    table = pl.DataFrame({"node": nodes, "similarity": (matrix @ matrix[index]).astype(float)}).filter(
        pl.col("node") != label
    )
    table = table.sort("similarity", descending=True, maintain_order=True).head(max(options.get("top", 10), 0))
    if "out" in options:
        write_table(table, options["out"])
    return table


def graph_export(graph: File, **options: Unpack[ExportOptions]) -> Path:
    """Write the graph for ArangoDB or as CSV, and return the folder."""
    options = parse_options(options, ExportOptions)
    export(store.load(graph), folder := options.get("out", "export"), options.get("format", "arango"))
    return Path(folder)
