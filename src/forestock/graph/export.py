"""The graph for other tools: JSON Lines for arangoimport, or CSV."""

import shlex
from pathlib import Path

import polars as pl

from forestock.graph.graph import Graph
from forestock.graph.settings import ExportSettings
from forestock.stored import folders
from forestock.tables import write_table

KIND = folders.Kind("export", format=1, made_by="`graph export`")
SCRIPT_START = (
    "#!/bin/sh",
    "# Run in this folder. Arguments, such as --server.database, go to arangoimport.",
    "set -e",
)


def export_graph(graph: Graph, settings: ExportSettings) -> None:
    """Writes a file for each kind of node, and one for each relation."""
    write = _write_for_arango if settings.format == "arango" else _write_csv
    with folders.writing(KIND, settings.out, {"style": settings.format}) as draft:
        write(graph, draft)


def _write_csv(graph: Graph, folder: Path) -> None:
    for kind, nodes in graph.nodes.items():
        write_table(nodes.collect(), folder / f"forestock-{kind}.csv")
    for relation in graph.relations:
        edges = [
            graph.edges_by_id(link).with_columns(source_kind=pl.lit(link.source), target_kind=pl.lit(link.target))
            for link in graph.links_of(relation)
        ]
        write_table(pl.concat(edges), folder / f"forestock-{relation}.csv")


def _write_for_arango(graph: Graph, folder: Path) -> None:
    """A document key may hold few characters, so it is the node's number. The user's id is the attribute `id`."""
    script = list(SCRIPT_START)
    for kind, nodes in graph.nodes.items():
        documents = nodes.with_row_index("_key").cast({"_key": pl.String})
        documents = documents.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S"))
        documents.sink_ndjson(folder / _collection_file(kind))
        script.append(_import_command(kind, "document"))
    for relation in graph.relations:
        edges = [
            graph.edges[link].select(_from=_handle(link.source, "source"), _to=_handle(link.target, "target"))
            for link in graph.links_of(relation)
        ]
        pl.concat(edges).sink_ndjson(folder / _collection_file(relation))
        script.append(_import_command(relation, "edge"))
    (folder / "forestock-import.sh").write_text("\n".join(script) + "\n", "utf-8")


def _handle(kind: str, number_column: str) -> pl.Expr:
    """How ArangoDB points at a document, as in Product/17."""
    return pl.lit(f"{kind}/") + pl.col(number_column).cast(pl.String)


def _collection_file(collection: str) -> str:
    return f"forestock-{collection}.jsonl"


def _import_command(collection: str, collection_type: str) -> str:
    """A line of the script, which passes its own arguments on."""
    file = shlex.quote(_collection_file(collection))
    return (
        f"arangoimport --file {file} --type jsonl --collection {shlex.quote(collection)} "
        f'--create-collection true --create-collection-type {collection_type} "$@"'
    )
