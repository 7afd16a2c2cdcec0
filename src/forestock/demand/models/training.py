"""The rows that a model trains on, in two folds of alternating stretches of time.

Each half of a model learns from one fold and predicts the other, which gives honest errors at no extra cost.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.demand.models.design import Design, Designer
from forestock.demand.patterns.rows import Rows, at, partners, sample


@dataclass(frozen=True)
class Fold:
    rows: Rows
    design: Design
    y: Floats  # relative to the scale
    weight: Floats  # in the total error: the scale, less what the sampling already favoured
    youth: Floats  # how much more often rows of young series were drawn
    targets: int  # distinct outcomes, and distinct periods: what the evidence amounts to
    periods: int


def draw(designer: Designer, wanted: int, seed: int) -> tuple[list[Fold], tuple[Ints, Ints]]:
    """Both folds; and, counting through the first and then the second, pairs of rows that share an origin."""
    history, random = designer.look.panel, np.random.default_rng(seed)
    rows, by_level, by_youth = sample(history, wanted, random)
    paired, others, pairs = partners(history, rows, 3000, random)
    rows, by_level, by_youth = rows + others, np.r_[by_level, by_level[paired]], np.r_[by_youth, by_youth[paired]]
    # A year has an odd number of stretches, so that each half sees every season.
    stretch = max(min(max(history.grain.year // 13, 4), history.length // 6), 1)
    side = (history.length - 1 - rows.target) // stretch % 2

    def fold(chosen: Ints) -> Fold:
        part = rows[chosen]
        design = designer(part)
        y = at(history.sales, part.series, part.target) / design.scale
        targets = len(np.unique(part.series * history.length + part.target))
        weight = design.scale / by_level[chosen] / by_youth[chosen]
        return Fold(part, design, y, weight, by_youth[chosen], targets, len(np.unique(part.target)))

    parts = [np.flatnonzero(side == number) for number in (0, 1)]
    place = np.argsort(np.concatenate(parts))
    return in_parallel(fold, parts), (place[pairs[0]], place[pairs[1]])
