"""Rows as matrices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from forestock.arrays import Floats, filled, in_parallel
from forestock.demand.models.driver_features import Campaigns, Depth, Labelled, Measured
from forestock.demand.models.features import Attributes, Dates, Feature, Levels, Seasons
from forestock.demand.models.inputs import Inputs
from forestock.demand.models.local import METHODS, Predictor
from forestock.demand.models.lookback import Lookback
from forestock.demand.models.rows import Rows, at
from forestock.demand.panel import Panel
from forestock.tables import roles

Describer = Callable[[Rows, Floats], Iterator[Feature]]


@dataclass(frozen=True)
class Design:
    """Forecasts here are relative to the scale."""

    scale: Floats
    shape: Floats  # season times lift: a first guess
    local: Floats  # methods by rows
    features: dict[str, Feature]

    def matrix(self, names: Sequence[str]) -> Floats:
        """Features by rows. One that this history lacks, such as a driver that never varies in it, is zero."""
        matrix = np.zeros((len(names), len(self.scale)), np.float32)
        for row, name in zip(matrix, names, strict=True):
            if name in self.features:
                row[:] = self.features[name].values
        return matrix

    def read_by(self, uses: str) -> list[Feature]:
        return [feature for feature in self.features.values() if set(uses) & set(feature.use)]


class Designer:
    """Works through a history once, then describes any rows of it. Without inputs, it serves local methods alone."""

    def __init__(self, history: Panel, local: Sequence[str], inputs: Inputs | None) -> None:
        self.look = look = Lookback(
            history, inputs.groupings if inputs else (), inputs.known if inputs else (), bool(inputs)
        )
        makers: list[Callable[[], Describer]] = [partial(Levels, look)]
        if inputs:
            makers += [partial(Seasons, look), partial(Dates, look, inputs.festivals)]
            makers.append(partial(Attributes, look, inputs.kinds, inputs.numbers))
            present = [name for name in (*inputs.known, *inputs.past) if name in history.drivers]
            for name in present:
                labels = inputs.labels.get(name)
                makers.append(partial(Labelled, look, name, labels) if labels else partial(Measured, look, name))
                if name in inputs.campaigns:
                    makers.append(partial(Campaigns, look, name))
            paid, listed = (
                roles.having((name for name in inputs.known if name in present), role)
                for role in ("price", "list_price")
            )
            makers += [partial(Depth, look, paid[0], listed[0])] if paid and listed else []
        jobs: list[Callable[[], Any]] = [*makers, *(partial(METHODS[name], look) for name in local)]
        made = in_parallel(lambda job: job(), jobs)
        self.describers: list[Describer] = made[: len(makers)]
        self.methods: list[Predictor] = made[len(makers) :]

    def __call__(self, rows: Rows) -> Design:
        scale, lift = self.look.scale(rows), self.look.lifted(rows)
        shape = self.look.season(rows) * lift
        local = np.array([filled(method(rows) / scale, shape) for method in self.methods], np.float32)
        features = [feature for describe in self.describers for feature in describe(rows, scale)]
        for name, matrix in (("lift", self.look.lift), ("event lift", self.look.event_lift)):
            if matrix is not None:
                features.append(Feature(name, np.log(at(matrix, rows.series, rows.target)), "lts", int(name == "lift")))
        return Design(
            scale, shape, local.reshape(len(self.methods), len(rows)), {feature.name: feature for feature in features}
        )
