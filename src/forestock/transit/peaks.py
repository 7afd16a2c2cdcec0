"""The peaks of a distribution, read from its knots: they crowd on a peak, and lie far apart in a valley."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.transit.times import KNOTS, Grid

MOST_PEAKS = 3
LEAST_DEPTH = 4  # a valley is this many times lower than the peaks on both its sides
_PEAK_REACH = 3  # knots on each side, over which the density of a peak is measured
_VALLEY_REACH = 2
_WIDE_REACH = 12
_KNOT_NUMBERS = np.arange(KNOTS)
_INFINITY = np.float32(np.inf)


@dataclass(frozen=True)
class Peaks:
    """Shipments by MOST_PEAKS, the likeliest first, and NaN where a shipment has fewer."""

    minutes: Floats  # at the top
    chances: Floats  # of all the times between the valleys on either side


def find_peaks(times: Grid) -> Peaks:
    knots = times.knots.astype(np.float32)
    bounds = _cut_at_valleys(knots, times.step)
    # A little of the wider gaps puts the top of a flat peak in its middle.
    gaps = _mean_gaps(knots, _PEAK_REACH) + 0.2 * np.minimum(_mean_gaps(knots, _WIDE_REACH), knots[:, -1:])
    tops = np.stack([np.where(hill, gaps, _INFINITY).argmin(1) for hill in _hills(bounds)], 1)
    minutes = np.take_along_axis(times.knots, tops, 1).astype(float)
    chances = np.diff(bounds) / KNOTS
    likeliest_first = np.argsort(-chances, 1, kind="stable")

    def ranked(values: Floats) -> Floats:
        return np.take_along_axis(np.where(chances > 0, values, np.nan), likeliest_first, 1)

    return Peaks(ranked(minutes), ranked(chances))


def _cut_at_valleys(knots: Floats, step: int) -> Ints:
    """Shipments by MOST_PEAKS + 1: the knots at which one hill ends and the next begins. Spare hills are empty."""
    # Repeated values, or whole days, would otherwise be peaks without end.
    least_by_spread = (knots[:, [90]] - knots[:, [10]]) / 400 + knots[:, [50]] / 1500
    least_gap = np.maximum(least_by_spread, np.float32(max(step / 12, 0.01)))
    peak_gaps = np.maximum(_mean_gaps(knots, _PEAK_REACH), least_gap)
    valley_gaps = np.nan_to_num(_mean_gaps(knots, _VALLEY_REACH), posinf=0)
    jumps = np.diff(knots, prepend=knots[:, :1])

    bounds = np.tile([0, KNOTS], (len(knots), 1))
    for _ in range(MOST_PEAKS - 1):
        depth: Floats = np.zeros(knots.shape, np.float32)
        for hill in _hills(bounds, margin=_PEAK_REACH):
            gaps = np.where(hill, peak_gaps, _INFINITY)
            tightest_before = np.minimum.accumulate(gaps, 1)
            tightest_after = np.minimum.accumulate(gaps[:, ::-1], 1)[:, ::-1]
            depth = np.maximum(depth, valley_gaps / np.maximum(tightest_before, tightest_after))
        deepest = np.asarray(depth.argmax(1))
        near_deepest = (deepest[:, None] + np.arange(-1, 3)).clip(0, KNOTS - 1)
        widest_jump = np.take_along_axis(jumps, near_deepest, 1).argmax(1, keepdims=True)
        cut = np.take_along_axis(near_deepest, widest_jump, 1)
        is_valley = depth.max(1, keepdims=True) >= LEAST_DEPTH
        bounds = np.sort(np.hstack([bounds, np.where(is_valley, cut, KNOTS)]), 1)
    return bounds


def _hills(bounds: Ints, margin: int = 0) -> Iterator[Bools]:
    """For each hill, shipments by KNOTS: whether the knot is on it, and at least `margin` from its ends."""
    for hill in range(bounds.shape[1] - 1):
        start = bounds[:, hill, None] + margin
        end = bounds[:, hill + 1, None] - margin
        yield (start <= _KNOT_NUMBERS) & (end > _KNOT_NUMBERS)


def _mean_gaps(knots: Floats, reach: int) -> Floats:
    """The mean gap between the knots within reach of each: the inverse of the density. It is infinite at the ends."""
    padded = np.pad(knots, ((0, 0), (reach, reach)), constant_values=np.nan)
    gaps = (padded[:, 2 * reach :] - padded[:, : -2 * reach]) / np.float32(2 * reach)
    gaps[:, :reach] = np.inf
    gaps[:, -reach:] = np.inf
    return np.asarray(gaps)
