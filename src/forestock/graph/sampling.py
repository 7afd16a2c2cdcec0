"""A well-connected share of a network, to train on when the whole is too large."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Ints
from forestock.graph.network import Edges, Network

TOLERANCE = 0.002  # the share of the wanted nodes that a sample may lack
RINGS = 2  # a drawn node brings its neighbours, and they bring theirs


@dataclass(frozen=True)
class Sample:
    """Walks stay within the part. As in the article, a node's neighbourhoods are those of the whole graph."""

    whole: Network
    part: Network
    nodes: Ints  # for each node of the part, its number in the whole


def sample_network(network: Network, share: float, random: np.random.Generator) -> Sample:
    """About this share of the nodes, with all the edges among them."""
    if share == 1:
        return Sample(network, network, np.arange(len(network)))
    is_kept = _choose_nodes(network, share * len(network), random)
    new_number = is_kept.cumsum(dtype=np.int32) - 1
    edges = {}
    for hop, (sources, targets) in network.edges.items():
        is_inside = is_kept[sources] & is_kept[targets]
        edges[hop] = Edges(new_number[sources[is_inside]], new_number[targets[is_inside]])
    nodes = np.flatnonzero(is_kept)
    part = Network(network.kinds, np.searchsorted(nodes, network.offsets), network.relations, edges)
    return Sample(network, part, nodes)


def _choose_nodes(network: Network, wanted: float, random: np.random.Generator) -> Bools:
    """Nodes drawn one by one would share few edges, so each brings a neighbour in each relation.

    Busy nodes are thus sure to be chosen. Small kinds stay whole.
    """
    sizes = np.diff(network.offsets)
    is_small_kind = sizes <= wanted / len(sizes) / 2
    is_kept = np.repeat(is_small_kind, sizes)
    most_brought = (len(network.relations) + 1) ** RINGS  # by one drawn node, itself included
    lacking = wanted - np.count_nonzero(is_kept)
    while lacking > TOLERANCE * wanted:
        nodes = random.integers(0, len(network), int(lacking / most_brought) + 1)
        for _ in range(RINGS):
            neighbours = [adjacency.pick(nodes, random.random(len(nodes))) for adjacency in network.adjacencies]
            nodes = np.unique(np.concatenate([nodes, *neighbours]))
        is_kept[nodes] = True
        lacking = wanted - np.count_nonzero(is_kept)
    return is_kept
