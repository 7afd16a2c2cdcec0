"""A node's attributes as a few weighted rows of a shared table, so that any node, seen or not, has a description.

A saved embedder depends on which row each attribute is hashed to, and on the names of its scales.
"""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from forestock.arrays import Floats, Ints, filled
from forestock.graph.graph import ID, Graph
from forestock.graph.network import Network

BUCKETS = 1 << 15  # rows of the shared table
SMALL_KIND = BUCKETS // 4  # nodes, up to which the id is an attribute too
MOST_SLOTS = 12  # rows that one node reads
MOST_LABELS = 5  # columns of text that are read
MOST_NUMBERS = 4  # columns of numbers that are read
MOST_DEVIATIONS = 3  # a standardised number is clipped there
SEVERAL_WORDS = r"\S\s\S|[^\x00-\x7f]{3}"  # two with a space between them, or three characters of a script without any
WORD = r"\p{Han}{1,2}|\w+"

Scales = dict[str, list[float]]
"""The centre and the deviation of each numeric attribute, under a name such as "Product price"."""


@dataclass(frozen=True)
class Descriptions:
    """Each node as a weighted sum of a table's rows. A slot that it does not use has the weight 0."""

    rows: Ints  # nodes by slots
    weights: Floats  # likewise
    table_size: int

    @property
    def slots(self) -> int:
        return int(self.rows.shape[1])


class _Slot(NamedTuple):
    """Each is one value for a whole kind, or one for each of its nodes."""

    row: ArrayLike
    weight: ArrayLike


def describe(graph: Graph, network: Network, scales: Scales) -> Descriptions:
    """Labels and their words are hashed, kind by kind, and numbers are standardised. New scales join `scales`."""
    slots_by_kind = [_describe_kind(graph, network, kind, scales) for kind in network.kinds]
    shape = len(network), max(map(len, slots_by_kind))
    rows = np.zeros(shape, np.int32)
    weights = np.zeros(shape, np.float16)
    for slots, nodes in zip(slots_by_kind, network.spans(), strict=True):
        for place, slot in enumerate(slots):
            rows[nodes.start : nodes.stop, place] = slot.row
            weights[nodes.start : nodes.stop, place] = slot.weight
    return Descriptions(rows, weights, BUCKETS)


def add_own_rows(node_count: int, shared: Descriptions | None = None) -> Descriptions:
    """Each node with a row of its own, beside any shared rows."""
    own_rows = np.arange(node_count, dtype=np.int32)[:, None]
    ones = np.ones((node_count, 1), np.float16)
    if shared is None:
        return Descriptions(own_rows, ones, node_count)
    return Descriptions(
        rows=np.hstack([own_rows + shared.table_size, shared.rows]),
        weights=np.hstack([ones, shared.weights]),
        table_size=node_count + shared.table_size,
    )


def _describe_kind(graph: Graph, network: Network, kind: str, scales: Scales) -> list[_Slot]:
    """The kind itself comes first, then its numbers, and then as many labels as there is room for."""
    is_small = len(network.span(kind)) <= SMALL_KIND
    attributes = graph.nodes[kind].drop([] if is_small else ID).collect()
    labels = [column for column in attributes if column.dtype == pl.String]
    numbers = _degrees(network) if network.is_one_kind else {}
    numbers |= {column.name: column.to_numpy() for column in attributes if column.dtype.is_numeric()}

    label_slots = [slot for column in labels[:MOST_LABELS] for slot in _label_slots(kind, column)]
    number_slots = [_number_slot(kind, name, numbers[name], scales) for name in list(numbers)[:MOST_NUMBERS]]
    return [_Slot(_bucket(kind), 1), *reversed(number_slots), *label_slots][:MOST_SLOTS]


def _degrees(network: Network) -> dict[str, np.ndarray]:
    """How many neighbours each node has in each relation. A bare list of edges has no other attributes."""
    degrees = {
        f"degree {relation}": np.diff(adjacency.starts)
        for relation, adjacency in zip(network.relations, network.adjacencies, strict=True)
    }
    return {name: degree for name, degree in degrees.items() if degree.any()}


def _label_slots(kind: str, column: pl.Series) -> list[_Slot]:
    """A slot for the whole label. If labels have several words, one for the first word and one for the last too."""
    labels = column.drop_nulls().unique()
    is_given = column.is_not_null().to_numpy()

    def slot_for(texts: pl.Series, is_whole: bool) -> _Slot:
        buckets = [_bucket(kind, column.name, is_whole, text) for text in texts]
        rows = column.replace_strict(labels, buckets, default=0).to_numpy() if buckets else 0
        return _Slot(rows, is_given)

    slots = [slot_for(labels, is_whole=True)]
    if labels.str.contains(SEVERAL_WORDS).any():
        words = labels.str.to_lowercase().str.extract_all(WORD)
        slots += [slot_for(words.list.get(place, null_on_oob=True), is_whole=False) for place in (0, -1)]
    return slots


def _number_slot(kind: str, name: str, values: np.ndarray, scales: Scales) -> _Slot:
    """One row for the attribute, weighted by the node's standardised value."""
    compressed = np.arcsinh(values.astype(float))  # like a logarithm, but for zero and negative numbers too
    scale_name = f"{kind} {name}"
    if scale_name not in scales:
        known = filled(compressed)
        scales[scale_name] = [float(known.mean()), float(known.std() + 1e-9)]
    centre, deviation = scales[scale_name]
    standardised = filled((compressed - centre) / deviation).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    return _Slot(_bucket(kind, name), standardised / 2)


def _bucket(*parts: object) -> int:
    """A row of the shared table, the same in every process."""
    return zlib.crc32("\0".join(map(str, parts)).encode()) % BUCKETS
