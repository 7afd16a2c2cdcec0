"""Random walks, and the routes that they follow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Ints
from forestock.graph.graph import steps_around
from forestock.graph.network import Adjacency, Hop, Network
from forestock.messages import InputError, Text


class Walks(NamedTuple):
    """Both are walks by places. A walk stays where it is once it has no next step."""

    nodes: Ints
    reached: Bools


@dataclass(frozen=True)
class Route:
    """A cycle of hops, which a walk goes round again and again."""

    starts: Ints  # the nodes that can take the first hop
    hops: tuple[Hop, ...]
    adjacencies: tuple[Adjacency, ...]  # of each hop

    @property
    def crosses_links(self) -> bool:
        """Whether it does more than go to and fro along one link."""
        return len(self.hops) > 2

    def draw_walks(self, count: int, length: int, random: np.random.Generator) -> Walks:
        nodes = np.empty((length, count), np.int64)
        reached = np.ones((length, count), bool)
        nodes[0] = random.choice(self.starts, count)
        for place in range(1, length):
            adjacency = self.adjacencies[(place - 1) % len(self.hops)]
            previous = nodes[place - 1]
            nodes[place] = adjacency.pick(previous, random.random(count))
            reached[place] = reached[place - 1] & (adjacency.degree(previous) > 0)
        return Walks(nodes.T, reached.T)


def plan_routes(network: Network, meta_paths: list[list[str]]) -> list[Route]:
    """A route to and fro along each link, and one around each meta-path. Those without edges are left out."""
    cycles: list[tuple[Hop, ...]] = []
    for hop in network.edges:
        if hop.source == hop.target:
            cycles.append((hop,))
        elif hop.source < hop.target:  # the other direction would give the same cycle
            cycles.append((hop, hop.reversed()))
    cycles += [_hops_around(network, meta_path) for meta_path in meta_paths]

    used_hops = {hop for cycle in cycles for hop in cycle}
    adjacency_of = {hop: network.adjacency_along([hop]) for hop in used_hops}
    routes = []
    for cycle in cycles:
        starts = np.unique(network.edges[cycle[0]].sources)
        if len(starts):
            routes.append(Route(starts, cycle, tuple(adjacency_of[hop] for hop in cycle)))
    return routes


def _hops_around(network: Network, meta_path: list[str]) -> tuple[Hop, ...]:
    """Where several relations join two kinds, the first is taken."""
    hops = []
    for source, target in steps_around(meta_path):
        ends = network.kinds.index(source), network.kinds.index(target)
        joining = [hop for hop in network.edges if (hop.source, hop.target) == ends]
        if not joining:
            raise InputError(
                Text("No relations lead around {path}.", path="-".join(meta_path)),
                Text("Each kind must be linked to the next, and the last to the first."),
            )
        hops.append(joining[0])
    return tuple(hops)
