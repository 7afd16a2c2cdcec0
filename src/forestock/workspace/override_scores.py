"""What each override did by itself: the forecast of its series with all overrides, and with all but that one."""

from collections.abc import Iterator, Sequence

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.workspace.overrides import Override, Stretches, apply_one, changed, find_overlaps
from forestock.workspace.scopes import Index


def without_each(
    untouched: Floats, overrides: Sequence[Override], index: Index
) -> Iterator[tuple[Override, Ints, Floats]]:
    """Each override, its series, and their mean over the horizon without it.

    Only the overrides that share a series and a period with it are applied again, and only to its series.
    """
    stretches = Stretches.of(index.panel, overrides)
    covers = [stretches.cells(override, index) for override in overrides]
    matrix = stretches.split(untouched)
    totals = [apply_one(matrix, override, cells) for override, cells in zip(overrides, covers, strict=True)]

    for own, neighbours in enumerate(find_overlaps(overrides, overrides, index, by_periods=True)):
        rows = covers[own].members
        if not len(rows):
            continue
        with_it = stretches.split(untouched[rows])
        without = with_it.copy()
        for other in neighbours:
            cells = covers[other]
            if not len(cells.members):
                continue
            shared = _places_of(cells.members, rows), cells.columns
            difference = float((without[shared] - with_it[shared]).sum(dtype=float))
            with_it[shared] = changed(with_it[shared], overrides[other], cells, totals[other])
            if other != own:
                without[shared] = changed(without[shared], overrides[other], cells, totals[other] + difference)
        yield overrides[own], rows, stretches.summed(without)


def _places_of(members: Ints, rows: Ints) -> Ints:
    """The places among `rows` of those that are members. Both are sorted, and the shorter is looked up."""
    if len(members) < len(rows):
        places = np.searchsorted(rows, members).clip(max=len(rows) - 1)
        return np.asarray(places[rows[places] == members])
    return np.flatnonzero(members[np.searchsorted(members, rows).clip(max=len(members) - 1)] == rows)
