"""Order lines as planners decide them: edited, approved, opened again, and handed to a supplier."""

import json
from typing import Any

import numpy as np
import polars as pl

from forestock.messages import InputError
from forestock.orders.items import Items, packs_up
from forestock.workspace.decisions import Conflict, Decisions
from forestock.workspace.ordering import today_of
from forestock.workspace.runs import Run


def record(decisions: Decisions, run: Run, lines: pl.DataFrame, action: str, name: str, seen: int) -> None:
    """`lines` are rows of the run's orders, with the _quantity and _state that they are to have."""
    if not (lines["_quantity"] >= 0).fill_null(False).all():
        raise InputError("An order cannot be negative or empty.", "Enter 0 to order nothing.")
    keys, today = run.history.keys, today_of(run)
    rows = lines.select(
        series="_series",
        state="_state",
        quantity="_quantity",
        labels=pl.struct(keys).struct.json_encode() if keys else pl.lit("{}"),
        supplier="supplier",
        ordered=pl.lit(today.show(0)),
        due=pl.col("arrives").cast(pl.String).str.slice(0, 16).fill_null(today.show(0)),
    )
    decisions.decide(run.number, rows, action, name, seen)


def mark_received(decisions: Decisions, run: int, series: int, name: str, seen: int) -> None:
    """An order of an earlier run has come or is cancelled, and no longer counts as open."""
    if (line := decisions.lines(run).filter(series=series, state="approved")).is_empty():
        raise Conflict("That order is no longer open.", "Reload the page.")
    decisions.decide(run, line.with_columns(state=pl.lit("received")), "received", name, seen)


def faults(items: Items, series: int, quantity: float, on_arrival: float) -> list[str]:
    """The constraints that a planner's own quantity breaks. They may know better, so it is not refused."""
    broken = {
        "not whole packs": not np.isclose(packs_up(np.array(quantity), items.pack_size[series]), quantity, 1e-6),
        "below the minimum": quantity < items.min_order[series] and items.min_order[series] > items.pack_size[series],
        "may not fit": quantity + on_arrival > items.capacity[series],
    }
    return [fault for fault, found in broken.items() if found and quantity > 0]


def approved_table(decisions: Decisions, run: int) -> pl.DataFrame:
    """Laid out as an open-orders file."""
    lines = decisions.lines(run).filter(pl.col("quantity") > 0, pl.col("state") != "edited")
    keys = list(json.loads(lines["labels"][0])) if len(lines) else []
    labels: Any = (
        lines["labels"].str.json_decode(pl.Struct(dict.fromkeys(keys, pl.String))).struct.unnest() if keys else []
    )
    return pl.DataFrame([*labels, *lines.select("supplier", "quantity", "ordered", "due")]).sort("supplier", *keys)
