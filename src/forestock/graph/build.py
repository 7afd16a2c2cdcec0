"""From tables to a graph."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from itertools import pairwise

import polars as pl

from forestock.graph.schema import Schema
from forestock.graph.store import ID, Graph, Link
from forestock.messages import InputError, Note, count, some
from forestock.tables import ROW, Table, roles
from forestock.tables.coded import one_spelling
from forestock.tables.wide import dated

LOG = "transactions"  # the table whose rows are events: it must have dates, and an entity may span several rows


def build(schema: Schema, tables: dict[str, Table], until: date | None, notes: list[Note]) -> Graph:
    ids: dict[str, list[pl.Series]] = defaultdict(list)
    described: dict[str, pl.DataFrame] = {}
    pairs: dict[Link, list[pl.DataFrame]] = defaultdict(list)
    last: list[date] = []
    for name, table in tables.items():
        table, when = _up_to(table, name == LOG, until, notes)
        if when is not None and name == LOG:
            last.append(when.dt.date().top_k(1).item())
        columns = {kind: found for kind, entity in schema.entities.items() if (found := entity.column(table.columns))}
        labels = {kind: _ids(table, column, notes) for kind, column in columns.items()}
        owners = [kind for kind, entity in schema.entities.items() if entity.table == name]
        if name == LOG and owners and owners[0] not in labels:  # without receipt numbers, each row is a transaction
            labels[owners[0]] = table.cells[ROW].cast(pl.String)
        if not labels or (owners and owners[0] not in labels):
            wanted = some(schema.entities[owners[0]].headers, most=3) if owners else "an entity of the schema"
            raise table.error(
                f"None of its columns ({some(table.columns, most=9)}) names its rows.",
                f"Give it a column headed {wanted}.",
            )
        for kind, own in labels.items():
            ids[kind].append(own.drop_nulls().unique())
        for kind in owners[:1]:
            described[kind] = _attributes(table, labels[kind], set(columns.values()), when, name == LOG)
        for relation, links in schema.relations.items():
            for table_name, *chain in links:
                present = [kind for kind in chain if kind in labels] if table_name == name else []
                for source, target in pairwise(present):
                    ends = pl.DataFrame({"source": labels[source], "target": labels[target]})
                    pairs[Link(relation, source, target)].append(ends.drop_nulls().unique())
        notes += table.notes

    nodes = {}
    for kind in (kind for kind in schema.entities if kind in ids):
        nodes[kind] = pl.concat([found.alias(ID) for found in ids[kind]]).unique().sort().to_frame()
        if kind in described:
            if len(strangers := nodes[kind].join(described[kind], ID, "anti")[ID]):
                text = f"{count(len(strangers), f'{kind} id')} not in the {schema.entities[kind].table} table"
                notes.append(
                    Note("unknown ids", f"{text}, kept without attributes: {some(strangers, len(strangers))}.")
                )
            nodes[kind] = nodes[kind].join(described[kind], ID, "left", maintain_order="left")
    edges = {link: numbered(pl.concat(found).unique(), link, nodes, notes) for link, found in pairs.items()}
    edges = {link: found for link, found in edges.items() if len(found)}
    if not edges:
        raise InputError(
            "The tables link no two entities.", "Give the transactions a product, a station or a customer column."
        )
    _note_isolated(nodes, edges, notes)
    return Graph(
        {kind: found.lazy() for kind, found in nodes.items()},
        {link: found.lazy() for link, found in edges.items()},
        {kind: len(found) for kind, found in nodes.items()},
        str(max(last)) if last else str(until) if until else None,
        schema.meta_paths,
        [kind for kind in schema.embed if kind in nodes],
    )


def _ids(table: Table, column: str, notes: list[Note]) -> pl.Series:
    labels, respelt = table.labels(column), list[Note]()
    ids = labels.spread(one_spelling(labels, respelt))
    notes += [replace(note, flag="") for note in respelt]
    return ids


def _up_to(table: Table, is_log: bool, until: date | None, notes: list[Note]) -> tuple[Table, pl.Series | None]:
    """The rows that were there on that day, and their dates. A later launch is already announced."""
    if is_log:
        table, column = dated(table)
    else:
        issued = [c for c in roles.having(table.columns, "date") if table.is_dates(c)]
        if not issued or not until:
            return table, None
        column = issued[0]
    when = table.dates(column, required=is_log).spread().alias(column)
    if until and (later := (when.dt.date() > until).fill_null(False)).any():
        notes.append(
            Note("until", f"{table.name}: {count(int(later.sum()), 'row')} after {until} left out.", "--until")
        )
        if later.all() and is_log:
            raise table.error(f"Every row is after {until}.", "Give --until a later date.")
        table, when = table.keep(~later), when.filter(~later)
    return table, when


def _attributes(table: Table, ids: pl.Series, taken: set[str], when: pl.Series | None, is_log: bool) -> pl.DataFrame:
    """Under plain names, since they become properties in Cypher. A transaction's quantities and amounts are summed."""
    columns, folds = {ID: ids}, []
    for column in (column for column in table.columns if column not in taken):
        is_date = is_log and when is not None and column == when.name
        name = "date" if is_date else roles.plain(column) or "column"
        while name in columns:
            name += "_"
        columns[name] = when if is_date and when is not None else table.converted(column)
        adds = is_log and columns[name].dtype.is_numeric() and roles.role_of(column) in ("quantity", "value")
        folds.append(pl.sum(name) if adds else pl.first(name))
    return pl.DataFrame(columns).drop_nulls(ID).group_by(ID).agg(folds)


