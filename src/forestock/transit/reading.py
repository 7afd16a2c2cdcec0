"""The door: a shipment log, or new requests, as a Log."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestock.messages import InputError, Note, count, some
from forestock.options import names
from forestock.tables import Dialect, Source, Table, read_table
from forestock.tables.roles import same_header
from forestock.transit import columns
from forestock.transit.clock import Clock, read_times
from forestock.transit.faults import BROKEN, goes_backwards, is_broken, name_faults, without_faults
from forestock.transit.legs import Layout, legs_of
from forestock.transit.log import OUTCOMES, Known, Log

DEADLINE = Known("(the deadline)", "date")


def read_log(
    source: Source, options: Mapping[str, Any], notes: list[Note], like: Layout | None = None
) -> tuple[Log, Layout]:
    """Past shipments, less those that cannot be right."""
    table = source if isinstance(source, Table) else open_table(source, options, "the shipment log")
    roles = _roles(table, options, like, notes)
    if not ({"ready", "arrived"} <= roles.keys() or "travel" in roles):
        remedy = "Give it the times ready and arrived (or name them with --ready and --arrived), or travel_min."
        raise table.error(f"No columns say how long shipments took. There are: {some(table.columns, most=20)}.", remedy)
    ignored = [] if like else [table.column(name) for name in names(options.get("ignore"))]
    others = [name for name in table.columns if name not in (*roles.values(), *ignored)]
    known = () if like else tuple(columns.kind_of(table, name, notes) for name in others)
    log = without_faults(legs_of(table, roles, known, like, notes), table, notes, like is None)
    if log.under_way.all() and not like:
        raise table.error("No shipment in the log has arrived.", "Give a log with some finished shipments.")
    kept = columns.usable(log, [table.column(name) for name in names(options.get("known"))] if known else [], notes)
    log = replace(
        log,
        legs=log.legs.drop("row", *(one.column for one in known if one.name not in [k.name for k in kept])),
        known=kept,
    )
    notes.append(Note("shipments", describe(log)))
    return log, Layout(roles, kept, log.clock, log.nodes)


def read_requests(
    table: Table, options: Mapping[str, Any], notes: list[Note], like: Layout, deadline: str | None = None
) -> Log:
    """Shipments to answer for. None is left out. `deadline` names a column of dates to read as well."""
    roles = _roles(table, options, like, notes)
    if missing := [one.name for one in like.known if not same_header(one.name, table.columns)]:
        remedy = f"Add them, or fit the model with --ignore {','.join(missing)}."
        raise table.error(f"The model was fitted with columns that are not here: {some(missing, most=20)}.", remedy)
    if deadline:
        table.dates(deadline, required=False)  # so that a bad cell is named under its own header
        table = table.changed(lambda cells: cells.with_columns(pl.col(deadline).alias(DEADLINE.name)))
    log = replace(legs_of(table, roles, like.known + (DEADLINE,) * bool(deadline), like, notes), known=like.known)
    name_faults(log, table, is_broken(log), BROKEN, notes)
    if (backwards := goes_backwards(log)).any():
        name_faults(log, table, backwards, "an arrival before its departure", notes, "Those times are not used")
        wrong = backwards[log.owner]
        log = replace(log, legs=log.legs.with_columns(**{n: np.where(wrong, np.nan, log[n]) for n in OUTCOMES}))
    return log


def read_moment(value: object, flag: str, options: Mapping[str, Any], clock: Clock) -> float:
    """A time given as an option, on the clock's axis."""
    try:
        table = open_table(pl.DataFrame({"time": [str(value)]}), beside(options), flag)
        moment = float(read_times(table, ["time"], clock, [])[1][0][0])
    except InputError:
        moment = np.nan
    if np.isnan(moment):
        spans = ", a span such as 36h, or a column" * (flag == "--deadline")
        raise InputError(f'"{value}" is not a time.', f'Give {flag} a time such as "2025-06-30 18:00"{spans}.')
    return moment


def describe(log: Log) -> str:
    text = f"{count(len(log), 'shipment')} in {count(len(log.legs), 'leg')}, "
    text += f"on {count(log.lanes.n_unique(), 'lane')} between {count(len(log.nodes), 'node')}"
    if log.now is None:
        return f"{text}. With no clock times, the network's state is that of the whole log."
    first, last = log.clock.local(np.array([log.ready.min(), log.now])).dt.date()
    waiting = int(log.under_way.sum())
    text += f", from {first} to {last}{', in whole days' * bool(log.step)}."
    return text + f" {waiting:,} still under way count as lower bounds." * bool(waiting)


def open_table(source: Source, options: Mapping[str, Any], name: str) -> Table:
    return read_table(source, Dialect.of(options), name)


def beside(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a log that is not a command's main table: --sheet and --rows do not apply to it."""
    return {name: value for name, value in options.items() if name not in ("sheet", "rows")}


def _roles(table: Table, options: Mapping[str, Any], like: Layout | None, notes: list[Note]) -> dict[str, str]:
    notes += table.notes
    if not len(table):
        raise table.error("There are no shipments in it.", "Give a table with a row for each leg.")
    roles = columns.find_roles(table, options, like.roles if like else {})
    if "origin" not in roles:
        cause = f"No column says where shipments start. There are: {some(table.columns, most=20)}."
        raise table.error(cause, "Name it with --origin, or call it origin or supplier.")
    if "ready" not in roles and "departed" in roles:
        roles["ready"] = roles.pop("departed")
    unused = ("stay", "travel") if {"ready", "arrived"} <= roles.keys() else ()
    if renamed := {r: name for r, name in roles.items() if name not in (r, f"{r}_min") and r not in unused}:
        text = "; ".join(f'{role} is "{name}"' for role, name in renamed.items())
        notes.append(Note("columns", f"Columns: {text}.", " ".join(f"--{r}" for r in renamed if r in columns.ROLES)))
    return roles
