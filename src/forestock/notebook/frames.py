"""A result's table as a pandas frame that merges with the caller's own."""

from typing import Any

import pandas as pd
import polars as pl

from forestock.messages import InputError
from forestock.notebook.dates import dates_like
from forestock.notebook.origin import EXAMPLE_ROWS, Origin
from forestock.tables import UNKNOWN, Dialect, read_table
from forestock.tables.date_column import with_date_column
from forestock.tables.frames import with_index


def as_callers(table: pl.DataFrame, origin: Origin) -> Any:
    result = _as_pandas(table)
    if origin.frame is None:
        return result
    theirs = with_index(_as_pandas(origin.frame) if isinstance(origin.frame, pl.DataFrame) else origin.frame)
    their_header = {origin.as_read(str(header)): header for header in theirs.columns}
    renames = {}
    for column in table.select(pl.col(pl.String)):
        if column.name in their_header:
            renames[column.name] = their_header[column.name]
            result[column.name] = _labels_like(column, theirs[their_header[column.name]])
    if table.schema.get("date") in (pl.Date, pl.Datetime) and (date := _date_column(theirs, origin)) in their_header:
        renames["date"] = their_header[date]
        are_days = table.schema["date"] == pl.Date
        result["date"] = dates_like(result["date"], are_days, theirs[their_header[date]], origin.dialect)
    return result.rename(columns=renames)


def _as_pandas(table: pl.DataFrame) -> Any:
    """Column by column, since polars' own way needs pyarrow."""

    def convert(column: pl.Series) -> Any:
        if column.dtype.is_integer():
            return pd.Series(column.to_list(), dtype="Int64") if column.has_nulls() else column.to_numpy()
        if zone := getattr(column.dtype, "time_zone", None):
            return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
        if column.dtype == pl.Date:
            return column.cast(pl.Datetime("us")).to_numpy()
        return column.to_numpy()

    return pd.DataFrame({column.name: convert(column) for column in table})


def _date_column(theirs: Any, origin: Origin) -> str | None:
    """As the job found it. None if the dates head the columns, or are made of several."""
    example = read_table(theirs.iloc[:: len(theirs) // EXAMPLE_ROWS + 1], origin.dialect)
    try:
        named = [example.column(name) for name in origin.date.split(",")] if origin.date else []
        dated, date = with_date_column(example, named)
    except InputError:
        return None
    return date if dated.columns == example.columns else None


def _labels_like(labels: pl.Series, theirs: Any) -> Any:
    """Each label as the value that it was read from. One that only another table has gets their type, if it fits."""
    values = theirs.dropna().drop_duplicates()
    read = read_table(values.to_frame("key").reset_index(drop=True), Dialect())
    if not read.columns:
        return labels.to_numpy()
    value_of = dict(zip(read.labels("key").spread(), values, strict=True))
    kind = theirs.dtype.categories.dtype if theirs.dtype == "category" else theirs.dtype
    codes, distinct = pd.factorize(labels.replace(UNKNOWN, None).to_numpy())
    found = [value_of[label] if label in value_of else _number_or_text(label, kind) for label in distinct]
    column = pd.Series([*found, None], dtype=object).take(codes).reset_index(drop=True)
    if theirs.dtype == "category":
        known = theirs.dtype.categories
        new = [value for value in dict.fromkeys(found) if value not in known]
        return column.astype(theirs.iloc[:0].cat.add_categories(new).dtype)
    if kind.kind in "iufbM" and any(isinstance(value, str) for value in found):
        return column
    return column.convert_dtypes() if kind.kind in "iub" and column.hasnans else column.astype(kind)


def _number_or_text(label: str, kind: Any) -> object:
    is_whole_number = label.isascii() and label.isdigit() and str(int(label)) == label
    return int(label) if is_whole_number and kind.kind in "iuf" else label
