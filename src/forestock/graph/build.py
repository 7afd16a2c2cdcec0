"""From tables to a graph."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from forestock.graph.schema import Schema
from forestock.graph.store import ID, Graph, Link
from forestock.messages import InputError, Note, count, some
from forestock.tables import ROW, Table, roles
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.wide import dated

LOG = "transactions"  # the table whose rows are events: it must have dates, and an entity may span several rows


def build(schema: Schema, tables: dict[str, Table], until: date | None, notes: list[Note]) -> Graph:
    """Ids are looked at once each; all work on rows is on their numbers."""
    found: dict[str, dict[str, Coded]] = defaultdict(dict)  # by entity, then by table
    described: dict[str, tuple[pl.DataFrame, list[str]]] = {}
    last: date | None = until
    for name, table in tables.items():
        table, when = _up_to(table, name == LOG, until, notes)
        if when is not None and name == LOG:
            last = when.dt.date().top_k(1).item()
        columns = {kind: named for kind, entity in schema.entities.items() if (named := entity.column(table.columns))}
        labels = {kind: _ids(table, column, notes) for kind, column in columns.items()}
        owners = [kind for kind, entity in schema.entities.items() if entity.table == name]
        if name == LOG and owners and owners[0] not in labels:  # without receipt numbers, each row is a transaction
            labels[owners[0]] = Coded(table.cells[ROW].cast(pl.String), np.arange(len(table)))
        if not labels or (owners and owners[0] not in labels):
            wanted = some(schema.entities[owners[0]].headers, most=3) if owners else "an entity of the schema"
            raise table.error(
                f"None of its columns ({some(table.columns, most=9)}) names its rows.",
                f"Give it a column headed {wanted}.",
            )
        for kind, own in labels.items():
            found[kind][name] = own
        for kind in owners[:1]:
            described[kind] = _attributes(table, set(columns.values()), when if name == LOG else None)
        if not owners:
            table.note_unused([*columns.values(), None if when is None else when.name])
        notes += table.notes

    nodes, numbers = {}, {}
    for kind in (kind for kind in schema.entities if kind in found):
        ids, numbers[kind] = _numbered(found.pop(kind))
        nodes[kind] = ids.to_frame()
        if kind in described:
            own_table = schema.entities[kind].table
            nodes[kind], strangers = _with_attributes(ids, numbers[kind][own_table], *described.pop(kind))
            if len(strangers):
                text = f"{count(len(strangers), f'{kind} id')} not in the {own_table} table"
                notes.append(
                    Note("unknown ids", f"{text}, kept without attributes: {some(strangers, len(strangers))}.")
                )

    pairs: dict[Link, list[tuple[pl.Series, pl.Series]]] = defaultdict(list)
    for name in tables:
        for relation, links in schema.relations.items():
            for chain in (link[1:] for link in links if link[0] == name):
                for source, target in pairwise(kind for kind in chain if name in numbers.get(kind, ())):
                    pairs[Link(relation, source, target)].append((numbers[source][name], numbers[target][name]))
    edges = {link: rows for link, ends in pairs.items() if len(rows := _edges(ends, link, notes))}
    if not edges:
        raise InputError(
            "The tables link no two entities.", "Give the transactions a product, a station or a customer column."
        )
    return _graph(nodes, edges, last, schema.meta_paths, [kind for kind in schema.embed if kind in nodes], notes)


def _ids(table: Table, column: str, notes: list[Note]) -> Coded:
    labels, respelt = table.labels(column), list[Note]()
    ids = one_spelling(labels, respelt)
    notes += [replace(note, flag="") for note in respelt]
    return Coded(ids, labels.codes)


def _numbered(columns: dict[str, Coded]) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The distinct ids of some columns in order, and each column as places among them."""
    values = pl.concat([column.values.alias(ID) for column in columns.values()], rechunk=True)
    order = values.arg_sort(nulls_last=True).head(len(values) - values.null_count())
    ordered = values.gather(order)
    new = ordered.ne_missing(ordered.shift())
    places = pl.repeat(None, len(values), dtype=pl.Int64, eager=True).scatter(order, new.cum_sum().cast(pl.Int64) - 1)
    starts = accumulate((len(column.values) for column in columns.values()), initial=0)
    return ordered.filter(new), {
        name: column.spread(places.slice(start)) for (name, column), start in zip(columns.items(), starts, strict=False)
    }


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


