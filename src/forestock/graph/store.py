"""A graph, and the folder of Parquet files that is its record."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from forestock.graph.schema import NAME
from forestock.messages import unknown
from forestock.options import File
from forestock.stored import folders

KIND = folders.Kind("graph", format=1, made_by="`graph build`")
ID = "id"


class Link(NamedTuple):
    relation: str
    source: str
    target: str


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, pl.LazyFrame]  # by entity: `id`, then attributes. A node's number is its row
    edges: dict[Link, pl.LazyFrame]  # `source` and `target` numbers
    sizes: dict[str, int]
    until: str | None = None  # the last date that it saw
    meta_paths: list[list[str]] = field(default_factory=list)
    embed: list[str] = field(default_factory=list)

    def entity(self, name: str) -> str:
        for found in self.nodes:
            if found.lower() == name.lower():
                return found
        raise unknown("kind of entity", name, self.nodes)

    def ids(self, entity: str) -> pl.Series:
        return self.nodes[entity].select(ID).collect().to_series()

    def numbers(self, entity: str, labels: pl.Series) -> pl.Series:
        """Null for an id that it lacks."""
        found = self.nodes[entity].select(ID).with_row_index().filter(pl.col(ID).is_in(labels.implode())).collect()
        return labels.replace_strict(found[ID], found["index"], default=None, return_dtype=pl.Int64)

    def number(self, entity: str, label: str) -> int:
        found: int | None = self.numbers(entity, pl.Series([label])).item()
        if found is None:
            raise unknown(entity, label, self.nodes[entity].select(ID).head(20_000).collect().to_series())
        return found

    @property
    def relations(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(link.relation for link in self.edges))

    def relations_of(self, entity: str) -> list[str]:
        """Those that it takes part in, and so has vectors in; if there are none, the first."""
        own = {link.relation for link in self.edges if entity in link[1:]}
        return [name for name in self.relations if name in own] or [self.relations[0]]

    def vector_count(self, entities: list[str]) -> int:
        return sum(self.sizes[entity] * len(self.relations_of(entity)) for entity in entities)

    def edge_count(self) -> int:
        return sum(edges.select(pl.len()).collect().item() for edges in self.edges.values())

    def labelled(self, link: Link) -> pl.DataFrame:
        """A link's edges, by the ids of their ends."""
        edges, ends = self.edges[link].collect(), {"source": link.source, "target": link.target}
        return pl.DataFrame({end: self.ids(kind).gather(edges[end]) for end, kind in ends.items()})

    def around(self, entity: str, numbers: list[int]) -> pl.DataFrame:
        """The neighbours of some nodes: `from` which, by what relation, and their kind, number and id."""
        found = [
            pl.DataFrame(
                schema={"from": pl.Int32, "relation": pl.String, "kind": pl.String, "number": pl.Int32, ID: pl.String}
            )
        ]
        for link, edges in self.edges.items():
            for ours, theirs in (("source", "target"), ("target", "source")):
                if getattr(link, ours) == entity:
                    rows, kind = edges.filter(pl.col(ours).is_in(numbers)).collect(), getattr(link, theirs)
                    ids = self.ids(kind).gather(rows[theirs])
                    found.append(
                        rows.select(
                            pl.col(ours).alias("from"),
                            relation=pl.lit(link.relation),
                            kind=pl.lit(kind),
                            number=theirs,
                            id=ids,
                        )
                    )
        return pl.concat(found)

    def walkable(self) -> list[list[str]]:
        """The schema's meta-paths that this graph has every step of."""
        linked = {frozenset(link[1:]) for link in self.edges}
        return [
            path
            for path in self.meta_paths
            if all(frozenset(step) in linked for step in zip(path, path[1:] + path[:1], strict=True))
        ]

    def summary(self) -> pl.DataFrame:
        rows = [(name, "", "", size) for name, size in self.sizes.items()]
        rows += [(*link, edges.select(pl.len()).collect().item()) for link, edges in self.edges.items()]
        return pl.DataFrame(rows, ["entity or relation", "from", "to", "count"], orient="row")


def file_of(part: str | Link) -> str:
    return f"forestock-nodes.{part}.parquet" if isinstance(part, str) else f"forestock-edges.{'.'.join(part)}.parquet"


def save(graph: Graph, folder: File) -> None:
    fields = {
        "sizes": graph.sizes,
        "links": list(graph.edges),
        "until": graph.until,
        "meta_paths": graph.meta_paths,
        "embed": graph.embed,
    }
    with folders.writing(KIND, folder, fields) as draft:
        for name, nodes in graph.nodes.items():
            nodes.collect().write_parquet(draft / file_of(name))
        for link, edges in graph.edges.items():
            edges.collect().write_parquet(draft / file_of(link))


def load(folder: File) -> Graph:
    with folders.reading(KIND, folder) as fields:
        links = [Link(*link) for link in fields["links"]]
        if not all(NAME.fullmatch(name) for name in (*fields["sizes"], *(name for link in links for name in link))):
            raise ValueError("a name that no schema allows")

        def scan(part: str | Link) -> pl.LazyFrame:
            frame = pl.scan_parquet(Path(folder).resolve() / file_of(part), glob=False)
            frame.collect_schema()
            return frame

        nodes, edges = {name: scan(name) for name in fields["sizes"]}, {link: scan(link) for link in links}
        return Graph(nodes, edges, fields["sizes"], fields["until"], fields["meta_paths"], fields["embed"])
