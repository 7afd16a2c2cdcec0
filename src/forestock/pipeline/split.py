"""A forecast of all series that stays in its partitions, so that only the rows in use take memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np

from forestock.arrays import Bools, Floats, Ints, chunks
from forestock.demand.distribution import Forecast
from forestock.pipeline.joining import Allocate, join_arrays, join_forecasts
from forestock.scale.kept import Computed, Held, Kept

CELLS = 600_000  # series by periods in each part of a stored forecast


@dataclass(frozen=True)
class SplitForecast:
    parts: Sequence[Kept[Forecast]]
    rows: Sequence[Ints]  # each part's series in the whole, rising
    moved_mean: Floats | None = None  # by overrides or reconciliation; the ranges follow in proportion

    @staticmethod
    def of(forecast: Forecast) -> SplitForecast:
        """For one that is stored whole, and mapped."""
        series, periods = forecast.mean.shape
        slices = chunks(series, CELLS // periods)
        return SplitForecast([Held(forecast.take(part)) for part in slices], [np.r_[part] for part in slices])

    def __len__(self) -> int:
        return sum(map(len, self.rows))

    @cached_property
    def mean(self) -> Floats:
        """Series by periods."""
        if self.moved_mean is not None:
            return self.moved_mean
        return join_arrays([part.open().mean for part in self.parts], self.rows)

    @cached_property
    def whole_units(self) -> Bools:
        return join_arrays([part.open().whole for part in self.parts], self.rows)

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        """Each series' part, and its row in that."""
        part = join_arrays([np.full(len(rows), number) for number, rows in enumerate(self.rows)], self.rows)
        return part, join_arrays([np.arange(len(rows)) for rows in self.rows], self.rows)

    def part_of(self, series: Ints) -> Ints:
        return self._places[0][series]

    def select(self, series: Ints) -> Kept[Forecast]:
        """These series, in this order."""
        part, row = (places[series] for places in self._places)
        numbers = np.unique(part).tolist()
        places: list[Ints] = [np.flatnonzero(part == number) for number in numbers]
        rows = [row[these] for these in places]
        mean = None if self.moved_mean is None else self.moved_mean[series]
        return Computed(partial(_gather, [self.parts[number] for number in numbers], rows, places, mean))

    def with_mean(self, mean: Floats) -> SplitForecast:
        return replace(self, moved_mean=mean)

    def first_periods(self, periods: int) -> SplitForecast:
        parts = [part.then(methodcaller("between", 0, periods)) for part in self.parts]
        return SplitForecast(parts, self.rows, None if self.moved_mean is None else self.moved_mean[:, :periods])

    def changed(self, change: Callable[[Forecast], Forecast]) -> SplitForecast:
        """With each part changed alike, once it has its moved mean."""
        parts = self.parts if self.moved_mean is None else [self.select(rows) for rows in self.rows]
        return SplitForecast([part.then(change) for part in parts], self.rows)

    def joined(self, allocate: Allocate = np.empty) -> Forecast:
        whole = join_forecasts([part.open() for part in self.parts], self.rows, allocate)
        return whole if self.moved_mean is None else whole.with_mean(self.moved_mean)

    def pinned(self) -> SplitForecast:
        """In a form that outlives the job's folder."""
        return replace(self, parts=[part.pinned() for part in self.parts])


def _gather(parts: list[Kept[Forecast]], rows: list[Ints], places: list[Ints], mean: Floats | None) -> Forecast:
    """These rows of each part, at these places."""
    forecasts = []
    for part, wanted in zip(parts, rows, strict=True):
        forecast = part.open()
        is_all = np.array_equal(wanted, np.arange(len(forecast.mean)))
        forecasts.append(forecast if is_all else forecast.take(wanted))
    gathered = join_forecasts(forecasts, places)
    return gathered if mean is None else gathered.with_mean(mean)
