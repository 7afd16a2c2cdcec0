"""The peaks of a distribution, read from its knots: they crowd on a peak, and lie far apart in a valley."""

import numpy as np

from forestock.arrays import Floats
from forestock.transit.times import KNOTS, Grid

MOST = 3
DEPTH = 4  # a valley is this many times lower than the peaks on both its sides
_PLACES = np.arange(KNOTS)


def _gaps(knots: Floats, reach: int) -> Floats:
    """The mean gap between the knots within reach of each: the inverse of the density."""
    wide = np.pad(knots, ((0, 0), (reach, reach)), constant_values=np.nan)
    gaps = (wide[:, 2 * reach :] - wide[:, : -2 * reach]) / np.float32(2 * reach)
    gaps[:, :reach] = gaps[:, -reach:] = np.inf
    return np.asarray(gaps)


def peaks(times: Grid) -> tuple[Floats, Floats]:
    """Shipments by MOST: the time at each peak, and the chance of the times around it. The likeliest comes first."""
    knots, each = times.knots.astype(np.float32), np.arange(len(times))[:, None]
    # Repeated values, or whole days, would otherwise be peaks without end.
    floor = np.maximum(
        (knots[:, [90]] - knots[:, [10]]) / 400 + knots[:, [50]] / 1500, np.float32(max(times.step / 12, 0.01))
    )
    crowding, valleys = np.maximum(_gaps(knots, 3), floor), np.nan_to_num(_gaps(knots, 2), posinf=0)
    jumps = np.diff(knots, prepend=knots[:, :1])
    ends = np.tile([0, KNOTS], (len(times), 1))
    for _ in range(MOST - 1):
        depth = np.zeros(knots.shape, np.float32)
        for low, high in zip(ends.T[:-1, :, None], ends.T[1:, :, None], strict=True):
            inside = np.where((low + 3 <= _PLACES) & (high - 3 > _PLACES), crowding, np.float32(np.inf))
            before, after = np.minimum.accumulate(inside, 1), np.minimum.accumulate(inside[:, ::-1], 1)[:, ::-1]
            depth = np.maximum(depth, valleys / np.maximum(before, after))
        near = (depth.argmax(1)[:, None] + np.arange(-1, 3)).clip(0, KNOTS - 1)
        cut = near[each, jumps[each, near].argmax(1)[:, None]]
        ends = np.sort(np.hstack([ends, np.where(depth.max(1, keepdims=True) >= DEPTH, cut, KNOTS)]), 1)
    tightness = _gaps(knots, 3) + 0.2 * np.minimum(_gaps(knots, 12), knots[:, -1:])
    tops = [
        np.where((low <= _PLACES) & (high > _PLACES), tightness, np.float32(np.inf)).argmin(1)
        for low, high in zip(ends.T[:-1, :, None], ends.T[1:, :, None], strict=True)
    ]
    chances = np.diff(ends) / KNOTS
    order = np.argsort(-chances, 1, kind="stable")
    found = np.where(chances > 0, times.knots[each, np.stack(tops, 1)].astype(float), np.nan)
    return found[each, order], np.where(chances > 0, chances, np.nan)[each, order]
