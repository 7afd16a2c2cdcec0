"""A log's other columns: what each holds, and whether a model may use it or it gives the outcome away."""

from collections.abc import Collection

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats
from forestock.messages import Note, Text, some
from forestock.tables import Table
from forestock.tables.roles import KEY_ROLES, role_of
from forestock.transit.clock import DAY, HOUR
from forestock.transit.keys import Keys, tidy_names
from forestock.transit.log import KnownColumn, Log

MAX_LABELS = 200
LEAK_SHARE = 0.8  # of rows on which a column equals the outcome
_FEWEST_ROWS = 10  # to take a share of
_MOST_CORRELATED_ROWS = 5000


def classify_column(table: Table, name: str, notes: list[Note]) -> KnownColumn:
    """As dates, numbers or labels."""
    if table.is_dates(name):
        return KnownColumn(name, "date")
    cells = table.converted(name)
    if cells.dtype == pl.Float64:
        return KnownColumn(name, "number")
    if table.is_numeric(name) and role_of(name) not in KEY_ROLES:
        message = Text('"{name}" is read as labels, since some of its cells are not numbers.', name=name)
        notes.append(Note("known", message, "--ignore"))
    counts = cells.drop_nulls().alias("label").value_counts()
    commonest = counts.sort("count", "label", descending=[True, False])["label"].head(MAX_LABELS)
    return KnownColumn(name, "label", Keys.of(tidy_names(commonest)))


def choose_usable(log: Log, trusted: Collection[str], notes: list[Note]) -> tuple[KnownColumn, ...]:
    """The log's known columns, less those that say nothing or give the outcome away. The `trusted` always stay."""
    usable = []
    uninformative = []
    for known in log.known:
        cells = log.legs[known.column]
        if known.kind != "label":
            cells = cells.fill_nan(None)
        distinct = cells.n_unique()
        is_an_id = known.kind == "label" and distinct > max(len(log) / 2, 20)
        if known.name in trusted:
            usable.append(known)
        elif distinct < 2 or is_an_id:
            uninformative.append(known.name)
        elif leak := _find_leak(log, known, cells):
            message = Text('"{name}" gives the outcome away, and is left out: {reason}.', name=known.name, reason=leak)
            notes.append(Note("leak", message, "--known"))
        else:
            usable.append(known)
    if uninformative:
        message = Text("Left out, as nearly all alike or all different: {names}.", names=some(uninformative, most=20))
        notes.append(Note("known", message, "--known"))
    if usable:
        names = some((known.name for known in usable), most=40)
        message = Text("Taken as known when a shipment is requested: {names}.", names=names)
        notes.append(Note("known", message, "--ignore"))
    return tuple(usable)


def _find_leak(log: Log, known: KnownColumn, cells: pl.Series) -> Text | None:
    """How the column gives the outcome away, if it does."""
    if _tells_arrival(log, known, cells):
        return Text("it tells which shipments have arrived")
    if known.kind == "label":
        return None
    values = log[known.column]
    if known.kind == "date":
        after_arrival = values + log.requested[log.shipment_of] - log["arrived"]
        equal_share = _share(np.abs(after_arrival) < 1, after_arrival)
        if equal_share > LEAK_SHARE:
            return Text("it equals the arrival on {share:.0%} of rows", share=equal_share)
        comes_after = _share(after_arrival >= 0, after_arrival) > 0.97
        if comes_after and _correlates_within_lanes(log, values, log["minutes"], 0.9):
            return Text("it comes after the arrival, and follows it")
    for outcome in (log["minutes"], log.actual[log.shipment_of], log["travel"], log["stay"]):
        equal_share = max(_share_equal(values * unit, outcome) for unit in (1, HOUR, DAY))
        if equal_share > LEAK_SHARE:
            return Text("it equals the time taken on {share:.0%} of rows", share=equal_share)
        if _correlates_within_lanes(log, values, outcome, 0.99):
            return Text("it moves exactly as the time taken does")
    return None


def _tells_arrival(log: Log, known: KnownColumn, cells: pl.Series) -> bool:
    """Whether finished legs have other labels than open ones, or a filled cell where those have an empty one."""
    is_open = log.under_way[log.shipment_of] & np.isnan(log["minutes"])
    if not 5 <= is_open.sum() <= len(is_open) - 5:
        return False
    status = cells.fill_null("") if known.kind == "label" else cells.is_null()
    unlike_open = ~status.is_in(status.filter(is_open).unique().implode())
    return bool(status.n_unique() <= 10 and unlike_open.filter(~is_open).to_numpy().mean() > 0.98)


def _share_equal(minutes: Floats, outcome: Floats) -> float:
    miss = np.abs(minutes - outcome)
    return _share(miss < 1e-3 * outcome, np.where(outcome > 0, miss, np.nan))


def _share(holds: Bools, among: Floats) -> float:
    """Of the rows where `among` is not NaN. It is 0 if they are too few to tell."""
    rows = (~np.isnan(among)).sum()
    return float(holds.sum() / rows) if rows >= _FEWEST_ROWS else 0.0


def _correlates_within_lanes(log: Log, values: Floats, outcome: Floats, least: float) -> bool:
    """Whether the correlation is above `least`. That of a mere distance or plan is high only across lanes."""
    rows = np.flatnonzero(np.isfinite(values + outcome))[-_MOST_CORRELATED_ROWS:]
    lane = log.lanes.gather(rows).rank("dense").to_numpy().astype(int)
    lane_size = np.bincount(lane)[lane]

    def less_lane_mean(column: Floats) -> Floats:
        return np.asarray(column[rows] - np.bincount(lane, column[rows])[lane] / lane_size)

    x = less_lane_mean(values)
    y = less_lane_mean(outcome)
    scale = np.sqrt((x @ x) * (y @ y))
    return bool((lane_size > 1).sum() >= 20 and scale > 1e-6 and abs(x @ y) > least * scale)