def _attributes(table: Table, taken: set[str], when: pl.Series | None) -> tuple[pl.DataFrame, list[str]]:
    """Under plain names, since they become properties in Cypher; and those that add up over a transaction's rows."""
    columns: dict[str, pl.Series] = {}
    summed = []
    for column in (column for column in table.columns if column not in taken):
        if when is not None and column == when.name:
            name, values = "date", when
        else:
            name, values = roles.plain(column) or "column", table.converted(column)
        while name in (ID, *columns):
            name += "_"
        columns[name] = values
        if when is not None and values.dtype.is_numeric() and roles.role_of(column) in ("quantity", "value"):
            summed.append(name)
    return pl.DataFrame(columns), summed


def _with_attributes(
    ids: pl.Series, numbers: pl.Series, rows: pl.DataFrame, summed: list[str]
) -> tuple[pl.DataFrame, pl.Series]:
    """Each node with what its first row says, or the sum of its rows; and the ids that have no row."""
    owner = numbers.fill_null(len(ids)).to_numpy()
    first = np.full(len(ids) + 1, len(owner))
    np.minimum.at(first, owner, np.arange(len(owner)))
    lacking = pl.Series(first[:-1] == len(owner))
    columns = [ids]
    for column in rows:
        if column.name in summed:
            sums = np.bincount(owner, column.fill_null(0).to_numpy(), len(first))[:-1]
            columns.append(pl.Series(column.name, sums).set(lacking, None))
        else:
            columns.append(column.gather(pl.Series(first[:-1]).set(lacking, None)))
    return pl.DataFrame(columns), ids.filter(lacking)


def _edges(parts: list[tuple[pl.Series, pl.Series]], link: Link, notes: list[Note]) -> pl.DataFrame:
    """The distinct pairs of node numbers in order, without self-loops. A pair is sorted as one number."""
    pairs = pl.concat([source * 2**32 + target for source, target in parts]).drop_nulls().sort()
    pairs = pairs.filter(pairs.ne_missing(pairs.shift()))
    edges = pl.DataFrame({"source": pairs // 2**32, "target": pairs % 2**32}).cast(pl.Int32)
    if link.source == link.target and (loops := edges["source"] == edges["target"]).any():
        notes.append(Note("self-loops", f'{count(int(loops.sum()), "self-loop")} in "{link.relation}" left out.'))
        return edges.filter(~loops)
    return edges


def _graph(
    nodes: dict[str, pl.DataFrame],
    edges: dict[Link, pl.DataFrame],
    until: object,
    meta_paths: list[list[str]],
    embed: list[str],
    notes: list[Note],
) -> Graph:
    linked = {kind: np.zeros(len(found), bool) for kind, found in nodes.items()}
    for link, pairs in edges.items():
        linked[link.source][pairs["source"].to_numpy()] = linked[link.target][pairs["target"].to_numpy()] = True
    for kind, mask in linked.items():
        if alone := int((~mask).sum()):
            notes.append(
                Note(
                    "isolated",
                    f"{count(alone, f'{kind} node')} without a relation: vectors come from attributes alone.",
                )
            )
    return Graph(
        {kind: found.lazy() for kind, found in nodes.items()},
        {link: found.lazy() for link, found in edges.items()},
        {kind: len(found) for kind, found in nodes.items()},
        str(until) if until else None,
        meta_paths,
        embed,
    )


def from_edges(table: Table, notes: list[Note]) -> Graph:
    """A table of relation, source and target, whose nodes are all of one kind."""
    if not len(table):
        raise table.error("The table has no rows.", "Give it rows of relation, source and target.")
    labels = edge_labels(table)
    ids, numbers = _numbered({end: Coded.of(labels[end]) for end in ("source", "target")})
    edges = {}
    for (name,), pairs in labels.with_columns(**numbers).sort("relation").group_by("relation", maintain_order=True):
        link = Link(str(name), "node", "node")
        edges[link] = _edges([(pairs["source"], pairs["target"])], link, notes)
    if not any(map(len, edges.values())):
        raise table.error("It has only self-loops.", "Give it edges between different nodes.")
    dates = roles.having(table.columns, "date")
    until = table.dates(dates[0]).values.dt.date().max() if dates else None
    table.note_unused([*map(table.column, labels.columns), *dates[:1]])
    notes += table.notes
    return _graph({"node": ids.to_frame()}, edges, until, [], ["node"], notes)


def edge_labels(table: Table) -> pl.DataFrame:
    labels = pl.DataFrame(
        {name: table.labels(table.column(name)).spread() for name in ("relation", "source", "target")}
    )
    if (empty := labels.select(pl.any_horizontal(pl.all().is_null())).to_series()).any():
        raise table.error("This row lacks a relation, a source or a target.", "Complete or remove it.", empty.arg_max())
    return labels
