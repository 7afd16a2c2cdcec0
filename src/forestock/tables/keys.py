"""From labels in rows to numbered series, and from other tables' labels to those."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from forestock.arrays import Ints, renumber
from forestock.messages import InputError, Note, Text
from forestock.tables import roles
from forestock.tables.coded import loose, one_spelling, spelt_like
from forestock.tables.order_lines import product_codes, product_names, variants
from forestock.tables.schema import SCHEMA, words_of
from forestock.tables.table import UNKNOWN, Table

_THEIR_ROW = "\0index"


def identify(
    table: Table, keys: Sequence[str], respell: list[Note] | None = None, like: pl.DataFrame | None = None
) -> tuple[pl.DataFrame, Ints]:
    """The distinct combinations of the keys, sorted, and which one each row has.

    With `respell`, labels that differ only in case or spacing become one, and a note on that is added to it.
    `like` has the sales' own labels for each of the keys, whose spelling is then followed.
    """
    runs = table.runs(keys)
    series = pl.DataFrame()
    series_of_run: Ints = np.zeros(len(runs.table), np.int32)
    for place, key in enumerate(keys):
        labels = runs.table.labels(key)
        text = labels.values if respell is None else one_spelling(labels, respell)
        text = text.fill_null(UNKNOWN)
        if like is not None:
            text = spelt_like(text, like[:, place])
        distinct = text.unique().sort()
        if table.dialect.encoding and (like is not None or respell is not None):
            _refuse_garbled(table, distinct, distinct if like is None else like[:, place].unique())

        # Each series so far is split by this key's labels. Only the pairs that occur are kept, in sorted order.
        label_of_run = _ranks(text).take(labels.codes) if len(distinct) > 1 else 0
        integer: type[np.signedinteger] = np.int32 if len(series) * len(distinct) < 2**31 else np.int64
        pair_of_run: Ints = series_of_run.astype(integer, copy=False) * len(distinct) + label_of_run
        series_of_run, pairs = renumber(np.asarray(pair_of_run, integer))
        earlier_keys = [column.gather(pairs // len(distinct)) for column in series]
        series = pl.DataFrame([*earlier_keys, distinct.gather(pairs % len(distinct))])
    return series, runs.spread(series_of_run)


def _ranks(text: pl.Series) -> Ints:
    """Each label's place among the distinct ones, once they are sorted."""
    return np.asarray(text.rank("dense").to_numpy().astype(np.int32) - 1)


def _refuse_garbled(table: Table, theirs: pl.Series, ours: pl.Series) -> None:
    """A UTF-8 file that is read in another file's encoding has KÃ¤se for Käse, and its rows would match nothing."""
    our_labels = _beyond_ascii(ours)
    their_labels = _beyond_ascii(theirs)
    for entry in str(table.dialect.encoding).split(","):
        encoding = entry.rpartition("=")[2]
        for labels, others in ((our_labels, their_labels), (their_labels, our_labels)):
            for label in sorted(labels):
                garbled = _misread(label, encoding)
                if garbled != label and garbled in others:
                    cause = Text(
                        '"{garbled}" is "{label}" in the wrong encoding: the files are not all saved alike.',
                        garbled=garbled,
                        label=label,
                    )
                    remedy = Text(
                        "Name the encoding of each file that is not UTF-8, as in --encoding sales.csv=cp1252."
                    )
                    raise table.error(cause, remedy)


def _beyond_ascii(labels: pl.Series) -> set[str]:
    return set(labels.filter(labels.str.contains(r"[^\x00-\x7f]")))


def _misread(label: str, encoding: str) -> str:
    """What a label in UTF-8 becomes when it is read in another encoding, if it can be."""
    try:
        return label.encode().decode(encoding)
    except UnicodeError, LookupError:
        return label


