"""What the pages look at, kept between requests: the current run, its overridden forecast, and its order lines.

Each is checked against the disk at every request, so a run by cron or a change by another server shows at once.
"""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import InputError
from forestock.workspace import NOTICE, Workspace, ordering, runs, tasks
from forestock.workspace.decisions import LINE, Decisions
from forestock.workspace.ordering import Orders
from forestock.workspace.overrides import Override, applied
from forestock.workspace.runs import Run
from forestock.workspace.tasks import TASKS


@dataclass
class Sheet:
    """One run as the planners have marked it up."""

    space: Workspace
    run: Run
    mean: Floats  # with the overrides
    overrides: list[Override] = field(default_factory=list)
    orders: Orders | None = None
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)  # the orders, with _series, _quantity and _state
    exceptions: pl.DataFrame = field(default_factory=pl.DataFrame)  # the most money first
    revision: int = -1
    seen: int = -1  # the last event that all this allows for
    _folder: Path | None = None
    _decided: pl.DataFrame = field(default_factory=LINE.to_frame)

    @property
    def stale(self) -> bool:
        """Whether the orders have yet to follow a decision."""
        return self.orders is not None and self.orders.revision < self.revision

    def refreshed(self) -> "Sheet":
        """A new sheet, so that a request that holds this one sees one state throughout."""
        decisions, run, new = Decisions(self.space), self.run, Sheet(**vars(self))
        new.seen, new._folder = decisions.latest(), ordering.latest(self.space, run)
        if (new.seen, new._folder) == (self.seen, self._folder):
            return self
        new.revision = decisions.revision(run.number)
        if new.revision != self.revision:
            new.overrides = decisions.overrides(run.first_day)
            done = len(self.overrides) * (
                [o.id for o in new.overrides[: len(self.overrides)]] == [o.id for o in self.overrides]
            )
            new.mean = applied(self.mean if done else run.demand.mean, new.overrides[done:], run.index)
        if self.seen < 0 or new._folder != self._folder:
            new.orders = ordering.read_orders(new._folder) if new._folder else None
            found = [run.table("exceptions"), *([new.orders.exceptions] if new.orders else [])]
            new.exceptions = pl.concat(found).filter(pl.col("money") > 0).sort("money", "series", descending=True)
        if new.orders:
            fresh = decisions.lines(run.number, after=self.seen)
            new._decided = pl.concat([self._decided, fresh]).unique("series", keep="last", maintain_order=True)
            lines = new.orders.table.with_columns(_series=np.asarray(new.orders.series))
            marks = new._decided.select(_series="series", _quantity="quantity", _state="state")
            new.lines = lines.join(marks, "_series", "left", maintain_order="left").with_columns(
                pl.col("_quantity").fill_null(pl.col("order")), pl.col("_state").fill_null("proposed")
            )
        return new


class Desk:
    def __init__(self, space: Workspace, max_upload: int) -> None:
        self.space, self.max_upload, self.decisions = space, max_upload, Decisions(space)
        self.synthetic, self.lock = (space.folder / NOTICE).exists(), RLock()
        self._sheet: Sheet | None = None
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._tried: dict[str, object] = {}

    def sheet(self) -> Sheet | None:
        with self.lock:
            if not (found := runs.numbers(self.space)):
                return None
            if self._sheet is None or self._sheet.run.number != found[-1]:
                run = runs.open_run(self.space, found[-1])
                self._sheet = Sheet(self.space, run, run.demand.mean)
            self._sheet = self._sheet.refreshed()
            if self._sheet.stale:
                self.start_once("orders", (found[-1], self._sheet.revision))
            return self._sheet

    def warm(self) -> None:
        """What the first page would otherwise wait for."""
        with suppress(InputError):  # the first page will tell
            if sheet := self.sheet():
                sheet.run.index.search("")

    def status(self, task: str) -> tasks.Status:
        starting = task in self._children and self._children[task].poll() is None
        found = tasks.status(self.space, TASKS.get(task, task))
        return tasks.Status("working") if starting and found.state != "working" else found

    def watch(self, task: str) -> Callable[[], tasks.Status]:
        """Call this before reading what the task makes, and the result afterwards, for the status to show.

        Work that ends in between still counts as working. Else the page would lack its result, and never load anew.
        """
        before = self.status(task)
        return lambda: before if before.state == "working" else self.status(task)

    def start(self, task: str) -> None:
        """In a process of its own, as cron would: pages stay quick, and its memory is given back."""
        with self.lock:
            if self.status(task).state != "working":
                only = [] if task == "run" else ["--only", task]
                command = [sys.executable, "-P", "-m", "forestock", "run", str(self.space.folder), *only]
                quiet = subprocess.DEVNULL
                self._children[task] = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def start_once(self, task: str, subject: object) -> None:
        """Work that fails is not tried again until its subject changes or someone asks."""
        with self.lock:
            if self._tried.get(task) != subject and self.status(task).state != "working":
                self._tried[task] = subject
                self.start(task)

    def close(self) -> None:
        for child in self._children.values():
            child.terminate()
            child.wait()
