"""Groups of series: their own histories, and forecasts that add up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, group_sums, mean, renumber
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.demand.windows import Running
from forestock.messages import unknown
from forestock.tables import roles

METHODS = ("mint", "bottom-up", "top-down")
TOTAL = "total"


@dataclass(frozen=True)
class Level:
    name: str
    labels: pl.DataFrame  # a row for each group; the total has no columns
    group: Ints  # of each series

    def __len__(self) -> int:
        return int(self.group.max()) + 1


def total_level(panel: Panel, name: str = TOTAL) -> Level:
    return Level(name, pl.DataFrame(), panel.groups())


def find_levels(panel: Panel, names: Iterable[str]) -> list[Level]:
    """`region:category` is every pair of the two. A level that is the series themselves is left out."""
    choices = [column for column in panel.series.columns if panel.series[column].dtype != pl.Datetime]
    levels = {}
    for name in names:
        parts = [] if name.lower() == TOTAL else name.split(":")
        columns = list(dict.fromkeys(_find_column(part, choices) for part in parts))
        if not columns:
            levels[frozenset(columns)] = total_level(panel)
        elif set(columns) != set(panel.keys):
            group = panel.groups(*columns)
            first_members = np.unique(group, return_index=True)[1]
            labels = panel.series.select(pl.col(columns).cast(pl.String).gather(first_members))
            levels[frozenset(columns)] = Level(":".join(columns), labels, group)
    return list(levels.values())


def _find_column(name: str, choices: list[str]) -> str:
    if not (column := roles.same_header(name, choices)):
        raise unknown("key or attribute", name, [TOTAL, *choices])
    return column


def first_groups(levels: list[Level]) -> list[int]:
    """Where each level begins when the groups are numbered through all levels, and where the last one ends."""
    return [0, *accumulate(map(len, levels))]


@dataclass(frozen=True)
class GroupSums:
    """Sums over the members of some groups, a row for each. Those of several partitions add up."""

    groups: Ints  # numbered through all levels
    sales: Floats  # a member's unknown period counts as its level, or the sum would dip
    known: Floats  # how many members have a figure in each period
    open: Floats  # how many are not closed, over the history and the horizon
    unplanned: Floats  # the size of those that are beyond their plan of offers, likewise
    loose: Floats  # how many are not sold in whole units
    size: Floats  # their recent sales, which weigh their drivers
    weighted: dict[str, Floats]  # each numeric driver that is known ahead, times the size
    common: dict[str, Driver]  # the drivers that are the same for all members, with a single row
    roles: dict[str, str]  # of every driver


def sum_groups(history: Panel, memberships: list[Ints]) -> GroupSums:
    """`memberships` has, for each level, the group of each series, numbered through all levels."""
    renumbered = [renumber(group) for group in memberships]

    def total(values: Floats | Bools) -> Floats:
        return np.vstack([group_sums(values, group) for group, _ in renumbered])

    size = (filled(mean(history.sales[:, -history.grain.year :])) + 1e-6)[:, None]
    weighted = {}
    common = {}
    for name, driver in history.drivers.items():
        if not np.ptp(driver.row):
            common[name] = replace(driver, values=driver.values[driver.row[:1]], row=np.zeros(1, int))
        elif driver.known and not driver.labels:
            weighted[name] = total(_comparable(driver, history.length) * size)
    is_open = np.ones((len(history), 1), bool) if history.closed is None else ~history.closed
    return GroupSums(
        groups=np.concatenate([used for _, used in renumbered]),
        sales=total(filled(history.sales) + _guess_unknown(history)),
        known=total(~np.isnan(history.sales)),
        open=total(is_open),
        unplanned=total(size * (False if history.unplanned is None else history.unplanned)),
        loose=total(~history.whole_units[:, None]),
        size=total(size),
        weighted=weighted,
        common=common,
        roles={name: driver.role for name, driver in history.drivers.items()},
    )


def _comparable(driver: Driver, length: int) -> Floats:
    """A row for each series. Prices count relative to their own average."""
    values = driver.full()
    return divide(values, values[:, :length].mean(1, keepdims=True), 1) if driver.role in PRICES else values


def _guess_unknown(history: Panel) -> Floats:
    """Each series' level in the periods for which it has no figure, and 0 in the others."""
    is_unknown = np.isnan(history.sales) & (np.arange(history.length) > history.first[:, None])
    if history.closed is not None:
        is_unknown &= ~history.closed[:, : history.length]
    if not is_unknown.any():
        return np.zeros_like(history.sales)
    reach = history.grain.windows[3]
    return filled(divide(*Running(history.sales).rolling(reach, reach))) * is_unknown


