"""One run as the planners have marked it up: its forecast with their overrides, and its orders with their decisions."""

from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import InputError, Text
from forestock.workspace import Workspace, ordering
from forestock.workspace.decisions import LINE, Decisions
from forestock.workspace.ordering import Orders
from forestock.workspace.overrides import Override, apply_overrides
from forestock.workspace.runs import Run

NEVER = -1  # stands for an event in a view that has yet to read the decisions


@dataclass
class RunView:
    """`lines` is the table of the orders with three more columns, whose underscores set them apart from any key.

    `_series` is -1 for a stock row without sales. `_quantity` is the planner's, or else the proposed one. `_state` is
    proposed, edited, approved or received.
    """

    space: Workspace
    run: Run
    mean: Floats  # series by horizon, with the overrides
    overrides: list[Override] = field(default_factory=list)  # in force, oldest first
    orders: Orders | None = None
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)
    exceptions: pl.DataFrame = field(default_factory=pl.DataFrame)  # the most money first
    revision: int = NEVER  # the last event that bears on what should be ordered
    seen: int = NEVER  # the last event of any kind that all this allows for
    _orders_folder: Path | None = None
    _decided: pl.DataFrame = field(default_factory=LINE.to_frame)

    @property
    def stale(self) -> bool:
        """Whether the orders have yet to follow a decision."""
        return self.orders is not None and self.orders.revision < self.revision

    def require_orders(self) -> Orders:
        if self.orders is None:
            remedy = Text("Add a stock file on the Start page, and run again.")
            raise InputError(Text("An order depends on the stock."), remedy)
        return self.orders

    def refreshed(self) -> RunView:
        """Up to date with the disk. Any change makes a new view, so that a request sees one state throughout."""
        decisions = Decisions(self.space)
        seen = decisions.latest()
        orders_folder = ordering.latest(self.space, self.run)
        if seen == self.seen and orders_folder == self._orders_folder:
            return self

        new = copy(self)
        new.seen = seen
        new.revision = decisions.revision(self.run.number)
        if new.revision != self.revision:
            new._apply_overrides(decisions.overrides(self.run.first_day))
        if self.seen == NEVER or orders_folder != self._orders_folder:
            new._load_orders(orders_folder)
        if new.orders:
            new._mark_lines(new.orders, decisions.lines(self.run.number, after=self.seen))
        return new

    def _apply_overrides(self, in_force: list[Override]) -> None:
        """If none was undone, only the new ones are applied, to the mean as it stands."""
        applied_ids = [override.id for override in self.overrides]
        only_added = [override.id for override in in_force[: len(applied_ids)]] == applied_ids
        if only_added:
            self.mean = apply_overrides(self.mean, in_force[len(applied_ids) :], self.run.index)
        else:
            self.mean = apply_overrides(self.run.demand.mean, in_force, self.run.index)
        self.overrides = in_force

    def _load_orders(self, folder: Path | None) -> None:
        self._orders_folder = folder
        self.orders = ordering.read_orders(folder) if folder else None
        exceptions = self.run.table("exceptions")
        if self.orders:
            exceptions = pl.concat([exceptions, self.orders.exceptions])
        self.exceptions = exceptions.filter(pl.col("money") > 0).sort("money", "series", descending=True)

    def _mark_lines(self, orders: Orders, newly_decided: pl.DataFrame) -> None:
        self._decided = pl.concat([self._decided, newly_decided]).unique("series", keep="last", maintain_order=True)
        marks = self._decided.select(_series="series", _quantity="quantity", _state="state")
        proposed = orders.table.with_columns(_series=np.asarray(orders.series))
        self.lines = proposed.join(marks, "_series", "left", maintain_order="left").with_columns(
            pl.col("_quantity").fill_null(pl.col("order")), pl.col("_state").fill_null("proposed")
        )
