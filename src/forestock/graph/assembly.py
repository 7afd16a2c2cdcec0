"""What both ways of building a graph share: numbering the nodes, sorting the edges, and putting the two together."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from forestock.graph.graph import ID, Graph, Link
from forestock.messages import Note, Text, count, total
from forestock.tables.coded import Coded

PACKING = 2**32  # above any node's number, so that a source and a target fit in one integer


def number_ids(columns: dict[str, Coded]) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The distinct ids of some columns, sorted; and each column as places among them, with null for an empty cell."""
    labels = pl.concat([column.values.alias(ID) for column in columns.values()], rechunk=True)
    order = labels.arg_sort(nulls_last=True).head(len(labels) - labels.null_count())
    ordered = labels.gather(order)
    is_new = ordered.ne_missing(ordered.shift())
    number_of_label = pl.repeat(None, len(labels), dtype=pl.Int64, eager=True)
    number_of_label = number_of_label.scatter(order, is_new.cum_sum().cast(pl.Int64) - 1)

    numbers = {}
    start = 0
    for name, column in columns.items():
        numbers[name] = column.spread(number_of_label.slice(start))
        start += len(column.values)
    return ordered.filter(is_new), numbers


def distinct_edges(link: Link, ends: Iterable[tuple[pl.Series, pl.Series]], notes: list[Note]) -> pl.DataFrame:
    """From columns of source and target numbers, each `source` and `target` once, sorted, without self-loops."""
    packed = pl.concat([sources * PACKING + targets for sources, targets in ends]).drop_nulls().sort()
    packed = packed.filter(packed.ne_missing(packed.shift()))
    edges = pl.DataFrame({"source": packed // PACKING, "target": packed % PACKING}).cast(pl.Int32)
    if link.source != link.target:
        return edges
    is_loop = edges["source"] == edges["target"]
    if not is_loop.any():
        return edges
    loops = count(int(is_loop.sum()), "self-loop")
    notes.append(Note("self-loops", Text('{loops} in "{relation}" left out.', loops=loops, relation=link.relation)))
    return edges.filter(~is_loop)


def assemble_graph(
    nodes: dict[str, pl.DataFrame],
    edges: dict[Link, pl.DataFrame],
    notes: list[Note],
    *,
    until: object,
    meta_paths: list[list[str]],
    embed: list[str],
) -> Graph:
    """The graph of these tables, with a note on any nodes that no edge reaches."""
    is_linked = {kind: np.zeros(len(rows), bool) for kind, rows in nodes.items()}
    for link, rows in edges.items():
        is_linked[link.source][rows["source"].to_numpy()] = True
        is_linked[link.target][rows["target"].to_numpy()] = True
    for kind, linked in is_linked.items():
        if not linked.all():
            notes.append(Note("isolated", _describe_isolated(kind, int((~linked).sum()))))
    return Graph(
        nodes={kind: rows.lazy() for kind, rows in nodes.items()},
        edges={link: rows.lazy() for link, rows in edges.items()},
        sizes={kind: len(rows) for kind, rows in nodes.items()},
        until=str(until) if until else None,
        meta_paths=meta_paths,
        embed=embed,
    )


def _describe_isolated(kind: str, nodes: int) -> Text:
    if nodes == 1:
        return Text("1 {kind} node without a relation: vectors come from attributes alone.", kind=kind)
    return Text(
        "{nodes:,} {kind} nodes without a relation: vectors come from attributes alone.", nodes=total(nodes), kind=kind
    )
