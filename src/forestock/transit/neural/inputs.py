"""Batches of routes as a network takes them, each with the part of the graph that it can see."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.transit.cases import Cases
from forestock.transit.clock import DAY, HOUR
from forestock.transit.network import LANE_FEATURES, Network
from forestock.transit.neural.scales import LANE_COLUMNS, Scales, encode_clock

# The tags of edges. Saved networks rely on these numbers.
UNSEEN, FORWARD, BACKWARD, SELF = range(4)
TAGS = 4
MOST_NEIGHBOURS = 64


@dataclass(frozen=True)
class _Links:
    """Every lane twice, once from each of its ends, in the order of that end.

    Nodes are numbered from 1 here, so that 0 can stand for any that the network has not seen.
    """

    starts: Ints  # for each node, its first link; and a last one for the end
    neighbour: Ints
    lane: Ints
    tag: Ints

    @staticmethod
    def of(network: Network) -> _Links:
        origin, destination = network.lane_ends
        lanes = len(origin)
        own_end = np.concatenate([origin, destination]) + 1
        other_end = np.concatenate([destination, origin]) + 1
        order = np.argsort(own_end, kind="stable")
        return _Links(
            starts=np.searchsorted(own_end[order], np.arange(len(network.nodes) + 2)),
            neighbour=other_end[order],
            lane=order % lanes,
            tag=np.where(order < lanes, FORWARD, BACKWARD),
        )

    def of_nodes(self, nodes: Ints) -> tuple[Ints, Ints]:
        """For every link of these nodes, its node's place among them, and its own number."""
        degree = self.starts[nodes + 1] - self.starts[nodes]
        place = np.repeat(np.arange(len(nodes)), degree)
        first_in_result = degree.cumsum() - degree
        return place, np.arange(len(place)) + (self.starts[nodes] - first_in_result)[place]


class Inputs:
    """All the cases' features, from which batches are cut. Each route sees the graph for `hops` around it."""

    def __init__(self, cases: Cases, scales: Scales, hops: int) -> None:
        self.cases = cases
        self.scales = scales
        self.hops = hops
        log_reference = scales.log_reference(cases)
        self.reference = np.exp(log_reference)
        self.shipments = scales.scale_shipments(cases, log_reference)
        self.legs = scales.scale_legs(cases)
        # The graph is seen as it was on the hour, so that the requests of one hour share it.
        self.moments = cases.moments // HOUR * HOUR if cases.has_clock else cases.moments
        if hops:
            nodes = cases.network.nodes
            self._leg_ends = np.stack([nodes.find(cases.log.legs[end]) + 1 for end in ("origin", "destination")])
            self._links = _Links.of(cases.network)
            self._node_count = len(nodes) + 1

    def batch(self, rows: Ints) -> dict[str, np.ndarray]:
        """Of some shipments. Each array has a row for each of them, unless it says otherwise."""
        cases = self.cases
        log = cases.log
        has_leg = np.arange(log.leg_counts[rows].max()) < log.leg_counts[rows, None]
        shipment, position = np.nonzero(has_leg)
        legs = log.first_leg[rows][shipment] + position
        batch = {
            "shipments": self.shipments[rows],
            "labels": cases.known_labels[rows],
            "hour": (cases.minute_of_week[rows] % DAY // HOUR).astype(int),
            "weekday": (cases.minute_of_week[rows] // DAY).astype(int),
            "has_leg": has_leg,  # shipments by positions
            "legs": self.legs[legs],  # a row for each leg
            "time_so_far": (log.minutes_so_far[rows] / self.reference[rows]).astype(np.float32),
            "reference": self.reference[rows].astype(np.float32),
            "under_way": log.under_way[rows],
        }
        if self.hops:
            batch |= self._graph(legs, self.moments[rows[shipment]])
        return batch

    def _graph(self, legs: Ints, leg_moments: Floats) -> dict[str, np.ndarray]:
        """An edge list: the legs, then the lanes around them, then a loop on each node that hears from those.

        A node stands once for each moment at which it is seen. Such a vertex is numbered moment * nodes + node.
        """
        network = self.cases.network
        moments, moment_of_leg = np.unique(leg_moments, return_inverse=True)
        leg_sources, leg_targets = moment_of_leg * self._node_count + self._leg_ends[:, legs]
        vertices = np.union1d(leg_sources, leg_targets)
        for _ in range(self.hops):
            listeners = vertices
            link_sources, link_targets, links = self._busiest_links(listeners, moments)
            vertices = np.union1d(vertices, link_targets)
        sources = np.concatenate([leg_sources, link_sources, listeners])
        targets = np.concatenate([leg_targets, link_targets, listeners])

        wall_minutes = network.log.clock.wall_minutes(moments) if self.cases.has_clock else np.zeros(len(moments))
        clock = encode_clock(wall_minutes)
        moment, node = np.divmod(vertices, self._node_count)
        node_states = self.scales.scale_nodes(network.node_state(node - 1, moments[moment]))
        link_moments = moments[link_sources // self._node_count]
        link_states = self.scales.scale_lanes(network.lane_state(self._links.lane[links], link_moments))
        loop_states = np.zeros((len(listeners), len(LANE_FEATURES)), np.float32)
        edge_states = np.vstack([self.legs[legs, LANE_COLUMNS], link_states, loop_states])
        leg_tags = np.where(self.cases.leg_feature("seen")[legs] > 0, FORWARD, UNSEEN)
        return {
            "nodes": np.hstack([node_states, clock[moment]]),
            "edges": np.hstack([edge_states, clock[sources // self._node_count]]),
            "tags": np.concatenate([leg_tags, self._links.tag[links], np.full(len(listeners), SELF)]),
            "source": np.searchsorted(vertices, sources),
            "target": np.searchsorted(vertices, targets),
        }

    def _busiest_links(self, vertices: Ints, moments: Floats) -> tuple[Ints, Ints, Ints]:
        """The source, target and number of the vertices' links that had been used by then; of a hub's, the busiest."""
        moment, node = np.divmod(vertices, self._node_count)
        vertex, links = self._links.of_nodes(node)
        use = self.cases.network.count_legs(self._links.lane[links], moments[moment[vertex]])
        busiest_first = np.lexsort((-use, vertex))
        rank = np.arange(len(vertex)) - np.searchsorted(vertex, vertex)
        kept = busiest_first[(rank < MOST_NEIGHBOURS) & (use[busiest_first] > 0)]
        vertex = vertex[kept]
        links = links[kept]
        return vertices[vertex], moment[vertex] * self._node_count + self._links.neighbour[links], links
