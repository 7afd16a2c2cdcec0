"""From rows to the legs of shipments: labelled, in order, and with both clock times and durations."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import Note, Text, count, some
from forestock.stored import stored_as
from forestock.tables import UNKNOWN, Table
from forestock.tables.coded import Coded, loose, one_spelling
from forestock.transit.clock import DAY, Clock
from forestock.transit.columns import DURATION_ROLES, minutes_per_unit
from forestock.transit.keys import NO_KEYS, Keys, tidy_names
from forestock.transit.log import TIMES, KnownColumn, Log
from forestock.transit.zones import read_times

MAX_LEGS = 64
ANYWHERE = "(anywhere)"  # the destination, in a log that names none


@stored_as(roles="roles", known="known", clock="clock", nodes="nodes")
@dataclass(frozen=True)
class Layout:
    """How a model's log was read, so that later files are read alike."""

    roles: dict[str, str]  # the header of each
    known: tuple[KnownColumn, ...]
    clock: Clock
    nodes: Keys


def has_clock_times(roles: dict[str, str]) -> bool:
    """Whether the time taken comes from two clock times, and not from columns of durations."""
    return "ready" in roles and "arrived" in roles


def read_legs(
    table: Table, roles: dict[str, str], known: tuple[KnownColumn, ...], like: Layout | None, notes: list[Note]
) -> Log:
    """Every row as a leg, faults and all. Beside a log's usual columns, `row` gives its place in the table."""
    time_headers = {role: roles[role] for role in TIMES if role in roles}
    time_headers |= {one.column: table.column(one.name) for one in known if one.kind == "date"}
    clock, instants = read_times(table, list(time_headers.values()), like.clock if like else None, notes)

    values: dict[str, Floats | pl.Series]
    values = {name: np.full(len(table), np.nan) for name in (*TIMES, "stay", "travel", "leg")}
    values.update(zip(time_headers, instants, strict=True))
    if "leg" in roles:
        values["leg"] = table.numbers(roles["leg"]).to_numpy()
    for role in DURATION_ROLES:
        if role in roles:
            values[role] = table.numbers(roles[role]).to_numpy() * minutes_per_unit(roles[role], role)
    values |= {one.column: _read_known(table, one) for one in known if one.kind != "date"}

    names = _read_names(table, roles, like.nodes if like else NO_KEYS, notes)
    rows = pl.DataFrame({**names, **values}).with_row_index("row")
    legs = _group_into_shipments(rows, "leg" in roles, table, notes).drop("leg")
    log = Log(legs, known, clock, now=None, step=0)
    _refuse_too_many_legs(log, table)
    return _add_durations(log) if has_clock_times(roles) else _add_clock_times(log)


def _read_names(table: Table, roles: dict[str, str], known_nodes: Keys, notes: list[Note]) -> dict[str, pl.Series]:
    """Each row's label, origin and destination. The last two are spelt together, since they name the same nodes."""
    headers = [roles[role] for role in ("origin", "destination") if role in roles]
    ends = Coded.of(pl.concat([table.labels(header).spread() for header in headers]))
    coded = replace(ends, values=ends.values.alias(" / ".join(headers)))  # a note on spellings names the columns
    respellings: list[Note] = []
    nodes = coded.spread(_spell_like(one_spelling(coded, respellings), known_nodes)).fill_null(UNKNOWN)
    notes += [replace(note, flag="") for note in respellings]  # no option of these jobs switches that off

    rows = len(table)
    row_numbers = table.places(np.ones(rows, bool))["row"].cast(pl.String)
    ids = table.labels(roles["shipment"]).spread() if "shipment" in roles else row_numbers.clear(rows)
    return {
        "label": ids.fill_null("row " + row_numbers),
        "origin": nodes[:rows],
        "destination": nodes[rows:] if "destination" in roles else pl.repeat(ANYWHERE, rows, eager=True),
    }


def _spell_like(labels: pl.Series, known: Keys) -> pl.Series:
    """Labels in the spelling that a model knows, where they differ only in case, spacing or leading zeros."""
    labels = tidy_names(labels)
    unambiguous = known.names.filter(loose(known.names).is_unique())
    if not len(unambiguous):
        return labels
    respelt = loose(labels).replace_strict(loose(unambiguous), unambiguous, default=None, return_dtype=pl.String)
    return respelt.fill_null(labels)


def _read_known(table: Table, known: KnownColumn) -> pl.Series | Floats:
    header = table.column(known.name)
    if known.kind == "number":
        return table.numbers(header).to_numpy()
    labels = table.labels(header)
    return labels.spread(_spell_like(labels.values, known.labels))


