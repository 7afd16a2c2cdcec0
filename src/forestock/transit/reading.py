"""From a table of legs to a Log. Whatever is wrong with a shipment is counted and named."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats
from forestock.messages import InputError, Note, count, some
from forestock.options import names
from forestock.tables import UNKNOWN, Dialect, Source, Table, read_table
from forestock.tables.coded import folded, one_spelling
from forestock.tables.roles import same_header
from forestock.transit import columns
from forestock.transit.clock import DAY, Clock, read_times
from forestock.transit.keys import NONE, Keys, tidy_names
from forestock.transit.log import OUTCOMES, TIMES, Known, Log

MAX_LEGS = 64
MAX_MINUTES = 20 * 365 * DAY
ANYWHERE = "(anywhere)"
DEADLINE = Known("(the deadline)", "date")


@dataclass(frozen=True)
class Layout:
    """How a model's log was read, so that later files are read alike."""

    roles: dict[str, str]
    known: tuple[Known, ...]
    clock: Clock
    nodes: Keys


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
    log = _checked(_legs(table, roles, known, like, notes), table, notes, like is None)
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
    log = replace(_legs(table, roles, like.known + (DEADLINE,) * bool(deadline), like, notes), known=like.known)
    _name(log, table, _broken(log), "a broken route, where a leg starts elsewhere than the last ended", notes)
    if (backwards := _backwards(log)).any():
        _name(log, table, backwards, "an arrival before its departure", notes, "Those times are not used")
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
    return read_table(source, Dialect(**{field.name: options.get(field.name) for field in fields(Dialect)}), name)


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

    def loose(text: pl.Series) -> pl.Series:
        return folded(text).str.replace(r"^0+(\d+)$", "$1")

    labels, usual = tidy_names(labels), met.names.filter(loose(met.names).is_unique())
    spelt = loose(labels).replace_strict(loose(usual), usual, default=None, return_dtype=pl.String)
    return spelt.fill_null(labels) if len(usual) else labels


def _known(table: Table, name: str, known: Known) -> pl.Series | Floats:
    if known.kind == "number":
        return table.numbers(name).to_numpy()
    return (labels := table.labels(name)).spread(_as_met(labels.values, known.labels))


def _legs(table: Table, roles: dict[str, str], known: tuple[Known, ...], like: Layout | None, notes: list[Note]) -> Log:
    timed = {role: roles[role] for role in TIMES if role in roles}
    timed |= {one.column: table.column(one.name) for one in known if one.kind == "date"}
    clock, times = read_times(table, list(timed.values()), like.clock if like else None, notes)
    values: dict[str, Any] = {name: np.full(len(table), np.nan) for name in (*TIMES, "stay", "travel", "leg")}
    values |= dict(zip(timed, times, strict=True))
    for role in roles.keys() & {"stay", "travel", "leg"}:
        values[role] = table.numbers(roles[role]).to_numpy() * (1 if role == "leg" else columns.unit_of(roles[role]))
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


def _any(log: Log, legs: Bools) -> Bools:
    return np.logical_or.reduceat(legs, log.first)


def _backwards(log: Log) -> Bools:
    return _any(log, (log["stay"] < 0) | (log["travel"] < 0) | (log["minutes"] < 0)) | (log.actual < 0)


def _broken(log: Log) -> Bools:
    apart = (log.legs["origin"] != log.legs["destination"].shift()).fill_null(False).to_numpy()
    return _any(log, apart & (log.position > 0))


def _name(log: Log, table: Table, shipments: Bools, fault: str, notes: list[Note], fate: str = "Kept") -> None:
    if number := int(shipments.sum()):
        labels = some(log.legs["label"].gather(log.first[shipments]), number)
        rows = np.isin(np.arange(len(table)), log["row"][shipments[log.owner]])
        text = f"{count(number, 'shipment')} with {fault}: {labels}. {fate}."
        notes.append(Note("faults", text, "--changes", lambda: table.places(rows)))


def _checked(log: Log, table: Table, notes: list[Note], to_learn: bool) -> Log:
    if (stray := _stray(log)) is not None:
        cause = f'Shipment "{log.legs["label"][stray]}" has a time that lies years from all the others.'
        raise table.error(cause, "Correct it, or empty the cell if it stands for no date.", log["row"][stray])
    line = pl.struct("label", "origin", "destination", "ready", "minutes").is_first_distinct()
    longest = np.nanmax(log.actual, initial=0)
    faults = {
        "an arrival before its departure, or a departure before it was ready": _backwards(log),
        "no time to count from": np.isnan(log.minutes),
        "no arrival after three times the longest time taken, so probably lost": log.under_way
        & (log.minutes > 3 * longest + DAY)
        & (to_learn and (~log.under_way).sum() >= 20),
        "the id, lane and times of an earlier line": ~log.legs.select(line).to_series().to_numpy()[log.first],
    }
    wrong = np.zeros(len(log), bool)
    for fault, found in faults.items():
        _name(log, table, found & ~wrong, fault, notes, "Left out")
        wrong |= found
    _name(log, table, _broken(log) & ~wrong, "a broken route, where a leg starts elsewhere than the last ended", notes)
    if wrong.all():
        cause = f"No shipment can be used. {' '.join(note.text for note in notes if note.topic == 'faults')}"
        raise table.error(cause, "Check the columns of times, or name them with --ready and --arrived.")
    return log.keep(~wrong)


def _stray(log: Log) -> int | None:
    """A leg with a placeholder such as 9999-12-31, which would make all that is under way look ancient."""
    wild = np.abs(log["minutes"]) > MAX_MINUTES
    if log.now is not None:
        times = np.sort(np.concatenate([log["ready"], log["arrived"]]))
        times = times[times == times]
        usual = times[int(0.99 * (len(times) - 1))]
        wild |= np.fmax(log["ready"], log["arrived"]) > usual + max(3 * 365 * DAY, usual - times[len(times) // 100])
    return int(wild.argmax()) if wild.any() else None
