"""Columns as codes, and values as labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints, renumber
from forestock.messages import Note, count, some


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values and a code for each row, so that work is done once for each value."""

    values: pl.Series
    codes: Ints

    @staticmethod
    def of(column: pl.Series) -> "Coded":
        if column.dtype == pl.Date and not column.has_nulls() and len(column):
            days = column.to_physical().to_numpy()
            codes, used = renumber(days - days.min())
            return Coded(pl.Series(used + days.min()).cast(pl.Int32).cast(pl.Date), codes)
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            categories = pl.Categories.random()
            coded = column.cast(pl.String).to_frame().lazy().cast(pl.Categorical(categories)).collect().to_series()
            physical = coded.to_physical()
            # to_series loops in Python, which tells only when there are very many.
            many = (physical.max() or 0) > 50_000  # type: ignore[operator]
            values = (
                coded.drop_nulls().unique().to_frame("x").sort(pl.col("x").to_physical())["x"].cast(pl.String)
                if many
                else categories.to_series()
            )
            codes = physical.fill_null(len(values)).to_numpy()
            return Coded(values.extend_constant(None, 1) if column.has_nulls() else values, codes)
        values = column.unique()
        return Coded(values, column.replace_strict(values, np.arange(len(values), dtype=np.uint32)).to_numpy())

    def spread(self, values: pl.Series | None = None) -> pl.Series:
        return (self.values if values is None else values).gather(self.codes)

    def where(self, mask: pl.Series) -> Bools:
        return np.asarray(mask.fill_null(False).to_numpy()[self.codes], bool)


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
    )
    text = text.str.replace(r'^="(.*)"$', "$1").str.replace(r"^'('*[=+\-@])", "$1")
    return text.set((text == "").fill_null(False), None)


def loose(labels: pl.Series) -> pl.Series:
    """What is left of a label once a spreadsheet has had it: without case, spacing or leading zeros."""
    return folded(labels).str.replace(r"^0+(\d+)$", "$1")


def folded(labels: pl.Series) -> pl.Series:
    return labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars_end(".")


def _alike(text: pl.Series) -> pl.Series:
    """Generated identifiers such as aB3xK9qZ may really differ in case alone."""
    generated = (
        text.str.contains(r"^[A-Za-z0-9]{8,}$") & text.str.contains(r"\d[A-Za-z]") & text.str.contains("[a-z][A-Z]")
    )
    return text.zip_with(generated.fill_null(False), folded(text))


def spelt_like(text: pl.Series, ours: pl.Series) -> pl.Series:
    """Labels that differ from one of ours only in case or spacing become that one."""
    ours = ours.unique()
    if (known := text.is_in(ours.implode()).fill_null(True)).all():
        return text
    alike = _alike(ours)
    single = alike.is_unique()
    twins = _alike(text).replace_strict(alike.filter(single), ours.filter(single), default=None, return_dtype=pl.String)
    return text.zip_with(known | twins.is_null(), twins)


def one_spelling(labels: Coded, notes: list[Note], rows: Ints | None = None) -> pl.Series:
    """The distinct labels, with those that differ only in case or spacing spelt the most common way.

    `rows` says how many rows each code stands for, if not one.
    """
    text = labels.values
    alike = _alike(text)
    if alike.n_unique() == text.n_unique():
        return text
    frame = pl.DataFrame({"before": text, "alike": alike, "rows": np.bincount(labels.codes, rows, len(text))})
    frame = frame.with_columns(
        after=pl.col("before").sort_by("rows", "before", descending=[True, False]).first().over("alike")
    )
    changed = (
        frame.filter(pl.col("before") != pl.col("after"))
        .select("before", "after", column=pl.lit(text.name))
        .unique()
        .sort("before")
    )
    examples = some(f'"{before}" is "{after}"' for before, after, _ in changed.rows())
    notes.append(
        Note(
            "labels",
            f'{count(len(changed), "label")} in "{text.name}" respelt: {examples}.',
            "--skip labels",
            lambda: changed,
        )
    )
    return frame["after"].alias(text.name)
