"""Any level of a run's series, from the total down to one, named by the labels that its series share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.diagnosis.keywords import KEYWORD
from forestock.demand.panel import GRAPH, Panel
from forestock.tables import roles
from forestock.tables.keys import match

Scope = Mapping[str, str]
"""A label for each of some keys and attributes. With none, it is the total."""


@dataclass(frozen=True)
class Column:
    labels: pl.Series  # sorted
    codes: Ints  # of each series
    order: Ints  # the series, label after label
    ends: Ints  # where each label begins in that order, and where the last ends

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.labels.to_list())}

    def code(self, label: str) -> int:
        return self._code_of.get(label, -1)


class Index:
    """Finds a scope's series in microseconds, since a file may hold thousands of overrides."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self._columns = panel, dict[str, Column]()
        text = panel.series.select(pl.col(pl.String)).columns
        hidden = (KEYWORD, *roles.having(text, "predecessor"))
        self.columns = [c for c in text if c in panel.keys or not (c in hidden or c.startswith(GRAPH))]
        self.product = next(iter(roles.having(panel.keys, "product") or panel.keys), None)  # the key that names one

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            labels = self.panel.series[name].unique().sort()
            codes = self.panel.series[name].cast(pl.Enum(labels)).to_physical().to_numpy()
            ends = np.r_[0, np.bincount(codes).cumsum()]
            self._columns[name] = Column(labels, codes, np.argsort(codes, kind="stable"), ends)
        return self._columns[name]

    def members(self, scope: Scope) -> Ints:
        """In order. There are none if a column or label is not in this run."""
        if not scope:
            return np.arange(len(self.panel))
        wanted = [(self[name], self[name].code(label)) for name, label in scope.items() if name in self.columns]
        if len(wanted) < len(scope) or any(code < 0 for _, code in wanted):
            return np.zeros(0, int)
        found = min((column.order[column.ends[code] : column.ends[code + 1]] for column, code in wanted), key=len)
        for column, code in wanted:
            found = found[column.codes[found] == code]
        return found

    def scope_of(self, series: int) -> dict[str, str]:
        return {key: self.panel.series[key][int(series)] for key in self.panel.keys}

    def splits(self, members: Ints) -> list[str]:
        """The columns that tell these series apart, coarsest first."""
        sizes = {name: np.count_nonzero(np.bincount(self[name].codes[members])) for name in self.columns}
        return sorted((name for name in sizes if sizes[name] > 1), key=sizes.__getitem__)

    @cached_property
    def _lowered(self) -> dict[str, pl.Series]:
        return {name: self[name].labels.str.to_lowercase() for name in self.columns}

    def search(self, text: str) -> tuple[list[tuple[str, pl.Series]], Ints]:
        """The labels of each column that hold every word, and the series whose labels between them do."""
        words, found = text.lower().split()[:8], np.ones(len(self.panel), bool)
        whole = {name: np.ones(len(labels), bool) for name, labels in self._lowered.items()}
        for word in words:
            anywhere = np.zeros(len(self.panel), bool)
            for name, labels in self._lowered.items():
                holds = labels.str.contains(word, literal=True).to_numpy()
                whole[name] &= holds
                anywhere |= holds[self[name].codes]
            found &= anywhere
        return [(name, self[name].labels.filter(holds)) for name, holds in whole.items()], np.flatnonzero(found)


def rows_in(earlier: Panel, later: Panel) -> Ints:
    """For each series of the later panel, its row in the earlier one, or -1."""
    if not later.keys or set(earlier.keys) != set(later.keys):
        return np.full(len(later), -1 if earlier.keys or later.keys else 0)
    return match(later.series.select(later.keys), earlier.series.select(later.keys))
