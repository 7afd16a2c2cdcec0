"""What kind of series each one is: its class, its seasons and where it changed."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from forestock.arrays import Bools, Floats
from forestock.demand.diagnosis.changes import Search
from forestock.demand.diagnosis.describe import Seasonality, classify, level_changes, seasonality, with_grades
from forestock.demand.models.clusters import traits
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import Lookback
from forestock.pipeline.forecasting import Demand
from forestock.pipeline.joining import join_arrays, join_frames
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage

DESCRIBING = Stage("Finding seasons and changes", 0.95, 1)


@dataclass(frozen=True)
class Description:
    """A row for each series."""

    classes: pl.DataFrame  # `class`, `abc`, and the `value` that it is graded by
    seasons: Seasonality
    change_points: Bools  # by the periods of the history


def describe(history: Panel, search: Search | None = None) -> Description:
    seasons = seasonality(history)
    return Description(classify(history, seasons.seasonal), seasons, level_changes(history, search))


def traits_of(history: Panel) -> Floats:
    """Series by the traits that they are clustered by."""
    return traits(Lookback(history))


@dataclass(frozen=True)
class _Described:
    description: Description
    traits: Floats


def describe_demand(demand: Demand) -> tuple[Description, Floats]:
    """The description and the traits of all series, whose histories the forecast has kept."""
    workers = demand.pipeline.workers
    rows = demand.pipeline.rows
    parts = [one.open() for one in workers.run(DESCRIBING, [partial(_describe, one) for one in demand.histories()])]
    found = [part.description for part in parts]
    seasons = Seasonality(
        join_frames([one.seasons.table for one in found], rows),
        join_arrays([one.seasons.seasonal for one in found], rows),
        join_arrays([one.seasons.shares for one in found], rows),
    )
    classes = with_grades(join_frames([one.classes for one in found], rows))
    change_points = join_arrays([one.change_points for one in found], rows, workers.allocate)
    return Description(classes, seasons, change_points), join_arrays([part.traits for part in parts], rows)


def _describe(kept: Kept[Panel]) -> _Described:
    history = kept.open()
    return _Described(describe(history), traits_of(history))
