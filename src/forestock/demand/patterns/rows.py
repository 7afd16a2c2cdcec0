"""A row is a series, seen from an origin, some steps ahead. Training draws a fixed number of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestock.arrays import Floats, Ints, blocks, divide, filled, mean
from forestock.demand.panel import Panel


@dataclass(frozen=True)
class Rows:
    series: Ints
    origin: Ints  # the last period that is seen
    step: Ints

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, part: Ints | slice) -> "Rows":
        return Rows(self.series[part], self.origin[part], self.step[part])

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(np.r_[self.series, other.series], np.r_[self.origin, other.origin], np.r_[self.step, other.step])

    @cached_property
    def target(self) -> Ints:
        return self.origin + self.step


def at(matrix: NDArray[Any], series: Ints, periods: Ints) -> NDArray[Any]:
    return np.asarray(matrix.ravel().take(series * matrix.shape[1] + periods))


def ahead(history: Panel, chosen: Ints) -> Rows:
    """Every step of the horizon, for some of the series."""
    series = chosen.repeat(history.horizon)
    return Rows(series, np.full(len(series), history.length - 1), np.arange(len(series)) % history.horizon + 1)


def sample(history: Panel, wanted: int, random: np.random.Generator) -> tuple[Rows, Floats, Floats]:
    """Rows that favour recent periods, young series and, by its square root, a high level.

    Also returns how much the level, and how much youth, raised each row's odds.
    """
    grain, length = history.grain, history.length
    # The level of the block before, or the draw would favour what went on to sell well.
    level = np.pad(filled(mean(blocks(history.sales, history.block)))[:, :-1], ((0, 0), (1, 0)))
    level += 0.15 * filled(mean(history.sales))[:, None]
    size = np.sqrt(level + 1e-6 * level.max(initial=0) + 1e-12, dtype=np.float32)
    half_life = max(grain.year, 30)
    odds = size.repeat(history.block, 1)[:, -length:] * (0.5 ** (np.arange(length)[::-1] / half_life)).astype(
        np.float32
    )
    odds *= (history.sales == history.sales) & (np.arange(length) > history.first[:, None])
    # A series' first periods are rare, and they alone show how uncertain a young series is.
    youth = grain.windows[3] + history.horizon // 2
    young = np.minimum(history.first[:, None] + 1 + np.arange(youth), length - 1)
    boost = max(1.0, 0.03 * float(divide(odds.sum(), np.take_along_axis(odds, young, 1).sum(), 0)))
    np.put_along_axis(odds, young, np.take_along_axis(odds, young, 1) * np.float32(boost), 1)
    cells = int(np.count_nonzero(odds))
    wanted = min(wanted, cells * min(history.horizon, 4))
    if not wanted:
        return Rows(*np.zeros((3, 0), int)), np.ones(0, np.float32), np.ones(0, np.float32)
    # Evenly spaced draws reach every target before they repeat one.
    total = odds.cumsum(dtype=float)
    series, target = np.divmod(
        np.searchsorted(total, (np.arange(wanted) + random.random(wanted)) * (total[-1] / wanted)), length
    )
    longest = np.minimum(history.horizon, target - history.first[series])
    step = 1 + ((np.arange(wanted) * 0.6180339887 + random.random()) % 1 * longest).astype(int)
    by_level = size[series, (target + -length % history.block) // history.block]
    by_youth = np.where(target - history.first[series] <= youth, np.float32(boost), np.float32(1))
    return Rows(series, target - step, step), by_level, by_youth


def partners(
    history: Panel, rows: Rows, wanted: int, random: np.random.Generator
) -> tuple[Ints, Rows, tuple[Ints, Ints]]:
    """More steps from the origins of some rows: the row that each belongs to, the steps, and the pairs they make.

    Pairs count through the rows and then the new ones. Several steps an origin give many pairs for few rows.
    """
    size = min(6, history.horizon - 1)
    chosen = np.arange(0, len(rows), len(rows) * size // wanted + 1)
    # A random order of the other steps, which favours those close by.
    apart = np.abs(np.arange(1, history.horizon + 1) - rows.step[chosen, None])
    step = 1 + np.argsort(np.where(apart, random.random(apart.shape) * np.minimum(apart, 4), np.inf), 1)[:, :size]
    owner = chosen.repeat(size)
    other = Rows(rows.series[owner], rows.origin[owner], step.ravel())
    valid = np.isfinite(at(history.sales, other.series, other.target.clip(0, history.length - 1)))
    valid &= other.target < history.length
    number = np.c_[chosen, np.where(valid, len(rows) + valid.cumsum() - 1, -1).reshape(len(chosen), size)]
    first, second = (number[:, side].ravel() for side in np.triu_indices(size + 1, 1))
    both = (first >= 0) & (second >= 0)
    return owner[valid], other[np.flatnonzero(valid)], (first[both], second[both])
