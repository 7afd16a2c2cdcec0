"""From rows to the legs of shipments: labelled, in order, and with both clock times and durations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import Note, count, some
from forestock.tables import UNKNOWN, Table
from forestock.tables.coded import loose, one_spelling
from forestock.transit import columns
from forestock.transit.clock import DAY, Clock, read_times
from forestock.transit.keys import NONE, Keys, tidy_names
from forestock.transit.log import TIMES, Known, Log

MAX_LEGS = 64
ANYWHERE = "(anywhere)"


@dataclass(frozen=True)
class Layout:
    """How a model's log was read, so that later files are read alike."""

    roles: dict[str, str]
    known: tuple[Known, ...]
    clock: Clock
    nodes: Keys


def _labels(table: Table, roles: dict[str, str], met: Keys, notes: list[Note]) -> dict[str, pl.Series]:
    """Origins and destinations are spelt together, since they name the same nodes."""
    ends = [table.labels(roles[role]).spread() for role in ("origin", "destination") if role in roles]
    both = replace(table, cells=pl.concat(ends).to_frame("nodes")).coded("nodes")
    respelt: list[Note] = []
    nodes = both.spread(_as_met(one_spelling(both, respelt), met)).fill_null(UNKNOWN)
    notes += [replace(note, flag="") for note in respelt]
    number = table.places(np.ones(len(table), bool))["row"].cast(pl.String)
    label = table.labels(roles["shipment"]).spread() if "shipment" in roles else number.clear(len(table))
    return {
        "label": label.fill_null("row " + number),
        "origin": nodes[: len(table)],
        "destination": nodes[len(table) :] if "destination" in roles else pl.repeat(ANYWHERE, len(table), eager=True),
    }


def _as_met(labels: pl.Series, met: Keys) -> pl.Series:
    """Labels in the spelling that a model knows, where they differ only in case, spacing or leading zeros."""
    labels, usual = tidy_names(labels), met.names.filter(loose(met.names).is_unique())
    spelt = loose(labels).replace_strict(loose(usual), usual, default=None, return_dtype=pl.String)
    return spelt.fill_null(labels) if len(usual) else labels


def _known(table: Table, name: str, known: Known) -> pl.Series | Floats:
    if known.kind == "number":
        return table.numbers(name).to_numpy()
    return (labels := table.labels(name)).spread(_as_met(labels.values, known.labels))


def legs_of(
    table: Table, roles: dict[str, str], known: tuple[Known, ...], like: Layout | None, notes: list[Note]
) -> Log:
    timed = {role: roles[role] for role in TIMES if role in roles}
    timed |= {one.column: table.column(one.name) for one in known if one.kind == "date"}
    clock, times = read_times(table, list(timed.values()), like.clock if like else None, notes)
    values: dict[str, Any] = {name: np.full(len(table), np.nan) for name in (*TIMES, "stay", "travel", "leg")}
    values |= dict(zip(timed, times, strict=True))
    for role in roles.keys() & {"stay", "travel", "leg"}:
        values[role] = table.numbers(roles[role]).to_numpy() * (
            1 if role == "leg" else columns.minutes_in(roles[role], role)
        )
    for one in known:
        name = table.column(one.name)
        if one.kind != "date":
            values[one.column] = _known(table, name, one)
    legs = pl.DataFrame(_labels(table, roles, like.nodes if like else NONE, notes) | values).with_row_index("row")
    log = Log(_in_order(legs, "leg" in roles, table, notes), known, clock, None, 0)
    if log.lengths.max() > MAX_LEGS:
        row = log.first[log.lengths.argmax()]
        cause = f'Shipment "{log.legs["label"][int(row)]}" has {log.lengths.max():,} legs; the limit is {MAX_LEGS}.'
        raise table.error(cause, "Name the column that tells shipments apart with --shipment.", log["row"][row])
    return _timed(log, by_clock={"ready", "arrived"} <= roles.keys())


