"""Events by key and time, such as the departures on each lane, to be counted over any window."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled

_FIXED_POINT = 4096  # parts of a minute
_REACH = 1 << 34  # seconds either side of 1970


def make_stamps(keys: Ints, instants: Floats) -> Ints:
    """One number that sorts by key, and then by time. Within a key, stamps count seconds."""
    seconds = np.round(instants * 60).clip(1 - _REACH, _REACH - 1).astype(np.int64)
    return np.asarray(keys * 2 * _REACH + seconds)


@dataclass(frozen=True)
class Window:
    """For each lookup, how many events fell in a span of time, and the sum of each value that they carry."""

    count: Floats
    sums: dict[str, Floats]

    def mean(self, value: str) -> Floats:
        """NaN where there were no events."""
        return divide(self.sums[value], self.count)

    def without(self, part: Window) -> Window:
        return Window(self.count - part.count, {name: sums - part.sums[name] for name, sums in self.sums.items()})


class Events:
    """Counts and sums by key over any span of time, by two binary searches."""

    def __init__(self, keys: Ints, instants: Floats, **values: Floats) -> None:
        """An event whose instant or any value is NaN has not happened."""
        happened = np.flatnonzero(np.isfinite(sum(values.values(), instants)))
        stamps = make_stamps(keys, filled(instants))
        order = happened[np.argsort(stamps[happened])]
        self.stamps = stamps[order]
        # Whole numbers add exactly, so one key's later events cannot disturb the next key's sums by a rounding.
        self._running_sums = {
            name: np.append(0, np.round(value[order] * _FIXED_POINT).astype(np.int64).cumsum())
            for name, value in values.items()
        }

    def windows(self, starts: list[Ints], end: Ints) -> list[Window]:
        """From each of the stamps in `starts` until just before those of `end`."""
        last = np.searchsorted(self.stamps, end)
        return [self._window(np.searchsorted(self.stamps, start), last) for start in starts]

    def _window(self, first: Ints, last: Ints) -> Window:
        sums = {name: (sums[last] - sums[first]) / _FIXED_POINT for name, sums in self._running_sums.items()}
        return Window((last - first).astype(float), sums)
