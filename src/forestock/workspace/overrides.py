"""A planner's change to the forecast of any level, and how it is spread to the series below."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from forestock.arrays import Floats, Ints
from forestock.demand.panel import Panel
from forestock.messages import InputError, Text, unknown
from forestock.tables.calendar import Times
from forestock.workspace.scopes import Index

AMOUNT_RANGES = {"percent": (-100, 10_000), "add": (-1e12, 1e12), "set": (0, 1e12)}
KINDS = tuple(AMOUNT_RANGES)
LONGEST = 500  # characters of a reason or a name
NEXT_TO_NOTHING = 1e-6  # units; a forecast as small as this gives no proportions to share by


@dataclass(frozen=True)
class Override:
    scope: dict[str, str]
    start: date
    end: date
    kind: str
    amount: float  # percent, or units over all its series and periods
    reason: str
    name: str  # of the planner
    whole_periods: bool = False  # it covers all of each week or month that its days touch
    # Once it is stored:
    id: int = 0
    event: int = 0
    at: str = ""
    file: str = ""  # that it was uploaded in
    is_from_settings: bool = False
    undone_by: str | None = None
    is_replaced: bool = False

    def check(self) -> None:
        """Refuses one that makes no sense in any run."""
        if self.kind not in KINDS:
            raise unknown("kind of override", self.kind, KINDS)
        if self.end < self.start:
            raise InputError(Text("It ends on {end}, before it starts.", end=self.end), Text("Swap the dates."))
        check_range(self.amount, *AMOUNT_RANGES[self.kind])
        if not self.reason.strip() or not self.name.strip():
            raise InputError(Text("An override needs a reason and a name."), Text("Say why, and who you are."))
        if max(len(self.reason), len(self.name)) > LONGEST:
            remedy = Text("Keep each within {most} characters.", most=LONGEST)
            raise InputError(Text("The reason or the name is too long."), remedy)


class Cells(NamedTuple):
    """The part of a forecast that an override covers."""

    members: Ints  # its series
    columns: slice  # its stretches within the horizon
    share: float  # of all its days, that those have


@dataclass(frozen=True)
class Stretches:
    """The horizon's periods, cut wherever an override begins or ends within one. A period's days sell alike."""

    history: Panel
    edges: Times  # in hours
    step: Ints  # the period of the horizon that each lies in

    @staticmethod
    def of(history: Panel, overrides: Sequence[Override]) -> Stretches:
        periods = history.calendar.starts(history.length + np.arange(history.horizon + 1))
        cuts = [_hours_of(override, history).clip(periods[0], periods[-1]) for override in overrides]
        edges = np.unique(np.concatenate([periods, *cuts]))
        return Stretches(history, edges, history.calendar.index(edges[:-1]) - history.length)

    def split(self, mean: Floats) -> Floats:
        """A new matrix, of series by stretches."""
        if len(self.step) == self.history.horizon:
            return np.array(mean)
        hours = np.diff(self.edges).astype(float)
        return np.asarray(mean[:, self.step] * (hours / np.bincount(self.step, hours)[self.step]).astype(mean.dtype))

    def summed(self, matrix: Floats) -> Floats:
        """Back to series by periods."""
        if len(self.step) == self.history.horizon:
            return matrix
        return np.asarray(matrix @ (self.step[:, None] == np.arange(self.history.horizon)).astype(matrix.dtype))

    def cells(self, override: Override, index: Index) -> Cells:
        """One that lies outside the horizon has no series."""
        hours = _hours_of(override, self.history)
        within = hours.clip(self.edges[0], self.edges[-1])
        share = float((within[1] - within[0]) / (hours[1] - hours[0]))
        members = index.members(override.scope) if share else np.zeros(0, int)
        return Cells(members, slice(*np.searchsorted(self.edges, within).tolist()), share)


def check_range(amount: float, lowest: float, highest: float) -> None:
    if not lowest <= amount <= highest:
        raise InputError(
            Text("{amount:g} is out of range.", amount=amount),
            Text("Give a number from {lowest:,.0f} to {highest:,.0f}.", lowest=lowest, highest=highest),
        )


def _periods_touched(history: Panel, start: date, end: date) -> tuple[int, int]:
    """The first, and the one after the last."""
    first_and_last_hour = np.array([start, end], "M8[D]").astype("M8[h]") + np.array([0, 23], "m8[h]")
    first, last = history.calendar.index(first_and_last_hour).tolist()
    return first, last + 1


def steps_between(history: Panel, start: date, end: date) -> slice:
    """The periods of the horizon that these days touch."""
    first, stop = (
        min(max(period - history.length, 0), history.horizon) for period in _periods_touched(history, start, end)
    )
    return slice(first, stop)


def days_between(history: Panel, first: int, stop: int) -> tuple[date, date]:
    """The first and the last day of some periods."""
    starts = history.calendar.starts([first, stop]) - np.array([0, 1], "m8[h]")
    first_day, last_day = starts.astype("M8[D]").clip(max=np.datetime64(date.max)).tolist()
    return first_day, last_day


def days_of(override: Override, history: Panel, whole_periods: bool = False) -> tuple[date, date]:
    """The first and the last that it covers."""
    if history.grain.hours > 24 and (whole_periods or override.whole_periods):
        return days_between(history, *_periods_touched(history, override.start, override.end))
    return override.start, override.end


def is_over(override: Override, index: Index) -> bool:
    """Whether it ends before the run's forecast begins."""
    return not steps_between(index.panel, override.start, override.end).stop


