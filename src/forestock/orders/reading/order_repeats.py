"""Order lines that are listed again, in one file or in several, and must count once."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.reading.overlaps import parts_of
from forestock.messages import Note, Text, count
from forestock.orders.reading.columns import best_figure, figures, with_role
from forestock.orders.reading.order_dates import find_due_columns
from forestock.tables import Table, roles, statuses
from forestock.tables.schema import SCHEMA

ORDERS = SCHEMA["open_orders"]


def count_lines_once(table: Table, item: Ints, left: Floats, number: str | None, used: list[str]) -> Floats:
    """What is `left` of each row, with a line that is listed again counted once: as it stands at its latest.

    `item` tells the rows' labels apart, and `number` is the column of order numbers.
    """
    if number is None:
        _refuse_repeated_rows(table, left)
        return left
    line_numbers = ORDERS["line"].among(table.columns)
    used += [number, *line_numbers]
    rows = pl.DataFrame({"order": table.labels(number).spread(), "item": item, "file": parts_of(table), "left": left})
    rows = rows.with_columns(line=_hash_rows(table, _identifying_columns(table, line_numbers)))
    same_line = [pl.col("order"), pl.col("item"), pl.col("file"), pl.col("line")]
    if not line_numbers:
        # Rows with different quantities left are different lines, unless a change of status says that it is one.
        rows = rows.with_columns(status=_hash_rows(table, [number, *_status_columns(table)]))
        has_one_status = pl.col("status").n_unique().over(same_line) == 1
        rows = rows.with_columns(own_quantity=pl.when(has_one_status).then("left"))
        same_line.append(pl.col("own_quantity"))

    is_in_latest_file = pl.col("file") == pl.max("file").over("order", "item")
    has_least_left = pl.int_range(pl.len()).over(same_line) == pl.col("left").arg_min().over(same_line)
    counts = rows.select(pl.col("order").is_null() | (is_in_latest_file & has_least_left)).to_series().to_numpy()
    is_repeat = ~counts & (left > 0)
    if is_repeat.any():
        text = Text("{lines} listed again, and counted once.", lines=count(is_repeat.sum(), "order line"))
        table.notes.append(Note("open orders", text, "--open-orders", lambda: table.places(is_repeat)))
    return np.asarray(left * counts)


def _refuse_repeated_rows(table: Table, left: Floats) -> None:
    """Without order numbers, nothing says whether two equal rows are one order or two."""
    is_first = table.cells.select(pl.struct(table.columns).is_first_distinct()).to_series().to_numpy()
    is_repeat = ~is_first & (left > 0)
    if is_repeat.any():
        raise table.error(
            Text("This row repeats an earlier one, and may be the same order ({rows:,} in all).", rows=is_repeat.sum()),
            Text("Remove it, or add a column order_id that tells the two apart."),
            is_repeat.argmax(),
        )


def _identifying_columns(table: Table, line_numbers: list[str]) -> list[str]:
    """Those in which two lines of one order and item differ: its number and delivery, or else all but its progress."""
    if line_numbers:
        return [*line_numbers, *find_due_columns(table)[:1], *roles.having(table.columns, "location")]
    if best_figure(table, ORDERS["quantity"]) is None:  # then what is left is all that tells their sizes
        return table.columns
    changing = {
        *with_role(table, ORDERS["outstanding"]),
        *with_role(table, ORDERS["received"]),
        *_status_columns(table),
        *roles.having(table.columns, "counter"),
    }
    return [column for column in table.columns if column not in changing]


def _status_columns(table: Table) -> list[str]:
    """Those that say how far a line has come, other than by a quantity."""
    quantities = figures(table, ORDERS["received"])
    marks = [column for column in with_role(table, ORDERS["complete"]) if column not in quantities]
    return [*statuses.status_columns(table), *marks]


def _hash_rows(table: Table, columns: list[str]) -> pl.Series:
    """The same number for rows that agree in these columns."""
    return pl.DataFrame([table.labels(column).spread() for column in dict.fromkeys(columns)]).hash_rows()
