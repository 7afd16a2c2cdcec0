"""Orders that were approved in earlier runs count as open orders, once.

Once the open-orders file has listed one, that file answers for it. Until then it is open up to its expected arrival,
unless a planner says that it has come.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.messages import Note, Phrase, Text, count
from forestock.orders.items import OpenOrders
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.columns import listed
from forestock.tables.keys import match


def settle_approved(approved: pl.DataFrame, inputs: OrderInputs, before: pl.DataFrame | None) -> pl.DataFrame:
    """What became of each approved line. `before` is the same table of the run before.

    The lines gain three columns: their `item` among the inputs or -1, the period in which they were `placed`, counted
    from today, and their `status`: open, listed (in the open-orders file), delivered or unknown.
    """
    placed = inputs.today.index(approved["ordered"].to_numpy().astype("M8[m]"))
    due = inputs.today.index(approved["due"].to_numpy().astype("M8[m]"))
    item = _find_items(approved["labels"], inputs.stock.labels)
    lines = approved.with_columns(item=item, placed=placed, past_due=due < 0).sort("placed", "run")

    lines = _with_rows_in_file(lines, inputs.position.open)
    lines = _with_undated_twins(lines, inputs.position.open)
    lines = _with_listed_before(lines, before)

    has_own_row = pl.int_range(pl.len()).over("item", "placed") < pl.col("rows_in_file")
    is_listed = has_own_row | pl.col("has_twin") | pl.col("listed_before")
    status = (
        pl.when(pl.col("item") < 0).then(pl.lit("unknown"))
        .when(is_listed).then(pl.lit("listed"))
        .when("past_due").then(pl.lit("delivered"))
        .otherwise(pl.lit("open"))
    )  # fmt: skip
    return lines.select(*approved.columns, "item", "placed", status=status)


def _find_items(labels: pl.Series, items: pl.DataFrame) -> Ints:
    """For each JSON object of keys and their labels, its row among the items, or -1."""
    if not items.width:
        return np.zeros(len(labels), int)
    decoded = labels.str.json_decode(pl.Struct(dict.fromkeys(items.columns, pl.String)))
    return match(decoded.struct.unnest().fill_null(""), items)


def _with_rows_in_file(lines: pl.DataFrame, in_file: OpenOrders) -> pl.DataFrame:
    """Counts the file's rows for each item and day of approval.

    A row is taken for the item's latest approval up to its day, since it may be entered a little later.
    """
    approvals = lines.select("item", "placed").unique(maintain_order=True)
    rows = pl.DataFrame({"item": in_file.item, "day": in_file.placed}).cast(pl.Int64).sort("day")
    rows = rows.join_asof(approvals, left_on="day", right_on="placed", by="item", check_sortedness=False)
    counts = rows.group_by("item", "placed").len("rows_in_file")
    return lines.join(counts, ["item", "placed"], "left", maintain_order="left")


def _with_undated_twins(lines: pl.DataFrame, in_file: OpenOrders) -> pl.DataFrame:
    """A row that gives no day reads as yesterday's. It is taken for an approval of today that has its quantity."""
    rows = pl.DataFrame({"item": in_file.item, "quantity": in_file.quantity, "day": in_file.placed})
    rows = rows.cast({"item": pl.Int64, "day": pl.Int64})
    twins = rows.filter(day=-1).select("item", "quantity", placed=pl.col("day") + 1).unique()
    return lines.join(twins.with_columns(has_twin=True), ["item", "quantity", "placed"], "left", maintain_order="left")


def _with_listed_before(lines: pl.DataFrame, before: pl.DataFrame | None) -> pl.DataFrame:
    """A line that has left the file since the run before has come, and must not open again."""
    if before is None:
        was_listed = pl.DataFrame(schema={"run": pl.Int64, "series": pl.Int64})
    else:
        was_listed = before.filter(status="listed")
    marks = was_listed.select("run", "series", listed_before=True)
    return lines.join(marks, ["run", "series"], "left", maintain_order="left")


def with_approved(inputs: OrderInputs, lines: pl.DataFrame, notes: list[Note]) -> OrderInputs:
    """Adds the open ones among the lines from `settle_approved` to the open orders, and notes what became of all."""
    notes.extend(_notes_on(lines, inputs))
    still_open = lines.filter(status="open")
    no_due_dates = np.full(len(still_open), np.nan)
    approved = OpenOrders(
        still_open["item"].to_numpy(), still_open["quantity"].to_numpy(), still_open["placed"].to_numpy(), no_due_dates
    )
    position = replace(inputs.position, open=inputs.position.open + approved)
    return replace(inputs, position=position)


def _notes_on(lines: pl.DataFrame, inputs: OrderInputs) -> list[Note]:
    def orders(status: str) -> Phrase:
        return count(len(lines.filter(status=status)), "approved order")

    def items(status: str) -> Phrase:
        orders_per_item = np.bincount(lines.filter(status=status)["item"], minlength=len(inputs.position.items))
        return listed(inputs.stock.labels, orders_per_item > 0)

    statuses = set(lines["status"].unique())
    notes = []
    if "open" in statuses:
        text = Text("{orders} counted as open: {items}.", orders=orders("open"), items=items("open"))
        notes.append(Note("approved", text))
    if "listed" in statuses:
        text = Text(
            "{orders} left to the open orders, so as to count once: {items}.",
            orders=orders("listed"),
            items=items("listed"),
        )
        notes.append(Note("approved", text, "--open-orders"))
    if "delivered" in statuses:
        text = Text(
            "{orders} due by now, and taken to be in the stock: {items}.",
            orders=orders("delivered"),
            items=items("delivered"),
        )
        notes.append(Note("approved", text, "--open-orders"))
    if "unknown" in statuses:
        text = Text("{orders} for items that these sales do not have.", orders=orders("unknown"))
        notes.append(Note("approved", text, "--keys"))
    return notes
