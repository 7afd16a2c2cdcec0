"""Any level of a run's series, from the total down to one, named by the labels that its series share."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.panel import GRAPH, KEYWORD, Panel
from forestock.messages import InputError, Text, some, unknown
from forestock.tables import UNKNOWN, roles
from forestock.tables.keys import match
from forestock.tables.schema import SCHEMA

Scope = Mapping[str, str]
"""A label for each of some keys and attributes. With none, it is the total."""

MOST_WORDS = 8  # of a search
MOST_SUGGESTIONS = 5000  # labels among which a misspelt one's like is sought


@dataclass(frozen=True)
class Column:
    """One key or attribute. A label's code is its place among the labels."""

    labels: pl.Series  # sorted
    codes: Ints  # of each series
    order: Ints  # the series, label after label
    bounds: Ints  # where each label begins in that order, and where the last ends

    @staticmethod
    def of(label_of_each_series: pl.Series) -> Column:
        labels = label_of_each_series.unique().sort()
        codes = label_of_each_series.cast(pl.Enum(labels)).to_physical().to_numpy()
        bounds = np.r_[0, np.bincount(codes).cumsum()]
        return Column(labels, codes, np.argsort(codes, kind="stable"), bounds)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.labels.to_list())}

    def code(self, label: str) -> int:
        """-1 if no series has this label."""
        return self._code_of.get(label, -1)

    def series_with(self, code: int) -> Ints:
        return self.order[self.bounds[code] : self.bounds[code + 1]]

    def codes_among(self, members: Ints) -> Ints:
        """The distinct codes of these series."""
        return np.flatnonzero(np.bincount(self.codes[members]))


class Found(NamedTuple):
    """The result of a search."""

    labels: dict[str, pl.Series]  # of each column, those that hold every word
    series: Ints  # those whose labels between them hold every word


class Index:
    """Finds a scope's series in microseconds, since a file may hold thousands of overrides."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.columns = _columns_to_plan_by(panel)
        product_keys = roles.having(panel.keys, "product") or panel.keys
        self.product = product_keys[0] if product_keys else None  # the key that names a product
        self._built: dict[str, Column] = {}
        self._identities: dict[frozenset[tuple[str, str]], object] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._built:
            self._built[name] = Column.of(self.panel.series[name])
        return self._built[name]

    def members(self, scope: Scope) -> Ints:
        """The scope's series, in order. There are none if a column or label is not in this run."""
        if not scope:
            return np.arange(len(self.panel))
        codes = {name: self[name].code(label) if name in self.columns else -1 for name, label in scope.items()}
        if min(codes.values()) < 0:
            return np.zeros(0, int)
        # The rarest label leaves the fewest series to test against the others.
        members = min((self[name].series_with(code) for name, code in codes.items()), key=len)
        for name, code in codes.items():
            members = members[self[name].codes[members] == code]
        return members

    def identity(self, scope: Scope) -> object:
        """The same for any two scopes with the same series. Those that have none go by their labels."""
        labels = frozenset(scope.items())
        if labels not in self._identities:
            members = self.members(scope)
            digest = hashlib.blake2b(members.astype(np.int64).tobytes(), digest_size=16).digest()
            self._identities[labels] = digest if len(members) else labels
        return self._identities[labels]

    def check_label(self, name: str, label: str) -> None:
        if name not in self.columns:
            raise unknown("key or attribute", name, self.columns)
        if self[name].code(label) < 0:
            raise unknown(name, label, self[name].labels.head(MOST_SUGGESTIONS))

    def check_scope(self, scope: Scope) -> None:
        """Refuses one without series, and says which part of it is wrong."""
        for name, label in scope.items():
            self.check_label(name, label)
        if not len(self.members(scope)):
            cause = Text("No series is all of {labels}.", labels=some(scope.values()))
            raise InputError(cause, Text("Leave one of them empty."))

    def scope_of(self, series: int) -> dict[str, str]:
        """The keys of one series."""
        return {key: self.panel.series[key][int(series)] for key in self.panel.keys}

    def follows_product(self, name: str) -> bool:
        """Whether each product has one label in this column, as it has one category, but is sold in many cities."""
        if self.product is None:
            return False
        products = self[self.product]
        codes = self[name].codes
        of_first_series = codes[products.order[products.bounds[:-1]]]
        return bool((of_first_series[products.codes] == codes).all())

    @cached_property
    def name_column(self) -> str | None:
        """The attribute that has the products' names, where their key is a code."""
        named = SCHEMA["product"]["name"].among([name for name in self.columns if name not in self.panel.keys])
        return next((name for name in named if self.follows_product(name)), None)

    def shown(self, column: str, label: str) -> str:
        """A label as a page shows it: a product's code with its name."""
        if column != self.product or self.name_column is None or (code := self[column].code(label)) < 0:
            return label
        name = self.panel.series[self.name_column][int(self[column].series_with(code)[0])]
        return label if name in (UNKNOWN, label) else f"{label} {name}"

    def title(self, scope: Scope) -> str:
        return " / ".join(self.shown(column, label) for column, label in scope.items())

    def splits(self, members: Ints) -> list[str]:
        """The columns that tell these series apart, coarsest first."""
        groups = {name: len(self[name].codes_among(members)) for name in self.columns}
        return sorted((name for name in groups if groups[name] > 1), key=lambda name: groups[name])

    @cached_property
    def _lowercase_labels(self) -> dict[str, pl.Series]:
        return {name: self[name].labels.str.to_lowercase() for name in self.columns}

    def search(self, text: str) -> Found:
        """Looks for each word of the text within the labels, whatever their case."""
        series_has_all = np.ones(len(self.panel), bool)
        label_has_all = {name: np.ones(len(labels), bool) for name, labels in self._lowercase_labels.items()}
        for word in text.lower().split()[:MOST_WORDS]:
            series_has_word = np.zeros(len(self.panel), bool)
            for name, labels in self._lowercase_labels.items():
                label_has_word = labels.str.contains(word, literal=True).to_numpy()
                label_has_all[name] &= label_has_word
                series_has_word |= label_has_word[self[name].codes]
            series_has_all &= series_has_word
        found_labels = {name: self[name].labels.filter(has_all) for name, has_all in label_has_all.items()}
        return Found(found_labels, np.flatnonzero(series_has_all))


def _columns_to_plan_by(panel: Panel) -> list[str]:
    """The keys and the attributes that are text, less those that only serve the model."""
    text = panel.series.select(pl.col(pl.String)).columns
    for_the_model = {KEYWORD, *roles.having(text, "predecessor"), *(name for name in text if name.startswith(GRAPH))}
    return [name for name in text if name in panel.keys or name not in for_the_model]


def rows_in(earlier: Panel, later: Panel) -> Ints:
    """For each series of the later panel, its row in the earlier one, or -1."""
    if set(earlier.keys) != set(later.keys):
        return np.full(len(later), -1)
    if not later.keys:  # each has one series, of all sales
        return np.zeros(len(later), int)
    return match(later.series.select(later.keys), earlier.series.select(later.keys))
