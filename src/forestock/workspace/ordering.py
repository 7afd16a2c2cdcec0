"""A run's orders. When an override or an earlier order changes, they are planned again beside the run, not in it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from forestock import resources
from forestock.arrays import Floats, Ints, divide, filled
from forestock.jobs.plan import plan_for
from forestock.messages import Note
from forestock.orders import arrivals
from forestock.orders.items import Position
from forestock.orders.plan import projection
from forestock.orders.planning import horizon_for
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.supplied import extended
from forestock.stored import folders, mapped, stored_as
from forestock.tables.calendar import Calendar
from forestock.workspace import Workspace
from forestock.workspace.approvals import settled, with_approved
from forestock.workspace.decisions import Decisions
from forestock.workspace.overrides import applied
from forestock.workspace.review import exceptions_of
from forestock.workspace.runs import Run

KIND = folders.Kind("set of orders", format=2, made_by="forestock run")
LIKELY = 0.5


@stored_as(
    revision="revision",
    table="table",
    series="series",
    position="position",
    approved="approved",
    exceptions="exceptions",
    notes="notes",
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

    def projection(self, run: Run, mean: Floats, series: int, order: float) -> pl.DataFrame:
        one = np.array([series])
        position = self.position.take(one)
        position = replace(position, items=replace(position.items, series=np.zeros(1, int)))
        forecast = extended(run.demand.take(one).with_mean(mean[one]), horizon_for(position), len(position.weekdays))
        return projection(position, forecast, today_of(run), order)


def today_of(run: Run) -> Calendar:
    return run.history.calendar.moved(run.history.length)


def plan_orders(space: Workspace, run: Run, book: OrderInputs, before: pl.DataFrame | None) -> Orders:
    """From the run's forecast with the overrides in force, and with the orders approved before it."""
    decisions, notes = Decisions(space), list[Note]()
    revision = decisions.revision(run.number)  # first: whatever comes after it makes these orders out of date
    overrides = decisions.overrides(run.first_day)
    approved = settled(decisions.approved(run.number, run.about["approved_from"]), book, before)
    forecast = run.demand.with_mean(applied(run.demand.mean, overrides, run.index)) if overrides else run.demand
    price = run.facts["price"]
    plan = plan_for(with_approved(book, approved, notes), run.history, forecast, notes)
    lines = plan.table.with_columns(series=plan.items).filter(pl.col("series") >= 0).sort("series")
    found = _exceptions(lines, plan.position, book.today, plan.forecast.mean.mean(1), price)
    kept = tuple(replace(note, rows=None) for note in notes)
    return Orders(revision, plan.table, plan.items, plan.position, approved, found, kept)


def _exceptions(lines: pl.DataFrame, position: Position, today: Calendar, rate: Floats, price: Floats) -> pl.DataFrame:
    """Stock-outs that the order is too late or too small to prevent, overstock, and late shipments."""
    number = {name: lines[name].to_numpy() for name in lines.select(pl.col(pl.Float64)).columns}
    out, arrives, following = (
        today.index(lines[name].fill_null(today.dates(0)[0]).to_numpy())
        for name in ("stockout_date_with", "arrives", "next_delivery")
    )
    chance, held = number["stockout_chance_with"], number["on_hand"] + number["on_order"]
    periods = (np.where((out < arrives) & (number["order"] > 0), arrives, following) - out).clip(1)
    short = np.flatnonzero((chance >= LIKELY) & (held == held))
    excess = np.where(held > 2 * number["demand_p90"] + position.items.min_order, held - number["demand_p90"], 0)
    excess = np.maximum(excess, filled(number["expected_waste"]).round())
    over = np.flatnonzero(excess > 0)

    orders = position.open
    usual = orders.placed + arrivals.lead_times(position.lanes, position.items.lane[orders.item], 0.9)
    behind = -filled(orders.due, usual)
    late = pl.DataFrame({"item": orders.item, "units": orders.quantity, "by": behind}).filter(pl.col("by") > 0)
    late = late.group_by("item").agg(pl.sum("units"), pl.max("by")).sort("item")
    return pl.concat(
        [
            exceptions_of("stock-out", short, (chance * periods * rate)[short], chance[short], price),
            exceptions_of("overstock", over, excess[over], divide(held, rate)[over], price),
            exceptions_of("late", *(column.to_numpy() for column in late), price),  # type: ignore[call-arg]
        ]
    )


def _revisions(space: Workspace, run: Run) -> list[Path]:
    return sorted(space.scratch.glob(f"orders-{run.number}-*"), key=lambda path: int(path.name.rpartition("-")[2]))


def latest(space: Workspace, run: Run) -> Path | None:
    """Where the run's newest orders are, if it has any."""
    return [run.folder, *_revisions(space, run)][-1] if run.about["orders"] else None


def read_orders(folder: Path) -> Orders:
    return mapped.read(folder / "orders", Orders)


def revise(space: Workspace, run: Run) -> None:
    """Plan again until no decision is left out."""
    decisions = Decisions(space)
    while (folder := latest(space, run)) and (now := read_orders(folder)).revision < decisions.revision(run.number):
        with resources.using(resources.Limits.of(run.settings)):
            orders = plan_orders(space, run, mapped.read(run.folder / "book", OrderInputs), now.approved)
        with folders.writing(KIND, space.scratch / f"orders-{run.number}-{orders.revision}", {}) as draft:
            mapped.write(draft / "orders", orders)
    kept = _revisions(space, run)[-2:]  # a page may still be reading the one before the last
    for folder in set(space.scratch.glob("orders-*-*")) - set(kept):
        shutil.rmtree(folder, ignore_errors=True)
