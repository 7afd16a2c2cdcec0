"""Distributions of groups, such as routes, and how a small group borrows from a larger one."""

import numpy as np

from forestock.arrays import Floats, Ints, chunks
from forestock.transit.times import KNOTS, LEVELS

_GOLDEN_RATIO = 0.618034  # its multiples, less their whole parts, spread evenly between 0 and 1


def group_knots(values: Floats, group: Ints, groups: int) -> Floats:
    """Groups by KNOTS. The quantiles are values that occurred, so that a gap between two peaks stays empty."""
    sizes = np.bincount(group, minlength=groups)
    starts = sizes.cumsum() - sizes
    places = starts[:, None] + (sizes[:, None] * LEVELS).astype(int)
    ordered = values[np.lexsort((values, group))]
    return np.asarray(ordered.take(places, mode="clip"), np.float32)


def group_means(values: Floats, group: Ints) -> Floats:
    """The mean of each group, and 0 for an empty one."""
    return np.asarray(np.bincount(group, values) / np.maximum(np.bincount(group), 1))


def pool_knots(own: Floats, other: Floats, share: Floats) -> Floats:
    """Rows by KNOTS: those of a draw from `own` with each row's chance `share`, and otherwise from `other`."""
    knots_passed = np.arange(1, 2 * KNOTS + 1, dtype=np.float32)
    parts = [own[:0]]  # gives the shape if there are no rows
    for rows in chunks(len(own), 1024):
        # Floats above zero sort as their bits do, so the last bit can say whose knot it is: no argsort is needed.
        tagged = np.hstack([_bits(own[rows]) | 1, _bits(other[rows]) & ~1])
        tagged.sort(1)
        own_passed = (tagged & 1).cumsum(1, dtype=np.float32)
        # An own knot weighs `chance` and another 1 - chance. Each is kept as often as the sum passes a whole number.
        chance = share[rows, None].astype(np.float32)
        weight_passed = (2 * chance - 1) * own_passed + (1 - chance) * knots_passed
        knots_kept = np.maximum.accumulate((weight_passed + 0.5).astype(np.int8), 1)
        copies = np.diff(knots_kept, prepend=np.int8(0))
        values = (tagged & ~1).view(np.float32)
        parts.append(values.ravel().repeat(copies.ravel()).reshape(-1, KNOTS))
    return np.concatenate(parts)


def prior_size(values: Floats, group: Ints) -> float:
    """How many values a group needs before they count as much as what is around it.

    It is the variance within groups over that between them, from a one-way analysis of variance.
    """
    sizes = np.bincount(group)
    groups = int((sizes > 0).sum())
    total = len(values)
    if groups < 2 or total < groups + 3:
        return 2.0
    means = group_means(values, group)
    within = ((values - means[group]) ** 2).sum() / (total - groups)
    excess_between = (sizes * (means - values.mean()) ** 2).sum() / (groups - 1) - within
    outside_own_group = total - (sizes**2).sum() / total  # for a typical value, how many are in other groups
    ratio = within * outside_own_group / (groups - 1) / max(excess_between, 1e-12)
    return float(np.clip(ratio, 0.2, 1e4))


def even_draws(turns: Ints, offset: float = 0.0) -> Floats:
    """Stand-ins for uniform random numbers, which any run of turns spreads evenly between 0 and 1."""
    return np.asarray((turns * _GOLDEN_RATIO + offset) % 1)


def _bits(values: Floats) -> Ints:
    return values.astype(np.float32).view(np.int32)
