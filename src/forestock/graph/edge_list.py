"""A table of relation, source and target: a graph whose nodes are all of one kind, or held-out edges."""

import polars as pl

from forestock.graph.assembly import assemble_graph, distinct_edges, number_ids
from forestock.graph.graph import Graph, Link
from forestock.messages import Note, Text
from forestock.tables import Table, roles
from forestock.tables.coded import Coded

KIND = "node"
COLUMNS = ("relation", "source", "target")


def graph_from_edges(table: Table, notes: list[Note]) -> Graph:
    """If the table has dates, the latest is the last date that the graph saw."""
    if not len(table):
        raise table.error(Text("The table has no rows."), Text("Give it rows of relation, source and target."))
    labels = read_edge_labels(table)
    ids, numbers = number_ids({end: Coded.of(labels[end]) for end in ("source", "target")})
    numbered = labels.with_columns(**numbers).sort("relation")

    edges = {}
    for (relation,), rows in numbered.group_by("relation", maintain_order=True):
        link = Link(str(relation), KIND, KIND)
        edges[link] = distinct_edges(link, [(rows["source"], rows["target"])], notes)
    if not any(len(rows) for rows in edges.values()):
        raise table.error(Text("It has only self-loops."), Text("Give it edges between different nodes."))

    date_column = next(iter(roles.having(table.columns, "date")), None)
    until = table.dates(date_column).values.dt.date().max() if date_column else None
    table.note_unused([*map(table.column, COLUMNS), date_column])
    notes += table.notes
    return assemble_graph({KIND: ids.to_frame()}, edges, notes, until=until, meta_paths=[], embed=[KIND])


def read_edge_labels(table: Table) -> pl.DataFrame:
    """The `relation`, `source` and `target` of each row, as text."""
    labels = pl.DataFrame({name: table.labels(table.column(name)).spread() for name in COLUMNS})
    is_incomplete = labels.select(pl.any_horizontal(pl.all().is_null())).to_series()
    if is_incomplete.any():
        cause = Text("This row lacks a relation, a source or a target.")
        raise table.error(cause, Text("Complete or remove it."), is_incomplete.arg_max())
    return labels
