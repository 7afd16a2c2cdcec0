"""A run is a numbered folder that appears whole and never changes. The highest one that stands is current."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand import storage
from forestock.demand.contract import Fitted
from forestock.demand.distribution import SCORES, SHARES, Forecast
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.messages import Note, Text
from forestock.messages.as_json import note_from_json
from forestock.options.parsing import parse_options
from forestock.options.workspace import Settings
from forestock.pipeline.forecasting import average_prices
from forestock.stored import folders, mapped
from forestock.tables.calendar import ONE_HOUR
from forestock.workspace import Workspace, log, order_book
from forestock.workspace.log import EVERY_PLAN, Conflict
from forestock.workspace.scopes import Index

KIND = folders.Kind("run", format=2, made_by="forestock run, once this folder is removed")
MODEL = "model"
ORDER_DEMAND = "order-demand"
EXACT = 2000  # up to this many series are summed from their own rows; more, in one pass over all


def stored_numbers(space: Workspace) -> list[int]:
    return sorted(int(path.parent.name) for path in space.runs.glob(f"*/{KIND.manifest}") if path.parent.name.isdigit())


def taken_back(space: Workspace) -> set[int]:
    return {number for (number,) in log.select(space, "SELECT run FROM runs_taken_back")}


def numbers(space: Workspace) -> list[int]:
    """Of the runs that stand."""
    return sorted(set(stored_numbers(space)) - taken_back(space))


def next_number(space: Workspace) -> int:
    """No number is given twice, even if its run was taken back and then removed."""
    return max([0, *stored_numbers(space), *taken_back(space)]) + 1


def take_back(space: Workspace, number: int, name: str) -> None:
    """The run before it becomes current. Orders that were approved in it stay, since a supplier may have them."""
    standing = numbers(space)
    with log.transaction(space, write=True) as db:
        is_taken_back = db.execute("SELECT 1 FROM runs_taken_back WHERE run = ?", (number,)).fetchone()
        if is_taken_back or standing[-1:] != [number]:
            cause = Text("Run {number} is not the current one.", number=number)
            raise Conflict(cause, Text("Nothing was changed. Reload the page."))
        event = log.record(db, name, "run taken back", EVERY_PLAN, subject=str(number))
        db.execute("INSERT INTO runs_taken_back VALUES (?, ?)", (number, event))
        order_book.undo_settling(db, number, name)


def folder_of(space: Workspace, number: int) -> Path:
    return space.runs / f"{number:04}"


def open_run(space: Workspace, number: int) -> Run:
    with folders.reading(KIND, folder := folder_of(space, number)) as fields:
        history, demand = mapped.read(folder / "history", Panel), mapped.read(folder / "demand", Forecast)
        return Run(folder, number, fields, history, demand, mapped.read(folder / "facts", dict[str, Any]))


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    number: int
    about: dict[str, Any]  # its manifest
    history: Panel  # as the model saw it
    demand: Forecast  # untouched by overrides
    facts: dict[str, Any]  # mostly arrays with a row for each series; facts.py and review.py say which

    @property
    def notes(self) -> list[Note]:
        return [note_from_json(note) for note in self.about["notes"]]

    @property
    def settings(self) -> Settings:
        return parse_options(self.about["settings"], Settings)

    @cached_property
    def order_demand(self) -> Forecast:
        """The forecast behind the orders. It is stored only if they need another horizon than the run shows."""
        path = self.folder / ORDER_DEMAND
        return mapped.read(path, Forecast) if path.with_suffix(".safetensors").exists() else self.demand

    @property
    def selling_prices(self) -> Floats | None:
        """For each series, over the horizon of the orders. Version 1 did not store them."""
        if "selling_prices" in self.facts:
            stored: Floats | None = self.facts["selling_prices"]
            return stored
        found = unit_prices(self.history)
        return average_prices(found[0]) if found else None

    @property
    def begins(self) -> np.datetime64:
        time: np.datetime64 = self.history.calendar.starts([self.history.length])[0]
        return time

    @property
    def first_day(self) -> date:
        day: date = self.begins.astype("M8[D]").item()
        return day

    @property
    def form_days(self) -> dict[str, date]:
        """For forms: the first day, the end of its week or period, the horizon's last day, and the furthest."""
        history = self.history
        stops = history.calendar.starts([history.length + history.grain.week, history.length + history.horizon])
        soon, last = (stops - ONE_HOUR).astype("M8[D]").tolist()
        return {"first": self.first_day, "soon": min(soon, last), "last": last, "far": last + timedelta(730)}

    @cached_property
    def index(self) -> Index:
        return Index(self.history)

    @property
    def has_model(self) -> bool:
        """A user's own model need not be one that can be saved."""
        return (self.folder / MODEL).exists()

    @cached_property
    def fitted(self) -> Fitted:
        return storage.load(self.folder / MODEL)[0]

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.folder / f"{name}.parquet", glob=False)

    def sum(self, matrix: Floats, members: Ints) -> Floats:
        """Over these series' rows, which hold no NaN."""
        if len(members) <= EXACT:
            return np.asarray(matrix[members].sum(0, dtype=float))
        weights = np.zeros(len(matrix), matrix.dtype)
        weights[members] = 1
        return np.asarray(weights @ matrix, float)

    @cached_property
    def _groups(self) -> Forecast:
        return mapped.read(self.folder / "groups", Forecast)

    def demand_of(self, members: Ints) -> Forecast:
        """One row, for the sum of these series."""
        if len(members) == 1:
            return self.demand.take(members)
        # The total, and each group of one column, was forecast as a series of its own.
        for name, start in self.about["groups"].items():
            code = int(self.index[name].codes[members[0]]) if name else 0
            if np.array_equal(members, self.index.members({name: self.index[name].labels[code]} if name else {})):
                return self._groups.take(np.array([start + code]))
        return self._approximate_sum(members)

    def _approximate_sum(self, members: Ints) -> Forecast:
        """A log-normal range, as wide as the members' own ranges and their correlation make it."""
        sample = members[:: math.ceil(len(members) / EXACT)]
        sampled = self.demand.take(sample)
        scale = len(members) / len(sample)
        deviation = sampled.deviation()
        if_independent = scale * (deviation**2).sum(0)
        if_in_step = (scale * deviation.sum(0)) ** 2
        variance = (1 - sampled.shared) * if_independent + sampled.shared * if_in_step
        mean = self.sum(self.demand.mean, members)
        log_deviation = np.sqrt(np.log1p(variance / np.maximum(mean, 1e-9) ** 2))
        grid = np.exp(log_deviation[:, None] * SCORES)
        grid *= (mean / (grid @ SHARES))[:, None]
        return Forecast(
            mean=mean[None],
            grid=grid[None],
            whole=np.array([sampled.whole.all()]),
            lasting=sampled.lasting.mean(keepdims=True),
            fading=sampled.fading.mean(keepdims=True),
            decay=sampled.decay,
            shared=sampled.shared,
        )


def current(space: Workspace) -> Run | None:
    return open_run(space, found[-1]) if (found := numbers(space)) else None
