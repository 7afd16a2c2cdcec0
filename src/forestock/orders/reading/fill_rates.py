"""How much of an order arrives, learned from a shipment log that has the quantities ordered and received."""

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import Note, Text, some
from forestock.orders.reading.columns import figures, read_periods
from forestock.orders.reading.keyed import find_labels
from forestock.tables import Table, roles
from forestock.tables.calendar import Calendar
from forestock.tables.keys import shared_columns
from forestock.tables.schema import SCHEMA
from forestock.transit.columns import find_roles
from forestock.transit.pooling import group_knots, pool_knots, prior_size

ORDERS = SCHEMA["open_orders"]
LATEST_ORDERS = 40  # periods with an order to a supplier, so that a change in its service soon shows
FEWEST_LINES = 5  # of a supplier
LEAST_USUAL_SHARE = 0.34  # below this, the two quantities are more likely to be in different units
IN_FULL = 0.98  # goods sold by weight or volume always differ a little
_KEPT_KNOTS = slice(1, None, 2)


def quantity_columns(log: Table) -> list[str]:
    """Those of the units ordered and of the units received, or none unless it has both and the dates."""
    log_columns = find_roles(log, {}, {})
    found = [
        [column for column in figures(log, ORDERS[role]) if column not in log_columns.values()]
        for role in ("quantity", "received")
    ]
    has_dates = "arrived" in log_columns and ("ready" in log_columns or "departed" in log_columns)
    return [columns[0] for columns in found] if all(found) and has_dates and "origin" in log_columns else []


def product_columns(log: Table, labels: pl.DataFrame) -> dict[str, str]:
    """The log's column for the key that names the product, if it has one."""
    return shared_columns(log, roles.having(labels.columns, "product")[:1])


def learn_fills(log: Table, labels: pl.DataFrame, suppliers: pl.Series, today: Calendar, notes: list[Note]) -> Floats:
    """Items by equally likely shares, from the lines that were closed by today; or a 1 for each if all come in full.

    A product borrows from its supplier's other products, and a supplier from the others.
    """
    in_full = np.ones(len(suppliers))
    if not quantity_columns(log):
        return in_full
    products = product_columns(log, labels)
    lines = _drop_unlike_units(_read_closed_lines(log, list(products.values()), today), notes)
    if (lines["share"] == 1).all():
        return in_full

    items = pl.DataFrame({"supplier": suppliers.fill_null("")})
    items = items.with_columns(labels[key].alias("product") for key in products)
    shares = lines["share"].to_numpy()
    fill = np.ones((len(items), 1), np.float32)
    outer = np.zeros(len(lines), int)
    outer_knots = group_knots(shares, outer, 1)
    for keys in (items.columns[:size] for size in range(1, items.width + 1)):
        groups = lines.select(keys).unique(maintain_order=True)
        group = lines.join(groups.with_row_index(), keys, maintain_order="left")["index"].to_numpy().astype(int)
        sizes = np.bincount(group)
        borrowed = prior_size(shares - outer_knots.mean(1)[outer], group)
        outer_of_group = outer[np.unique(group, return_index=True)[1]]
        own_knots = group_knots(shares, group, len(groups))
        outer_knots = pool_knots(own_knots, outer_knots[outer_of_group], sizes / (sizes + borrowed))
        outer = group
        group_of_item = find_labels(groups, items.select(keys))
        fill = np.where(group_of_item[:, None] >= 0, outer_knots[:, _KEPT_KNOTS][group_of_item], fill)
    notes += _note_short_suppliers(items["supplier"], fill)
    return fill


def _read_closed_lines(log: Table, product: list[str], today: Calendar) -> pl.DataFrame:
    """The `supplier`, `product` and `share` of each. A line that came in several deliveries is one."""
    columns = find_roles(log, {}, {})
    ordered, received = quantity_columns(log)
    number = ORDERS["number"].first(log.columns)
    rows = pl.DataFrame(
        {
            "supplier": log.labels(columns["origin"]).spread(),
            "product": log.labels(product[0]).spread() if product else None,
            "destination": log.labels(columns.get("destination", columns["origin"])).spread(),
            "number": log.labels(number).spread() if number else None,
            "sent": read_periods(log, columns.get("ready") or columns["departed"], today),
            "arrived": read_periods(log, columns["arrived"], today),
            "ordered": log.strict_numbers(ordered),
            "received": log.strict_numbers(received),
        },
        nan_to_null=True,
    ).filter(pl.col("supplier").is_not_null(), pl.col("sent") < 0, pl.col("ordered") > 0)

    has_arrived = (pl.col("arrived") < 0).fill_null(False)
    longest = (pl.col("arrived") - pl.col("sent")).filter(has_arrived).max().over("supplier")
    is_overtaken = pl.col("sent") < pl.col("sent").filter(has_arrived).max().over("supplier")
    never_came = (
        pl.col("arrived").is_null() & (pl.col("received") == 0) & is_overtaken & (-pl.col("sent") > 3 * longest)
    )
    rows = rows.with_columns(is_closed=((has_arrived & (pl.col("received") >= 0)) | never_came).fill_null(False))

    # Rows of one order that repeat the quantity ordered are its deliveries, unless together they bring too much.
    line = [name for name in rows.columns if name not in ("arrived", "received", "is_closed")]
    is_split = pl.col("number").is_not_null() & (pl.sum("received") * IN_FULL <= pl.col("ordered")).over(line)
    rows = rows.with_columns(apart=pl.when(~is_split).then(pl.int_range(pl.len())))
    lines = rows.group_by(*line, "apart", maintain_order=True).agg(
        pl.sum("received"), pl.col("is_closed").all(), took=pl.max("arrived") - pl.max("sent"), parts=pl.len()
    )
    # Where the rest of a line tends to follow, the latest lines may only seem short.
    wait_for_rest = pl.col("took").filter(pl.col("parts") > 1).quantile(0.9).over("supplier").fill_null(0)
    lines = lines.filter("is_closed", -pl.col("sent") > wait_for_rest)
    lines = lines.filter(pl.col("sent").rank("dense", descending=True).over("supplier") <= LATEST_ORDERS)
    share = pl.col("received") / pl.col("ordered")
    lines = lines.with_columns(share=pl.when(share < IN_FULL).then(share).otherwise(1.0))
    return lines.filter(pl.len().over("supplier") >= FEWEST_LINES)


def _drop_unlike_units(lines: pl.DataFrame, notes: list[Note]) -> pl.DataFrame:
    """Units ordered beside cases received would pass for a dreadful supplier, and multiply the order."""
    share = pl.col("share")
    is_unlike = (share.filter(share > 0).median() < LEAST_USUAL_SHARE).over("supplier").fill_null(False)
    suppliers = lines.filter(is_unlike)["supplier"].unique().sort()
    if len(suppliers):
        text = Text(
            "The quantities received are far below those ordered, as if in another unit, and are not used: {names}.",
            names=some(suppliers),
        )
        notes.append(Note("short deliveries", text, "--shipments"))
    return lines.filter(~is_unlike)


def _note_short_suppliers(suppliers: pl.Series, fill: Floats) -> list[Note]:
    items = pl.DataFrame({"supplier": suppliers, "share": fill.mean(1)}).filter(pl.col("share") < 1)
    means = items.group_by("supplier").agg(pl.mean("share")).sort("share", "supplier")
    if means.is_empty():
        return []
    names = some(f"{supplier} {share:.0%}" for supplier, share in means.rows())
    text = Text("Orders allow for short deliveries. The share that arrives, on average: {names}.", names=names)
    return [Note("short deliveries", text, "--shipments")]
