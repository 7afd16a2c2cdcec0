"""Graph vectors as plain attributes: for each key, their main directions and a cluster."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.demand.panel import GRAPH, Panel
from forestock.messages import InputError, Note, some
from forestock.tables import UNKNOWN, roles
from forestock.tables.keys import match
from forestock.tables.vectors import Vectors

DIRECTIONS = 16


def with_vectors(panel: Panel, vectors: Vectors, notes: list[Note]) -> Panel:
    """Directions and clusters come from all of a kind's nodes, so they do not depend on which of them have sales."""
    from scipy.cluster.vq import kmeans, vq

    by_kind, columns = {kind: vectors.of(kind) for kind in vectors.kinds()}, []
    for key in panel.keys:
        rows = {kind: match(panel.series.select(key), nodes.to_frame()) for kind, (nodes, _) in by_kind.items()}
        # Store 1 is not product 1: a kind that has the key's name or role comes first.
        fitting = [
            kind
            for kind in rows
            if roles.plain(kind) == roles.plain(key) or roles.role_of(kind) == roles.role_of(key) != ""
        ]
        others = [
            kind
            for kind in rows
            if not roles.role_of(kind) or not roles.role_of(key) or not by_kind[kind][0].str.contains(r"^\d+$").all()
        ]
        kind = max([*fitting, *others], key=lambda kind: (rows[kind] >= 0).sum(), default=None)
        if kind is None or (rows[kind] < 0).all():
            continue
        row, matrix = rows[kind], by_kind[kind][1] - by_kind[kind][1].mean(0)
        sample = matrix[:: len(matrix) // 20_000 + 1].astype(float)
        directions = np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, : min(DIRECTIONS, max(len(matrix) - 1, 1))]
        directions *= np.sign(directions.sum(0))
        ours = np.where(row[:, None] < 0, np.nan, matrix[row] @ directions)
        columns += [
            pl.Series(f"{GRAPH}{key} {number}", values, nan_to_null=True) for number, values in enumerate(ours.T, 1)
        ]
        centres = kmeans(sample @ directions, int(np.clip(len(sample) ** 0.5 / 2, 1, 40)), 3, rng=0)[0]
        cluster = pl.Series(f"{GRAPH}{key} cluster", vq(np.nan_to_num(ours), centres)[0]).cast(pl.String)
        columns.append(cluster.set(pl.Series(row < 0), UNKNOWN))
        lacking = f"; none for {panel.some(row < 0)}" if (row < 0).any() else ""
        text = f'"{key}" has the vectors of {kind} nodes, from a graph up to {vectors.until or "an unknown date"}'
        notes.append(Note("graph", f"{text}{lacking}.", "--graph"))
    if not columns:
        raise InputError(
            f"No key of the sales is among the vectors' nodes ({some(by_kind)}).", "Embed the right kinds with --nodes."
        )
    return replace(panel, series=panel.series.with_columns(columns), graph_until=vectors.until)
