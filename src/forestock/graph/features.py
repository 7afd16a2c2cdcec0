"""A node's attributes as a few weighted rows of a shared table, so that any node, seen or not, has a description."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.graph.network import Network
from forestock.graph.store import ID, Graph

BUCKETS = 1 << 15
SLOTS = 12


@dataclass(frozen=True)
class Described:
    rows: Ints  # nodes by slots
    weights: Floats
    size: int  # of the table


def _bucket(*parts: object) -> int:
    return zlib.crc32("\0".join(map(str, parts)).encode()) % BUCKETS


def describe(graph: Graph, network: Network, scales: dict[str, list[float]]) -> Described:
    """Labels and their words are hashed, kind by kind; numbers are standardised. New `scales` are added to it."""
    by_kind = []
    for kind, start, stop in zip(network.kinds, network.offsets, network.offsets[1:], strict=False):
        small = stop - start <= BUCKETS // 4  # in a small kind, the id is an attribute too
        nodes = graph.nodes[kind].drop([] if small else ID).collect()
        slots: list[tuple[Any, Any]] = [(_bucket(kind), 1)]
        numbers, labels = {}, []
        if len(network.kinds) == 1:  # a bare list of edges has no other attributes
            degrees = zip(network.relations, (np.diff(one.starts) for one in network.adjacency), strict=True)
            numbers = {f"degree {name}": degree for name, degree in degrees if degree.any()}
        for column in nodes:
            if column.dtype == pl.String:
                labels.append(column)
            elif column.dtype.is_numeric():
                numbers[column.name] = column.to_numpy()
        for column in labels[:5]:
            coded = column.drop_nulls().unique()
            for word in (None, 0, -1)[: 3 if coded.str.contains(r"\S\s\S|[^\x00-\x7f]{3}").any() else 1]:
                text = (
                    coded
                    if word is None
                    else coded.str.to_lowercase().str.extract_all(r"\p{Han}{1,2}|\w+").list.get(word, null_on_oob=True)
                )
                buckets = [_bucket(kind, column.name, word is None, value) for value in text]
                slots.append(
                    (
                        column.replace_strict(coded, buckets, default=0).to_numpy() if buckets else 0,
                        column.is_not_null().to_numpy(),
                    )
                )
        for name, values in list(numbers.items())[: SLOTS // 3]:
            values = np.arcsinh(values.astype(float))
            centre, deviation = scales.setdefault(
                f"{kind} {name}", [float(filled(values).mean()), float(filled(values).std() + 1e-9)]
            )
            slots.insert(1, (_bucket(kind, name), filled((values - centre) / deviation).clip(-3, 3) / 2))
        by_kind.append(slots[:SLOTS])
    shape = len(network), max(map(len, by_kind))
    rows, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float16)
    for slots, start, stop in zip(by_kind, network.offsets, network.offsets[1:], strict=False):
        for slot, (row, weight) in enumerate(slots):
            rows[start:stop, slot], weights[start:stop, slot] = row, weight
    return Described(rows, weights, BUCKETS)


def by_identity(nodes: int, features: Described | None = None) -> Described:
    """Each node with a row of its own, beside any features."""
    own, ones = np.arange(nodes, dtype=np.int32)[:, None], np.ones((nodes, 1), np.float16)
    if features is None:
        return Described(own, ones, nodes)
    return Described(
        np.hstack([own + features.size, features.rows]), np.hstack([ones, features.weights]), nodes + features.size
    )
