"""A graph as arrays: all nodes in one numbering, and the neighbours of each."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from forestock.arrays import Floats, Ints
from forestock.graph.graph import Graph

# The multiples of these numbers spread evenly over [0, 1), and unlike each other. A saved embedder depends on both.
NODE_STRIDE = 0.6180339887
SEED_STRIDE = 0.7548776662


class Hop(NamedTuple):
    """One direction of a link: the numbers of its relation, and of the kinds that it leads from and to."""

    relation: int
    source: int
    target: int

    def reversed(self) -> Hop:
        return Hop(self.relation, self.target, self.source)


class Edges(NamedTuple):
    sources: Ints
    targets: Ints

    def reversed(self) -> Edges:
        return Edges(self.targets, self.sources)

    def followed_by(self, other: Edges) -> Edges:
        return Edges(np.concatenate([self.sources, other.sources]), np.concatenate([self.targets, other.targets]))


@dataclass(frozen=True)
class Adjacency:
    """The distinct neighbours of every node. Those of node n are `targets[starts[n] : starts[n + 1]]`."""

    starts: Ints
    targets: Ints

    @staticmethod
    def of(edges: Edges, node_count: int) -> Adjacency:
        matrix = csr_array(
            (np.ones(len(edges.sources), bool), (edges.sources, edges.targets)), (node_count, node_count)
        )
        # One spare entry lets `pick` look up a last node that has no neighbours.
        return Adjacency(matrix.indptr, np.append(matrix.indices, np.int32(0)))

    def degree(self, nodes: Ints) -> Ints:
        return np.asarray(self.starts[nodes + 1] - self.starts[nodes])

    def pick(self, nodes: Ints, shares: Floats) -> Ints:
        """For each node, the neighbour that lies this share in [0, 1) through its list; or itself if it has none."""
        degree = self.degree(nodes)
        picked = self.targets[self.starts[nodes] + (shares * degree).astype(np.int64)]
        return np.where(degree > 0, picked, nodes)


@dataclass(frozen=True)
class Network:
    """Nodes are numbered through, kind after kind."""

    kinds: tuple[str, ...]
    offsets: Ints  # the first number of each kind, and last the count of nodes
    relations: tuple[str, ...]
    edges: dict[Hop, Edges]  # each link is here in both directions

    @staticmethod
    def of(graph: Graph) -> Network:
        kinds = tuple(graph.sizes)
        relations = graph.relations
        offsets = np.cumsum([0, *graph.sizes.values()])
        by_hop: dict[Hop, Edges] = {}
        for link, rows in graph.edges.items():
            hop = Hop(relations.index(link.relation), kinds.index(link.source), kinds.index(link.target))
            renumbered = rows.select(
                pl.col("source") + int(offsets[hop.source]), pl.col("target") + int(offsets[hop.target])
            ).collect()
            edges = Edges(renumbered["source"].to_numpy(), renumbered["target"].to_numpy())
            if hop in by_hop:  # the relation also leads the other way between these kinds
                edges = by_hop[hop].followed_by(edges)
            if hop.source == hop.target:  # within a kind, both directions are one hop
                edges = edges.followed_by(edges.reversed())
            by_hop[hop] = edges
            by_hop[hop.reversed()] = edges.reversed()
        return Network(kinds, offsets, relations, by_hop)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def is_one_kind(self) -> bool:
        """As in a bare list of edges, whose nodes have no attributes."""
        return len(self.kinds) == 1

    def spans(self) -> list[range]:
        """The numbers of each kind's nodes."""
        return [range(start, stop) for start, stop in pairwise(self.offsets)]

    def span(self, kind: str) -> range:
        return self.spans()[self.kinds.index(kind)]

    def adjacency_along(self, hops: list[Hop]) -> Adjacency:
        sources = np.concatenate([self.edges[hop].sources for hop in hops])
        targets = np.concatenate([self.edges[hop].targets for hop in hops])
        return Adjacency.of(Edges(sources, targets), len(self))

    @cached_property
    def adjacencies(self) -> list[Adjacency]:
        """One for each relation."""
        return [
            self.adjacency_along([hop for hop in self.edges if hop.relation == relation])
            for relation in range(len(self.relations))
        ]

    def draw_neighbours(self, nodes: Ints, draws: int, seed: int) -> Ints:
        """Nodes by relations by draws. The draw is a function of the node and the seed, so none needs storing."""
        shift = (nodes * NODE_STRIDE + seed * SEED_STRIDE) % 1
        shares = (np.arange(draws) + shift[:, None]) / draws  # evenly spread: a node with few keeps them all
        return np.stack([adjacency.pick(nodes[:, None], shares) for adjacency in self.adjacencies], axis=1)
