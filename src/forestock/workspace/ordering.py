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
from forestock.orders import planning
from forestock.orders.figures import Figures
from forestock.orders.items import Position
from forestock.orders.network.tree import trees_of
from forestock.orders.reading import OrderInputs
from forestock.orders.settings import OrderSettings
from forestock.pipeline.choosing import shelves_of
from forestock.pipeline.planning import Goods, plan_orders, project_item, today_of
from forestock.pipeline.split import SplitForecast
from forestock.scale.workers import Workers
from forestock.stored import folders, mapped, stored_as
from forestock.workspace import Workspace, log, override_book, settling
from forestock.workspace.listed_orders import ListedOrders, read_listed_orders
from forestock.workspace.order_exceptions import find_exceptions
from forestock.workspace.overridden import OverriddenForecast, Usual
from forestock.workspace.overrides import apply_overrides
from forestock.workspace.runs import Run
from forestock.workspace.scopes import Index

KIND = folders.Kind("set of orders", format=2, made_by="forestock run")
INPUTS = "book"  # the stored names of the records
LISTED = "listed"
ORDERS = "orders"


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It planned from the run's own forecast, and did not store it again. Its approved lines had no ids."""
    kept = {key: value for key, value in stored.items() if key != "approved"}
    return {"mean": None, "transfers": None, "settled": settling.SETTLED.to_frame()} | kept


@stored_as(
    _from_version_1,
    revision="revision",
    table="table",
    series="series",
    position="position",
    settled="settled",
    exceptions="exceptions",
    notes="notes",
    mean="mean",
    transfers="transfers",
)
@dataclass(frozen=True)
class Orders:
    revision: int  # the last event that they allow for
    table: pl.DataFrame  # as `forestock plan` gives it
    series: Ints  # the item of each line, or -1. Each series is the item of its number, and warehouses follow
    position: Position
    settled: pl.DataFrame  # the order book's lines that they allow for, as settling.SETTLED
    exceptions: pl.DataFrame
    notes: tuple[Note, ...]
    mean: Floats | None  # of the forecast behind them, with the overrides
    transfers: pl.DataFrame | None  # the moves between stores that they count on, if there are any


class Simulator:
    """What other quantities than the proposed ones would do."""

    def __init__(self, run: Run, orders: Orders, mean: Floats) -> None:
        """`mean` is the run's with the overrides, for orders that have none of their own."""
        self._run = run
        self._position = orders.position
        self._forecast = _with_mean(run, mean if orders.mean is None else orders.mean)
        self._proposed = np.zeros(len(orders.position.items))
        is_planned = np.asarray(orders.series) >= 0
        self._proposed[orders.series[is_planned]] = orders.table["order"].fill_null(0).to_numpy()[is_planned]

    def projection(self, item: int, order: float) -> pl.DataFrame:
        return project_item(self._position, self._forecast, today_of(self._run.history), item, order)

    def figures(self, items: list[int], orders: list[float]) -> Figures:
        """Of these items. The others of their trees get what was proposed."""
        order = self._proposed.copy()
        order[items] = orders
        rows = trees_of(self._position.items.source, np.array(items))
        figures = planning.explain(*shelves_of(self._position, self._forecast, rows).open(), order[rows])
        return figures.take(np.searchsorted(rows, items))


def _with_mean(run: Run, mean: Floats) -> SplitForecast:
    return OverriddenForecast.moving(SplitForecast.of(run.order_demand), Usual.of(run.order_demand), mean)


def write_first_orders(space: Workspace, run: Run, inputs: OrderInputs, settings: OrderSettings) -> None:
    """Into the folder of a run that is being made."""
    listed = read_listed_orders(inputs, settings)
    mapped.write(run.folder / INPUTS, inputs)
    mapped.write(run.folder / LISTED, listed)
    mapped.write(run.folder / ORDERS, _plan(space, run, inputs, listed))


def _plan(space: Workspace, run: Run, inputs: OrderInputs, listed: ListedOrders) -> Orders:
    """From the run's forecast with the overrides in force, and with all orders that are approved so far."""
    with log.transaction(space) as db:
        revision = log.last_event(db)
        approved = settling.lines_in_play(db, inputs, listed, run.first_day)
    forecast = SplitForecast.of(run.order_demand)
    if overrides := override_book.in_force(space, run.first_day, revision):
        index = Index(replace(run.history, horizon=forecast.mean.shape[1]))
        forecast = _with_mean(run, apply_overrides(forecast.mean, overrides, index))
    notes: list[Note] = []
    inputs, settled = settling.settle(approved, inputs, listed, run.first_day, notes)
    goods = Goods(run.about["sales"], run.history.series, run.selling_prices)
    plan = plan_orders(Workers(), inputs, goods, forecast, notes)
    exceptions = find_exceptions(plan, run.facts["price"])
    return Orders(
        revision=revision,
        table=plan.table,
        series=plan.places,
        position=plan.network,
        settled=settled,
        exceptions=exceptions,
        notes=tuple(notes),
        mean=forecast.mean,
        transfers=plan.transfers() if len(plan.moves) else None,
    )


def record_findings(space: Workspace, run: Run) -> None:
    """Of a run that has just been made."""
    if run.about["orders"]:
        orders = read_orders(run.folder)
        settling.record_findings(space, run.number, run.first_day, orders.settled, orders.revision)


def _revisions(space: Workspace, run: Run) -> list[Path]:
    return sorted(space.scratch.glob(f"orders-{run.number}-*"), key=lambda path: int(path.name.rpartition("-")[2]))


def latest(space: Workspace, run: Run) -> Path | None:
    """Where the run's newest orders are, if it has any."""
    return [run.folder, *_revisions(space, run)][-1] if run.about["orders"] else None


def read_orders(folder: Path) -> Orders:
    return mapped.read(folder / ORDERS, Orders)


def item_labels(run: Run) -> pl.DataFrame:
    """The keys of each item, which is a series or a warehouse."""
    if not run.about["orders"]:
        return run.history.series.select(run.history.keys)
    return mapped.read(run.folder / INPUTS, OrderInputs).stock.labels


def read_listed(run: Run) -> ListedOrders:
    """Version 1 did not store the numbers of the open orders."""
    path = run.folder / LISTED
    if path.with_suffix(".safetensors").exists():
        return mapped.read(path, ListedOrders)
    return read_listed_orders(mapped.read(run.folder / INPUTS, OrderInputs), None)


def revise(space: Workspace, run: Run) -> None:
    """Plans again until no decision is left out, not even an approval of the run's own proposals."""
    while folder := latest(space, run):
        if read_orders(folder).revision >= log.revision(space):
            break
        with resources.using(resources.Limits.of(run.settings)):
            orders = _plan(space, run, mapped.read(run.folder / INPUTS, OrderInputs), read_listed(run))
        with folders.writing(KIND, space.scratch / f"orders-{run.number}-{orders.revision}", {}) as draft:
            mapped.write(draft / ORDERS, orders)
    kept = _revisions(space, run)[-2:]  # a page may still be reading the one before the last
    for older in set(space.scratch.glob("orders-*-*")) - set(kept):
        shutil.rmtree(older, ignore_errors=True)
