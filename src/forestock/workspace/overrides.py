"""A planner's change to the forecast of any level, and how it is spread to the series below."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.panel import Panel
from forestock.messages import InputError, unknown
from forestock.workspace.scopes import Index

KINDS = ("percent", "add", "set")
LONGEST = 500  # characters of a reason or a name


@dataclass(frozen=True)
class Override:
    scope: dict[str, str]
    start: date
    end: date
    kind: str
    amount: float  # percent, or units over all its series and periods
    reason: str
    name: str
    # Once it is stored:
    id: int = field(default=0, compare=False)
    at: str = field(default="", compare=False)
    undone_by: str | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash((frozenset(self.scope.items()), self.start, self.end, self.kind, self.amount))

    def check(self) -> None:
        if self.kind not in KINDS:
            raise unknown("kind of override", self.kind, KINDS)
        if self.end < self.start:
            raise InputError(f"It ends on {self.end}, before it starts.", "Swap the dates.")
        lowest, highest = {"percent": (-100, 10_000), "add": (-1e12, 1e12), "set": (0, 1e12)}[self.kind]
        if not lowest <= self.amount <= highest:
            raise InputError(
                f"{self.amount:g} is out of range.", f"Give a number from {lowest:,.0f} to {highest:,.0f}."
            )
        if not self.reason.strip() or not self.name.strip():
            raise InputError("An override needs a reason and a name.", "Say why, and who you are.")
        if max(len(self.reason), len(self.name)) > LONGEST:
            raise InputError("The reason or the name is too long.", f"Keep each within {LONGEST} characters.")


def steps_between(history: Panel, start: date, end: date) -> tuple[slice, int]:
    """The periods of the horizon that these days touch, and how many periods they touch in all."""
    times = np.array([start, end], "M8[D]").astype("M8[h]") + np.array([0, 23])
    first, last = (int(period) - history.length for period in history.calendar.index(times))
    return slice(*(min(max(edge, 0), history.horizon) for edge in (first, last + 1))), last + 1 - first


def cells(override: Override, index: Index) -> tuple[Ints, slice, float]:
    """Its series, its periods within the horizon, and the share of all its periods that those are."""
    steps, periods = steps_between(index.panel, override.start, override.end)
    share = (steps.stop - steps.start) / periods
    return index.members(override.scope) if share else np.zeros(0, int), steps, share


def touching(overrides: Iterable[Override], members: Ints, index: Index) -> Iterator[Override]:
    """Those that apply to any of these series. Their labels rule most of them out at once."""
    inside = np.bincount(members, minlength=len(index.panel)) > 0
    held = {
        name: set(index[name].labels.gather(np.flatnonzero(np.bincount(index[name].codes[members]))))
        for name in index.columns
    }
    for one in overrides:
        if (
            all(label in held.get(name, ()) for name, label in one.scope.items())
            and inside[index.members(one.scope)].any()
        ):
            yield one


def applied(mean: Floats, overrides: Iterable[Override], index: Index) -> Floats:
    """Each in turn, on the result of those before. Units are shared in proportion, or evenly from zero."""
    mean = np.array(mean)
    for override in overrides:
        members, steps, share = cells(override, index)
        if not len(members):
            continue
        where = slice(None) if len(members) == len(mean) else members, steps
        if override.kind == "percent":
            mean[where] *= 1 + override.amount / 100
            continue
        block = mean[where]
        before = float(block.sum(dtype=float))
        after = max(override.amount * share + (before if override.kind == "add" else 0), 0)
        mean[where] = block * (after / before) if before > 1e-6 else after / block.size
    return mean
