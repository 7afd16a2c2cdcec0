"""A graph: a table of nodes for each kind of entity, and a table of edges for each link between two kinds."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from forestock.messages import unknown

ID = "id"
MOST_SUGGESTED = 20_000  # ids among which a mistyped one is looked for
NEIGHBOUR_COLUMNS = {"from": pl.Int32, "relation": pl.String, "kind": pl.String, "number": pl.Int32, ID: pl.String}


class Link(NamedTuple):
    """A relation between two particular kinds. One relation may have several links."""

    relation: str
    source: str
    target: str


class Node(NamedTuple):
    kind: str
    number: int  # its row in the table of its kind


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, pl.LazyFrame]  # by kind: `id`, then attributes. A node's number is its row
    edges: dict[Link, pl.LazyFrame]  # `source` and `target` numbers
    sizes: dict[str, int]  # the nodes of each kind
    until: str | None = None  # the last date that it saw
    meta_paths: list[list[str]] = field(default_factory=list)  # the schema's, whether or not it has their kinds
    embed: list[str] = field(default_factory=list)  # the kinds that get vectors unless others are asked for

    def find_kind(self, name: str) -> str:
        """The kind that the user means, in whatever case they wrote it."""
        for kind in self.nodes:
            if kind.lower() == name.lower():
                return kind
        raise unknown("kind of entity", name, self.nodes)

    def find_node(self, kind: str, label: str) -> Node:
        """The node with this id."""
        number: int | None = self.numbers_of(kind, pl.Series([label])).item()
        if number is None:
            raise unknown(kind, label, self.nodes[kind].select(ID).head(MOST_SUGGESTED).collect().to_series())
        return Node(kind, number)

    def ids(self, kind: str) -> pl.Series:
        return self.nodes[kind].select(ID).collect().to_series()

    def numbers_of(self, kind: str, labels: pl.Series) -> pl.Series:
        """The number of each of these ids, or null for one that the kind lacks."""
        numbered = self.nodes[kind].select(ID).with_row_index("number")
        found = numbered.filter(pl.col(ID).is_in(labels.implode())).collect()
        return labels.replace_strict(found[ID], found["number"], default=None, return_dtype=pl.Int64)

    @property
    def relations(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(link.relation for link in self.edges))

    def links_of(self, relation: str) -> list[Link]:
        return [link for link in self.edges if link.relation == relation]

    def relations_of(self, kind: str) -> list[str]:
        """Those that the kind takes part in, and so has vectors in. If there are none, the graph's first."""
        own = {link.relation for link in self.edges if kind in (link.source, link.target)}
        return [relation for relation in self.relations if relation in own] or [self.relations[0]]

    def node_count(self) -> int:
        return sum(self.sizes.values())

    def edge_count(self) -> int:
        return sum(_row_count(edges) for edges in self.edges.values())

    def vector_count(self, kinds: list[str]) -> int:
        return sum(self.sizes[kind] * len(self.relations_of(kind)) for kind in kinds)

    def edges_by_id(self, link: Link) -> pl.DataFrame:
        """A link's `source` and `target`, as ids and not as numbers."""
        edges = self.edges[link].collect()
        sources = self.ids(link.source).gather(edges["source"])
        targets = self.ids(link.target).gather(edges["target"])
        return pl.DataFrame({"source": sources, "target": targets})

    def neighbours(self, kind: str, numbers: list[int]) -> pl.DataFrame:
        """A row for each edge at these nodes: `from` which, by what `relation`, to what `kind`, `number` and `id`."""
        found = [pl.DataFrame(schema=NEIGHBOUR_COLUMNS)]
        for link in self.edges:
            if link.source == kind:
                found.append(self._follow(link, numbers, "source", "target", link.target))
            if link.target == kind:
                found.append(self._follow(link, numbers, "target", "source", link.source))
        return pl.concat(found)

    def _follow(self, link: Link, numbers: list[int], near_end: str, far_end: str, far_kind: str) -> pl.DataFrame:
        edges = self.edges[link].filter(pl.col(near_end).is_in(numbers)).collect()
        return edges.select(
            pl.col(near_end).alias("from"),
            relation=pl.lit(link.relation),
            kind=pl.lit(far_kind),
            number=far_end,
            id=self.ids(far_kind).gather(edges[far_end]),
        )

    def walkable_meta_paths(self) -> list[list[str]]:
        """The schema's meta-paths that this graph has every step of."""
        linked = {frozenset((link.source, link.target)) for link in self.edges}
        return [path for path in self.meta_paths if all(frozenset(step) in linked for step in steps_around(path))]

    def summary(self) -> pl.DataFrame:
        """How many nodes each kind has, and how many edges each link."""
        rows = [(kind, "", "", size) for kind, size in self.sizes.items()]
        rows += [(link.relation, link.source, link.target, _row_count(edges)) for link, edges in self.edges.items()]
        return pl.DataFrame(rows, ["entity or relation", "from", "to", "count"], orient="row")


def steps_around(meta_path: list[str]) -> list[tuple[str, str]]:
    """Each kind with the next, and the last with the first."""
    return list(pairwise(meta_path + meta_path[:1]))


def _row_count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())
