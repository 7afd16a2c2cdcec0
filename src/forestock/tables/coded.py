"""Columns as codes, and values as labels."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints, renumber
from forestock.messages import Note, Text, count, some

FORMULA_GUARD = r"^'('*[=+\-@])"  # the apostrophe that keeps a spreadsheet from running text, and what it guards
_MANY_LABELS = 50_000


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values and a code for each row, so that work is done once for each value."""

    values: pl.Series
    codes: Ints  # for each row, its place among the values

    @staticmethod
    def of(column: pl.Series) -> Coded:
        """The values come in no particular order. Null is one of them, if the column has it."""
        if column.dtype == pl.Date and not column.has_nulls() and len(column):
            return _code_days(column)
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            return _code_text(column)
        values = column.unique()
        return Coded(values, column.replace_strict(values, np.arange(len(values), dtype=np.uint32)).to_numpy())

    def spread(self, values: pl.Series | None = None) -> pl.Series:
        """Each row's value, or its entry in another series that has one for each distinct value."""
        return (self.values if values is None else values).gather(self.codes)

    def where(self, mask: pl.Series) -> Bools:
        """From a mask of the distinct values to one of the rows. Null is false."""
        return np.asarray(mask.fill_null(False).to_numpy()[self.codes], bool)


def _code_days(column: pl.Series) -> Coded:
    days = column.to_physical().to_numpy()
    first = days.min()
    codes, used = renumber(days - first)
    return Coded(pl.Series(used + first).cast(pl.Int32).cast(pl.Date), codes)


def _code_text(column: pl.Series) -> Coded:
    categories = pl.Categories.random()  # of this column alone, so that its codes start at 0
    coded = column.cast(pl.String).to_frame().lazy().cast(pl.Categorical(categories)).collect().to_series()
    physical = coded.to_physical()
    if cast(int, physical.max() or 0) > _MANY_LABELS:  # categories.to_series loops in Python
        distinct = coded.drop_nulls().unique().to_frame("x")
        values = distinct.sort(pl.col("x").to_physical())["x"].cast(pl.String)
    else:
        values = categories.to_series()
    codes = physical.fill_null(len(values)).to_numpy()
    return Coded(values.extend_constant(None, 1) if column.has_nulls() else values, codes)


def as_text(values: pl.Series) -> pl.Series:
    """Values as the labels that a person sees: 7.0 is "7", and stray spaces and spreadsheet guards are gone."""
    text = values.cast(pl.String)
    if values.dtype.is_float():
        text = text.set(values.is_nan().fill_null(False), None)
    if values.dtype.is_float() or text.str.contains(r"^-?\d+\.0$").all():
        text = text.str.strip_suffix(".0")
    text = (
        text.str.normalize("NFC")
        .str.replace_all("[\u200b\ufeff\0]", "")
        .str.replace_all("[\u00a0\u202f]", " ")
        .str.strip_chars()
        .str.replace(r'^="(.*)"$', "$1")  # ="007" keeps its zeros in Excel
        .str.replace(FORMULA_GUARD, "$1")
    )
    return text.set((text == "").fill_null(False), None)


def folded(labels: pl.Series) -> pl.Series:
    """In lower case, with single spaces and no full stop at the end."""
    return labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars_end(".")


def loose(labels: pl.Series) -> pl.Series:
    """What is left of a label once a spreadsheet has had it: without case, spacing or leading zeros."""
    return folded(labels).str.replace(r"^0+(\d+)$", "$1")


def _spelling_key(text: pl.Series) -> pl.Series:
    """The same for two spellings of one label. Generated identifiers such as aB3xK9qZ may differ in case alone."""
    is_generated = (
        text.str.contains(r"^[A-Za-z0-9]{8,}$") & text.str.contains(r"\d[A-Za-z]") & text.str.contains("[a-z][A-Z]")
    )
    return text.zip_with(is_generated.fill_null(False), folded(text))


def spelt_like(text: pl.Series, ours: pl.Series) -> pl.Series:
    """Labels that differ from one of ours only in case or spacing become that one."""
    ours = ours.unique()
    is_known = text.is_in(ours.implode()).fill_null(True)
    if is_known.all():
        return text
    our_keys = _spelling_key(ours)
    is_clear = our_keys.is_unique()
    twins = _spelling_key(text).replace_strict(
        our_keys.filter(is_clear), ours.filter(is_clear), default=None, return_dtype=pl.String
    )
    return text.zip_with(is_known | twins.is_null(), twins)


def one_spelling(labels: Coded, notes: list[Note], rows: Ints | None = None) -> pl.Series:
    """The distinct labels, with those that differ only in case or spacing spelt the most common way.

    `rows` says how many rows each code stands for, if not one.
    """
    text = labels.values
    keys = _spelling_key(text)
    if keys.n_unique() == text.n_unique():
        return text
    spellings = pl.DataFrame({"before": text, "key": keys, "rows": np.bincount(labels.codes, rows, len(text))})
    commonest = pl.col("before").sort_by("rows", "before", descending=[True, False]).first().over("key")
    spellings = spellings.with_columns(after=commonest)
    respelt = (
        spellings.filter(pl.col("before") != pl.col("after"))
        .select("before", "after", column=pl.lit(text.name))
        .unique()
        .sort("before")
    )
    examples = (Text('"{before}" is "{after}"', before=before, after=after) for before, after, _ in respelt.iter_rows())
    message = Text(
        '{labels} in "{column}" respelt: {examples}.',
        labels=count(len(respelt), "label"),
        column=text.name,
        examples=some(examples, total=len(respelt)),
    )
    notes.append(Note("labels", message, "--skip labels", lambda: respelt))
    return spellings["after"].alias(text.name)
