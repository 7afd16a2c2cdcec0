"""Serves one queue of quantities from another, in many groups at once."""

from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints

CRUMB = 1e-6  # what the rounding of running sums leaves


class Matches(NamedTuple):
    offer: Ints  # a row of the offers
    want: Ints  # and of the wants
    quantity: Floats  # that passes between the two


def sums_before(group: Ints, quantity: Floats) -> Floats:
    """For each row, the quantity of the earlier rows in its group. `group` must be sorted."""
    running = np.r_[0, quantity.cumsum()]
    return np.asarray(running[:-1] - running[np.searchsorted(group, group)])


def match_in_order(offer_group: Ints, offered: Floats, want_group: Ints, wanted: Floats) -> Matches:
    """In each group, the first offers go to the first wants, until either run out. Both must be sorted by group."""
    groups = int(max(offer_group.max(initial=0), want_group.max(initial=0))) + 1
    passing = np.minimum(np.bincount(offer_group, offered, groups), np.bincount(want_group, wanted, groups))
    start = passing.cumsum() - passing

    def ends(group: Ints, quantity: Floats) -> Floats:
        """Where each row ends, when all units that pass are laid out along one line."""
        along = start[group] + np.minimum(sums_before(group, quantity) + quantity, passing[group])
        return np.asarray(np.maximum.accumulate(along))

    offer_ends = ends(offer_group, offered)
    want_ends = ends(want_group, wanted)
    cuts = np.unique(np.r_[0, offer_ends, want_ends])
    quantity = np.diff(cuts)
    middle = (cuts[:-1] + quantity / 2)[quantity > CRUMB]
    return Matches(np.searchsorted(offer_ends, middle), np.searchsorted(want_ends, middle), quantity[quantity > CRUMB])
