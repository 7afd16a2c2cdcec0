"""What each column of a shipment log is for, and which of the others may be used."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import Note, some
from forestock.tables import Table, durations
from forestock.tables.roles import KEY_ROLES, plain, role_of
from forestock.tables.schema import SCHEMA
from forestock.transit.clock import DAY, HOUR
from forestock.transit.keys import Keys, tidy_names
from forestock.transit.log import Known, Log

_TIME_ENDINGS = ("", "at", "on", "date", "time", "datetime", "时间", "日期")
_NAME_ENDINGS = ("", "id", "no", "number", "code", "name")
_DURATIONS = ("travel", "stay")
ROLES = tuple(role for role in SCHEMA["shipments"] if role not in _DURATIONS)
MAX_LABELS = 200


def _squeezed(header: str) -> str:
    return plain(header.replace("(", " ").replace("[", " ")).replace("_", "")


def _unit(header: str, role: str) -> str | None:
    """The unit of a column of durations with this role. One that names no unit is not taken for it."""
    readings = durations.readings_of_header(header)
    return next((unit for name, unit in readings if unit and SCHEMA["shipments"][role].fits(name)), None)


def minutes_in(header: str, role: str) -> float:
    """One unit of a column of durations."""
    return round(60 * durations.HOURS[_unit(header, role) or "minute"], 6)


def find_roles(table: Table, options: Mapping[str, Any], fitted: Mapping[str, str]) -> dict[str, str]:
    """The column for each role: as the options say, or as in the log that a model was fitted on, or by its header."""
    roles = {role: table.column(options[role]) for role in ROLES if role in options}
    roles = {role: name for role, name in fitted.items() if name in set(table.columns) - set(roles.values())} | roles
    for role in ("ready", "departed", "arrived", "shipment", "leg", "origin", "destination", *_DURATIONS):
        if role in _DURATIONS:
            found = [name for name in table.columns if name not in roles.values() and _unit(name, role)]
            if found:
                roles.setdefault(role, found[0])
            continue
        timed = role in ("ready", "departed", "arrived")
        words = [word.replace("_", "") for word in SCHEMA["shipments"][role].headers]
        wanted = [word + end for word in words for end in (_TIME_ENDINGS if timed else _NAME_ENDINGS)]
        wanted += [f"date{word}" for word in words if timed]
        wanted = [word for word in wanted if not (timed and word in ("order", "po", "receipt", "delivery", "订单"))]
        free = {_squeezed(name): name for name in table.columns if name not in roles.values()}
        free |= {plain(name).replace("_", ""): name for name in free.values()}
        found = [free[word] for word in wanted if word in free]
        if timed:  # "ordered" and "received" may also be quantities
            found = [name for name in found if name == role or _may_be_times(table, name)]
        if found and role not in roles:
            roles[role] = found[0]
    return roles


def _may_be_times(table: Table, name: str) -> bool:
    if table.sample(name).is_empty() or table.is_dates(name):
        return True
    return table.is_numeric(name) and bool((table.numbers(name).drop_nulls() > 20_000).all())


def kind_of(table: Table, name: str, notes: list[Note]) -> Known:
    if table.is_dates(name):
        return Known(name, "date")
    if (cells := table.converted(name)).dtype == pl.Float64:
        return Known(name, "number")
    if table.is_numeric(name) and role_of(name) not in KEY_ROLES:
        notes.append(Note("known", f'"{name}" is read as labels, since some of its cells are not numbers.', "--ignore"))
    counts = cells.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    return Known(name, "label", Keys.of(tidy_names(counts["label"].head(MAX_LABELS))))


def usable(log: Log, trusted: list[str], notes: list[Note]) -> tuple[Known, ...]:
    """The known columns, less those that say nothing and those that give the outcome away."""
    kept, idle = [], []
    for one in log.known:
        cells = log.legs[one.column]
        cells = cells if one.kind == "label" else cells.fill_nan(None)
        kinds = cells.n_unique()
        if one.name in trusted:
            kept.append(one)
        elif kinds < 2 or (one.kind == "label" and kinds > max(len(log) / 2, 20)):
            idle.append(one.name)
        elif reason := _gives_away(log, one, cells):
            notes.append(Note("leak", f'"{one.name}" gives the outcome away, and is left out: {reason}.', "--known"))
        else:
            kept.append(one)
    if idle:
        notes.append(
            Note("known", f"Left out, as nearly all alike or all different: {some(idle, most=20)}.", "--known")
        )
    if kept:
        text = f"Taken as known when a shipment is requested: {some((one.name for one in kept), most=40)}."
        notes.append(Note("known", text, "--ignore"))
    return tuple(kept)


def _gives_away(log: Log, known: Known, cells: pl.Series) -> str:
    waiting = log.under_way[log.owner] & np.isnan(log["minutes"])
    if 5 <= waiting.sum() <= len(waiting) - 5:
        state = cells.fill_null("") if known.kind == "label" else cells.is_null()
        apart = ~state.is_in(state.filter(waiting).unique().implode())
        if state.n_unique() <= 10 and apart.filter(~waiting).to_numpy().mean() > 0.98:
            return "it tells which shipments have arrived"
    if known.kind == "label":
        return ""
    values = log[known.column]
    if known.kind == "date":
        after = values + log.ready[log.owner] - log["arrived"]
        if _share(np.abs(after) < 1, after) > 0.8:
            return f"it equals the arrival on {_share(np.abs(after) < 1, after):.0%} of rows"
        if _share(after >= 0, after) > 0.97 and _follows(log, values, log["minutes"], 0.9):
            return "it comes after the arrival, and follows it"
    for outcome in (log["minutes"], log.actual[log.owner], log["travel"], log["stay"]):
        misses = [np.abs(values * unit - outcome) for unit in (1, HOUR, DAY)]
        same = max(_share(miss < 1e-3 * outcome, np.where(outcome > 0, miss, np.nan)) for miss in misses)
        if same > 0.8:
            return f"it equals the time taken on {same:.0%} of rows"
        if _follows(log, values, outcome, 0.99):
            return "it moves exactly as the time taken does"
    return ""


def _share(true: Any, known: Floats) -> float:
    return float(true.sum() / (known == known).sum()) if (known == known).sum() >= 10 else 0.0


def _follows(log: Log, values: Floats, outcome: Floats, bar: float) -> bool:
    """Whether they correlate within lanes, where a mere distance or plan would not."""
    rows = np.flatnonzero(np.isfinite(values + outcome))[-5000:]
    lane = log.lanes.gather(rows).rank("dense").to_numpy().astype(int)
    size = np.bincount(lane)[lane]
    first, second = (x - np.bincount(lane, x)[lane] / size for x in (values[rows], outcome[rows]))
    scale = np.sqrt((first @ first) * (second @ second))
    return bool((size > 1).sum() >= 20 and scale > 1e-6 and abs(first @ second) > bar * scale)
