"""Means over any stretch of any series, in two look-ups, and the lengths of the stretches that models look at."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestock.arrays import Floats, Ints, divide
from forestock.tables.calendar import Grain


class Spans(NamedTuple):
    """A grain's windows by name, in periods. The comments give them for hours, days, weeks and months."""

    few: int  # 6, 3, 2, 2
    brief: int  # 24, 7, 4, 3
    young: int  # 72, 14, 8, 6: a series with less history cannot stand on its own
    recent: int  # 168, 28, 13, 12
    short: int  # 168, 28, 8, 6
    middle: int  # 672, 91, 13, 12
    long: int  # 2184, 364, 52, 24

    @staticmethod
    def of(grain: Grain) -> Spans:
        few, brief, young, recent = grain.windows[1:5]
        short, middle, long = grain.windows[-3:]
        return Spans(few, brief, young, recent, short, middle, long)


class Running:
    """Prefix sums of values and of their weights. A mean is the one over the other; unknown values have no weight."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        """Both are rows by periods. Without weights, each known value counts once."""
        rows, self.length = values.shape
        known = ~np.isnan(values)
        # Both sums lie in one complex number, which halves the passes and the cache misses.
        pairs = np.zeros((rows, self.length + 1), np.complex64)
        np.copyto(pairs.real[:, 1:], values, where=known)
        pairs.imag[:, 1:] = known if weights is None else known * weights
        self._sums = pairs.cumsum(1, out=pairs).ravel()

    def sums(self, row: Ints, first: ArrayLike, last: ArrayLike) -> tuple[Floats, Floats]:
        """The sum of the values and of the weights from period `first` to `last`, both included.

        The arguments broadcast, and periods outside the history count for nothing.
        """
        row_start = row * (self.length + 1)
        stop = np.minimum(np.maximum(np.add(last, 1), 0), self.length)
        start = np.minimum(np.maximum(first, 0), stop)
        pair = self._sums.take(row_start + stop) - self._sums.take(row_start + start)
        return pair.real, pair.imag

    def mean(self, row: Ints, first: ArrayLike, last: ArrayLike) -> Floats:
        """The weighted mean from period `first` to `last`, or NaN where nothing is known."""
        return divide(*self.sums(row, first, last))

    def rolling(self, before: int, after: int = 0) -> tuple[Floats, Floats]:
        """Both sums around every period at once, each as rows by periods."""
        sums = self._sums.reshape(-1, self.length + 1)
        periods = np.arange(self.length)
        stops = (periods + after + 1).clip(0, self.length)
        starts = (periods - before).clip(0)
        pair = sums.take(stops, 1) - sums.take(starts, 1)
        return pair.real, pair.imag
