"""Which rows of the open-orders file are lines of our own order book."""

import polars as pl

from forestock.tables.calendar import Calendar
from forestock.workspace.listed_orders import comparable
from forestock.workspace.order_book import KNOWN, numbers_of

MATCH = pl.Schema({"id": pl.Int64, "row": pl.UInt32, "is_certain": pl.Boolean})


def our_numbers(lines: pl.DataFrame) -> pl.DataFrame:
    """Each line's `id` and `item`, once with each `key` that it goes by: its order's number, and any in the file."""
    names = [numbers_of(pl.col("purchase_order")), pl.col("reference")]
    return pl.concat(lines.select("id", "item", key=comparable(name)) for name in names).drop_nulls().unique()


def with_marks(rows: pl.DataFrame, today: Calendar) -> pl.DataFrame:
    """Each row gets the day on which it was `ordered`, if it says, and a `mark` by which a later file's is known.

    That is its number or else its day and quantity, with its place among the rows that are just like it.
    """
    days = pl.lit(today.dates(rows["placed"].to_numpy()).cast(pl.String))
    rows = rows.with_columns(ordered=pl.when("is_dated").then(days))
    place = pl.int_range(pl.len()).over("item", "ordered", "quantity")
    described = pl.format("{} {} {}", pl.col("ordered").fill_null(""), "quantity", place)
    return rows.with_columns(mark=pl.coalesce("number", described).str.replace_all("\n", " "))


def listed_beforehand(rows: pl.DataFrame, today: Calendar) -> pl.DataFrame:
    """For each `item`, the rows that could pass for a line of today, but were there before it, as a line's `apart`."""
    could_pass = pl.when("is_dated").then(pl.col("placed") >= 0).otherwise(pl.col("number").is_not_null())
    recent = with_marks(rows.filter(could_pass), today)
    return recent.group_by("item").agg(apart=pl.col("mark").str.join("\n"))


def match_lines(lines: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """With the columns of MATCH. Lines have an `item`, the period `placed` and `is_open`; rows have a `mark`."""
    keyed_rows = rows.with_columns(key=comparable(pl.col("number")))
    by_number = our_numbers(lines).join(keyed_rows, ["item", "key"]).select("id", "row", is_certain=True).unique()
    rest = lines.filter("is_open").join(by_number, "id", "anti").filter(pl.col("reference").is_null())
    others = rows.with_columns(in_file=pl.sum("quantity").over("item")).join(by_number, "row", "anti")
    return pl.concat([by_number.cast(MATCH), _pair_up(_candidates(rest, others))])


def _candidates(lines: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The pairs of a line and a row that may be one order, the likeliest first."""
    pairs = lines.join(rows, "item", suffix="_row")
    is_as_large = (pl.col("quantity_row") - pl.col("quantity")).abs() < 1e-6
    lateness = pl.col("placed_row") - pl.col("placed")  # an order may be entered some days after its approval
    # On the day of its approval, an undated row can be the order only if the file has grown since.
    has_grown = pl.col("in_file") > pl.col("on_order") + 1e-6
    may_be = pl.when("is_dated").then(lateness >= 0).otherwise((pl.col("placed") < 0) | has_grown)
    is_told_apart = pl.col("apart").str.split("\n").list.contains(pl.col("mark"))
    is_twin = pl.col("is_dated") & is_as_large & (lateness == 0)
    pairs = pairs.filter(may_be, ~is_told_apart).with_columns(is_certain=is_twin | pl.col("listing").eq_missing(KNOWN))
    return pairs.sort(~is_twin, ~is_as_large, lateness.abs(), "id", "row").select(MATCH.names()).cast(MATCH)


def _pair_up(candidates: pl.DataFrame) -> pl.DataFrame:
    """Each line and each row at most once. A round takes the pairs that are the best for both."""
    chosen = [MATCH.to_frame()]
    while len(candidates):
        best = candidates.filter(pl.col("id").is_first_distinct() & pl.col("row").is_first_distinct())
        chosen.append(best)
        for side in ("id", "row"):
            candidates = candidates.join(best, side, "anti", maintain_order="left")
    return pl.concat(chosen)
