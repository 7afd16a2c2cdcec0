"""Means over any stretch of any series, in two look-ups."""

import numpy as np
from numpy.typing import ArrayLike

from forestock.arrays import Floats, Ints, divide


class Running:
    """Prefix sums of values and of their weights. A mean is the one over the other; unknown values have no weight."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        rows, self.length = values.shape
        known = values == values
        # Both sums lie in one complex number, which halves the passes and the cache misses.
        pairs = np.zeros((rows, self.length + 1), np.complex64)
        np.copyto(pairs.real[:, 1:], values, where=known)
        pairs.imag[:, 1:] = known if weights is None else known * weights
        self._sums = pairs.cumsum(1, out=pairs).ravel()

    def sums(self, row: Ints, first: ArrayLike, last: ArrayLike) -> tuple[Floats, Floats]:
        """The sum of the values and of the weights from period `first` to `last`, both included."""
        start = row * (self.length + 1)
        stop = np.minimum(np.maximum(np.add(last, 1), 0), self.length)
        pair = self._sums.take(start + stop) - self._sums.take(start + np.minimum(np.maximum(first, 0), stop))
        return pair.real, pair.imag

    def mean(self, row: Ints, first: ArrayLike, last: ArrayLike) -> Floats:
        return divide(*self.sums(row, first, last))

    def rolling(self, before: int, after: int = 0) -> tuple[Floats, Floats]:
        """Both sums for every row and period at once."""
        sums, periods = self._sums.reshape(-1, self.length + 1), np.arange(self.length)
        pair = sums.take((periods + after + 1).clip(0, self.length), 1) - sums.take((periods - before).clip(0), 1)
        return pair.real, pair.imag
