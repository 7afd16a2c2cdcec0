"""Graph vectors as plain attributes: for each key, their main directions and a cluster."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.panel import GRAPH, Panel
from forestock.messages import InputError, Note, Text, some
from forestock.tables import UNKNOWN, roles
from forestock.tables.keys import match
from forestock.tables.vectors import Vectors

DIRECTIONS = 16
MOST_CLUSTERS = 40
SAMPLE = 20_000  # nodes from which directions and clusters are found


def with_vectors(panel: Panel, vectors: Vectors, notes: list[Note]) -> Panel:
    """Directions and clusters come from all of a kind's nodes, so they do not depend on which of them have sales."""
    nodes, matrices = {}, {}
    for kind in vectors.kinds():
        nodes[kind], matrices[kind] = vectors.of(kind)

    columns = []
    for key in panel.keys:
        if (found := _match_nodes(panel, key, nodes)) is None:
            continue
        kind, node = found
        columns += _to_attributes(key, matrices[kind], node)
        text = Text(
            '"{key}" has the vectors of {kind} nodes, from a graph up to {date}.',
            key=key,
            kind=kind,
            date=vectors.until or Text("an unknown date"),
        )
        notes.append(Note("graph", text, "--graph"))
        if (node < 0).any():
            text = Text('Of the vectors for "{key}", there are none for {names}.', key=key, names=panel.some(node < 0))
            notes.append(Note("graph", text, "--graph"))
    if not columns:
        cause = Text("No key of the sales is among the vectors' nodes ({kinds}).", kinds=some(nodes))
        raise InputError(cause, Text("Embed the right kinds with --nodes."))
    return replace(panel, series=panel.series.with_columns(columns), graph_until=vectors.until)


def _match_nodes(panel: Panel, key: str, nodes: dict[str, pl.Series]) -> tuple[str, Ints] | None:
    """The kind of node that has most of the key's labels, and each series' node of that kind or -1."""
    role = roles.role_of(key)
    # Store 1 is not product 1: the key's own name or role comes first, and numbers must not match by chance.
    named_alike = [
        kind for kind in nodes if roles.plain(kind) == roles.plain(key) or (role and roles.role_of(kind) == role)
    ]
    possible = [
        kind for kind in nodes if not role or not roles.role_of(kind) or not nodes[kind].str.contains(r"^\d+$").all()
    ]
    matches = {kind: match(panel.series.select(key), nodes[kind].to_frame()) for kind in (*named_alike, *possible)}
    best = max(matches, key=lambda kind: (matches[kind] >= 0).sum(), default=None)
    if best is None or (matches[best] < 0).all():
        return None
    return best, matches[best]


def _to_attributes(key: str, vectors: Floats, node: Ints) -> list[pl.Series]:
    """Each series' place along the principal components of the vectors, then its cluster. `node` is its row or -1."""
    from scipy.cluster.vq import kmeans, vq

    centred = vectors - vectors.mean(0)
    sample = centred[:: len(centred) // SAMPLE + 1].astype(float)
    weakest_first = np.linalg.eigh(sample.T @ sample).eigenvectors
    directions = weakest_first[:, ::-1][:, : min(DIRECTIONS, max(len(centred) - 1, 1))]
    directions *= np.sign(directions.sum(0))  # an eigenvector's sign is arbitrary
    has_no_node = node < 0
    components = np.where(has_no_node[:, None], np.nan, centred[node] @ directions)

    clusters = int(np.clip(len(sample) ** 0.5 / 2, 1, MOST_CLUSTERS))
    centres, _ = kmeans(sample @ directions, clusters, 3, rng=0)
    nearest, _ = vq(np.nan_to_num(components), centres)

    columns = [
        pl.Series(f"{GRAPH}{key} {number}", values, nan_to_null=True) for number, values in enumerate(components.T, 1)
    ]
    cluster = pl.Series(f"{GRAPH}{key} cluster", nearest).cast(pl.String)
    return [*columns, cluster.set(pl.Series(has_no_node), UNKNOWN)]
