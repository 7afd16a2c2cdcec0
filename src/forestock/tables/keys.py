"""From labels in rows to numbered series, and from other tables' labels to those."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from forestock.arrays import Ints, renumber
from forestock.messages import InputError, Note
from forestock.tables import UNKNOWN, Table, roles
from forestock.tables.coded import loose, one_spelling, spelt_like
from forestock.tables.order_lines import product_codes, product_names, variants
from forestock.tables.schema import SCHEMA, words_of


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
        if table.dialect.encoding and (like is not None or respell is not None):
            _refuse_garbled(table, distinct, distinct if like is None else like[:, place].unique())
        rank = (text.rank("dense").to_numpy().astype(np.int32) - 1).take(labels.codes) if len(distinct) > 1 else 0
        width = np.int32 if len(series) * len(distinct) < 2**31 else np.int64
        number, used = renumber(np.asarray(number.astype(width, copy=False) * len(distinct) + rank, width))
        series = pl.DataFrame(
            [*(column.gather(used // len(distinct)) for column in series), distinct.gather(used % len(distinct))]
        )
    return series, runs.spread(number)


def _refuse_garbled(table: Table, theirs: pl.Series, ours: pl.Series) -> None:
    """A UTF-8 file that is read in another file's encoding has KÃ¤se for Käse, and its rows would match nothing."""
    mine, other = (set(labels.filter(labels.str.contains(r"[^\x00-\x7f]"))) for labels in (ours, theirs))
    for entry in str(table.dialect.encoding).split(","):
        for labels, twins in ((mine, other), (other, mine)):
            for label in sorted(labels):
                with suppress(UnicodeError, LookupError):
                    if (garbled := label.encode().decode(entry.rpartition("=")[2])) != label and garbled in twins:
                        raise table.error(
                            f'"{garbled}" is "{label}" in the wrong encoding: the files are not all saved alike.',
                            "Name the encoding of each file that is not UTF-8, as in --encoding sales.csv=cp1252.",
                        )


def shared_columns(table: Table, ours: Sequence[str]) -> dict[str, str]:
    """Our columns that another table has too, with its names for them."""
    found = {column: theirs for column in ours if (theirs := roles.same_header(column, table.columns))}
    for role in ("location", "product"):  # "store" in one file is "location" in another
        mine, theirs_ = roles.having(ours, role), roles.having(table.columns, role)
        if not mine or not theirs_ or found.keys() & set(mine) or theirs_[0] in found.values():
            continue
        last = words_of(theirs_[0])[-1]
        if roles.role_of(last) in (role, "code") or roles.is_exact(theirs_[0]):
            found[mine[0]] = theirs_[0]
    return found


def matching_columns(table: Table, ours: pl.DataFrame, all_needed: bool = True) -> dict[str, str]:
    """Likewise, but of the columns that could be a key, it is the one with most of our labels.

    A bare "id" or "name" is tried only if every key is needed: in a list of stores, it is no product's.
    """
    found = shared_columns(table, ours.columns)
    for key in ours.columns:
        taken = {theirs for other, theirs in found.items() if other != key}
        candidates = [column for column in _candidates(table, key, found.get(key), all_needed) if column not in taken]
        if found.get(key) == key or candidates == [found.get(key)]:
            continue
        shares = {column: share_found(ours[key], table.labels(column).values) for column in candidates}
        # Row numbers match small codes by chance, so a column whose header does not say what it is must have most.
        least = {column: 0.5 * (roles.role_of(column) in ("code", "group", "")) for column in candidates}
        if likely := [column for column in candidates if shares[column] > least[column]]:
            found[key] = max(likely, key=shares.__getitem__)
    return found


def _candidates(table: Table, key: str, by_header: str | None, all_needed: bool) -> list[str]:
    if SCHEMA["product"]["variant"].fits(key):
        found = variants(table)
    elif roles.role_of(key) == "location":
        found = roles.having(table.columns, "location")
    else:
        found = [*product_codes(table), *product_names(table)]
        found = found if all_needed else roles.having(found, "product")
    if all_needed:
        found += roles.having(table.columns, "code", "group")
        found += [column for column in roles.having(table.columns, "") if not table.is_numeric(column)]
    return list(dict.fromkeys([by_header, *found] if by_header else found))


def share_found(ours: pl.Series, theirs: pl.Series) -> float:
    """How many of our labels are among theirs."""
    return float((match(ours.unique().to_frame(), theirs.drop_nulls().unique().to_frame()) >= 0).mean())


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
