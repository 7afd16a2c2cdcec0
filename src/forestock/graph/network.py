"""A graph as arrays: all nodes in one numbering, sampled neighbours, and random walks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from forestock.arrays import Bools, Ints
from forestock.graph.store import Graph
from forestock.messages import InputError


@dataclass(frozen=True)
class Adjacency:
    """The distinct neighbours of every node."""

    starts: Ints
    targets: Ints

    @staticmethod
    def of(sources: Ints, targets: Ints, nodes: int) -> "Adjacency":
        matrix = csr_array((np.ones(len(sources), bool), (sources, targets)), (nodes, nodes))
        return Adjacency(matrix.indptr, np.append(matrix.indices, np.int32(0)))

    def degree(self, nodes: Ints) -> Ints:
        return np.asarray(self.starts[nodes + 1] - self.starts[nodes])

    def pick(self, nodes: Ints, shares: np.ndarray) -> Ints:
        """For each node and each share in [0, 1), a neighbour; or the node itself if it has none."""
        degree = self.degree(nodes)
        return np.where(degree > 0, self.targets[self.starts[nodes] + (shares * degree).astype(np.int64)], nodes)


@dataclass(frozen=True)
class Route:
    """How walks go: a cycle of steps, each from a kind of node by a relation."""

    starts: Ints
    kinds: tuple[int, ...]
    relations: tuple[int, ...]
    steps: tuple[Adjacency, ...]

    def walks(self, count: int, length: int, random: np.random.Generator) -> tuple[Ints, Bools]:
        """Walks by places, and whether each place was reached: a walk stops where it has no next step."""
        nodes, alive = np.empty((length, count), np.int64), np.ones((length, count), bool)
        nodes[0] = random.choice(self.starts, count)
        for place in range(1, length):
            step = self.steps[(place - 1) % len(self.steps)]
            nodes[place] = step.pick(nodes[place - 1], random.random(count))
            alive[place] = alive[place - 1] & (step.degree(nodes[place - 1]) > 0)
        return nodes.T, alive.T


@dataclass(frozen=True)
class Network:
    kinds: tuple[str, ...]
    offsets: Ints  # the first number of each kind, and last the count of nodes
    relations: tuple[str, ...]
    links: dict[tuple[int, int, int], tuple[Ints, Ints]]  # by relation and the two kinds; each in both directions

    @staticmethod
    def of(graph: Graph) -> "Network":
        kinds, relations = tuple(graph.sizes), graph.relations
        offsets = np.cumsum([0, *graph.sizes.values()])
        links: dict[tuple[int, int, int], tuple[Ints, Ints]] = {}
        for link, edges in graph.edges.items():
            relation, one, other = relations.index(link.relation), kinds.index(link.source), kinds.index(link.target)
            found = edges.select(pl.col("source") + int(offsets[one]), pl.col("target") + int(offsets[other])).collect()
            sources, targets = (column.to_numpy() for column in found)
            if (relation, one, other) in links:  # the relation also leads the other way between these kinds
                earlier = links[relation, one, other]
                sources, targets = np.r_[earlier[0], sources], np.r_[earlier[1], targets]
            if one == other:
                sources, targets = np.r_[sources, targets], np.r_[targets, sources]
            links |= {(relation, one, other): (sources, targets), (relation, other, one): (targets, sources)}
        return Network(kinds, offsets, relations, links)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def span(self, kind: str) -> range:
        """The numbers of a kind's nodes."""
        number = self.kinds.index(kind)
        return range(self.offsets[number], self.offsets[number + 1])

    def _joined(self, keys: list[tuple[int, int, int]]) -> Adjacency:
        sources, targets = (np.concatenate([self.links[key][end] for key in keys]) for end in (0, 1))
        return Adjacency.of(sources, targets, len(self))

    @cached_property
    def adjacency(self) -> list[Adjacency]:
        return [
            self._joined([key for key in self.links if key[0] == relation]) for relation in range(len(self.relations))
        ]

    def neighbours(self, nodes: Ints, size: int, seed: int) -> Ints:
        """Nodes by relations by `size`. The draw is a function of the node and the seed, so none needs storing."""
        start = (nodes * 0.6180339887 + seed * 0.7548776662) % 1
        shares = (np.arange(size) + start[:, None]) / size  # evenly spread: a node with few keeps them all
        return np.stack([one.pick(nodes[:, None], shares) for one in self.adjacency], 1)

    def routes(self, meta_paths: list[list[str]]) -> list[Route]:
        """To and fro along each link, and around each meta-path."""
        cycles = [
            [key] if key[1] == key[2] else [key, (key[0], key[2], key[1])] for key in self.links if key[1] <= key[2]
        ]
        for path in meta_paths:
            kinds = [self.kinds.index(kind) for kind in path]
            steps = [
                [key for key in self.links if key[1:] == ends]
                for ends in zip(kinds, kinds[1:] + kinds[:1], strict=True)
            ]
            if not all(steps):
                raise InputError(
                    f"No relations lead around {'-'.join(path)}.",
                    "Each kind must be linked to the next, and the last to the first.",
                )
            cycles.append([keys[0] for keys in steps])
        adjacency = {key: self._joined([key]) for key in {key for cycle in cycles for key in cycle}}
        routes = []
        for cycle in cycles:
            relations, kinds_, _ = zip(*cycle, strict=True)
            routes.append(
                Route(np.unique(self.links[cycle[0]][0]), kinds_, relations, tuple(adjacency[key] for key in cycle))
            )
        return [route for route in routes if len(route.starts)]

    def sampled(self, share: float, random: np.random.Generator) -> "Sample":
        """About this share of the nodes, with the edges among them.

        Nodes drawn one by one would share few edges, so each brings a neighbour in each relation, and those bring
        theirs. Busy nodes are thus sure to be in it. Small kinds stay whole.
        """
        if share == 1:
            return Sample(self, self, np.arange(len(self)))
        sizes, wanted = np.diff(self.offsets), share * len(self)
        kept = np.repeat(sizes <= wanted / len(sizes) / 2, sizes)
        while (lacking := wanted - np.count_nonzero(kept)) > 0.002 * wanted:
            nodes = random.integers(0, len(self), int(lacking / (len(self.relations) + 1) ** 2) + 1)
            for _ in range(2):
                nodes = np.unique(np.r_[nodes, *(one.pick(nodes, random.random(len(nodes))) for one in self.adjacency)])
            kept[nodes] = True
        number, links = kept.cumsum(dtype=np.int32) - 1, {}
        for key, (sources, targets) in self.links.items():
            both = kept[sources] & kept[targets]
            links[key] = number[sources[both]], number[targets[both]]
        nodes = np.flatnonzero(kept)
        return Sample(self, Network(self.kinds, np.searchsorted(nodes, self.offsets), self.relations, links), nodes)


@dataclass(frozen=True)
class Sample:
    """Walks stay within the part. As in the article, a node's neighbourhoods are those of the whole graph."""

    whole: Network
    part: Network
    nodes: Ints  # for each node of the part, its number in the whole
