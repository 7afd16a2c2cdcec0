"""From a schema's tables to a graph. Ids are looked at once each; all work on rows is on their numbers."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl

from forestock.graph.assembly import assemble_graph, distinct_edges, number_ids
from forestock.graph.attributes import Attributes
from forestock.graph.graph import Link
from forestock.graph.limits import BUILD_BYTES, check_memory
from forestock.graph.results import Built
from forestock.graph.schema import LOG, Schema
from forestock.graph.settings import BuildSettings
from forestock.messages import InputError, Note, Progress, Text, count, some, total
from forestock.tables import ROW, Table, read_table, roles
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.wide import with_dated_rows

NodeNumbers = dict[str, dict[str, pl.Series]]
"""By kind and then by table, the number of the node that each row names."""


@dataclass(frozen=True)
class _Contents:
    """What one table gives the graph."""

    ids: dict[str, Coded]  # by kind, the id in each row
    attributes: dict[str, Attributes]  # of the kind whose own table it is, if there is one
    last_date: date | None  # of the log of transactions


def build_graph(settings: BuildSettings, progress: Progress) -> Built:
    progress("Reading", 0)
    tables = {}
    for name, source in settings.tables.items():
        dialect = settings.dialect if name == LOG else settings.dialect.for_other_tables()
        tables[name] = read_table(source, dialect, f"the {name}")
    cells = sum(len(table) * len(table.columns) for table in tables.values())
    remedy = Text("Build it from a shorter period, or leave out columns that it does not need.")
    check_memory(BUILD_BYTES * cells, remedy)

    progress("Building", 0.3)
    schema = settings.schema
    notes: list[Note] = []
    contents = {name: _read_contents(schema, name, table, settings.until, notes) for name, table in tables.items()}
    nodes, numbers = _make_nodes(schema, contents, notes)
    edges = _make_edges(schema, list(tables), numbers, notes)
    until = contents[LOG].last_date if LOG in contents else settings.until
    embed = [kind for kind in schema.embed if kind in nodes]
    return Built(assemble_graph(nodes, edges, notes, until=until, meta_paths=schema.meta_paths, embed=embed), notes)


def _read_contents(schema: Schema, name: str, table: Table, until: date | None, notes: list[Note]) -> _Contents:
    is_log = name == LOG
    table, dates = _cut_after(table, until, is_log, notes)
    log_dates = dates if is_log else None

    found = {kind: entity.find_column(table.columns) for kind, entity in schema.entities.items()}
    id_columns = {kind: column for kind, column in found.items() if column}
    ids = {kind: _read_ids(table, column, notes) for kind, column in id_columns.items()}
    owner = schema.owner_of(name)
    if is_log and owner and owner not in ids:  # without receipt numbers, each row is a transaction
        ids[owner] = Coded(table.cells[ROW].cast(pl.String), np.arange(len(table)))
    if not ids or (owner and owner not in ids):
        raise _lacks_ids(table, schema.entities[owner].headers if owner else None)

    attributes = {}
    if owner:
        attributes[owner] = Attributes.read(table, set(id_columns.values()), log_dates)
    else:
        table.note_unused([*id_columns.values(), None if dates is None else dates.name])
    notes += table.notes
    last_date = None if log_dates is None else log_dates.dt.date().top_k(1).item()
    return _Contents(ids, attributes, last_date)


def _cut_after(table: Table, until: date | None, is_log: bool, notes: list[Note]) -> tuple[Table, pl.Series | None]:
    """The rows that were there on that day, and their dates, if any were read.

    Beside the log, only a plain date cuts a table, such as a card's date of issue: a later launch is already announced.
    """
    if is_log:
        table, date_column = with_dated_rows(table)
    else:
        date_columns = [column for column in roles.having(table.columns, "date") if table.is_dates(column)]
        if not date_columns or not until:
            return table, None
        date_column = date_columns[0]
    dates = table.dates(date_column, required=is_log).spread().alias(date_column)
    if not until:
        return table, dates

    is_later = (dates.dt.date() > until).fill_null(False)
    if not is_later.any():
        return table, dates
    if is_log and is_later.all():
        raise table.error(Text("Every row is after {until}.", until=until), Text("Give --until a later date."))
    rows = count(int(is_later.sum()), "row")
    message = Text("{table}: {rows} after {until} left out.", table=table.name, rows=rows, until=until)
    notes.append(Note("until", message, "--until"))
    return table.keep(~is_later), dates.filter(~is_later)


def _read_ids(table: Table, column: str, notes: list[Note]) -> Coded:
    """A column's labels, with one spelling for those that differ only in case or spacing."""
    labels = table.labels(column)
    respelt: list[Note] = []
    ids = one_spelling(labels, respelt)
    notes += [replace(note, flag="") for note in respelt]  # here no flag switches that off
    return Coded(ids, labels.codes)


def _lacks_ids(table: Table, wanted_headers: list[str] | None) -> InputError:
    cause = Text("None of its columns ({columns}) names its rows.", columns=some(table.columns, most=9))
    if wanted_headers is None:
        return table.error(cause, Text("Give it a column headed by an entity of the schema."))
    return table.error(cause, Text("Give it a column headed {headers}.", headers=some(wanted_headers, most=3)))


def _make_nodes(
    schema: Schema, contents: dict[str, _Contents], notes: list[Note]
) -> tuple[dict[str, pl.DataFrame], NodeNumbers]:
    """The table of each kind that occurs, and where its nodes occur.

    Ids and attributes are taken out of the contents as they are used, which frees their memory.
    """
    nodes = {}
    numbers: NodeNumbers = {}
    for kind, entity in schema.entities.items():
        id_columns = {name: content.ids.pop(kind) for name, content in contents.items() if kind in content.ids}
        if not id_columns:
            continue
        ids, numbers[kind] = number_ids(id_columns)
        del id_columns
        own_table = contents.get(entity.table)
        if own_table is None or kind not in own_table.attributes:
            nodes[kind] = ids.to_frame()
            continue
        nodes[kind], unlisted = own_table.attributes.pop(kind).attach(ids, numbers[kind][entity.table])
        if len(unlisted):
            notes.append(Note("unknown ids", _describe_unlisted(kind, entity.table, unlisted)))
    return nodes, numbers


def _describe_unlisted(kind: str, table: str, ids: pl.Series) -> Text:
    listed = some(ids, len(ids))
    if len(ids) == 1:
        return Text(
            "1 {kind} id not in the {table} table, kept without attributes: {ids}.", kind=kind, table=table, ids=listed
        )
    return Text(
        "{number:,} {kind} ids not in the {table} table, kept without attributes: {ids}.",
        number=total(len(ids)),
        kind=kind,
        table=table,
        ids=listed,
    )


def _make_edges(schema: Schema, tables: list[str], numbers: NodeNumbers, notes: list[Note]) -> dict[Link, pl.DataFrame]:
    """The edges of each link that has any."""
    ends: dict[Link, list[tuple[pl.Series, pl.Series]]] = defaultdict(list)
    for table in tables:
        for chain in schema.chains:
            if chain.table != table:
                continue
            present = [kind for kind in chain.kinds if table in numbers.get(kind, ())]
            for source, target in pairwise(present):
                ends[Link(chain.relation, source, target)].append((numbers[source][table], numbers[target][table]))

    edges = {link: distinct_edges(link, columns, notes) for link, columns in ends.items()}
    edges = {link: rows for link, rows in edges.items() if len(rows)}
    if not edges:
        raise InputError(
            Text("The tables link no two entities."),
            Text("Give the transactions a product, a station or a customer column."),
        )
    return edges
