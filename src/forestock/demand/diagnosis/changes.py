"""Change points, for all series at once: the cost of any stretch comes from prefix sums."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, in_parallel, mean
from forestock.messages import InputError, unknown

Cost = Callable[[Ints, Ints], Floats]
"""Of the stretches from some starts up to some stops, which broadcast: stretches by series."""

# How many numbers each cost fits to a stretch.
COSTS = {"mean": 1, "variance": 2, "autocorrelation": 2, "rank": 1, "trend": 2}
SEARCHES = ("pelt", "window")


@dataclass(frozen=True)
class Search:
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
        if (self.penalty is not None and not self.penalty > 0) or not 0 <= (self.count or 0) <= 100:
            raise InputError("The penalty must be above 0, and the number of changes from 0 to 100.", "Correct it.")


def change_points(values: Floats, search: Search | None = None) -> Bools:
    """For each row and period, whether a new stretch starts there. Unknown values are passed over.

    Without a penalty or a count, each row is standardised and gets a penalty that grows with its length.
    """
    search, values = search or Search(), np.atleast_2d(np.asarray(values, float))
    known = (values == values).sum(1)
    penalty = np.full(len(values), search.penalty or 0.0)
    if search.penalty is None and search.count is None:
        values, penalty = _standardised(values), _penalty(known, search)

    def find(part: slice) -> Bools:
        cost, length = _cost(values[part], search), values.shape[1]
        if search.search == "window":
            return _sliding(cost, length, penalty[part], search)
        grid = np.r_[0 : length : search.jump, length]
        found = np.zeros((len(penalty[part]), length + 1), bool)
        found[:, grid] = (
            _pelt(cost, grid, penalty[part]) if search.count is None else _exactly(cost, grid, search.count)
        )
        return found[:, :-1]

    return np.concatenate(in_parallel(find, chunks(len(values), 256)))


def _standardised(values: Floats) -> Floats:
    values = values - mean(values, keepdims=True)
    return np.asarray(values / (filled(np.sqrt(mean(values**2, keepdims=True))) + 1e-12))


def _penalty(known: Ints, search: Search) -> Floats:
    """The modified BIC, against the row's whole variance. A likelihood of variances needs more, being so flexible."""
    return np.asarray({"variance": 8, "autocorrelation": 4}.get(search.cost, 3) * np.log(np.maximum(known, 3)))


def _cost(values: Floats, search: Search) -> Cost:
    kind = search.cost
    if kind == "rank":
        from scipy.stats import rankdata

        values = _standardised(rankdata(values, axis=1, nan_policy="omit"))
    y = (values - filled(mean(values, keepdims=True))).T
    x = np.broadcast_to(np.linspace(-1, 1, len(y))[:, None], y.shape) if kind == "trend" else np.vstack([y[:1], y[:-1]])
    with_slope = kind in ("trend", "autocorrelation")
    known = np.isfinite(y + x if with_slope else y)
    parts = [np.ones_like(y), y, y * y, *([x, x * x, x * y] if with_slope else [])]
    sums = [np.vstack([np.zeros((1, y.shape[1])), np.where(known, part, 0).cumsum(0)]) for part in parts]
    shortest = max(search.shortest, COSTS[kind] + 1)

    def cost(start: Ints, stop: Ints) -> Floats:
        n, total, squares, *rest = (part[stop] - part[start] for part in sums)
        size = np.maximum(n, 1)
        error = squares - total * total / size
        if rest:
            spread, together = rest[1] - rest[0] ** 2 / size, rest[2] - rest[0] * total / size
            error = error - divide(together**2, spread - 1e-12, 0)
        if kind == "variance":
            error = n * np.log(np.maximum(error, 0) / size + 1e-6)
        return np.where(n < shortest, np.inf, error)

    return cost


def _pelt(cost: Cost, grid: Ints, penalty: Floats) -> Bools:
    """Killick's pruned exact search. A start is dropped once no series of the chunk can need it again."""
    series = np.arange(len(penalty))
    best, previous = np.zeros((len(grid), len(series))), np.zeros((len(grid), len(series)), int)
    starts, beaten = np.zeros(0, int), np.zeros((0, len(series)), int)
    for now in range(1, len(grid)):
        starts, beaten = np.r_[starts, now - 1], np.vstack([beaten, np.zeros(len(series), int)])
        totals = best[starts] + cost(grid[starts], grid[now : now + 1])
        choice = totals.argmin(0)
        best[now], previous[now] = totals[choice, series] + penalty, starts[choice]
        if now % 8 == 0:
            # A start is only out once the period that beat it can itself begin a long enough stretch.
            beaten = np.where((beaten == 0) & np.isfinite(totals) & (totals > best[now]), now, beaten)
            usable = np.isfinite(cost(grid[:now], grid[now : now + 1])).sum(0)
            keep = ~(((beaten > 0) & (beaten < usable)) | np.isinf(best[starts])).all(1) | (starts == starts[-1])
            starts, beaten = starts[keep], beaten[keep]
    return _traced([previous] * len(grid), np.isfinite(best[-1]))


def _exactly(cost: Cost, grid: Ints, count: int) -> Bools:
    """The best `count` changes, or as many as fit, by dynamic programming."""
    first = cost(grid[:1], grid)
    best = np.full((count + 1, *first.shape), np.inf)
    previous = np.zeros(best.shape, int)
    best[0] = first
    for now in range(1, len(grid) if count else 0):
        totals = best[:-1, :now] + cost(grid[:now], grid[now : now + 1])
        best[1:, now], previous[1:, now] = totals.min(1), totals.argmin(1)
    most = (np.isfinite(best[:, -1]).sum(0) - 1).clip(0)
    layers = [np.take_along_axis(previous, (most - back).clip(0)[None, None], 0)[0] for back in range(count)]
    return _traced(layers, most > 0) if count else np.zeros(first.T.shape, bool)


def _traced(layers: list[Ints], possible: Bools) -> Bools:
    points, series = layers[0].shape
    found, at = np.zeros((series, points), bool), np.where(possible, points - 1, 0)
    for previous in layers:
        at = previous[at, np.arange(series)]
        found[np.arange(series), at] = at > 0
        if not at.any():
            break
    return found


def _sliding(cost: Cost, length: int, penalty: Floats, search: Search) -> Bools:
    """The peaks of what is gained by splitting a window in the middle. Quick, and blind to all outside it."""
    from scipy.ndimage import maximum_filter1d

    half = max(search.width // 2, search.shortest)
    middle = np.arange(0, length, search.jump)
    left, right = (middle - half).clip(0), (middle + half).clip(0, length)
    split = cost(left, middle) + cost(middle, right)
    gain = np.where(
        np.isfinite(split), np.nan_to_num(cost(left, right), posinf=0) - np.nan_to_num(split, posinf=0), -1
    ).T
    peaks = (gain == maximum_filter1d(gain, 2 * max(half // search.jump, 1) + 1, axis=1)) & (gain > 1e-9)
    if search.count is None:
        peaks &= gain > penalty[:, None]
    else:
        peaks &= np.argsort(np.argsort(-gain * peaks, 1, kind="stable"), 1) < search.count
    found = np.zeros((len(gain), length), bool)
    found[:, middle] = peaks
    return found