def numbered(pairs: pl.DataFrame, link: Link, nodes: dict[str, pl.DataFrame], notes: list[Note]) -> pl.DataFrame:
    """Pairs of ids as pairs of node numbers, without self-loops."""
    if link.source == link.target and (loops := pairs["source"] == pairs["target"]).any():
        notes.append(Note("self-loops", f'{count(int(loops.sum()), "self-loop")} in "{link.relation}" left out.'))
        pairs = pairs.filter(~loops)
    ends = {"source": link.source, "target": link.target}
    return pairs.select(
        pl.col(end).replace_strict(nodes[kind][ID], pl.int_range(len(nodes[kind]), eager=True))
        for end, kind in ends.items()
    ).sort(*ends)


def _note_isolated(nodes: dict[str, pl.DataFrame], edges: dict[Link, pl.DataFrame], notes: list[Note]) -> None:
    for kind, found in nodes.items():
        ends = [
            pairs[end] for link, pairs in edges.items() for end in ("source", "target") if getattr(link, end) == kind
        ]
        if alone := len(found) - (pl.concat([end.alias("") for end in ends]).n_unique() if ends else 0):
            notes.append(
                Note(
                    "isolated",
                    f"{count(alone, f'{kind} node')} without a relation: vectors come from attributes alone.",
                )
            )


def from_edges(table: Table, notes: list[Note]) -> Graph:
    """A table of relation, source and target, whose nodes are all of one kind."""
    if not len(table):
        raise table.error("The table has no rows.", "Give it rows of relation, source and target.")
    labels = edge_labels(table)
    nodes = {"node": pl.concat([labels["source"], labels["target"].alias("source")]).unique().sort().to_frame(ID)}
    links = {
        Link(str(name), "node", "node"): pairs.drop("relation").unique()
        for (name,), pairs in labels.sort("relation").group_by("relation", maintain_order=True)
    }
    edges = {link: numbered(pairs, link, nodes, notes) for link, pairs in links.items()}
    if not any(map(len, edges.values())):
        raise table.error("It has only self-loops.", "Give it edges between different nodes.")
    _note_isolated(nodes, edges, notes)
    seen = [table.dates(column).values.dt.date().max() for column in roles.having(table.columns, "date")[:1]]
    return Graph(
        {"node": nodes["node"].lazy()},
        {link: found.lazy() for link, found in edges.items()},
        {"node": len(nodes["node"])},
        str(seen[0]) if seen else None,
        [],
        ["node"],
    )


def edge_labels(table: Table) -> pl.DataFrame:
    labels = pl.DataFrame(
        {name: table.labels(table.column(name)).spread() for name in ("relation", "source", "target")}
    )
    if (empty := labels.select(pl.any_horizontal(pl.all().is_null())).to_series()).any():
        raise table.error("This row lacks a relation, a source or a target.", "Complete or remove it.", empty.arg_max())
    return labels
