"""The open orders of the user's own files, with the numbers and days that the file gives them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import filled
from forestock.messages import verbatim
from forestock.orders.items import YESTERDAY
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.columns import required_figure
from forestock.orders.reading.keyed import match_to_series, without_fences
from forestock.orders.reading.order_dates import read_order_dates
from forestock.orders.settings import OrderSettings
from forestock.stored import stored_as
from forestock.tables import read_table
from forestock.tables.order_lines import with_order_fields
from forestock.tables.schema import SCHEMA

ORDERS = SCHEMA["open_orders"]
WRITTEN = pl.Schema({"item": pl.Int64, "placed": pl.Int64, "is_dated": pl.Boolean, "number": pl.String})


@stored_as(rows="rows", closed="closed", has_file="has_file")
@dataclass(frozen=True)
class ListedOrders:
    rows: pl.DataFrame  # one for each of the position's open orders: its `row` there, `quantity`, and those of WRITTEN
    closed: pl.DataFrame  # the `item` and `number` of lines that the file has, but not as open
    has_file: bool


def comparable(numbers: pl.Expr) -> pl.Expr:
    """FS-000012, fs 12 and FS12 are one number."""
    return numbers.str.to_uppercase().str.replace_all(r"[^\p{L}\d]", "").str.replace(r"^(\D*)0+(\d)", "${1}${2}")


def read_listed_orders(inputs: OrderInputs, settings: OrderSettings | None) -> ListedOrders:
    """The reader of open orders has said what is still to come, in the file's order. This adds what each is called."""
    orders = inputs.position.open
    rows = pl.DataFrame({"item": orders.item, "placed": orders.placed, "quantity": orders.quantity})
    rows = rows.cast({"item": pl.Int64, "placed": pl.Int64, "quantity": pl.Float64}).with_row_index("row")
    has_file = settings is not None and settings.open_orders is not None
    written = _read_written(inputs, settings) if settings and has_file else WRITTEN.to_frame()

    # Rows of one item and day pair up in turn. If some of them are closed, only a shared number is certain.
    group = ["item", "placed"]
    place = {"place": pl.int_range(pl.len()).over(group), "size": pl.len().over(group)}
    in_turn = written.with_columns(**place)
    shared = written.group_by(group).agg(
        all_dated=pl.all("is_dated"), only_number=pl.when(pl.n_unique("number") == 1).then(pl.first("number"))
    )
    rows = rows.with_columns(**place).join(in_turn, [*group, "place", "size"], "left").join(shared, group, "left")
    rows = rows.with_columns(
        number=pl.coalesce("number", "only_number"),
        is_dated=pl.coalesce("is_dated", "all_dated", pl.col("placed") != YESTERDAY),
    )
    unnumbered = rows.filter(pl.col("number").is_null())
    closed = written.drop_nulls("number").join(rows, ["item", "number"], "anti").join(unnumbered, group, "anti")
    rows = rows.select("row", "quantity", *WRITTEN).sort("row")
    return ListedOrders(rows, closed.select("item", "number").unique(maintain_order=True), has_file)


def _read_written(inputs: OrderInputs, settings: OrderSettings) -> pl.DataFrame:
    """Every line of the file, open or not. It has been read once, so nothing is left to refuse."""
    table = without_fences(read_table(settings.open_orders, settings.dialect, "the open orders"))
    if not len(table):
        return WRITTEN.to_frame()
    number = ORDERS["number"].first(table.columns)
    table = with_order_fields(table, number)
    amount = required_figure(table, "quantity", verbatim(""), ORDERS["outstanding"], ORDERS["quantity"])
    keyed = match_to_series(table, inputs.stock.labels, amount)
    table = keyed.table
    placed = read_order_dates(table, np.zeros(len(table), bool), True, inputs.today, []).placed
    columns = {
        "item": keyed.series_of_label[keyed.label_of_row],
        "placed": filled(placed, YESTERDAY).astype(int),
        "is_dated": ~np.isnan(placed),
        "number": table.labels(number).spread() if number else [None] * len(table),
    }
    return pl.DataFrame(columns).cast(WRITTEN).filter(pl.col("item") >= 0)