def panel_of_groups(parts: Sequence[GroupSums], levels: list[Level], like: Panel) -> Panel:
    """The groups of all levels as one history, with the calendar, horizon and events of `like`."""
    number = sum(map(len, levels))

    def total(of_part: Callable[[GroupSums], Floats], width: int) -> Floats:
        sums = np.zeros((number, width), np.float32)
        for part in parts:
            sums[part.groups] += of_part(part)
        return sums

    def weighted(part: GroupSums, name: str) -> Floats:
        if name in part.weighted:
            return part.weighted[name]
        return _comparable(part.common[name], like.length) * part.size

    span = like.length + like.horizon
    size = total(attrgetter("size"), 1)
    drivers = {}
    for name, role in parts[0].roles.items():
        commons = [part.common.get(name) for part in parts]
        if commons[0] and all(one and _is_same(one, commons[0]) for one in commons):
            drivers[name] = replace(commons[0], row=np.zeros(number, int))
        elif all(name in part.weighted or _is_weighable(part.common.get(name)) for part in parts):
            drivers[name] = Driver(role, True, total(partial(weighted, name=name), span) / size, np.arange(number))
    has_figure = total(attrgetter("known"), like.length) > 0
    closed = total(attrgetter("open"), span) == 0
    unplanned = total(attrgetter("unplanned"), span) > size / 2
    return Panel(
        series=pl.DataFrame({"level": [level.name for level in levels for _ in range(len(level))]}),
        keys=(),
        calendar=like.calendar,
        sales=np.where(has_figure, total(attrgetter("sales"), like.length), np.float32(np.nan)),
        horizon=like.horizon,
        drivers=drivers,
        country=like.country,
        events=like.events,
        whole=total(attrgetter("loose"), 1)[:, 0] == 0,
        closed=closed if any(part.open.shape[1] > 1 for part in parts) else None,
        unplanned=unplanned if unplanned.any() else None,
    )


def _is_same(one: Driver, other: Driver) -> bool:
    return one.labels == other.labels and np.array_equal(one.values, other.values, equal_nan=True)


def _is_weighable(driver: Driver | None) -> bool:
    return driver is not None and driver.known and not driver.labels


def reconcile(
    leaves: Floats, leaf_variance: Floats, groups: Floats, group_variance: Floats, levels: list[Level], method: str
) -> Floats:
    """New means for the leaves, never negative. Each matrix has a column for each period."""
    if method == "bottom-up":
        return leaves
    starts = first_groups(levels)
    if method == "top-down":
        coarsest = int(np.argmin([len(level) for level in levels]))
        group = levels[coarsest].group
        targets = groups[starts[coarsest] : starts[coarsest + 1]]
        return leaves * divide(targets, group_sums(leaves, group), 1)[group]
    memberships = [level.group + start for level, start in zip(levels, starts, strict=False)]
    return _minimum_trace(leaves, leaf_variance, groups, group_variance, memberships)


def _minimum_trace(
    leaves: Floats, leaf_variance: Floats, groups: Floats, group_variance: Floats, memberships: list[Ints]
) -> Floats:
    """With diagonal weights, solved in the size of the groups, not of the leaves."""
    from scipy.sparse import csr_array, diags_array
    from scipy.sparse.linalg import splu

    group_of = np.concatenate(memberships)
    leaf_of = np.tile(np.arange(len(leaves)), len(memberships))
    summing = csr_array((np.ones(len(group_of)), (group_of, leaf_of)))
    result = leaves.astype(float)
    for period, means in enumerate(result.T):
        freedom = leaf_variance[:, period] * (means > 0)
        # A leaf that would turn negative is held at zero, and the rest are solved again.
        for _ in range(10):
            own_variance = group_variance[:, period] + 1e-9 * (1 + summing @ freedom)
            system = summing @ diags_array(freedom) @ summing.T + diags_array(own_variance)
            gaps = groups[:, period] - summing @ means
            moved = means + freedom * (summing.T @ splu(system.tocsc()).solve(gaps))
            negative = moved < 0
            if not negative.any():
                break
            means[negative] = 0
            freedom[negative] = 0
        means[:] = moved.clip(0)
    return result.astype(np.float32)
