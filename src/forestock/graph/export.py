"""The graph for other tools: JSON Lines for arangoimport, or CSV."""

import shlex
from pathlib import Path

import polars as pl

from forestock.graph.store import Graph, Link
from forestock.messages import unknown
from forestock.options import File
from forestock.stored import folders
from forestock.tables import write_table

KIND = folders.Kind("export", format=1, made_by="`graph export`")
FORMATS = ("arango", "csv")


def export(graph: Graph, folder: File, style: str) -> None:
    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    relations = {link.relation: [one for one in graph.edges if one.relation == link.relation] for link in graph.edges}
    with folders.writing(KIND, folder, {"style": style}) as draft:
        (_for_arango if style == "arango" else _as_csv)(graph, relations, draft)


def _as_csv(graph: Graph, relations: dict[str, list[Link]], draft: Path) -> None:
    for kind, nodes in graph.nodes.items():
        write_table(nodes.collect(), draft / f"forestock-{kind}.csv")
    for relation, links in relations.items():
        kinds = [
            graph.labelled(link).with_columns(source_kind=pl.lit(link.source), target_kind=pl.lit(link.target))
            for link in links
        ]
        write_table(pl.concat(kinds), draft / f"forestock-{relation}.csv")


def _for_arango(graph: Graph, relations: dict[str, list[Link]], folder: Path) -> None:
    """A document key may hold few characters, so it is the node's number; the user's id is the attribute `id`."""
    lines = ["#!/bin/sh", "# Run in this folder. Arguments, such as --server.database, go to arangoimport.", "set -e"]
    for name in (*graph.nodes, *relations):
        if name in graph.nodes:
            documents = graph.nodes[name].with_row_index("_key").cast({"_key": pl.String})
            documents = documents.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S"))
        else:
            handles = [
                (
                    link,
                    {
                        "_from": pl.lit(f"{link.source}/") + pl.col("source").cast(pl.String),
                        "_to": pl.lit(f"{link.target}/") + pl.col("target").cast(pl.String),
                    },
                )
                for link in relations[name]
            ]
            documents = pl.concat([graph.edges[link].select(**ends) for link, ends in handles])
        documents.sink_ndjson(folder / f"forestock-{name}.jsonl")
        flags = [
            "--file",
            f"forestock-{name}.jsonl",
            "--type",
            "jsonl",
            "--collection",
            name,
            "--create-collection",
            "true",
        ]
        lines.append(
            shlex.join(
                ["arangoimport", *flags, "--create-collection-type", "document" if name in graph.nodes else "edge"]
            )
            + ' "$@"'
        )
    (folder / "forestock-import.sh").write_text("\n".join(lines) + "\n", "utf-8")
