"""Array types, and the small kernels that several parts share. Time runs along the last axis; NaN is unknown."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestock.resources import thread_pool

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Item = TypeVar("Item")
Result = TypeVar("Result")


def divide(top: ArrayLike, bottom: ArrayLike, otherwise: ArrayLike = np.nan) -> Floats:
    """top / bottom where the bottom is positive."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.true_divide(top, bottom)
    return np.where(np.greater(bottom, 0), ratio, np.asarray(otherwise, ratio.dtype))


def filled(values: Floats, fill: ArrayLike = 0.0) -> Floats:
    return np.where(np.isnan(values), np.asarray(fill, values.dtype), values)


def mean(values: Floats, axis: int = -1, keepdims: bool = False) -> Floats:
    """The mean of what is known, and NaN without a warning where nothing is."""
    known = (values == values).sum(axis, keepdims=keepdims, dtype=np.float32)
    return divide(filled(values).sum(axis, keepdims=keepdims), known)


def quantiles(values: Floats, levels: Iterable[float]) -> list[Floats]:
    """Of what is known along the last axis. Unlike np.nanquantile, it does not loop over rows."""
    last, ordered, found = np.maximum((values == values).sum(-1, keepdims=True) - 1, 0), np.sort(values, -1), []
    for position in (last * level for level in levels):
        below, above = (np.take_along_axis(ordered, side(position).astype(int), -1) for side in (np.floor, np.ceil))
        found.append(np.asarray(below + (above - below) * (position % 1), values.dtype)[..., 0])
    return found


def quantile(values: Floats, level: float) -> Floats:
    return quantiles(values, [level])[0]


def last_true(mask: Bools) -> Ints:
    """For each position, the latest one up to it that is true, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(mask.shape[-1], dtype=np.int32), np.int32(-1)), axis=-1)


def forward_fill(values: Floats) -> Floats:
    return np.take_along_axis(values, np.maximum(last_true(values == values), 0), -1)


def blocks(values: Floats, length: int) -> Floats:
    """Rows cut into blocks that end with the last period; the first block is padded with NaN."""
    padded = np.pad(values, ((0, 0), (-values.shape[1] % length, 0)), constant_values=np.nan)
    return padded.reshape(len(values), padded.shape[1] // length, length)


def group_sums(values: NDArray[Any], group: Ints) -> Floats:
    """The sum of the rows of each group. Groups are numbered from 0."""
    if group.max() < 16:
        return np.stack([values[group == number].sum(0, dtype=np.float32) for number in range(group.max() + 1)])
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
    return np.asarray(members @ values.reshape(len(group), -1)).reshape(-1, *values.shape[1:])


def renumber(codes: Ints) -> tuple[Ints, Ints]:
    """Codes numbered from 0 without gaps, in order, and the old code of each new one."""
    if codes.max(initial=0) > 4 * len(codes) + 1_000_000:
        used, new = np.unique(codes, return_inverse=True)
        return new, used
    seen = np.zeros(int(codes.max(initial=0)) + 1, bool)
    seen[codes] = True
    return (seen.cumsum(dtype=np.int32) - 1)[codes], np.flatnonzero(seen)


def chunks(length: int, size: int) -> list[slice]:
    """Equal slices of at most about `size`."""
    edges = np.linspace(0, length, -(-length // max(size, 1)) + 1).astype(int)
    return [slice(int(edges[i]), int(edges[i + 1])) for i in range(len(edges) - 1)]


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Threads are enough: numpy, polars and LightGBM let go of the interpreter while they work."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    with thread_pool() as pool:
        return list(pool.map(work, items))
