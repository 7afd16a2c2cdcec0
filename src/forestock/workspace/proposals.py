"""A run's proposals beside today's lines of the order book, and a planner's edits and approvals of them."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats
from forestock.orders.arrivals import due_today
from forestock.orders.items import Items, packs_up
from forestock.pipeline.planning import today_of
from forestock.workspace import Workspace, log, order_book
from forestock.workspace.log import EVERY_PLAN, NO_PLAN, Database
from forestock.workspace.order_book import AMONG, APPROVED, CANCELLED, DROPPED, LINE, PROPOSED, lines_where, listed
from forestock.workspace.order_matching import listed_beforehand
from forestock.workspace.ordering import Orders, item_labels, read_listed
from forestock.workspace.runs import Run
from forestock.workspace.settling import find_items

EDITED = "edited"
TO_THE_MINUTE = len("2026-02-01 08:00")
_KEPT = ("id", "run", "series", "labels", "purchase_order", "state", "quantity", "changed")


@dataclass(frozen=True)
class TodaysLines:
    """The order book's lines for the day of a run's orders, from any run, with their series in this one."""

    table: pl.DataFrame = field(default_factory=lambda: LINE.to_frame().select(_KEPT).drop("labels"))

    def refreshed(self, db: Database, run: Run, after: int) -> TodaysLines:
        """With what has changed since an event."""
        today = today_of(run.history).show(0)
        new = lines_where(db, "ordered = ? AND changed > ?", today, after, columns=_KEPT)
        if new.is_empty():
            return self
        own = new.filter(run=run.number)
        if len(others := new.filter(pl.col("run") != run.number)):
            series = find_items(others["labels"], item_labels(run))
            own = pl.concat([own, others.with_columns(series=pl.Series(series, dtype=pl.Int64))])
        return TodaysLines(pl.concat([self.table.join(new, "id", "anti"), own.drop("labels")]))

    def of(self, series: list[int]) -> pl.DataFrame:
        return self.table.filter(pl.col("series").is_in(series))


def mark(orders: Orders, todays: TodaysLines) -> pl.DataFrame:
    """The table of the orders with more columns, whose underscores set them apart from any key.

    _series     is -1 for a stock row without sales.
    _state      is proposed, edited, or the state of the item's latest approved line.
    _quantity   is the proposal, the planner's edit, or else all that is approved for today.
    _approved   is what is approved for today, and _extra what is approved or waits beyond the plan's `on_order`.
    _edit       is the id of the edited line, and _purchase_order that of the latest approved one's order.
    _changed    is the last event that touched any of its lines.
    _is_asked   marks an item whose open orders are in doubt.
    """
    lines = todays.table.filter(pl.col("series") >= 0).sort("id")
    state = pl.col("state")
    is_edit = state == PROPOSED
    is_decided = ~state.is_in([PROPOSED, DROPPED])
    units = pl.when(is_decided, state != CANCELLED).then("quantity").otherwise(0)
    is_counted = pl.col("id").is_in(orders.settled["id"].implode())
    parts = lines.select(
        "changed",
        _series="series",
        _edit=pl.when(is_edit).then("id"),
        _typed=pl.when(is_edit).then("quantity"),
        _decided=pl.when(is_decided).then(state),
        _purchase_order="purchase_order",
        _approved=units,
        _uncounted=pl.when(is_counted).then(0).otherwise(units),
    )
    marks = parts.group_by("_series").agg(
        pl.col("_edit", "_typed", "_decided", "_purchase_order").last(ignore_nulls=True),
        pl.sum("_approved", "_uncounted"),
        _changed=pl.max("changed"),
    )
    table = orders.table.with_columns(_series=pl.Series(np.asarray(orders.series), dtype=pl.Int64))
    table = table.join(marks, "_series", "left", maintain_order="left")
    table = table.with_columns(pl.col("_approved", "_uncounted", "_changed").fill_null(0))
    waiting = pl.coalesce("_typed", pl.when(pl.col("_decided").is_null()).then("order"))
    has_waiting = pl.col("_typed").is_not_null() | pl.col("_decided").is_null()
    return table.with_columns(
        _state=pl.coalesce(pl.when(pl.col("_typed").is_not_null()).then(pl.lit(EDITED)), "_decided", pl.lit(PROPOSED)),
        _quantity=pl.when(has_waiting).then(waiting).otherwise("_approved"),
        _extra=pl.col("_uncounted") + waiting.fill_null(0),
        _is_asked=pl.col("_series").is_in(orders.settled.filter(status="asked")["item"].implode()),
    ).drop("_typed", "_decided")


def decide(space: Workspace, run: Run, orders: Orders, rows: pl.DataFrame, action: str, name: str, seen: int) -> None:
    """Edits or approves rows of `mark`, which have the _quantity that they are to get. They allow for event `seen`."""
    keys = run.history.keys
    today = today_of(run.history).show(0)
    unit_costs = purchase_costs(orders.position.items)[rows["_series"].to_numpy()]
    lines = rows.select(
        id="_edit",
        ordered=pl.lit(today),
        labels=pl.struct(keys).struct.json_encode() if keys else pl.lit("{}"),
        description="name" if "name" in rows.columns and "name" not in keys else pl.lit(None),
        supplier="supplier",
        run=run.number,
        series="_series",
        state=pl.lit(APPROVED if action == APPROVED else PROPOSED),
        quantity="_quantity",
        unit_cost=pl.Series(unit_costs, nan_to_null=True),
        on_order="on_order",
        due=pl.col("arrives").cast(pl.String).str.slice(0, TO_THE_MINUTE).fill_null(today),
    )
    if action == APPROVED:
        others = listed_beforehand(read_listed(run).rows, today_of(run.history))
        lines = lines.join(others, left_on="series", right_on="item", how="left", maintain_order="left")
        lines = lines.with_columns(pl.col("apart").fill_null(""))
    with log.transaction(space, write=True) as db:
        newer = lines_where(db, "ordered = ? AND changed > ?", today, seen)  # by another server
        order_book.check_unchanged(db, newer.join(lines, "labels", "semi"), seen)
        order_book.change(db, order_book.completed(lines), name, action, run.number if action == APPROVED else NO_PLAN)


def purchase_costs(items: Items) -> Floats:
    """What a warehouse sends to its stores is paid for already."""
    return np.where(items.is_drawn, np.nan, items.unit_cost)


def overdrawn(orders: Orders, lines: pl.DataFrame) -> Bools:
    """For each item, whether the rows of `mark` take more from its warehouse than is there."""
    position = orders.position
    items = position.items
    if not items.is_drawn.any():
        return np.zeros(len(items), bool)
    planned = lines.filter(pl.col("_series") >= 0).sort("_series")
    item = planned["_series"].to_numpy()
    is_drawn = items.is_drawn[item]

    def by_warehouse(units: Floats) -> Floats:
        return np.bincount(items.source[item[is_drawn]], units[is_drawn], len(items))

    sent_before = position.open.take(position.open.placed == 0).totals(len(items))[item]
    left = items.on_hand + due_today(position) - by_warehouse(sent_before)
    proposed, wanted = (by_warehouse(planned[name].fill_null(0).to_numpy()) for name in ("order", "_extra"))
    # The plan may also send what the warehouse gets at once.
    return np.asarray(items.is_drawn & (wanted > np.maximum(left, proposed) + 1e-6)[items.source])


def reopen(space: Workspace, ids: list[int], name: str, seen: int) -> None:
    """Approved lines leave their purchase orders, and wait again with the quantities that they have."""
    with log.transaction(space, write=True) as db:
        lines = lines_where(db, f"id {AMONG}", listed(ids))
        order_book.check_unchanged(db, lines, seen)
        lines = lines.with_columns(state=pl.lit(PROPOSED), purchase_order=None).cast(LINE)
        order_book.change(db, lines, name, "reopened", EVERY_PLAN)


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
