"""The rows that a model trains on, in two folds of alternating stretches of time.

Each half of a model learns from one fold and predicts the other, which gives honest errors at no extra cost.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.demand.models.design import Design, FeatureBuilder
from forestock.demand.patterns.rows import Rows, at, partners, sample

PARTNER_ROWS = 3000  # about so many more are drawn, to see how errors persist


@dataclass(frozen=True)
class Fold:
    rows: Rows
    design: Design
    actual: Floats  # what sold, relative to the scale
    weight: Floats  # in the total error: the scale, less what the sampling already favoured
    youth: Floats  # how much more often rows of young series were drawn
    outcomes: int  # distinct series and periods that are forecast: what the evidence amounts to
    periods: int  # distinct periods among them: the evidence on what all series share


@dataclass(frozen=True)
class TrainingSet:
    """Arrays that cover both folds have the first fold's rows and then the second's."""

    folds: list[Fold]
    pairs: tuple[Ints, Ints]  # of rows that share a series and an origin

    @cached_property
    def rows(self) -> Rows:
        return self.folds[0].rows + self.folds[1].rows

    @cached_property
    def actual(self) -> Floats:
        return np.concatenate([fold.actual for fold in self.folds])

    @cached_property
    def weight(self) -> Floats:
        return np.concatenate([fold.weight for fold in self.folds])

    @property
    def evidence(self) -> float:
        """The outcomes in an average fold."""
        return sum(fold.outcomes for fold in self.folds) / 2

    def by_fold(self, values: Floats) -> list[Floats]:
        """An array that covers both folds, cut in two."""
        return np.split(values, [len(self.folds[0].rows)])


def draw_training_set(builder: FeatureBuilder, wanted: int, seed: int) -> TrainingSet:
    """About `wanted` rows of the builder's history."""
    history = builder.lookback.panel
    random = np.random.default_rng(seed)
    rows, odds_by_level, odds_by_youth = sample(history, wanted, random)
    partner = partners(history, rows, PARTNER_ROWS, random)
    rows += partner.rows
    odds_by_level = np.r_[odds_by_level, odds_by_level[partner.owner]]
    odds_by_youth = np.r_[odds_by_youth, odds_by_youth[partner.owner]]
    # A year has an odd number of stretches, so that each half sees every season.
    stretch = max(min(max(history.grain.year // 13, 4), history.length // 6), 1)
    side = (history.length - 1 - rows.target) // stretch % 2

    def make_fold(chosen: Ints) -> Fold:
        own = rows[chosen]
        design = builder(own)
        return Fold(
            own,
            design,
            actual=at(history.sales, own.series, own.target) / design.scale,
            weight=design.scale / odds_by_level[chosen] / odds_by_youth[chosen],
            youth=odds_by_youth[chosen],
            outcomes=len(np.unique(own.series * history.length + own.target)),
            periods=len(np.unique(own.target)),
        )

    sides = [np.flatnonzero(side == number) for number in (0, 1)]
    new_place = np.argsort(np.concatenate(sides))
    first, second = partner.pairs
    return TrainingSet(in_parallel(make_fold, sides), (new_place[first], new_place[second]))
