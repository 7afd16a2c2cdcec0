"""A feature is one thing that a global model sees of a row.

Features are relative to the level at the origin, so series of any size share a model. A saved model lists the
features that it reads by name, so their names are stored keys and must not change.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Flag, auto

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import Rows


class Reader(Flag):
    """The stages of the default model that read a feature. The networks choose their own."""

    NONE = 0
    REGRESSION = auto()
    TREES = auto()
    SPREAD = auto()  # the regression that predicts a row's error
    OFFERS = auto()  # the trees that give a second opinion on deep offers


REGRESSION = Reader.REGRESSION
TREES = Reader.TREES
MEAN = REGRESSION | TREES
MEAN_AND_SPREAD = MEAN | Reader.SPREAD


@dataclass(frozen=True)
class Feature:
    name: str
    values: Floats | Ints | Bools  # one for each row
    read_by: Reader
    sign: int = 0  # +1 or -1 if the forecast may only move one way with it
    topic: str = ""  # that an explanation counts it under
    ordinary: Floats | float = 0  # its value when that topic has no effect
    prior: float = 0  # its slope in the regression until the data say otherwise
    shared: bool = False  # many series have the same value, so there is only as much evidence as there are periods
    is_category: bool = False  # its values number some labels, and have no order


Describer = Callable[[Rows, Floats], Iterator[Feature]]
"""Given rows and the level at each one's origin, it yields some of their features."""


def category(name: str, codes: Floats, topic: str = "") -> Feature:
    """A feature whose values are the numbers of labels. Only trees and networks can read one."""
    return Feature(name, codes, Reader.TREES | Reader.OFFERS, topic=topic, is_category=True)


def label_codes(labels: pl.Series, known: list[str]) -> Floats:
    """The place of each label among the known ones. One that was not there in training is NaN."""
    return labels.replace_strict(known, range(len(known)), default=None, return_dtype=pl.Float32).to_numpy()


def shrunk_log_ratio(sums: Floats, weights: Floats, doubt: Floats | float) -> Floats:
    """The logarithm of sums over weights, drawn towards 0 by `doubt` periods of evidence and kept finite at zero."""
    return np.log((sums + doubt + 0.04 * weights) / (1.04 * weights + doubt))


class Attributes:
    """What is fixed for a series: its categories, with the labels seen in training, and its numbers."""

    def __init__(self, lookback: Lookback, categories: dict[str, list[str]], numbers: tuple[str, ...]) -> None:
        series = lookback.panel.series
        self.by_series = []
        for name, labels in categories.items():
            self.by_series.append(category(f"attribute {name}", label_codes(series[name].cast(pl.String), labels)))
        for name in numbers:
            values = series[name].cast(pl.Float32, strict=False).to_numpy()
            self.by_series.append(Feature(f"attribute {name}", values, TREES))

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        for feature in self.by_series:
            yield replace(feature, values=feature.values[rows.series])
