"""Orders that were approved in earlier runs count as open orders, once.

Once the open-orders file has listed one, that file answers for it. Until then it is open up to its expected arrival,
unless a planner says that it has come.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.messages import Note, count
from forestock.orders.items import OpenOrders
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.columns import listed as named
from forestock.tables.keys import match


def settled(approved: pl.DataFrame, book: OrderInputs, before: pl.DataFrame | None) -> pl.DataFrame:
    """The approved lines with their `item` in this book and their `status`: open, listed, delivered or unknown.

    `before` is the same table of the run before.
    """
    keys, today = book.stock.labels, book.today
    labels = approved["labels"].str.json_decode(pl.Struct(dict.fromkeys(keys.columns or ["-"], pl.String)))
    item = match(labels.struct.unnest().fill_null(""), keys) if keys.width else np.zeros(len(approved), int)
    placed, due = (today.index(approved[name].to_numpy().astype("M8[m]")) for name in ("ordered", "due"))
    lines = approved.with_columns(item=item, placed=placed, late=due < 0).sort("placed", "run")

    # A row of the file is taken for the item's latest approval up to its day, since it may be entered a little later.
    # One that gives no day reads as yesterday's.
    rows = pl.DataFrame({"item": book.position.open.item, "day": book.position.open.placed}).cast(pl.Int64)
    days = lines.select("item", "placed").unique(maintain_order=True)
    same = (
        pl.DataFrame({"quantity": book.position.open.quantity})
        .hstack(rows)
        .select("item", "quantity", placed=pl.col("day") + 1)
    )
    same = same.filter(placed=0).unique().with_columns(twin=True)
    rows = rows.sort("day").join_asof(days, left_on="day", right_on="placed", by="item", check_sortedness=False)
    lines = lines.join(rows.group_by("item", "placed").len("rows"), ["item", "placed"], "left", maintain_order="left")
    lines = lines.join(same, ["item", "quantity", "placed"], "left", maintain_order="left")
    known = (
        pl.DataFrame(schema=dict.fromkeys(("run", "series"), pl.Int64))
        if before is None
        else before.filter(status="listed")
    )
    lines = lines.join(known.select("run", "series", known=True), ["run", "series"], "left", maintain_order="left")
    is_listed = (pl.int_range(pl.len()).over("item", "placed") < pl.col("rows")) | pl.col("twin") | pl.col("known")
    status = (
        pl.when(pl.col("item") < 0).then(pl.lit("unknown"))
        .when(is_listed).then(pl.lit("listed"))
        .when("late").then(pl.lit("delivered"))
        .otherwise(pl.lit("open"))
    )  # fmt: skip
    return lines.select(*approved.columns, "item", "placed", status=status)


def with_approved(book: OrderInputs, lines: pl.DataFrame, notes: list[Note]) -> OrderInputs:
    def tell(status: str) -> tuple[str, str] | None:
        items = lines.filter(status=status)["item"].to_numpy()
        mask = np.bincount(items, minlength=len(book.position.items)) > 0
        return (count(len(items), "approved order"), named(book.stock.labels, mask)) if len(items) else None

    if found := tell("open"):
        notes.append(Note("approved", f"{found[0]} counted as open: {found[1]}."))
    if found := tell("listed"):
        notes.append(
            Note("approved", f"{found[0]} left to the open orders, so as to count once: {found[1]}.", "--open-orders")
        )
    if found := tell("delivered"):
        notes.append(
            Note("approved", f"{found[0]} due by now, and taken to be in the stock: {found[1]}.", "--open-orders")
        )
    if lost := len(lines.filter(status="unknown")):
        notes.append(
            Note("approved", f"{count(lost, 'approved order')} for items that these sales do not have.", "--keys")
        )
    own = lines.filter(status="open")
    item, quantity, placed = (own[name].to_numpy() for name in ("item", "quantity", "placed"))
    orders = book.position.open + OpenOrders(item, quantity, placed, np.full(len(own), np.nan))
    return replace(book, position=replace(book.position, open=orders))
