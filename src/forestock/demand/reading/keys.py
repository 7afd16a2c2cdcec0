"""From labels in rows to numbered series, and from other tables' labels to those."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from forestock.arrays import Ints, renumber
from forestock.messages import InputError, Note
from forestock.tables import UNKNOWN, Table, roles
from forestock.tables.coded import loose, one_spelling, spelt_like


def identify(
    table: Table, keys: Sequence[str], respell: list[Note] | None = None, like: pl.DataFrame | None = None
) -> tuple[pl.DataFrame, Ints]:
    """The distinct combinations of the keys, sorted, and which one each row has.

    `like` has the sales' own labels for each of the keys, whose spelling is then followed.
    """
    runs = table.runs(keys)
    number: Ints = np.zeros(len(runs.table), np.int32)
    series = pl.DataFrame()
    for place, key in enumerate(keys):
        labels = runs.table.labels(key)
        text = (labels.values if respell is None else one_spelling(labels, respell)).fill_null(UNKNOWN)
        text = text if like is None else spelt_like(text, like[:, place])
        distinct = text.unique().sort()
        rank = (text.rank("dense").to_numpy().astype(np.int32) - 1).take(labels.codes) if len(distinct) > 1 else 0
        width = np.int32 if len(series) * len(distinct) < 2**31 else np.int64
        number, used = renumber(np.asarray(number.astype(width, copy=False) * len(distinct) + rank, width))
        series = pl.DataFrame(
            [*(column.gather(used // len(distinct)) for column in series), distinct.gather(used % len(distinct))]
        )
    return series, runs.spread(number)


def shared_columns(table: Table, ours: Sequence[str]) -> dict[str, str]:
    """Our columns that another table has too, with its names for them."""
    found = {column: theirs for column in ours if (theirs := roles.same_header(column, table.columns))}
    for role in ("location", "product"):  # "store" in one file is "location" in another
        mine, theirs_ = roles.having(ours, role), roles.having(table.columns, role)
        if not mine or not theirs_ or found.keys() & set(mine) or theirs_[0] in found.values():
            continue
        if roles.plain(theirs_[0]).split("_")[-1] in (*roles.WORDS[role], *roles.WORDS["code"]):
            found[mine[0]] = theirs_[0]
    return found


def unmatched(table: Table, labels: pl.DataFrame) -> InputError:
    """For a table that has no labels in common with the sales."""
    cause = f"None of its labels, such as {' / '.join(labels.row(0))}, is in the sales."
    return table.error(cause, "Write the keys as the sales file does.")


def match(ours: pl.DataFrame, theirs: pl.DataFrame) -> Ints:
    """For each of our rows, the row of theirs with the same labels, or -1.

    A label that has no twin may still match one that lost its case or its leading zeros in a spreadsheet.
    """
    theirs = theirs.rename(dict(zip(theirs.columns, ours.columns, strict=True)))

    for column in ours.columns:
        mine, other = ours[column].unique(), theirs[column].unique()
        mine, other = mine.filter(~mine.is_in(other.implode())), other.filter(~other.is_in(mine.implode()))
        if len(mine) and len(other):
            mine, other = mine.filter(loose(mine).is_unique()), other.filter(loose(other).is_unique())
            twins = (
                loose(other).replace_strict(loose(mine), mine, default=None, return_dtype=pl.String).fill_null(other)
            )
            theirs = theirs.with_columns(pl.col(column).replace(other, twins))
    joined = ours.join(theirs.with_row_index("\0index"), on=ours.columns, how="left", maintain_order="left")
    return joined["\0index"].cast(pl.Int64).fill_null(-1).to_numpy()
