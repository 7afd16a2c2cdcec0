"""Change points, for all series at once."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, chunks, in_parallel
from forestock.demand.diagnosis.costs import COSTS, Cost, make_cost, standardise
from forestock.messages import InputError, Text, unknown

SEARCHES = ("pelt", "window")
MOST_CHANGES = 100
SERIES_AT_ONCE = 256
PRUNE_EVERY = 8  # points of the grid, since pruning takes time too


@dataclass(frozen=True)
class Search:
    """How change points are looked for."""

    cost: str = "trend"
    search: str = "pelt"
    penalty: float | None = None  # for each change, in units of the cost
    count: int | None = None  # this many changes, whatever they cost
    shortest: int = 2  # stretch
    jump: int = 1  # changes are looked for at every so many periods
    width: int = 20  # of the sliding window

    def __post_init__(self) -> None:
        if self.cost not in COSTS:
            raise unknown("cost", self.cost, COSTS)
        if self.search not in SEARCHES:
            raise unknown("search", self.search, SEARCHES)
        penalty_is_valid = self.penalty is None or self.penalty > 0
        count_is_valid = self.count is None or 0 <= self.count <= MOST_CHANGES
        if not penalty_is_valid or not count_is_valid:
            cause = Text("The penalty must be above 0, and the number of changes from 0 to {most}.", most=MOST_CHANGES)
            raise InputError(cause, Text("Correct it."))


def change_points(values: Floats, search: Search | None = None) -> Bools:
    """For each row and period, whether a new stretch starts there. Unknown values are passed over.

    Without a penalty or a count, each row is standardised and gets a penalty that grows with its length.
    """
    search = search or Search()
    values = np.atleast_2d(np.asarray(values, float))
    if search.penalty is None and search.count is None:
        penalty = _default_penalty(values, search.cost)
        values = standardise(values)
    else:
        penalty = np.full(len(values), search.penalty or 0.0)
    parts = chunks(len(values), SERIES_AT_ONCE)
    return np.concatenate(in_parallel(lambda part: _find_changes(values[part], penalty[part], search), parts))


def _default_penalty(values: Floats, cost: str) -> Floats:
    """The modified BIC, against the row's whole variance. A likelihood of variances needs more, being so flexible."""
    weight = {"variance": 8, "autocorrelation": 4, "spectrum": 5}.get(cost, 3)
    known = (~np.isnan(values)).sum(1)
    return np.asarray(weight * np.log(np.maximum(known, 3)))


def _find_changes(values: Floats, penalty: Floats, search: Search) -> Bools:
    cost = make_cost(values, search.cost, search.shortest)
    length = values.shape[1]
    if search.search == "window":
        return _search_by_window(cost, length, penalty, search)
    grid = np.r_[0 : length : search.jump, length]  # the periods at which a stretch may start or stop
    found = np.zeros((len(values), length + 1), bool)
    if search.count is None:
        found[:, grid] = _search_with_penalty(cost, grid, penalty)
    elif search.count:
        found[:, grid] = _search_for_count(cost, grid, search.count)
    return found[:, :-1]


def _search_with_penalty(cost: Cost, grid: Ints, penalty: Floats) -> Bools:
    """Killick's pruned exact search (PELT). The result is series by points of the grid."""
    series = np.arange(len(penalty))
    # Points by series: the least cost of all up to the point, and where the last stretch then starts.
    least_cost = np.zeros((len(grid), len(series)))
    last_start = np.zeros((len(grid), len(series)), int)
    # The points at which a last stretch may yet start, and for each series the point that first beat each, or 0.
    starts = np.zeros(0, int)
    beaten_at = np.zeros((0, len(series)), int)

    for point in range(1, len(grid)):
        starts = np.r_[starts, point - 1]
        beaten_at = np.vstack([beaten_at, np.zeros(len(series), int)])
        stop = grid[point : point + 1]
        totals = least_cost[starts] + cost(grid[starts], stop)
        best = totals.argmin(0)
        least_cost[point] = totals[best, series] + penalty
        last_start[point] = starts[best]
        if point % PRUNE_EVERY:
            continue

        is_newly_beaten = (beaten_at == 0) & np.isfinite(totals) & (totals > least_cost[point])
        beaten_at = np.where(is_newly_beaten, point, beaten_at)
        # A start is only out once the point that beat it can itself begin a long enough stretch.
        usable_points = np.isfinite(cost(grid[:point], stop)).sum(0)
        is_out = ((beaten_at > 0) & (beaten_at < usable_points)) | np.isinf(least_cost[starts])
        keep = ~is_out.all(1) | (starts == starts[-1])  # it stays while any series can need it
        starts = starts[keep]
        beaten_at = beaten_at[keep]
    return _trace_back([last_start] * len(grid), np.isfinite(least_cost[-1]))


def _search_for_count(cost: Cost, grid: Ints, count: int) -> Bools:
    """The best `count` changes, or as many as fit, by dynamic programming. The result is series by points."""
    without_changes = cost(grid[:1], grid)
    # Numbers of changes, by points, by series: the least cost up to the point, and where the last stretch then starts.
    least_cost = np.full((count + 1, *without_changes.shape), np.inf)
    last_start = np.zeros(least_cost.shape, int)
    least_cost[0] = without_changes
    for point in range(1, len(grid)):
        totals = least_cost[:-1, :point] + cost(grid[:point], grid[point : point + 1])
        least_cost[1:, point] = totals.min(1)
        last_start[1:, point] = totals.argmin(1)

    changes_that_fit = (np.isfinite(least_cost[:, -1]).sum(0) - 1).clip(0)
    steps = []
    for traced in range(count):
        changes_left = (changes_that_fit - traced).clip(0)
        steps.append(np.take_along_axis(last_start, changes_left[None, None], 0)[0])
    return _trace_back(steps, changes_that_fit > 0)


def _trace_back(steps: list[Ints], is_possible: Bools) -> Bools:
    """Follows each series from its last point to its first, and marks the changes: series by points.

    Each step back has its matrix of points by series, which says where the stretch that stops at a point starts.
    """
    points, series_count = steps[0].shape
    series = np.arange(series_count)
    found = np.zeros((series_count, points), bool)
    point = np.where(is_possible, points - 1, 0)
    for last_start in steps:
        point = last_start[point, series]
        found[series, point] = point > 0
        if not point.any():
            break
    return found


def _search_by_window(cost: Cost, length: int, penalty: Floats, search: Search) -> Bools:
    """The peaks of what is gained by splitting a window in the middle. Quick, and blind to all outside it."""
    from scipy.ndimage import maximum_filter1d

    half = max(search.width // 2, search.shortest)
    middle = np.arange(0, length, search.jump)
    left = (middle - half).clip(0)
    right = (middle + half).clip(0, length)
    split_cost = cost(left, middle) + cost(middle, right)
    saving = np.nan_to_num(cost(left, right), posinf=0) - np.nan_to_num(split_cost, posinf=0)
    gain = np.where(np.isfinite(split_cost), saving, -1).T  # series by middles

    best_nearby = maximum_filter1d(gain, 2 * max(half // search.jump, 1) + 1, axis=1)
    is_peak = (gain == best_nearby) & (gain > 1e-9)
    if search.count is None:
        is_peak &= gain > penalty[:, None]
    else:
        rank = np.argsort(np.argsort(-gain * is_peak, 1, kind="stable"), 1)
        is_peak &= rank < search.count
    found = np.zeros((len(gain), length), bool)
    found[:, middle] = is_peak
    return found
