"""A planner's change to the forecast of any level, and how it is spread to the series below."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.panel import Panel
from forestock.messages import InputError, Text, unknown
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
    # Once it is stored:
    id: int = field(default=0, compare=False)
    at: str = field(default="", compare=False)
    undone_by: str | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash((frozenset(self.scope.items()), self.start, self.end, self.kind, self.amount))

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
    steps: slice  # its periods within the horizon
    share: float  # of all its periods, that those are


def check_range(amount: float, lowest: float, highest: float) -> None:
    if not lowest <= amount <= highest:
        raise InputError(
            Text("{amount:g} is out of range.", amount=amount),
            Text("Give a number from {lowest:,.0f} to {highest:,.0f}.", lowest=lowest, highest=highest),
        )


def steps_between(history: Panel, start: date, end: date) -> tuple[slice, int]:
    """The periods of the horizon that these days touch, and how many periods they touch in all."""
    midnights = np.array([start, end], "M8[D]").astype("M8[h]")
    first_and_last_hour = midnights + np.array([0, 23], "m8[h]")
    first, last = (int(period) - history.length for period in history.calendar.index(first_and_last_hour))

    def within_horizon(step: int) -> int:
        return min(max(step, 0), history.horizon)

    return slice(within_horizon(first), within_horizon(last + 1)), last + 1 - first


def is_over(override: Override, index: Index) -> bool:
    """Whether it ends before the run's forecast begins."""
    steps, _ = steps_between(index.panel, override.start, override.end)
    return not steps.stop


def cells(override: Override, index: Index) -> Cells:
    """One that lies outside the horizon has no series."""
    steps, periods = steps_between(index.panel, override.start, override.end)
    share = (steps.stop - steps.start) / periods
    members = index.members(override.scope) if share else np.zeros(0, int)
    return Cells(members, steps, share)


def touching(overrides: Iterable[Override], members: Ints, index: Index) -> Iterator[Override]:
    """Those that apply to any of these series."""
    is_member = np.bincount(members, minlength=len(index.panel)) > 0
    their_labels = {name: set(index[name].labels.gather(index[name].codes_among(members))) for name in index.columns}
    for override in overrides:
        # Labels alone rule out most, which saves looking up their series.
        may_touch = all(label in their_labels.get(name, ()) for name, label in override.scope.items())
        if may_touch and is_member[index.members(override.scope)].any():
            yield override


def apply_overrides(mean: Floats, overrides: Iterable[Override], index: Index) -> Floats:
    """A copy of `mean`, series by horizon, with each override applied in turn to the result of those before.

    Units are shared in proportion to the forecast, or evenly where that is zero.
    """
    mean = np.array(mean)
    for override in overrides:
        members, steps, share = cells(override, index)
        if not len(members):
            continue
        rows = slice(None) if len(members) == len(mean) else members  # a slice makes no copy
        if override.kind == "percent":
            mean[rows, steps] *= 1 + override.amount / 100
            continue
        covered = mean[rows, steps]
        before = float(covered.sum(dtype=float))
        units = override.amount * share
        after = max(units + before if override.kind == "add" else units, 0)
        mean[rows, steps] = covered * (after / before) if before > NEXT_TO_NOTHING else after / covered.size
    return mean
