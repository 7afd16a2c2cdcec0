"""A design holds all that a model sees of some rows: their level, first guesses and features."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from forestock.arrays import Floats, filled, in_parallel
from forestock.demand.models import calendar_features, driver_features
from forestock.demand.models.calendar_features import Dates, Seasons
from forestock.demand.models.driver_features import Aspect, Campaigns, Depth, Labelled, Measured, Pull, Steady
from forestock.demand.models.features import MEAN_AND_SPREAD, Attributes, Describer, Feature, Reader
from forestock.demand.models.level_features import Levels
from forestock.demand.models.local import METHODS, Predictor
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs
from forestock.demand.patterns.lookback import LIFT, TOPICS, Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.messages import InputError, Text
from forestock.tables import roles


@dataclass(frozen=True)
class Design:
    """Each array has a value for each row. Forecasts here are relative to the scale."""

    scale: Floats  # the level at the origin, in units
    shape: Floats  # season times lift: a first guess
    local: Floats  # methods by rows: each local method's forecast
    features: dict[str, Feature]
    optional: frozenset[str]  # the features that this history may rightly lack

    @staticmethod
    def joined(designs: Sequence[Design]) -> Design:
        """The rows of several designs of one history, one after another."""
        features = {}
        for name, feature in designs[0].features.items():
            values: Any = np.hstack([design.features[name].values for design in designs])
            features[name] = replace(feature, values=values)
        return Design(
            scale=np.hstack([design.scale for design in designs]),
            shape=np.hstack([design.shape for design in designs]),
            local=np.hstack([design.local for design in designs]),
            features=features,
            optional=designs[0].optional,
        )

    def __getitem__(self, rows: slice) -> Design:
        features = {name: replace(feature, values=feature.values[rows]) for name, feature in self.features.items()}
        return Design(self.scale[rows], self.shape[rows], self.local[:, rows], features, self.optional)

    @property
    def volatility(self) -> Floats:
        """The logarithm of how far the series jumps from period to period, relative to its level."""
        return np.asarray(self.features["volatility"].values, np.float32)

    def require(self, names: Iterable[str]) -> None:
        """Refuses a model that reads a feature which is not here, unless it is an optional one."""
        for name in names:
            if name not in self.features and name not in self.optional:
                raise InputError(
                    Text('The model reads the feature "{name}", which cannot be made from these sales.', name=name),
                    Text("Fit and save the model again."),
                )

    def matrix(self, names: Sequence[str], spare: int = 0) -> Floats:
        """Features by rows, and then `spare` rows for the caller to fill. An absent optional feature is zero."""
        self.require(names)
        matrix = np.zeros((len(names) + spare, len(self.scale)), np.float32)
        for place, name in enumerate(names):
            if name in self.features:
                matrix[place] = self.features[name].values
        return matrix

    def read_by(self, reader: Reader) -> list[Feature]:
        return [feature for feature in self.features.values() if reader in feature.read_by]

    def without(self, topic: str, factor: Floats | None, lifts: bool) -> Design:
        """The same rows with a topic made ordinary. `factor` is its part of the shape and, if `lifts`, of the lift."""
        features = dict(self.features)
        for name, feature in self.features.items():
            if feature.topic == topic:
                features[name] = replace(feature, values=np.broadcast_to(feature.ordinary, self.scale.shape))
        if factor is None:
            return replace(self, features=features)
        if lifts and LIFT in features:
            features[LIFT] = replace(features[LIFT], values=features[LIFT].values - np.log(factor))
        return replace(self, shape=self.shape / factor, local=self.local / factor, features=features)


def optional_features(history: Panel, drivers: Sequence[str]) -> frozenset[str]:
    """What a model may have been trained on, and a later history or a partition of the series may rightly lack."""
    # A lift is there only if these series show it, and the features that follow from it come and go with it.
    names = {LIFT, *TOPICS, driver_features.PULL, driver_features.STEADY_LEVEL, driver_features.OFFERS_SAY}
    # Some countries have make-up days only in some years.
    names.add(calendar_features.MAKE_UP_DAYS)
    # Products are rivals only where their offers differ.
    names |= {Aspect.RIVALS.of(driver) for driver in drivers}
    if not history.holidays.names:
        names |= {
            calendar_features.DAYS_OFF,
            calendar_features.UNTIL_HOLIDAY,
            calendar_features.SINCE_HOLIDAY,
            calendar_features.FESTIVAL,
            driver_features.IN_A_WARM_UP,
            *(Aspect.IN_A_WARM_UP.of(driver) for driver in drivers),
        }
    # Cleaning drops a driver that has no values for these series, and says so.
    dropped = [driver for driver in drivers if driver not in history.drivers]
    names |= {aspect.of(driver) for driver in dropped for aspect in Aspect}
    if roles.having(dropped, "list_price"):
        names |= {Aspect.DEPTH.of(driver) for driver in drivers}
    if roles.having(dropped, "traffic"):
        names.add(driver_features.IN_A_WARM_UP)
    return frozenset(names)


class FeatureBuilder:
    """Works through a history once, and then gives the design of any rows of it."""

    def __init__(
        self, history: Panel, local: Sequence[str], inputs: Inputs | None, parts: frozenset[str], described: bool
    ) -> None:
        """`local` names the local methods. Unless the rows are `described`, they get only the features of levels."""
        wanted = [*inputs.known, *inputs.past] if inputs and "drivers" in parts else []
        given = [name for name in wanted if name in history.drivers]
        known = [name for name in given if inputs and name in inputs.known]
        paid = roles.having(known, "price")
        listed = roles.having(known, "list_price")
        # Beside the paid price, a list price only says how deep the cut is.
        used = [name for name in given if not (paid and name in listed)]
        groupings = inputs.groupings if inputs else ()
        lifting = tuple(name for name in used if inputs and name in known and name not in inputs.unclear)
        self.lookback = lookback = Lookback(history, groupings, lifting, parts)
        self.optional = optional_features(history, wanted)

        makers: list[Callable[[], Describer]] = [partial(Levels, lookback)]
        if inputs and described:
            makers.append(partial(Seasons, lookback))
            makers.append(partial(Dates, lookback, inputs.festivals))
            makers.append(partial(Attributes, lookback, inputs.categories, inputs.numbers))
            for name in used:
                makers += _driver_makers(lookback, inputs, name)
            if lookback.pull is not None:
                makers.append(partial(Pull, lookback, lookback.pull))
            if "offers" in parts and LIFT in lookback.factors:
                makers.append(partial(Steady, lookback))
            if paid and listed:
                makers.append(partial(Depth, lookback, paid[0], listed[0]))
        # Each of these makes its own pass over the history, so they run side by side.
        jobs: list[Callable[[], Any]] = [*makers, *(partial(METHODS[name], lookback) for name in local)]
        made = in_parallel(lambda job: job(), jobs)
        self.describers: list[Describer] = made[: len(makers)]
        self.methods: list[Predictor] = made[len(makers) :]

    def __call__(self, rows: Rows) -> Design:
        scale = self.lookback.scale(rows)
        shape = self.lookback.shaped(1, rows)
        local = np.array([filled(method(rows) / scale, shape) for method in self.methods], np.float32)
        local = local.reshape(len(self.methods), *shape.shape)
        features = [feature for describe in self.describers for feature in describe(rows, scale)]
        for name in (LIFT, *TOPICS):
            if name in self.lookback.factors:
                log_lift = np.log(at(self.lookback.factors[name], rows.series, rows.target))
                sign = 1 if name == LIFT else 0
                features.append(Feature(name, log_lift, MEAN_AND_SPREAD, sign=sign, topic=TOPICS.get(name, "")))
        return Design(scale, shape, local, {feature.name: feature for feature in features}, self.optional)


def _driver_makers(lookback: Lookback, inputs: Inputs, name: str) -> list[Callable[[], Describer]]:
    labels = inputs.labels.get(name)
    makers: list[Callable[[], Describer]] = []
    if labels:
        makers.append(partial(Labelled, lookback, name, labels))
    if not labels or name in inputs.campaigns:
        makers.append(partial(Measured, lookback, name))
    if name in inputs.campaigns:
        makers.append(partial(Campaigns, lookback, name))
    return makers
