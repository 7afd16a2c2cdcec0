"""Rows as matrices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from forestock.arrays import Floats, filled, in_parallel
from forestock.demand.models.driver_features import Campaigns, Depth, Labelled, Measured, Pull, Steady
from forestock.demand.models.features import Attributes, Dates, Feature, Levels, Seasons
from forestock.demand.models.local import METHODS, Predictor
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs
from forestock.demand.patterns.lookback import TOPICS, Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.tables import roles

Describer = Callable[[Rows, Floats], Iterator[Feature]]


@dataclass(frozen=True)
class Design:
    """Forecasts here are relative to the scale."""

    scale: Floats
    shape: Floats  # season times lift: a first guess
    local: Floats  # methods by rows
    features: dict[str, Feature]

    @staticmethod
    def joined(parts: Sequence["Design"]) -> "Design":
        values: dict[str, Any] = {
            name: np.hstack([part.features[name].values for part in parts]) for name in parts[0].features
        }
        features = {name: replace(feature, values=values[name]) for name, feature in parts[0].features.items()}
        scale, shape, local = (
            np.hstack([getattr(part, name) for part in parts]) for name in ("scale", "shape", "local")
        )
        return Design(scale, shape, local, features)

    def __getitem__(self, rows: slice) -> "Design":
        features = {name: replace(feature, values=feature.values[rows]) for name, feature in self.features.items()}
        return Design(self.scale[rows], self.shape[rows], self.local[:, rows], features)

    @property
    def volatility(self) -> Floats:
        return np.asarray(self.features["volatility"].values, np.float32)

    def matrix(self, names: Sequence[str]) -> Floats:
        """Features by rows. One that this history lacks, such as a driver that never varies in it, is zero."""
        matrix = np.zeros((len(names), len(self.scale)), np.float32)
        for row, name in zip(matrix, names, strict=True):
            if name in self.features:
                row[:] = self.features[name].values
        return matrix

    def read_by(self, uses: str) -> list[Feature]:
        return [feature for feature in self.features.values() if set(uses) & set(feature.use)]

    def without(self, topic: str, factor: Floats | None, lifts: bool) -> "Design":
        """The same rows with a topic made ordinary. `factor` is its part of the shape and, if so, of the lift."""
        features = dict(self.features)
        for name, feature in self.features.items():
            if feature.topic == topic:
                features[name] = replace(feature, values=np.broadcast_to(feature.ordinary, self.scale.shape))
        if factor is None:
            return replace(self, features=features)
        if lifts and "lift" in features:
            features["lift"] = replace(features["lift"], values=features["lift"].values - np.log(factor))
        return Design(self.scale, self.shape / factor, self.local / factor, features)


class Designer:
    """Works through a history once, then describes any rows of it; in full only if a global model reads them."""

    def __init__(
        self, history: Panel, local: Sequence[str], inputs: Inputs | None, parts: frozenset[str], described: bool
    ) -> None:
        given = (
            [name for name in (*inputs.known, *inputs.past) if name in history.drivers]
            if inputs and "drivers" in parts
            else []
        )
        known = [name for name in given if inputs and name in inputs.known]
        paid, listed = roles.having(known, "price"), roles.having(known, "list_price")
        # Beside the paid price, a list price only says how deep the cut is.
        used = [name for name in given if not (paid and name in listed)]
        self.look = look = Lookback(
            history, inputs.groupings if inputs else (), tuple(n for n in used if n in known), parts
        )
        makers: list[Callable[[], Describer]] = [partial(Levels, look)]
        if inputs and described:
            makers += [partial(Seasons, look), partial(Dates, look, inputs.festivals)]
            makers.append(partial(Attributes, look, inputs.kinds, inputs.numbers))
            for name in used:
                labels = inputs.labels.get(name)
                makers += [partial(Labelled, look, name, labels)] if labels else []
                makers += [partial(Measured, look, name)] if not labels or name in inputs.campaigns else []
                makers += [partial(Campaigns, look, name)] if name in inputs.campaigns else []
            makers += [partial(Pull, look, look.pull)] if look.pull is not None else []
            makers += [partial(Steady, look)] if "offers" in parts and "lift" in look.factors else []
            makers += [partial(Depth, look, paid[0], listed[0])] if paid and listed else []
        jobs: list[Callable[[], Any]] = [*makers, *(partial(METHODS[name], look) for name in local)]
        made = in_parallel(lambda job: job(), jobs)
        self.describers: list[Describer] = made[: len(makers)]
        self.methods: list[Predictor] = made[len(makers) :]

    def __call__(self, rows: Rows) -> Design:
        scale, shape = self.look.scale(rows), self.look.shaped(1, rows)
        local = np.array([filled(method(rows) / scale, shape) for method in self.methods], np.float32)
        features = [feature for describe in self.describers for feature in describe(rows, scale)]
        for name, topic in ({"lift": ""} | TOPICS).items():
            if name in self.look.factors:
                lift = np.log(at(self.look.factors[name], rows.series, rows.target))
                features.append(Feature(name, lift, "lts", sign=int(name == "lift"), topic=topic))
        return Design(
            scale,
            shape,
            local.reshape(len(self.methods), *shape.shape),
            {feature.name: feature for feature in features},
        )
