"""The folder of Parquet files that is a graph's record. The names of its files and keys are a stored format."""

from pathlib import Path

import polars as pl

from forestock.graph.graph import Graph, Link
from forestock.graph.schema import NAME
from forestock.options import File
from forestock.stored import folders

KIND = folders.Kind("graph", format=1, made_by="`graph build`")


def is_stored(folder: File) -> bool:
    return (Path(folder) / KIND.manifest).exists()


def save(graph: Graph, folder: File) -> None:
    manifest = {
        "sizes": graph.sizes,
        "links": [[link.relation, link.source, link.target] for link in graph.edges],
        "until": graph.until,
        "meta_paths": graph.meta_paths,
        "embed": graph.embed,
    }
    with folders.writing(KIND, folder, manifest) as draft:
        for kind, nodes in graph.nodes.items():
            nodes.collect().write_parquet(draft / _nodes_file(kind))
        for link, edges in graph.edges.items():
            edges.collect().write_parquet(draft / _edges_file(link))


def load(folder: File) -> Graph:
    """Rows are read only when they are asked for."""
    with folders.reading(KIND, folder) as manifest:
        path = Path(folder).resolve()
        sizes = manifest["sizes"]
        links = [
            Link(relation=relation, source=source, target=target) for relation, source, target in manifest["links"]
        ]
        names = [*sizes, *(name for link in links for name in link)]
        if not all(NAME.fullmatch(name) for name in names):  # they are about to become paths and Cypher labels
            raise ValueError("a name that no schema allows")
        return Graph(
            nodes={kind: _scan(path / _nodes_file(kind)) for kind in sizes},
            edges={link: _scan(path / _edges_file(link)) for link in links},
            sizes=sizes,
            until=manifest["until"],
            meta_paths=manifest["meta_paths"],
            embed=manifest["embed"],
        )


def _nodes_file(kind: str) -> str:
    return f"forestock-nodes.{kind}.parquet"


def _edges_file(link: Link) -> str:
    return f"forestock-edges.{link.relation}.{link.source}.{link.target}.parquet"


def _scan(file: Path) -> pl.LazyFrame:
    rows = pl.scan_parquet(file, glob=False)
    rows.collect_schema()  # a file that is missing or cut short fails now, and is reported as damage
    return rows
