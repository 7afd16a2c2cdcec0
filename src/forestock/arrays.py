"""Array types, and the small kernels that several parts share. Time runs along the last axis; NaN is unknown."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestock.resources import thread_pool

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Numbers = NDArray[Any] | np.floating[Any] | np.integer[Any] | float


_FEW_GROUPS = 16  # are summed one by one, which spares the import of scipy


def divide(top: Numbers, bottom: Numbers, otherwise: ArrayLike = np.nan) -> Floats:
    """top / bottom where the bottom is positive."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.true_divide(top, bottom)
    return np.where(np.greater(bottom, 0), ratio, np.asarray(otherwise, ratio.dtype))


def filled(values: Floats, fill: ArrayLike = 0.0) -> Floats:
    """With `fill` in place of NaN, in the same precision."""
    return np.where(np.isnan(values), np.asarray(fill, values.dtype), values)


def _is_known(values: Floats) -> Bools:
    """~np.isnan(values), in one pass and without a second array: only NaN differs from itself."""
    return np.equal(values, values)


def mean(values: Floats, axis: int = -1, keepdims: bool = False) -> Floats:
    """The mean of what is known, and NaN without a warning where nothing is."""
    known = _is_known(values).sum(axis, dtype=np.float32)
    means = divide(filled(values).sum(axis), known)
    return np.expand_dims(means, axis) if keepdims else means


def quantiles(values: Floats, levels: Iterable[float]) -> list[Floats]:
    """For each level, that of what is known along the last axis. Unlike np.nanquantile, it does not loop over rows."""
    last_known = np.maximum(_is_known(values).sum(-1, keepdims=True) - 1, 0)
    ordered = np.sort(values, -1)  # NaN goes last
    found = []
    for level in levels:
        position = last_known * level
        below = np.take_along_axis(ordered, np.floor(position).astype(int), -1)
        above = np.take_along_axis(ordered, np.ceil(position).astype(int), -1)
        between = below + (above - below) * (position % 1)
        found.append(np.asarray(between, values.dtype)[..., 0])
    return found


def quantile(values: Floats, level: float) -> Floats:
    return quantiles(values, [level])[0]


def last_true(mask: Bools) -> Ints:
    """For each position, the latest one up to it that is true, or -1."""
    positions = np.arange(mask.shape[-1], dtype=np.int32)
    return np.maximum.accumulate(np.where(mask, positions, np.int32(-1)), axis=-1)


def last_of(mask: Bools) -> Ints:
    """For each row, the last position that is true, or -1."""
    return np.asarray(np.where(mask.any(1), mask.shape[1] - 1 - mask[:, ::-1].argmax(1), -1))


def forward_fill(values: Floats) -> Floats:
    """Each NaN takes the last known value before it. Those at the start stay."""
    return np.take_along_axis(values, np.maximum(last_true(_is_known(values)), 0), -1)


def blocks(values: Floats, length: int) -> Floats:
    """From (rows, periods) to (rows, blocks, length). The last block ends with the last period; NaN pads the first."""
    padding = -values.shape[1] % length
    padded = np.pad(values, ((0, 0), (padding, 0)), constant_values=np.nan)
    return padded.reshape(len(values), padded.shape[1] // length, length)


def group_sums(values: NDArray[Any], group: Ints) -> Floats:
    """The sum of the rows of each group, from (rows, ...) to (groups, ...). Groups are numbered from 0."""
    groups = int(group.max()) + 1
    if groups <= _FEW_GROUPS:
        return np.stack([values[group == number].sum(0, dtype=np.float32) for number in range(groups)])
    from scipy.sparse import csr_array

    rows = len(group)
    members = csr_array((np.ones(rows, np.float32), (group, np.arange(rows))))  # (groups, rows)
    return np.asarray(members @ values.reshape(rows, -1)).reshape(-1, *values.shape[1:])


def renumber(codes: Ints) -> tuple[Ints, Ints]:
    """Codes numbered from 0 without gaps, in order, and the old code of each new one."""
    highest = int(codes.max(initial=0))
    if highest > 4 * len(codes) + 1_000_000:  # a mark for each possible code would cost more than a sort
        used, new = np.unique(codes, return_inverse=True)
        return new, used
    is_used = np.zeros(highest + 1, bool)
    is_used[codes] = True
    new_of_old = is_used.cumsum(dtype=np.int32) - 1
    return new_of_old[codes], np.flatnonzero(is_used)


def chunks(length: int, size: int) -> list[slice]:
    """Equal slices of at most about `size`."""
    number = math.ceil(length / max(size, 1))
    edges = np.linspace(0, length, number + 1).astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]


def in_parallel[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Threads are enough: numpy, polars and LightGBM let go of the interpreter while they work."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    with thread_pool() as pool:
        return list(pool.map(work, items))
