"""Order lines as planners decide them: edited, approved, opened again, and handed to a supplier."""

import json

import numpy as np
import polars as pl

from forestock.messages import InputError, Text
from forestock.orders.items import Items, packs_up
from forestock.pipeline.planning import today_of
from forestock.workspace.decisions import Conflict, Decisions
from forestock.workspace.runs import Run

TO_THE_MINUTE = len("2026-02-01 08:00")


def record_lines(decisions: Decisions, run: Run, lines: pl.DataFrame, action: str, name: str, seen: int) -> None:
    """`lines` are rows of the run's orders, with their _series, and the _quantity and _state that they are to have."""
    if not (lines["_quantity"] >= 0).fill_null(False).all():
        raise InputError(Text("An order cannot be negative or empty."), Text("Enter 0 to order nothing."))
    keys = run.history.keys
    today = today_of(run.history).show(0)
    rows = lines.select(
        series="_series",
        state="_state",
        quantity="_quantity",
        labels=pl.struct(keys).struct.json_encode() if keys else pl.lit("{}"),
        supplier="supplier",
        ordered=pl.lit(today),
        due=pl.col("arrives").cast(pl.String).str.slice(0, TO_THE_MINUTE).fill_null(today),
    )
    decisions.decide(run.number, rows, action, name, seen)


def mark_received(decisions: Decisions, run: int, series: int, name: str, seen: int) -> None:
    """An order of an earlier run has come or is cancelled, and no longer counts as open."""
    line = decisions.lines(run).filter(series=series, state="approved")
    if line.is_empty():
        raise Conflict(Text("That order is no longer open."), Text("Reload the page."))
    decisions.decide(run, line.with_columns(state=pl.lit("received")), "received", name, seen)


def broken_constraints(items: Items, series: int, quantity: float, stock_on_arrival: float) -> list[str]:
    """Those that a planner's own quantity breaks, as our terms. They may know better, so it is not refused."""
    if quantity <= 0:
        return []
    pack_size = items.pack_size[series]
    minimum = items.min_order[series]
    broken = []
    if not np.isclose(packs_up(np.array(quantity), pack_size), quantity, rtol=1e-6):
        broken.append("not whole packs")
    if quantity < minimum and minimum > pack_size:
        broken.append("below the minimum")
    if quantity + stock_on_arrival > items.capacity[series]:
        broken.append("may not fit")
    return broken


def approved_table(decisions: Decisions, run: int) -> pl.DataFrame:
    """A run's approved lines, laid out as an open-orders file: the keys, supplier, quantity, ordered and due."""
    lines = decisions.lines(run).filter(pl.col("quantity") > 0, pl.col("state") != "edited")
    table = lines.select("supplier", "quantity", "ordered", "due")
    keys = list(json.loads(lines["labels"][0])) if len(lines) else []
    if keys:
        labels = lines["labels"].str.json_decode(pl.Struct(dict.fromkeys(keys, pl.String)))
        table = labels.struct.unnest().hstack(table)
    return table.sort("supplier", *keys)
