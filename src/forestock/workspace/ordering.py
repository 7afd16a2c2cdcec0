"""A run's orders. When an override or an earlier order changes, they are planned again beside the run, not in it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock import resources
from forestock.arrays import Floats, Ints
from forestock.messages import Note
from forestock.orders.items import Position
from forestock.orders.plan import project_stock
from forestock.orders.reading import OrderInputs
from forestock.pipeline.choosing import shelves_of
from forestock.pipeline.planning import Goods, plan_orders, today_of
from forestock.pipeline.split import SplitForecast
from forestock.scale.workers import Workers
from forestock.stored import folders, mapped, stored_as
from forestock.workspace import Workspace
from forestock.workspace.approvals import settle_approved, with_approved
from forestock.workspace.decisions import Decisions
from forestock.workspace.order_exceptions import find_exceptions
from forestock.workspace.overrides import apply_overrides
from forestock.workspace.runs import Run
from forestock.workspace.scopes import Index

KIND = folders.Kind("set of orders", format=2, made_by="forestock run")
INPUTS = "book"  # the stored names of the two records
ORDERS = "orders"


def _without_mean(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 planned from the run's own forecast, and did not store it again."""
    return {"mean": None} | stored


@stored_as(
    _without_mean,
    revision="revision",
    table="table",
    series="series",
    position="position",
    approved="approved",
    exceptions="exceptions",
    notes="notes",
    mean="mean",
)
@dataclass(frozen=True)
class Orders:
    revision: int  # the last decision that they allow for
    table: pl.DataFrame  # as `forestock plan` gives it
    series: Ints  # of each line, or -1 for a stock row without sales
    position: Position
    approved: pl.DataFrame  # in earlier runs, and what became of each
    exceptions: pl.DataFrame
    notes: tuple[Note, ...]
    mean: Floats | None  # of the forecast behind them, with the overrides

    def projection(self, run: Run, mean: Floats, series: int, order: float) -> pl.DataFrame:
        """`mean` is the run's with the overrides, for orders that have none of their own."""
        forecast = SplitForecast.of(run.order_demand).with_mean(mean if self.mean is None else self.mean)
        return project_stock(
            *shelves_of(self.position, forecast, np.array([series])).open(), today_of(run.history), order
        )


def write_first_orders(space: Workspace, run: Run, inputs: OrderInputs, last: Run | None) -> None:
    """Into the folder of a run that is being made. `last` is the run before it."""
    folder = latest(space, last) if last else None
    approved_before = read_orders(folder).approved if folder else None
    mapped.write(run.folder / INPUTS, inputs)
    mapped.write(run.folder / ORDERS, _plan(space, run, inputs, approved_before))


def _plan(space: Workspace, run: Run, inputs: OrderInputs, approved_before: pl.DataFrame | None) -> Orders:
    """From the run's forecast with the overrides in force, and with the orders approved before it."""
    decisions = Decisions(space)
    revision = decisions.revision(run.number)  # first: whatever comes after it makes these orders out of date
    forecast = SplitForecast.of(run.order_demand)
    if overrides := decisions.overrides(run.first_day):
        index = Index(replace(run.history, horizon=forecast.mean.shape[1]))
        forecast = forecast.with_mean(apply_overrides(forecast.mean, overrides, index))
    approved = settle_approved(decisions.approved(run.number, run.about["approved_from"]), inputs, approved_before)
    notes: list[Note] = []
    goods = Goods(run.about["sales"], run.history.series, run.selling_prices)
    plan = plan_orders(Workers(), with_approved(inputs, approved, notes), goods, forecast, notes)
    exceptions = find_exceptions(plan, run.facts["price"])
    return Orders(revision, plan.table, plan.items, plan.position, approved, exceptions, tuple(notes), forecast.mean)


def _revisions(space: Workspace, run: Run) -> list[Path]:
    return sorted(space.scratch.glob(f"orders-{run.number}-*"), key=lambda path: int(path.name.rpartition("-")[2]))


def latest(space: Workspace, run: Run) -> Path | None:
    """Where the run's newest orders are, if it has any."""
    return [run.folder, *_revisions(space, run)][-1] if run.about["orders"] else None


def read_orders(folder: Path) -> Orders:
    return mapped.read(folder / ORDERS, Orders)


def revise(space: Workspace, run: Run) -> None:
    """Plans again until no decision is left out."""
    decisions = Decisions(space)
    while folder := latest(space, run):
        current = read_orders(folder)
        if current.revision >= decisions.revision(run.number):
            break
        with resources.using(resources.Limits.of(run.settings)):
            orders = _plan(space, run, mapped.read(run.folder / INPUTS, OrderInputs), current.approved)
        with folders.writing(KIND, space.scratch / f"orders-{run.number}-{orders.revision}", {}) as draft:
            mapped.write(draft / ORDERS, orders)
    kept = _revisions(space, run)[-2:]  # a page may still be reading the one before the last
    for older in set(space.scratch.glob("orders-*-*")) - set(kept):
        shutil.rmtree(older, ignore_errors=True)
