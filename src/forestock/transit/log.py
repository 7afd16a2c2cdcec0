"""Shipments and their legs, checked and on one time axis.

A leg goes from one node to another, along a lane. A shipment's route is the lanes of its legs, in order.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.stored import stored_as
from forestock.transit.clock import Clock
from forestock.transit.keys import LINK, NO_KEYS, Keys

TIMES = ("ready", "departed", "arrived")
OUTCOMES = ("departed", "arrived", "stay", "travel", "minutes")
NEARLY_ALL = 0.98


@stored_as(name="name", kind="kind", labels="labels")
@dataclass(frozen=True)
class KnownColumn:
    """A column that is known when a shipment is requested. A date is held as the minutes after the request."""

    name: str  # the user's header
    kind: str  # number, date or label
    labels: Keys = NO_KEYS  # the commonest ones

    @property
    def column(self) -> str:
        """Its name among a log's legs, where it cannot clash with ours."""
        return f"known {self.name}"


@dataclass(frozen=True)
class Log:
    """`legs` has a row for each leg, in order, and NaN for what is not known. Its columns, which a model stores, are:

    - `shipment` (a number that the legs of one shipment share), `label` (the user's id), `origin` and `destination`;
    - the instants `ready`, `departed`, `arrived` and `checked` (when it was last seen under way);
    - the durations `stay`, `travel` and their sum `minutes`;
    - those of `known`.

    `log["ready"]` has a value for each leg, and `len(log)` counts shipments.
    """

    legs: pl.DataFrame
    known: tuple[KnownColumn, ...]
    clock: Clock
    now: float | None  # the latest time in it; None if it has only durations
    step: int  # times are whole multiples of this many minutes, or 0

    def __len__(self) -> int:
        return len(self.first_leg)

    def __getitem__(self, column: str) -> Floats:
        return self.legs[column].to_numpy()

    # For each shipment

    @cached_property
    def first_leg(self) -> Ints:
        return np.flatnonzero(np.diff(self["shipment"], prepend=-1))

    @cached_property
    def leg_counts(self) -> Ints:
        return np.diff(self.first_leg, append=len(self.legs))

    @cached_property
    def last_leg(self) -> Ints:
        return self.first_leg + self.leg_counts - 1

    @property
    def labels(self) -> pl.Series:
        return self.legs["label"].gather(self.first_leg)

    @cached_property
    def routes(self) -> pl.Series:
        if len(self) == len(self.legs):
            return self.lanes
        lanes = pl.DataFrame({"shipment": pl.Series(self.shipment_of).set_sorted(), "lane": self.lanes})
        return lanes.group_by("shipment", maintain_order=True).agg(pl.col("lane").str.join(LINK))["lane"]

    @cached_property
    def origins(self) -> pl.Series:
        return self.legs["origin"].gather(self.first_leg)

    @cached_property
    def destinations(self) -> pl.Series:
        return self.legs["destination"].gather(self.last_leg)

    @cached_property
    def requested(self) -> Floats:
        """When its first leg was ready."""
        return self["ready"][self.first_leg]

    @cached_property
    def actual(self) -> Floats:
        """The minutes from request to arrival, or NaN while it is under way."""
        if self.now is None:
            return self.sum_legs(self["minutes"])
        return self["arrived"][self.last_leg] - self.requested

    @cached_property
    def under_way(self) -> Bools:
        return np.isnan(self.actual)

    @cached_property
    def minutes_so_far(self) -> Floats:
        """The actual minutes, or for a shipment under way those that it is known to exceed."""
        waited = np.maximum(self["checked"][self.last_leg] - self.requested, 0)
        return np.where(self.under_way, waited, self.actual)

    def sum_legs(self, values: Floats) -> Floats:
        """From a row for each leg to a row for each shipment."""
        return np.add.reduceat(values, self.first_leg) if len(self) else values

    # For each leg

    @cached_property
    def shipment_of(self) -> Ints:
        """Its shipment, counted from 0."""
        return np.repeat(np.arange(len(self)), self.leg_counts)

    @cached_property
    def position(self) -> Ints:
        """Its place in its shipment, counted from 0."""
        return np.asarray(np.arange(len(self.legs)) - self.first_leg[self.shipment_of])

    @cached_property
    def lanes(self) -> pl.Series:
        return self.legs["origin"] + LINK + self.legs["destination"]

    # For the whole log

    @cached_property
    def nodes(self) -> Keys:
        return Keys.of(pl.concat([self.legs["origin"], self.legs["destination"]]))

    @cached_property
    def settled_until(self) -> float:
        """Of shipments requested by this time, nearly all have had time to arrive."""
        if self.now is None or not self.under_way.any():
            return np.inf
        return self.now - float(np.quantile(self.minutes_so_far, NEARLY_ALL))

    # Other logs made from it

    def keep(self, shipments: Bools) -> Log:
        if shipments.all():
            return self
        return replace(self, legs=self.legs.filter(shipments[self.shipment_of]))

    def take(self, shipments: slice) -> Log:
        return self.stretches(self.first_leg[shipments], self.last_leg[shipments])

    def stretches(self, first: Ints, last: Ints) -> Log:
        """Runs of legs, from row `first` to row `last`, each as a shipment of its own."""
        lengths = last - first + 1
        shipment = np.repeat(np.arange(len(first)), lengths)
        new_first = lengths.cumsum() - lengths
        rows = np.arange(len(shipment)) + (first - new_first)[shipment]
        return replace(self, legs=self.legs[rows].with_columns(shipment=shipment))

    def with_partial_routes(self) -> Log:
        """With a stretch of some routes as well, so that a model learns the time to a hub and the time left from it."""
        chosen = np.flatnonzero(self.leg_counts > 1)[::2]
        if self.now is None or not len(chosen):
            return self
        random = np.random.default_rng(0)
        whole_lengths = self.leg_counts[chosen]
        lengths = random.integers(1, whole_lengths)
        first = self.first_leg[chosen] + random.integers(0, whole_lengths - lengths + 1)
        parts = self.stretches(first, first + lengths - 1)
        begun = parts.keep(np.isfinite(parts.requested))
        return replace(self, legs=pl.concat([self.legs, begun.legs_numbered_after(self)]))

    def legs_numbered_after(self, other: Log) -> pl.DataFrame:
        """The legs, with shipments' numbers that can follow those of another log."""
        return self.legs.with_columns(pl.col("shipment") + int(other["shipment"].max()) + 1)

    def as_single_legs(self) -> Log:
        """Each shipment as one leg from end to end, without the columns that are known beside it."""
        legs = self.legs[self.last_leg].with_columns(origin=self.origins, ready=self.requested, minutes=self.actual)
        legs = legs.with_columns(departed="ready", stay=pl.col("minutes") * 0, travel="minutes")
        return replace(self, legs=legs.drop(known.column for known in self.known), known=())

    def known_before(self, cutoff: float) -> Log:
        """The log as it stood just before the cutoff: later requests are absent, and later arrivals under way."""
        if self.now is None:
            return self
        return self.keep(self.requested < cutoff).hide_from(cutoff)

    def hide_from(self, cutoff: float) -> Log:
        """Every shipment and its request, without what happened from the cutoff on."""
        departs_later = self["departed"] >= cutoff
        arrives_later = self["arrived"] >= cutoff
        hidden = {
            "ready": (self["ready"] >= cutoff) & (self.position > 0),
            "departed": departs_later,
            "stay": departs_later,
            "arrived": arrives_later,
            "travel": arrives_later,
            "minutes": arrives_later,
        }
        columns = {name: np.where(mask, np.nan, self[name]) for name, mask in hidden.items()}
        last_seen = cutoff - self.step  # a date says nothing of the hour, so the cutoff's own day is not known yet
        checked = np.where(self.under_way[self.shipment_of], np.minimum(self["checked"], last_seen), last_seen)
        now = cutoff if self.now is None else min(self.now, cutoff)
        return replace(self, legs=self.legs.with_columns(**columns, checked=checked), now=now)