def _group_into_shipments(rows: pl.DataFrame, numbered: bool, table: Table, notes: list[Note]) -> pl.DataFrame:
    """The rows with a `shipment`, and in the order of its legs.

    Rows that share an id are a shipment's legs if they are numbered or join up, and otherwise an order's lines.
    """
    each_alone = rows.with_columns(shipment=pl.col("row").cast(pl.Int64))
    if rows["label"].is_unique().all():
        return each_alone
    legs = rows.with_columns(shipment=pl.col("row").min().over("label").cast(pl.Int64))
    lacks_a_number = pl.col("leg").is_nan().any().over("shipment")  # then its times, or the file, give the order
    legs = legs.with_columns(pl.when(~lacks_a_number).then("leg"))
    legs = legs.sort("shipment", "leg", "arrived", "departed", "ready", "row")
    if not numbered:
        is_later_leg = legs["shipment"] == legs["shipment"].shift()
        joins_up = (legs["origin"] == legs["destination"].shift()).filter(is_later_leg)
        if joins_up.to_numpy().mean() < 0.5:
            message = Text(
                "Rows that share an id do not join up into routes, so each is a line with its own time ({rows:,}).",
                rows=is_later_leg.sum(),
            )
            notes.append(Note("lines", message, "--leg"))
            return each_alone
    return _drop_repeated_legs(legs, numbered, table, notes)


def _drop_repeated_legs(legs: pl.DataFrame, numbered: bool, table: Table, notes: list[Note]) -> pl.DataFrame:
    """Of each leg that stands twice, the last row is kept."""
    tells_apart = ("leg",) if numbered else (*TIMES, "travel")
    identity = pl.struct("shipment", "origin", "destination", *tells_apart)
    repeated = ~legs.select(identity.is_last_distinct()).to_series()
    if repeated.any():
        rows = np.isin(np.arange(len(table)), legs["row"].filter(repeated))
        message = Text(
            "{rows} repeating a leg left out: {names}.",
            rows=count(int(repeated.sum()), "row"),
            names=some(legs["label"].filter(repeated)),
        )
        notes.append(Note("duplicates", message, "", lambda: table.places(rows)))
    return legs.filter(~repeated)


def _refuse_too_many_legs(log: Log, table: Table) -> None:
    most_legs = log.leg_counts.max()
    if most_legs > MAX_LEGS:
        leg = int(log.first_leg[log.leg_counts.argmax()])
        cause = Text(
            'Shipment "{name}" has {legs:,} legs; the limit is {limit}.',
            name=log.legs["label"][leg],
            legs=most_legs,
            limit=MAX_LEGS,
        )
        raise table.error(cause, Text("Name the column that tells shipments apart with --shipment."), log["row"][leg])


def _add_durations(log: Log) -> Log:
    """For a log that gives clock times."""
    ready, departed, arrived = (log[name] for name in TIMES)
    if np.isfinite(arrived).any() and not log.clock.has_hours(arrived):
        # Arrivals have no hour, so neither may requests: or one that came the same day would come too early.
        ready, departed, arrived = map(log.clock.local_dates, (ready, departed, arrived))
        log = replace(log, clock=Clock())

    # Where only the next leg's ready time was noted, that is when this one arrived.
    is_later_leg = log.position > 0
    has_own_ready = is_later_leg & (ready > ready[log.first_leg][log.shipment_of])
    next_ready = np.roll(np.where(has_own_ready, ready, np.nan), -1)
    arrived = np.where(np.isnan(arrived), next_ready, arrived)

    previous_arrived = np.roll(arrived, 1)
    ready = np.where(is_later_leg, previous_arrived, np.where(np.isnan(ready), departed, ready))
    if np.isnan(departed).all():
        departed = ready
    times = {
        "ready": ready,
        "departed": departed,
        "arrived": arrived,
        "stay": departed - ready,
        "travel": arrived - departed,
        "minutes": arrived - ready,
    }
    return _with_times(log, times, observed=np.concatenate([ready, departed, arrived]))


def _add_clock_times(log: Log) -> Log:
    """For a log that gives durations. Without the times of its requests, the clock times stay NaN."""
    travel = log["travel"]
    stay = np.where(np.isnan(travel), log["stay"], np.nan_to_num(log["stay"]))
    minutes = stay + travel
    ready = log.requested[log.shipment_of]
    for position in range(1, log.leg_counts.max()):
        legs = np.flatnonzero(log.position == position)
        ready[legs] = ready[legs - 1] + minutes[legs - 1]
    times = {
        "ready": ready,
        "departed": ready + stay,
        "arrived": ready + minutes,
        "stay": stay,
        "travel": travel,
        "minutes": minutes,
    }
    return _with_times(log, times, observed=log.requested)


def _with_times(log: Log, times: dict[str, Floats], observed: Floats) -> Log:
    """The log with these columns, and with its known dates counted from each request.

    It ends at the latest of the `observed` instants, which are those that the file itself gave.
    """
    now = float(np.nanmax(observed)) if np.isfinite(observed).any() else None
    checked = np.full(len(log.legs), np.nan if now is None else now)
    requested = times["ready"][log.first_leg][log.shipment_of]
    known_dates = {one.column: log[one.column] - requested for one in log.known if one.kind == "date"}
    in_whole_days = np.nansum(times["minutes"]) > 0 and not np.any(times["minutes"] % DAY > 0)
    legs = log.legs.with_columns(**times, **known_dates, checked=checked)
    return replace(log, legs=legs, now=now, step=DAY if in_whole_days else 0)