def _hours_of(override: Override, history: Panel) -> Times:
    """Its first, and the one after its last."""
    return np.asarray(np.array(days_of(override, history), "M8[D]").astype("M8[h]") + np.array([0, 24], "m8[h]"))


def find_overlaps(
    these: Sequence[Override], others: Sequence[Override], index: Index, by_periods: bool = False
) -> list[list[int]]:
    """For each of these, the places of the others that share a series and a day with it, or else a period."""
    if not these or not others:
        return [[] for _ in these]
    own_scopes, own_scope = _distinct_scopes(these, index)
    other_scopes, other_scope = _distinct_scopes(others, index)
    each_other = csr_array(
        (np.ones(len(others), np.float32), (other_scope, np.arange(len(others)))), (other_scopes.shape[0], len(others))
    )
    sharing = (own_scopes @ other_scopes.T @ each_other).tocsr()
    days = np.array([days_of(other, index.panel, by_periods) for other in others], "M8[D]")
    found = []
    for override, scope in zip(these, own_scope, strict=True):
        start, end = np.array(days_of(override, index.panel, by_periods), "M8[D]")
        places = sharing.indices[sharing.indptr[scope] : sharing.indptr[scope + 1]]
        found.append(np.sort(places[(days[places, 0] <= end) & (days[places, 1] >= start)]).tolist())
    return found


def _distinct_scopes(overrides: Sequence[Override], index: Index) -> tuple[csr_array, list[int]]:
    """A matrix of scopes by the run's series, and each override's row in it."""
    row_of: dict[frozenset[tuple[str, str]], int] = {}
    rows = [row_of.setdefault(frozenset(override.scope.items()), len(row_of)) for override in overrides]
    members = [index.members(dict(scope)) for scope in row_of]
    bounds = np.cumsum([0, *map(len, members)])
    shape = len(members), len(index.panel)
    return csr_array((np.ones(bounds[-1], np.float32), np.concatenate(members), bounds), shape), rows


def touching(overrides: Iterable[Override], members: Ints, index: Index) -> Iterator[Override]:
    """Those that apply to any of these series."""
    is_member = np.bincount(members, minlength=len(index.panel)) > 0
    their_labels = {name: set(index[name].labels.gather(index[name].codes_among(members))) for name in index.columns}
    for override in overrides:
        # Labels alone rule out most, which saves looking up their series.
        may_touch = all(label in their_labels.get(name, ()) for name, label in override.scope.items())
        if may_touch and is_member[index.members(override.scope)].any():
            yield override


def apply_overrides(mean: Floats, overrides: Sequence[Override], index: Index) -> Floats:
    """A copy of `mean`, series by horizon, with each override applied in turn to the result of those before."""
    stretches = Stretches.of(index.panel, overrides)
    matrix = stretches.split(mean)
    for override in overrides:
        apply_one(matrix, override, stretches.cells(override, index))
    return stretches.summed(matrix)


def apply_one(matrix: Floats, override: Override, cells: Cells) -> float:
    """In place. Returns the total that its cells had."""
    if not len(cells.members):
        return 0
    rows = slice(None) if len(cells.members) == len(matrix) else cells.members  # a slice makes no copy
    block = matrix[rows, cells.columns]
    total = float(block.sum(dtype=float))
    matrix[rows, cells.columns] = changed(block, override, cells, total)
    return total


def changed(block: Floats, override: Override, cells: Cells, total: float) -> Floats:
    """Some of an override's series, once it applies. `total` is what all of its cells had.

    Units are shared in proportion to the forecast, or evenly where that is zero.
    """
    if override.kind == "percent":
        return block * (1 + override.amount / 100)
    units = override.amount * cells.share
    after = max(units + total if override.kind == "add" else units, 0)
    if total > NEXT_TO_NOTHING:
        return block * (after / total)
    return np.full_like(block, after / len(cells.members) / block.shape[1])
