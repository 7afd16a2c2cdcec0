"""The door: a table of past shipments, or of new requests, becomes a Log."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from forestock.messages import InputError, Note, Text, count, some
from forestock.tables import Dialect, Table, read_table
from forestock.tables.roles import same_header
from forestock.transit.clock import Clock
from forestock.transit.columns import DURATION_ROLES, OPTION_ROLES, find_roles
from forestock.transit.faults import drop_faulty, mend_requests
from forestock.transit.known import choose_usable, classify_column
from forestock.transit.legs import Layout, has_clock_times, read_legs
from forestock.transit.log import KnownColumn, Log
from forestock.transit.settings import LogSettings
from forestock.transit.zones import read_times

SHIPMENT_LOG = "the shipment log"  # what messages call one that is a frame
DEADLINE = KnownColumn("(the deadline)", "date")


def read_log(table: Table, settings: LogSettings, notes: list[Note]) -> tuple[Log, Layout]:
    """Past shipments to learn from, less those that cannot be right, with every other column that may be used."""
    roles = _find_log_roles(table, settings, None, notes)
    ignored = [table.column(name) for name in settings.ignore]
    others = [name for name in table.columns if name not in (*roles.values(), *ignored)]
    candidates = tuple(classify_column(table, name, notes) for name in others)
    log = _read_history(table, roles, candidates, notes)

    trusted = [table.column(name) for name in settings.trusted] if candidates else []
    known = choose_usable(log, trusted, notes)
    unusable = [candidate.column for candidate in candidates if candidate not in known]
    log = replace(log, legs=log.legs.drop(unusable), known=known)
    notes.append(Note("shipments", describe_log(log)))
    return log, Layout(roles, known, log.clock, log.nodes)


def read_bare_log(table: Table, notes: list[Note], used_elsewhere: Iterable[str]) -> Log:
    """Past shipments to learn from, by their routes and times alone. Other columns are listed as not used."""
    used = find_roles(table, {}, {}).values()
    table.note_unused([*used, *used_elsewhere])
    roles = _find_log_roles(table, LogSettings(table.dialect), None, notes)
    return _read_history(table.with_columns(without=set(table.columns) - set(used)), roles, (), notes)


def read_later_log(table: Table, settings: LogSettings, like: Layout, notes: list[Note]) -> Log:
    """Shipments that bring a fitted model's network up to date. It may be that none of them has arrived."""
    roles = _find_log_roles(table, settings, like, notes)
    wanted = like.known
    if missing := [known.name for known in wanted if not same_header(known.name, table.columns)]:
        message = Text("The later log lacks {names}, so the model cannot be checked against it.", names=some(missing))
        notes.append(Note("known", message, "--log"))
        wanted = ()
    log = drop_faulty(read_legs(table, roles, wanted, like, notes), table, notes, may_be_lost=False)
    notes.append(Note("shipments", describe_log(log)))
    return _without_row_numbers(log)


def read_requests(
    table: Table, settings: LogSettings, like: Layout, deadline_column: str | None, notes: list[Note]
) -> Log:
    """Shipments to answer for. None is left out. The dates in `deadline_column` are read as DEADLINE."""
    roles = _find_and_note_roles(table, settings, like, notes)
    if missing := [known.name for known in like.known if not same_header(known.name, table.columns)]:
        raise table.error(
            Text("The model was fitted with columns that are not here: {names}.", names=some(missing, most=20)),
            Text("Add them, or fit the model with --ignore {names}.", names=",".join(missing)),
        )
    wanted = like.known
    if deadline_column:
        table.dates(deadline_column, required=False)  # so that a bad cell is named under its own header
        table = table.with_columns(table.cells[deadline_column].alias(DEADLINE.name))
        wanted = (*wanted, DEADLINE)
    requests = read_legs(table, roles, wanted, like, notes)
    return mend_requests(replace(requests, known=like.known), table, notes)


def read_instant(text: str, dialect: Dialect, clock: Clock) -> float | None:
    """A time given as an option, on the clock's axis. None if it is not a time."""
    try:
        table = read_table(pl.DataFrame({"time": [text]}), dialect.for_other_tables())
        _, (instants,) = read_times(table, ["time"], clock, [])
    except InputError:
        return None
    return None if np.isnan(instants[0]) else float(instants[0])


def describe_log(log: Log) -> Text:
    size = Text(
        "{shipments} in {legs}, on {lanes} between {nodes}",
        shipments=count(len(log), "shipment"),
        legs=count(len(log.legs), "leg"),
        lanes=count(log.lanes.n_unique(), "lane"),
        nodes=count(len(log.nodes), "node"),
    )
    if log.now is None:
        return Text("{size}. With no clock times, the network's state is that of the whole log.", size=size)
    first = log.clock.show(float(log.requested.min()), "%Y-%m-%d")
    last = log.clock.show(log.now, "%Y-%m-%d")
    if log.step:
        summary = Text("{size}, from {first} to {last}, in whole days.", size=size, first=first, last=last)
    else:
        summary = Text("{size}, from {first} to {last}.", size=size, first=first, last=last)
    if under_way := int(log.under_way.sum()):
        return Text("{summary} {number:,} still under way count as lower bounds.", summary=summary, number=under_way)
    return summary


def _read_history(table: Table, roles: dict[str, str], known: tuple[KnownColumn, ...], notes: list[Note]) -> Log:
    log = drop_faulty(read_legs(table, roles, known, None, notes), table, notes, may_be_lost=True)
    if log.under_way.all():
        cause = Text("No shipment in the log has arrived.")
        raise table.error(cause, Text("Give a log with some finished shipments."))
    return _without_row_numbers(log)


def _without_row_numbers(log: Log) -> Log:
    return replace(log, legs=log.legs.drop("row"))


def _find_log_roles(table: Table, settings: LogSettings, like: Layout | None, notes: list[Note]) -> dict[str, str]:
    """Unlike requests, a log must say how long its shipments took."""
    roles = _find_and_note_roles(table, settings, like, notes)
    if not has_clock_times(roles) and "travel" not in roles:
        raise table.error(
            Text("No columns say how long shipments took. There are: {names}.", names=some(table.columns, most=20)),
            Text("Give it the times ready and arrived (or name them with --ready and --arrived), or travel_min."),
        )
    return roles


def _find_and_note_roles(table: Table, settings: LogSettings, like: Layout | None, notes: list[Note]) -> dict[str, str]:
    notes += table.notes
    if not len(table):
        raise table.error(Text("There are no shipments in it."), Text("Give a table with a row for each leg."))
    roles = find_roles(table, dict(settings.columns), like.roles if like else {})
    if "origin" not in roles:
        raise table.error(
            Text("No column says where shipments start. There are: {names}.", names=some(table.columns, most=20)),
            Text("Name it with --origin, or call it origin or supplier."),
        )
    if "ready" not in roles and "departed" in roles:
        roles["ready"] = roles.pop("departed")
    unused = DURATION_ROLES if has_clock_times(roles) else ()
    under_other_header = {
        role: header for role, header in roles.items() if header not in (role, f"{role}_min") and role not in unused
    }
    if under_other_header:
        notes.append(_note_on_headers(under_other_header))
    return roles


def _note_on_headers(roles: dict[str, str]) -> Note:
    each = [Text('{role} is "{header}"', role=role, header=header) for role, header in roles.items()]
    listed = reduce(lambda first, second: Text("{first}; {second}", first=first, second=second), each)
    flags = " ".join(f"--{role}" for role in roles if role in OPTION_ROLES)
    return Note("columns", Text("Columns: {roles}.", roles=listed), flags)
