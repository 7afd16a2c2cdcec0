"""Shipments that cannot be right. Each kind is counted and named."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.messages import Note, Text, count, some
from forestock.tables import Table
from forestock.transit.clock import DAY, YEAR
from forestock.transit.log import OUTCOMES, Log

MAX_MINUTES = 20 * YEAR
FEWEST_TO_CALL_LOST = 20  # shipments must have arrived, for the longest time taken to mean anything
LONGEST_STALL = YEAR / 2  # for which an origin may deliver nothing, and its orders still count

LEFT_OUT = Text("Left out.")


@dataclass(frozen=True)
class Fault:
    what: Text  # completes "3 shipments with ..."
    shipments: Bools
    treatment: Text

    def describe(self, log: Log) -> Text:
        number = int(self.shipments.sum())
        return Text(
            "{shipments} with {fault}: {names}. {treatment}",
            shipments=count(number, "shipment"),
            fault=self.what,
            names=some(log.legs["label"].gather(log.first_leg[self.shipments]), number),
            treatment=self.treatment,
        )


def drop_faulty(log: Log, table: Table, notes: list[Note], may_be_lost: bool) -> Log:
    """Past shipments, less those that cannot be right. If `may_be_lost`, also less those that are long overdue."""
    _refuse_stray_time(log, table)
    faults = []
    unusable = np.zeros(len(log), bool)
    for what, shipments in _find_unusable(log, may_be_lost).items():
        newly_found = shipments & ~unusable  # a shipment is named once, for its first fault
        if newly_found.any():
            faults.append(Fault(what, newly_found, LEFT_OUT))
        unusable |= shipments
    if unusable.all():
        described = reduce(_join_sentences, (fault.describe(log) for fault in faults))
        cause = Text("No shipment can be used. {faults}", faults=described)
        raise table.error(cause, Text("Check the columns of times, or name them with --ready and --arrived."))
    faults.append(_broken_route(_has_gap(log) & ~unusable))
    notes += _notes_on(faults, log, table)
    return log.keep(~unusable)


def mend_requests(log: Log, table: Table, notes: list[Note]) -> Log:
    """Every request gets an answer, so none is left out. One whose times go backwards loses those times."""
    backwards = _goes_backwards(log)
    faults = [
        _broken_route(_has_gap(log)),
        Fault(Text("an arrival before its departure"), backwards, Text("Those times are not used.")),
    ]
    notes += _notes_on(faults, log, table)
    if not backwards.any():
        return log
    outcomes = {name: np.where(backwards[log.shipment_of], np.nan, log[name]) for name in OUTCOMES}
    return replace(log, legs=log.legs.with_columns(**outcomes))


def _find_unusable(log: Log, may_be_lost: bool) -> dict[Text, Bools]:
    """Each fault for which a shipment is left out, and the shipments that have it."""
    lost = _find_lost(log) if may_be_lost else np.zeros(len(log), bool)
    line = pl.struct("label", "origin", "destination", "ready", "minutes")
    is_first_of_its_kind = log.legs.select(line.is_first_distinct()).to_series().to_numpy()
    return {
        Text("an arrival before its departure, or a departure before it was ready"): _goes_backwards(log),
        Text("no time to count from"): np.isnan(log.minutes_so_far),
        Text("no arrival after three times the longest time taken, so probably lost"): lost,
        Text("the id, lane and times of an earlier line"): ~is_first_of_its_kind[log.first_leg],
    }


def _find_lost(log: Log) -> Bools:
    """Those long overdue that a later shipment has overtaken. While none has, their origin may just be very slow."""
    if (~log.under_way).sum() < FEWEST_TO_CALL_LOST:
        return np.zeros(len(log), bool)
    longest = np.nanmax(log.actual, initial=0)
    shipments = pl.DataFrame({"origin": log.origins, "requested": log.requested, "arrived": ~log.under_way})
    latest_arrived = pl.col("requested").filter("arrived").max().over("origin")
    is_overtaken = shipments.select((pl.col("requested") < latest_arrived).fill_null(False)).to_series().to_numpy()
    is_given_up = is_overtaken | (log.minutes_so_far > LONGEST_STALL)
    return np.asarray(log.under_way & (log.minutes_so_far > 3 * longest + DAY) & is_given_up)


def _broken_route(shipments: Bools) -> Fault:
    return Fault(Text("a broken route, where a leg starts elsewhere than the last ended"), shipments, Text("Kept."))


def _notes_on(faults: list[Fault], log: Log, table: Table) -> list[Note]:
    def note_on(fault: Fault) -> Note:
        rows = np.isin(np.arange(len(table)), log["row"][fault.shipments[log.shipment_of]])
        return Note("faults", fault.describe(log), "--changes", lambda: table.places(rows))

    return [note_on(fault) for fault in faults if fault.shipments.any()]


def _join_sentences(first: Text, second: Text) -> Text:
    return Text("{first} {second}", first=first, second=second)


def _in_any_leg(log: Log, legs: Bools) -> Bools:
    return np.logical_or.reduceat(legs, log.first_leg)


def _goes_backwards(log: Log) -> Bools:
    negative = (log["stay"] < 0) | (log["travel"] < 0) | (log["minutes"] < 0)
    return _in_any_leg(log, negative) | (log.actual < 0)


def _has_gap(log: Log) -> Bools:
    starts_elsewhere = (log.legs["origin"] != log.legs["destination"].shift()).fill_null(False).to_numpy()
    return _in_any_leg(log, starts_elsewhere & (log.position > 0))


def _refuse_stray_time(log: Log, table: Table) -> None:
    """A placeholder such as 9999-12-31 would make all that is under way look ancient."""
    stray = np.abs(log["minutes"]) > MAX_MINUTES
    if log.now is not None:
        times = np.concatenate([log["ready"], log["arrived"]])
        times = np.sort(times[~np.isnan(times)])
        early = times[len(times) // 100]
        late = times[int(0.99 * (len(times) - 1))]
        stray |= np.fmax(log["ready"], log["arrived"]) > late + max(3 * YEAR, late - early)
    if stray.any():
        leg = int(stray.argmax())
        cause = Text('Shipment "{name}" has a time that lies years from all the others.', name=log.legs["label"][leg])
        raise table.error(cause, Text("Correct it, or empty the cell if it stands for no date."), log["row"][leg])
