"""Seasons that a product's name or attributes give away, before its sales can."""

import csv
import re
from importlib.resources import files

import polars as pl

from forestock.tables import Table, roles
from forestock.tables.schema import SCHEMA

KEYWORD = "season keyword"  # the attribute that holds the result


def keyword_seasons(series: pl.DataFrame, tables: list[Table]) -> pl.Series:
    """The season of the longest keyword in each series' labels, or null. The user's tables override ours."""
    with files(__package__).joinpath("keywords.csv").open(encoding="utf-8") as file:
        seasons = dict(list(csv.reader(file))[1:])
    for table in tables:
        if len(table.columns) < 2:
            raise table.error("It has one column.", "Give it two: keyword and season.")
        named = [found for role in SCHEMA["seasons"].values() if (found := role.first(table.columns))]
        columns = named if len(named) == 2 else table.columns[:2]
        table.note_unused(columns)
        words, names = (table.labels(column).spread() for column in columns)
        seasons |= {word.lower(): name for word, name in zip(words, names, strict=True) if word}
    columns = [name for name in series.select(pl.col(pl.String)).columns if roles.role_of(name) != "location"]
    if not columns:
        return pl.Series(KEYWORD, [None] * max(len(series), 1), pl.String)
    # English keywords are whole words: "flu" is not in "fluid".
    words_ = sorted(seasons, key=len, reverse=True)
    pattern = "|".join(
        r"\b" * word[0].isalpha() + re.escape(word) + r"\b" if word.isascii() else re.escape(word) for word in words_
    )
    text = series.select(pl.concat_str(columns, separator=" | ", ignore_nulls=True)).to_series().str.to_lowercase()
    return text.str.extract(f"({pattern})").replace_strict(seasons, default=None, return_dtype=pl.String).alias(KEYWORD)
