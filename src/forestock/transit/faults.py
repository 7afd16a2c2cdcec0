"""Shipments that cannot be right. Each kind is counted and named."""

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.messages import Note, count, some
from forestock.tables import Table
from forestock.transit.clock import DAY
from forestock.transit.log import Log

MAX_MINUTES = 20 * 365 * DAY
BROKEN = "a broken route, where a leg starts elsewhere than the last ended"


def _any(log: Log, legs: Bools) -> Bools:
    return np.logical_or.reduceat(legs, log.first)


def goes_backwards(log: Log) -> Bools:
    return _any(log, (log["stay"] < 0) | (log["travel"] < 0) | (log["minutes"] < 0)) | (log.actual < 0)


def is_broken(log: Log) -> Bools:
    apart = (log.legs["origin"] != log.legs["destination"].shift()).fill_null(False).to_numpy()
    return _any(log, apart & (log.position > 0))


def name_faults(log: Log, table: Table, shipments: Bools, fault: str, notes: list[Note], fate: str = "Kept") -> None:
    if number := int(shipments.sum()):
        labels = some(log.legs["label"].gather(log.first[shipments]), number)
        rows = np.isin(np.arange(len(table)), log["row"][shipments[log.owner]])
        text = f"{count(number, 'shipment')} with {fault}: {labels}. {fate}."
        notes.append(Note("faults", text, "--changes", lambda: table.places(rows)))


def without_faults(log: Log, table: Table, notes: list[Note], to_learn: bool) -> Log:
    if (stray := _stray(log)) is not None:
        cause = f'Shipment "{log.legs["label"][stray]}" has a time that lies years from all the others.'
        raise table.error(cause, "Correct it, or empty the cell if it stands for no date.", log["row"][stray])
    line = pl.struct("label", "origin", "destination", "ready", "minutes").is_first_distinct()
    longest = np.nanmax(log.actual, initial=0)
    faults = {
        "an arrival before its departure, or a departure before it was ready": goes_backwards(log),
        "no time to count from": np.isnan(log.minutes),
        "no arrival after three times the longest time taken, so probably lost": log.under_way
        & (log.minutes > 3 * longest + DAY)
        & (to_learn and (~log.under_way).sum() >= 20),
        "the id, lane and times of an earlier line": ~log.legs.select(line).to_series().to_numpy()[log.first],
    }
    wrong = np.zeros(len(log), bool)
    for fault, found in faults.items():
        name_faults(log, table, found & ~wrong, fault, notes, "Left out")
        wrong |= found
    name_faults(log, table, is_broken(log) & ~wrong, BROKEN, notes)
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
