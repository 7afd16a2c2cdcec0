"""Seasons that a product's name or attributes give away, before its sales can."""

import csv
import re
from importlib.resources import files

import polars as pl

from forestock.demand.panel import KEYWORD
from forestock.messages import Text
from forestock.tables import Table, roles
from forestock.tables.schema import SCHEMA


def keyword_seasons(series: pl.DataFrame, tables: list[Table]) -> pl.Series:
    """The season of the first and longest keyword in each series' labels, or null. The user's tables override ours."""
    seasons = _built_in_seasons()
    for table in tables:
        seasons |= _read_seasons(table)
    # A store's name says nothing of what it sells.
    columns = [name for name in series.select(pl.col(pl.String)).columns if roles.role_of(name) != "location"]
    if not columns:
        return pl.Series(KEYWORD, [None] * max(len(series), 1), pl.String)

    any_keyword = "|".join(map(_to_pattern, sorted(seasons, key=len, reverse=True)))
    labels = series.select(pl.concat_str(columns, separator=" | ", ignore_nulls=True)).to_series()
    keywords = labels.str.to_lowercase().str.extract(f"({any_keyword})")
    return keywords.replace_strict(seasons, default=None, return_dtype=pl.String).alias(KEYWORD)


def _built_in_seasons() -> dict[str, str]:
    with files(__package__).joinpath("keywords.csv").open(encoding="utf-8") as file:
        return {row["keyword"]: row["season"] for row in csv.DictReader(file)}


def _read_seasons(table: Table) -> dict[str, str]:
    """The season of each keyword, from the columns with those headers or else from the first two."""
    if len(table.columns) < 2:
        raise table.error(Text("It has one column."), Text("Give it two: keyword and season."))
    named = [column for role in SCHEMA["seasons"].values() if (column := role.first(table.columns))]
    columns = named if len(named) == 2 else table.columns[:2]
    table.note_unused(columns)
    keywords, seasons = (table.labels(column).spread() for column in columns)
    return {keyword.lower(): season for keyword, season in zip(keywords, seasons, strict=True) if keyword}


def _to_pattern(keyword: str) -> str:
    """English keywords are whole words: "flu" is not in "fluid". Chinese has no spaces to go by."""
    if not keyword.isascii():
        return re.escape(keyword)
    start = r"\b" if keyword[0].isalpha() else ""
    return rf"{start}{re.escape(keyword)}\b"
