"""Which of the sales' series each row of a stock file, of open orders or of a supplied forecast is about."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints, renumber
from forestock.messages import Text, some
from forestock.tables import ROW, UNKNOWN, Table, roles
from forestock.tables.keys import identify, match, matching_columns, share_found
from forestock.tables.layout import without_remarks
from forestock.tables.order_lines import full_names, product_names, variants, with_codes_filled

FENCE = r"^\s*((`{3,}|~{3,})\w*|[*.]{3,})\s*$"  # of Markdown's code blocks, and lines of stars or dots


@dataclass(frozen=True)
class KeyedTable:
    """A table less its totals and remarks, with its rows matched to the sales' series."""

    table: Table
    labels: pl.DataFrame  # its distinct ones, under the sales' keys
    label_of_row: Ints
    series_of_label: Ints  # -1 where the sales have none
    key_columns: dict[str, str]  # its column for each of the sales' keys
    used: list[str]  # all columns that the labels were read from


def match_to_series(table: Table, series: pl.DataFrame, amount: str) -> KeyedTable:
    """`series` are the keys of each of the sales' series, and `amount` is the column that a real row fills."""
    table, key_columns, used = _find_key_columns(table, series)
    keys = series.columns
    labels, label_of_row = identify(table, [key_columns[key] for key in keys], like=series)
    labels = labels.rename(dict(zip(labels.columns, keys, strict=True)))
    series_of_label = find_labels(series, labels)

    is_remark = _could_be_remarks(labels, has_sales=series_of_label >= 0)
    is_data = table.cells[amount].is_not_null() & pl.Series(~is_remark[label_of_row])
    kept = without_remarks(table, is_data, amount)
    if len(kept) < len(table):
        is_kept = table.cells[ROW].is_in(kept.cells[ROW].implode())
        label_of_row = label_of_row[is_kept.to_numpy()]
    label_of_row, remaining = renumber(label_of_row)
    if keys:
        labels = labels[remaining]
    return KeyedTable(kept, labels, label_of_row, series_of_label[remaining], key_columns, used)


def find_labels(ours: pl.DataFrame, theirs: pl.DataFrame) -> Ints:
    """For each of their rows, the one of ours with the same labels, or -1. Without keys there is only one."""
    return match(theirs, ours) if ours.width else np.zeros(1, int)


def without_fences(table: Table) -> Table:
    """The table less the lines that only frame it, as ``` does around text that was copied from Markdown."""
    if not table.columns or table.cells[table.columns[0]].dtype != pl.String:
        return table
    first, *others = table.columns
    is_fence = pl.col(first).str.contains(FENCE).fill_null(False)
    is_alone = [pl.col(column).is_null() for column in others]
    return table.keep(~table.cells.select(pl.all_horizontal(is_fence, *is_alone)).to_series())


def _could_be_remarks(labels: pl.DataFrame, has_sales: Bools) -> Bools:
    """The labels with an empty key, or with a word such as "total", unless they are sold, as Colgate Total is."""
    found = np.zeros(len(has_sales), bool)
    for key in labels:
        found |= (key == UNKNOWN).to_numpy()
        found |= key.str.contains(roles.ANY_TOTAL).to_numpy() & ~has_sales
    return found


def _find_key_columns(table: Table, series: pl.DataFrame) -> tuple[Table, dict[str, str], list[str]]:
    """The table with its keys filled in, its column for each key, and all columns that went into those."""
    key_columns = matching_columns(table, series)
    used = list(key_columns.values())
    for key in roles.having(series.columns, "location"):
        if key not in key_columns and series[key].n_unique() == 1:  # a single shop's stock list need not name it
            hidden = f"\0{key}"
            table = table.with_columns(pl.repeat(series[key][0], len(table), eager=True).alias(hidden))
            key_columns[key] = hidden
    _check_all_keys_found(table, series.columns, key_columns)

    for column in key_columns.values():
        table.refuse_error_cells(column)
    for column in roles.having(key_columns.values(), "product"):
        table, name_columns = with_codes_filled(table, column)
        used += name_columns

    # The sales may name each variant in full, where this table has a column for the variant.
    if variants(table) and product_names(table):
        for key in roles.having(series.columns, "product"):
            in_full = full_names(table, product_names(table)[0])
            as_written = table.labels(key_columns[key]).values
            if share_found(series[key], in_full) > share_found(series[key], as_written):
                table = table.with_columns(in_full.alias(key_columns[key]))
                used += variants(table)
    return table, key_columns, used


def _check_all_keys_found(table: Table, keys: list[str], key_columns: dict[str, str]) -> None:
    lacking = [key for key in keys if key not in key_columns]
    if lacking:
        others = ",".join(key for key in keys if key in key_columns) or "none"
        raise table.error(
            Text("It has no column for {keys}, by which the sales are told apart.", keys=some(lacking)),
            Text(
                'Name it with --rename "COLUMN={key}", or pass --keys {others} to sum the sales over it.',
                key=lacking[0],
                others=others,
            ),
        )
