"""A row is a series, seen from an origin, some steps ahead. Training draws a fixed number of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forestock.arrays import Floats, Ints, blocks, divide, filled, mean
from forestock.demand.panel import Panel
from forestock.demand.windows import Spans

YOUNG_SHARE = 0.03  # of the drawn rows, at least, come from series' first periods
GOLDEN_RATIO = 0.6180339887  # its multiples spread evenly between 0 and 1
MOST_PARTNERS = 6  # of one row


@dataclass(frozen=True)
class Rows:
    series: Ints
    origin: Ints  # the last period that is seen
    step: Ints

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, part: Ints | slice) -> Rows:
        return Rows(self.series[part], self.origin[part], self.step[part])

    def __add__(self, other: Rows) -> Rows:
        return Rows(np.r_[self.series, other.series], np.r_[self.origin, other.origin], np.r_[self.step, other.step])

    @cached_property
    def target(self) -> Ints:
        return self.origin + self.step


def at(matrix: NDArray[Any], series: Ints, periods: Ints) -> NDArray[Any]:
    """`matrix[series, periods]`, but quicker."""
    return np.asarray(matrix.ravel().take(series * matrix.shape[1] + periods))


def ahead(history: Panel, chosen: Ints) -> Rows:
    """Every step of the horizon, for some of the series."""
    series = chosen.repeat(history.horizon)
    origin = np.full(len(series), history.length - 1)
    return Rows(series, origin, step=np.arange(len(series)) % history.horizon + 1)


def sample(history: Panel, wanted: int, random: np.random.Generator) -> tuple[Rows, Floats, Floats]:
    """Rows that favour recent periods, young series and, by its square root, a high level.

    Also returns how much the level, and how much youth, raised each row's odds.
    """
    length = history.length
    periods = np.arange(length)
    # The level of the block before, or the draw would favour what went on to sell well.
    level = np.pad(filled(mean(blocks(history.sales, history.block)))[:, :-1], ((0, 0), (1, 0)))
    level += 0.15 * filled(mean(history.sales))[:, None]
    size = np.sqrt(level + 1e-6 * level.max(initial=0) + 1e-12, dtype=np.float32)
    half_life = max(history.grain.year, 30)
    recency = (0.5 ** (periods[::-1] / half_life)).astype(np.float32)
    odds = size.repeat(history.block, 1)[:, -length:] * recency  # of each series and period being a target
    odds *= ~np.isnan(history.sales) & (periods > history.first[:, None])

    # A series' first periods are rare, and they alone show how uncertain a young series is.
    youth = Spans.of(history.grain).young + history.horizon // 2
    young = np.minimum(history.first[:, None] + 1 + np.arange(youth), length - 1)
    odds_of_young = np.take_along_axis(odds, young, 1)
    boost = max(1.0, YOUNG_SHARE * float(divide(odds.sum(), odds_of_young.sum(), 0)))
    np.put_along_axis(odds, young, odds_of_young * np.float32(boost), 1)

    wanted = min(wanted, int(np.count_nonzero(odds)) * min(history.horizon, 4))
    if not wanted:
        return Rows(*np.zeros((3, 0), int)), np.ones(0, np.float32), np.ones(0, np.float32)
    # Evenly spaced draws reach every target before they repeat one.
    running_odds = odds.cumsum(dtype=float)
    draws = (np.arange(wanted) + random.random(wanted)) * (running_odds[-1] / wanted)
    series, target = np.divmod(np.searchsorted(running_odds, draws), length)
    age = target - history.first[series]
    share_of_reach = (np.arange(wanted) * GOLDEN_RATIO + random.random()) % 1
    step = 1 + (share_of_reach * np.minimum(history.horizon, age)).astype(int)

    block = (target + -length % history.block) // history.block
    by_youth = np.where(age <= youth, np.float32(boost), np.float32(1))
    return Rows(series, target - step, step), size[series, block], by_youth


class Partners(NamedTuple):
    """More steps from the origins of some drawn rows."""

    rows: Rows
    owner: Ints  # for each, the drawn row whose series and origin it shares
    pairs: tuple[Ints, Ints]  # of rows with one origin, counting through the drawn rows and then these


def partners(history: Panel, drawn: Rows, wanted: int, random: np.random.Generator) -> Partners:
    """About `wanted` of them. Several steps from one origin give many pairs for few rows."""
    each = min(MOST_PARTNERS, history.horizon - 1)
    chosen = np.arange(0, len(drawn), len(drawn) * each // wanted + 1)
    # A random order of the other steps, which favours those close by.
    distance = np.abs(np.arange(1, history.horizon + 1) - drawn.step[chosen, None])
    rank = np.where(distance, random.random(distance.shape) * np.minimum(distance, 4), np.inf)
    step = 1 + np.argsort(rank, 1)[:, :each]
    owner = chosen.repeat(each)
    rows = Rows(drawn.series[owner], drawn.origin[owner], step.ravel())
    has_outcome = np.isfinite(at(history.sales, rows.series, rows.target.clip(0, history.length - 1)))
    has_outcome &= rows.target < history.length

    # For each origin, the numbers of its rows, or -1 for one that is dropped. Any two of them make a pair.
    numbers = np.where(has_outcome, len(drawn) + has_outcome.cumsum() - 1, -1)
    numbers = np.c_[chosen, numbers.reshape(len(chosen), each)]
    first, second = (numbers[:, side].ravel() for side in np.triu_indices(each + 1, 1))
    both_kept = (first >= 0) & (second >= 0)
    return Partners(rows[np.flatnonzero(has_outcome)], owner[has_outcome], (first[both_kept], second[both_kept]))
