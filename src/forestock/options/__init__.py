"""Options, written once: Python takes them as keywords and the command line as flags. Here are those on demand.

They go no further than the door: `parsing` checks them, and each job turns them into frozen settings at once.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, TypedDict

from forestock.messages import InputError, Text, unknown

Names = str | Sequence[str]  # "a,b" or ["a", "b"]
Renames = Names | Mapping[str, str | None]  # "a=b,c=", ["a=b", "c="] or {"a": "b", "c": None}
Quantiles = float | str | Sequence[float]
Size = float | str  # gigabytes, or such as "1500MB"
Duration = float | str | timedelta  # periods of the sales, or a length of time such as "14d", "2w" or "3mo"
File = str | os.PathLike[str]
Sources = Any | Sequence[Any]  # a path or frame, or a list of them
ModelOption = Any  # a registered name, or an object that meets the contract of a model

STEPS = (
    "duplicates",
    "unfinished",
    "totals",
    "labels",
    "returns",
    "closed",
    "life-cycles",
    "bulk",
    "prices",
    "gaps",
    "outliers",
    "smoothing",
    "plausibility",
)
PRESETS = ("fast", "default", "best")


class Machine(TypedDict, total=False):
    """What it may use"""

    memory: Annotated[Size, "SIZE", "such as 4GB (default: all that the machine or container has)"]
    threads: Annotated[int, "N", "how many cores (default: all that the machine or container has)"]


class Clustered(TypedDict, total=False):
    """Several machines"""

    cluster: Annotated[Any, "ADDRESS", "run on this Dask scheduler's workers, or on new ones with local"]


class Files(Machine, total=False):
    """How the files are written"""

    encoding: Annotated[str, "NAME", "of text files, such as gbk, or of each: a.csv=cp1252,b.csv=gbk (default: UTF-8)"]
    sheet: Annotated[str, "NAME", "the sheet of the sales workbook, or all; for other workbooks write FILE#SHEET"]
    rows: Annotated[str, "FIRST:LAST", "read only these rows of the sales file"]
    decimal: Annotated[str, "MARK", "the decimal mark, a point or a comma (default: from the numbers)"]
    date_format: Annotated[str, "PATTERN", "such as %d/%m/%Y (default: from the dates)"]
    drop_undated: Annotated[bool, "", "leave out rows with an empty, impossible or far-off date (default: refuse them)"]
    timezone: Annotated[str, "ZONE", "convert times with a zone to this one, such as Europe/Berlin"]
    rename: Annotated[Renames, "OLD=NEW", "read a column of any table under another header, or with OLD= not at all"]
    language: Annotated[str, "XX", "of reports: en (default) or zh"]


class Reading(Files, total=False):
    """What the sales mean"""

    keys: Annotated[Names, "A,B", "the columns that name a series, or none (default: from the headers)"]
    date: Annotated[str, "COLUMN", "the column of dates (default: from the headers)"]
    quantity: Annotated[Names, "COLUMN", "the column to forecast; several become a series each; none counts lines"]
    every: Annotated[str, "PERIOD", "hour, day, week or month (default: from the dates)"]
    absent: Annotated[str, "MEANING", "what a missing row means: zero or unknown (default: from the data)"]
    first_date: Annotated[str, "DATE", "of period 1, where periods are numbered as d_1 or W001; or W040=DATE"]
    overlap: Annotated[str, "MEANING", "where files cover the same days: restate or add (default: from the data)"]
    country: Annotated[str, "XX", "use this country's holidays, such as CN, US or DE-BY"]
    known: Annotated[Names, "A,B", "drivers that are known ahead, such as price,promo"]
    drivers: Annotated[
        Sources, "FILE", "prices or weather by date and any keys, or promotions by start and end; may repeat"
    ]
    attributes: Annotated[Sources, "FILE", "values by any of the keys: category, brand, launch_date; may repeat"]
    bundles: Annotated[Sources, "FILE", "kits and their components, to which the kits' sales are moved"]
    graph: Annotated[Any, "VECTORS", "vectors of products and stations, from `forestock graph embed`"]
    events: Annotated[Sources, "FILE", "your own big events, such as members' days: event, start, end; may repeat"]
    seasons: Annotated[Sources, "FILE", "more keywords that give a season away: keyword, season; may repeat"]
    skip: Annotated[Names, "STEPS", f"cleaning steps to switch off, or all: {', '.join(STEPS)}"]
    changes: Annotated[File, "FILE", "list every row that cleaning touched"]


class Modelling(Reading, total=False):
    """How to forecast"""

    horizon: Annotated[Duration, "N", "periods ahead, or as in 6w (default: 48 hours, 28 days, 13 weeks or 12 months)"]
    preset: Annotated[str, "NAME", "fast, default or best"]
    quantiles: Annotated[Quantiles, "LEVELS", "such as 0.05,0.5,0.95 (default: the deciles)"]
    seed: Annotated[int, "N", "of the random sampling (default: 0)"]
    device: Annotated[str, "NAME", "where neural models run: cpu or cuda (default: a GPU if there is one)"]
    train_steps: Annotated[int, "N", "the most that a neural model trains for (default: by the size of the data)"]
    train_minutes: Annotated[float, "N", "a time budget for each neural fit (default: none, so that runs repeat)"]
    pretrained: Annotated[File, "NAME", "the hub name or folder of chronos-2's weights (default: amazon/chronos-2)"]


class Choosing(Modelling, total=False):
    """Which model"""

    model: Annotated[ModelOption, "NAME", "a registered model in place of the default, such as ets or default+log"]
    models: Annotated[ModelOption, "A,B", "blend these models by their held-out errors, such as default,deepar"]
    scope: Annotated[
        str, "NAME", "fit linear, xgboost, random-forest or svr for all (default), each location or each series"
    ]


class Fitting(Choosing, total=False):
    """Saved models"""

    save: Annotated[File, "DIR", "keep the fitted model"]
    load: Annotated[File, "DIR", "use a saved model, without fitting"]


class ForecastOptions(Fitting, Clustered, total=False):
    """This forecast"""

    levels: Annotated[Names, "A,B:C", "also forecast these groups: total, any key or attribute, or pairs of them"]
    reconcile: Annotated[str, "METHOD", "how levels are made to add up: mint (default), bottom-up or top-down"]
    roll_up: Annotated[str, "SPAN", "sum over time: day, week, month, quarter or year"]
    value: Annotated[bool, "", "give money as well as units, from the price or the value of sales"]
    out: Annotated[File, "FILE", "the forecast, as .csv, .parquet or .xlsx (command line: forecast.csv)"]
    wide: Annotated[bool, "", "write a column for each date"]
    totals: Annotated[File, "FILE", "the sum over the horizon, with its own range"]
    event_totals: Annotated[File, "FILE", "the sum over each festival or event in the horizon, with its range"]
    report: Annotated[File, "FILE", "an HTML page to read and forward"]


class ExplainOptions(Fitting, total=False):
    """This explanation"""

    where: Annotated[Sources, "COLUMN=LABEL", "only the series with this key or attribute; may repeat"]
    against: Annotated[Any, "PATH", "an earlier explanation's file, or an earlier saved model, to compare with"]
    out: Annotated[File, "FILE", "the parts for each series and period"]
    report: Annotated[File, "FILE", "an HTML page with a waterfall chart"]


class WhatIfOptions(Fitting, total=False):
    """This scenario"""

    scenario: Annotated[Sources, "FILE", "changed prices or promotions, laid out as --drivers; may repeat"]
    out: Annotated[File, "FILE", "base, scenario and difference for each series and period"]


class BacktestOptions(Modelling, Clustered, total=False):
    """This backtest"""

    models: Annotated[ModelOption, "A,B", "the models to compare with seasonal-naive (default: default)"]
    scope: Annotated[Names, "A,B", "fit linear, xgboost, random-forest and svr for all, each location or each series"]
    windows: Annotated[int, "N", "how many cutoffs, a horizon apart (default: up to 3)"]
    by: Annotated[Names, "A,B", "also score by horizon, cutoff, class, abc, promoted, or any key or attribute"]
    levels: Annotated[Names, "A,B:C", "also forecast and score these groups: total, any key or attribute, or pairs"]
    reconcile: Annotated[str, "METHOD", "how levels are made to add up: mint (default), bottom-up or top-down"]
    out: Annotated[File, "FILE", "the scores, as .csv, .parquet or .xlsx"]
    attribution: Annotated[File, "FILE", "where error and bias come from, ranked"]
    forecasts: Annotated[File, "FILE", "every forecast beside what sold"]
    report: Annotated[File, "FILE", "an HTML page to read and forward"]


class InspectOptions(Reading, total=False):
    """This inspection"""

    change_cost: Annotated[
        str, "NAME", "what changes at a change point: trend (default), mean, variance, autocorrelation, spectrum, rank"
    ]
    change_search: Annotated[str, "NAME", "pelt (default) or window"]
    change_penalty: Annotated[float, "X", "the cost of one more change point (default: from the series)"]
    change_count: Annotated[int, "N", "find this many change points in each series"]
    out: Annotated[File, "FILE", "a row for each series, as .csv, .parquet or .xlsx"]
    report: Annotated[File, "FILE", "an HTML page with pictures of classes, seasons and changes"]


def pairs(value: Sources) -> dict[str, Any]:
    """From a dict, or from NAME=VALUE texts."""
    return dict(value) if isinstance(value, dict) else dict(str(one).partition("=")[::2] for one in sources(value))


def names(value: Names | None) -> list[str]:
    parts = value.split(",") if isinstance(value, str) else value or []
    return [str(part).strip() for part in parts if str(part).strip()]


def sources(value: Sources) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def steps(options: Reading) -> frozenset[str]:
    """The cleaning steps that are switched on."""
    skipped = names(options.get("skip"))
    for name in set(skipped) - {*STEPS, "all"}:
        raise unknown("cleaning step", name, STEPS)
    return frozenset() if "all" in skipped else frozenset(STEPS) - set(skipped)


def with_preset(model: str, preset: str | None) -> str:
    """A preset is a model of that name, which stands in for the default."""
    if preset not in (None, *PRESETS):
        raise unknown("preset", preset, PRESETS)
    if preset and model not in ("default", preset):
        raise InputError(Text("A preset is a setting of the default model."), Text("Give either --model or --preset."))
    return preset or model
