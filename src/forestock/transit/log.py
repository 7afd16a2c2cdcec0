"""Shipments and their legs, checked and on one time axis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.transit.clock import Clock
from forestock.transit.keys import LINK, NONE, Keys

TIMES = ("ready", "departed", "arrived")
OUTCOMES = ("departed", "arrived", "stay", "travel", "minutes")


@dataclass(frozen=True)
class Known:
    """A column that is known when a shipment is requested. A date is held as the minutes after the request."""

    name: str
    kind: str  # number, date or label
    labels: Keys = NONE  # the commonest ones

    @property
    def column(self) -> str:
        return f"known {self.name}"


@dataclass(frozen=True)
class Log:
    """`legs` has a row for each leg, in order, and NaN for what is not known.

    Its columns: `shipment` (a number that the legs of one shipment share), `label`, `origin`, `destination`;
    the instants `ready`, `departed`, `arrived` and `checked` (when it was last seen under way);
    the durations `stay`, `travel` and their sum `minutes`; and those of `known`.
    """

    legs: pl.DataFrame
    known: tuple[Known, ...]
    clock: Clock
    now: float | None  # the latest time in it; None if it has only durations
    step: int  # times are whole multiples of this many minutes, or 0

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, column: str) -> Floats:
        return self.legs[column].to_numpy()

    @cached_property
    def first(self) -> Ints:
        """The row of each shipment's first leg."""
        return np.flatnonzero(np.diff(self["shipment"], prepend=-1))

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.first, append=len(self.legs))

    @cached_property
    def last(self) -> Ints:
        return self.first + self.lengths - 1

    @cached_property
    def owner(self) -> Ints:
        """The shipment of each leg, counted from 0."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def position(self) -> Ints:
        return np.arange(len(self.legs)) - self.first[self.owner]

    @cached_property
    def nodes(self) -> Keys:
        return Keys.of(pl.concat([self.legs["origin"], self.legs["destination"]]))

    @cached_property
    def lanes(self) -> pl.Series:
        return self.legs["origin"] + LINK + self.legs["destination"]

    @cached_property
    def routes(self) -> pl.Series:
        if len(self) == len(self.legs):
            return self.lanes
        lanes = pl.DataFrame({"owner": pl.Series(self.owner).set_sorted(), "lane": self.lanes})
        return lanes.group_by("owner", maintain_order=True).agg(pl.col("lane").str.join(LINK))["lane"]

    @cached_property
    def origins(self) -> pl.Series:
        return self.legs["origin"].gather(self.first)

    @cached_property
    def destinations(self) -> pl.Series:
        return self.legs["destination"].gather(self.last)

    @cached_property
    def ready(self) -> Floats:
        return self["ready"][self.first]

    @cached_property
    def actual(self) -> Floats:
        """Each shipment's minutes from request to arrival, or NaN while it is under way."""
        return self.sums(self["minutes"]) if self.now is None else self["arrived"][self.last] - self.ready

    @cached_property
    def under_way(self) -> Bools:
        return np.isnan(self.actual)

    @cached_property
    def minutes(self) -> Floats:
        """The actual minutes, or for a shipment under way those that it is known to exceed."""
        return np.where(self.under_way, np.maximum(self["checked"][self.last] - self.ready, 0), self.actual)

    @cached_property
    def settled(self) -> float:
        """Of shipments requested by this time, nearly all have had time to arrive."""
        if self.now is None or not self.under_way.any():
            return np.inf
        return self.now - float(np.quantile(self.minutes, 0.98))

    def sums(self, values: Floats) -> Floats:
        """From legs to shipments."""
        return np.add.reduceat(values, self.first) if len(self) else values

    def keep(self, shipments: Bools) -> "Log":
        return self if shipments.all() else replace(self, legs=self.legs.filter(shipments[self.owner]))

    def stretches(self, first: Ints, last: Ints) -> "Log":
        """Runs of legs, from row `first` to row `last`, each as a shipment of its own."""
        lengths = last - first + 1
        owner = np.repeat(np.arange(len(first)), lengths)
        rows = np.arange(len(owner)) + (first - lengths.cumsum() + lengths)[owner]
        return replace(self, legs=self.legs[rows].with_columns(shipment=owner))

    def with_stretches(self) -> "Log":
        """With a part of some routes as well, so that a model learns the time to a hub and the time left from it."""
        whole = np.flatnonzero(self.lengths > 1)[::2]
        if self.now is None or not len(whole):
            return self
        random, lengths = np.random.default_rng(0), self.lengths[whole]
        size = random.integers(1, lengths)
        first = self.first[whole] + random.integers(0, lengths - size + 1)
        parts = self.stretches(first, first + size - 1)
        more = parts.keep(np.isfinite(parts.ready)).legs.with_columns(pl.col("shipment") + self["shipment"].max() + 1)
        return replace(self, legs=pl.concat([self.legs, more]))

    def direct(self) -> "Log":
        """Each shipment as one leg from end to end, without the columns that are known beside it."""
        legs = self.legs[self.last].with_columns(origin=self.origins, ready=self.ready, minutes=self.actual)
        legs = legs.with_columns(departed="ready", stay=pl.col("minutes") * 0, travel="minutes")
        return replace(self, legs=legs.drop(one.column for one in self.known), known=())

    def until(self, cutoff: float) -> "Log":
        """What was known just before the cutoff: later arrivals are still under way."""
        return self if self.now is None else self.keep(self.ready < cutoff).hiding(cutoff)

    def hiding(self, cutoff: float) -> "Log":
        """Every shipment and its request, without what happened from the cutoff on."""
        seen = cutoff - self.step  # a date says nothing of the hour, so the cutoff's own day is not known yet
        hidden = {name: self[name] >= cutoff for name in TIMES}
        hidden["ready"] &= self.position > 0
        hidden |= {"stay": hidden["departed"], "travel": hidden["arrived"], "minutes": hidden["arrived"]}
        columns = {name: np.where(mask, np.nan, self[name]) for name, mask in hidden.items()}
        checked = np.where(self.under_way[self.owner], np.minimum(self["checked"], seen), seen)
        now = min(cutoff if self.now is None else self.now, cutoff)
        return replace(self, legs=self.legs.with_columns(**columns, checked=checked), now=now)
