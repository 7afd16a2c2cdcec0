"""One run as the planners have marked it up: its forecast with their overrides, and its orders with their decisions."""

from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from forestock.arrays import Floats
from forestock.messages import InputError, Text
from forestock.workspace import Workspace, log, ordering, override_book, proposals
from forestock.workspace.ordering import Orders, Simulator
from forestock.workspace.overrides import Override, apply_overrides
from forestock.workspace.proposals import TodaysLines
from forestock.workspace.runs import Run

NEVER = -1  # stands for an event in a view that has yet to read the log


@dataclass
class RunView:
    space: Workspace
    run: Run
    mean: Floats  # series by horizon, with the overrides
    overrides: list[Override] = field(default_factory=list)  # in force, in the order in which they apply
    orders: Orders | None = None
    todays: TodaysLines = field(default_factory=TodaysLines)
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)  # as `proposals.mark` gives them
    exceptions: pl.DataFrame = field(default_factory=pl.DataFrame)  # the most money first
    revision: int = NEVER  # the last event that bears on what should be ordered
    seen: int = NEVER  # the last event of any kind that all this allows for
    _orders_folder: Path | None = None
    _simulator: Simulator | None = None

    @property
    def stale(self) -> bool:
        """Whether the orders have yet to follow a decision."""
        return self.orders is not None and self.orders.revision < self.revision

    def require_orders(self) -> Orders:
        if self.orders is None:
            remedy = Text("Add a stock file on the Start page, and run again.")
            raise InputError(Text("An order depends on the stock."), remedy)
        return self.orders

    @property
    def simulator(self) -> Simulator:
        if self._simulator is None:
            self._simulator = Simulator(self.run, self.require_orders(), self.mean)
        return self._simulator

    def refreshed(self) -> RunView:
        """Up to date with the disk. Any change makes a new view, so that a request sees one state throughout."""
        orders_folder = ordering.latest(self.space, self.run)
        new = copy(self)
        with log.transaction(self.space) as db:
            new.seen = log.last_event(db)
            if new.seen == self.seen and orders_folder == self._orders_folder:
                return self
            new.revision = log.read_revision(db, self.run.number)
            if new.revision != self.revision:
                new.overrides = override_book.read_in_force(db, self.run.first_day)
            new.todays = self.todays.refreshed(db, self.run, after=self.seen)
        if new.overrides != self.overrides:
            new.mean = apply_overrides(self.run.demand.mean, new.overrides, self.run.index)
        if self.seen == NEVER or orders_folder != self._orders_folder:
            new._load_orders(orders_folder)
        if new.orders and (new.orders is not self.orders or new.todays is not self.todays):
            new.lines = proposals.mark(new.orders, new.todays)
        return new

    def _load_orders(self, folder: Path | None) -> None:
        self._orders_folder = folder
        self._simulator = None
        self.orders = ordering.read_orders(folder) if folder else None
        exceptions = self.run.table("exceptions")
        if self.orders:
            exceptions = pl.concat([exceptions, self.orders.exceptions])
        self.exceptions = exceptions.filter(pl.col("money") > 0).sort("money", "series", descending=True)