def _in_order(legs: pl.DataFrame, numbered: bool, table: Table, notes: list[Note]) -> pl.DataFrame:
    """Rows that share an id are a shipment's legs if they are numbered or join up, and otherwise an order's lines."""
    if legs["label"].is_unique().all():
        return legs.with_columns(shipment=pl.col("row").cast(pl.Int64)).drop("leg")
    legs = legs.with_columns(shipment=pl.col("row").min().over("label").cast(pl.Int64))
    unnumbered = pl.col("leg").is_nan().any().over("shipment")  # then its times, or the file, give the order
    legs = legs.with_columns(pl.when(~unnumbered).then("leg"))
    chain = legs.sort("shipment", "leg", "arrived", "departed", "ready", "row")
    later = chain["shipment"] == chain["shipment"].shift()
    if not numbered and (chain["origin"] == chain["destination"].shift()).filter(later).to_numpy().mean() < 0.5:
        text = (
            f"Rows that share an id do not join up into routes, so each is a line with its own time ({later.sum():,})."
        )
        notes.append(Note("lines", text, "--leg"))
        return legs.with_columns(shipment=pl.col("row").cast(pl.Int64)).drop("leg")
    same = [name for name in ("shipment", "leg", "origin", "destination") if numbered or name != "leg"]
    again = ~chain.select(pl.struct(*same, *([] if numbered else (*TIMES, "travel"))).is_last_distinct()).to_series()
    if again.any():
        rows = np.isin(np.arange(len(table)), chain["row"].filter(again))
        text = f"{count(int(again.sum()), 'row')} repeating a leg left out: {some(chain['label'].filter(again))}."
        notes.append(Note("duplicates", text, "", lambda: table.places(rows)))
    return chain.filter(~again).drop("leg")


def _timed(log: Log, by_clock: bool) -> Log:
    """Durations from clock times, or clock times from durations."""
    ready, departed, arrived, stay, travel = (log[name] for name in (*TIMES, "stay", "travel"))
    later = log.position > 0
    if by_clock:
        if np.isfinite(arrived).any() and not np.any(log.clock.wall(arrived) % DAY > 0):
            # Arrivals have no hour, so neither may requests: or one that came the same day would come too early.
            days = [log.clock.wall(times) // DAY * DAY - 3 * DAY for times in (ready, departed, arrived)]
            (ready, departed, arrived), log = days, replace(log, clock=Clock())
        # Where only the next leg's ready time was noted, that is when this one arrived.
        onward = np.roll(np.where(later & (ready > ready[log.first][log.owner]), ready, np.nan), -1)
        arrived = np.where(np.isnan(arrived), onward, arrived)
        ready = np.where(later, np.roll(arrived, 1), np.where(np.isnan(ready), departed, ready))
        departed = np.where(np.isnan(departed).all(), ready, departed)
        stay, travel, minutes = departed - ready, arrived - departed, arrived - ready
        latest = np.concatenate([ready, departed, arrived])
    else:
        stay = np.where(np.isnan(travel), stay, np.nan_to_num(stay))
        minutes, latest = stay + travel, log.ready
        ready = _start_of_each(log, minutes)
        departed, arrived = ready + stay, ready + minutes
    now = float(np.nanmax(latest)) if np.isfinite(latest).any() else None
    whole = np.nansum(minutes) > 0 and not np.any(minutes % DAY > 0)
    times = {"ready": ready, "departed": departed, "arrived": arrived, "stay": stay, "travel": travel}
    times |= {one.column: log[one.column] - ready[log.first][log.owner] for one in log.known if one.kind == "date"}
    legs = log.legs.with_columns(**times, minutes=minutes, checked=np.full(len(ready), np.nan if now is None else now))
    return replace(log, legs=legs, now=now, step=DAY if whole else 0)


def _start_of_each(log: Log, minutes: Floats) -> Floats:
    ready = log.ready[log.owner]
    for position in range(1, log.lengths.max()):
        rows = np.flatnonzero(log.position == position)
        ready[rows] = ready[rows - 1] + minutes[rows - 1]
    return ready