def shared_columns(table: Table, ours: Sequence[str]) -> dict[str, str]:
    """Our columns that another table has too, with its names for them."""
    found = {column: theirs for column in ours if (theirs := roles.same_header(column, table.columns))}
    for role in ("location", "product"):  # "store" in one file is "location" in another
        our_columns = roles.having(ours, role)
        their_columns = roles.having(table.columns, role)
        if not our_columns or not their_columns:
            continue
        theirs = their_columns[0]
        is_matched = any(column in found for column in our_columns) or theirs in found.values()
        # "Store No" names a store, and "Store size" does not.
        is_key = roles.role_of(words_of(theirs)[-1]) in (role, "code") or roles.is_exact(theirs)
        if is_key and not is_matched:
            found[our_columns[0]] = theirs
    return found


def matching_columns(table: Table, ours: pl.DataFrame, all_needed: bool = True) -> dict[str, str]:
    """Likewise, but of the columns that could be a key, it is the one with most of our labels.

    A bare "id" or "name" is tried only if every key is needed: in a list of stores, it is no product's.
    """
    found = shared_columns(table, ours.columns)
    for key in ours.columns:
        by_header = found.get(key)
        taken = {theirs for other, theirs in found.items() if other != key}
        candidates = [column for column in _candidates(table, key, by_header, all_needed) if column not in taken]
        if by_header == key or candidates == [by_header]:
            continue
        shares = {column: share_found(ours[key], table.labels(column).values) for column in candidates}
        if likely := [column for column in candidates if shares[column] > _share_by_chance(column)]:
            found[key] = max(likely, key=shares.__getitem__)
    return found


def _share_by_chance(header: str) -> float:
    """Row numbers match small codes by chance, so a column whose header does not say what it is must have most."""
    return 0.5 if roles.role_of(header) in ("code", "group", "") else 0.0


def _candidates(table: Table, key: str, by_header: str | None, all_needed: bool) -> list[str]:
    """The table's columns that could hold one of our keys, likeliest first."""
    found = [by_header] if by_header else []
    if SCHEMA["product"]["variant"].fits(key):
        found += variants(table)
    elif roles.role_of(key) == "location":
        found += roles.having(table.columns, "location")
    else:
        products = [*product_codes(table), *product_names(table)]
        found += products if all_needed else roles.having(products, "product")
    if all_needed:
        found += roles.having(table.columns, "code", "group")
        found += [column for column in roles.having(table.columns, "") if not table.is_numeric(column)]
    return list(dict.fromkeys(found))


def share_found(ours: pl.Series, theirs: pl.Series) -> float:
    """The share of our distinct labels that are among theirs."""
    their_rows = match(ours.unique().to_frame(), theirs.drop_nulls().unique().to_frame())
    return float((their_rows >= 0).mean())


def no_shared_labels_error(table: Table, labels: pl.DataFrame) -> InputError:
    """The error for a table that has no labels in common with the sales."""
    cause = Text("None of its labels, such as {example}, is in the sales.", example=" / ".join(labels.row(0)))
    return table.error(cause, Text("Write the keys as the sales file does."))


def match(ours: pl.DataFrame, theirs: pl.DataFrame) -> Ints:
    """For each of our rows, the row of theirs with the same labels, or -1. Columns are paired by their order.

    A label that has no twin may still match one that lost its case or its leading zeros in a spreadsheet.
    """
    theirs = theirs.rename(dict(zip(theirs.columns, ours.columns, strict=True)))
    for column in ours.columns:
        our_labels = ours[column].unique()
        their_labels = theirs[column].unique()
        only_ours = our_labels.filter(~our_labels.is_in(their_labels.implode()))
        only_theirs = their_labels.filter(~their_labels.is_in(our_labels.implode()))
        if len(only_ours) and len(only_theirs):
            theirs = theirs.with_columns(pl.col(column).replace(*_loose_twins(only_theirs, only_ours)))
    joined = ours.join(theirs.with_row_index(_THEIR_ROW), on=ours.columns, how="left", maintain_order="left")
    return joined[_THEIR_ROW].cast(pl.Int64).fill_null(-1).to_numpy()


def _loose_twins(theirs: pl.Series, ours: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Some of their labels, and what each becomes: the only one of ours that is loosely the same, or itself."""
    ours = ours.filter(loose(ours).is_unique())
    theirs = theirs.filter(loose(theirs).is_unique())
    twins = loose(theirs).replace_strict(loose(ours), ours, default=None, return_dtype=pl.String)
    return theirs, twins.fill_null(theirs)
