"""The contract of a travel-time model, and the registry of those that meet it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from forestock.extras import require
from forestock.messages import unknown
from forestock.options import with_preset
from forestock.transit.cases import Cases
from forestock.transit.models.blend import Blend
from forestock.transit.models.history import History
from forestock.transit.models.rivals import Average, Boosted, Kernels
from forestock.transit.models.timetable import Timetable
from forestock.transit.models.trees import Trees
from forestock.transit.neural import Design, Net
from forestock.transit.times import Times


class Fitted(Protocol):
    """A frozen dataclass, which `stored` can write."""

    def predict(self, cases: Cases) -> Times:
        """A shipment's answer must not depend on the others."""


@dataclass(frozen=True)
class Model:
    kind: type[Fitted]
    fit: Callable[[Cases, int], Fitted]  # from the cases and a seed
    neural: bool = False


def _blend(*members: str) -> Model:
    return Model(Blend, partial(Blend.fit, members=("history", "timetable", *members)), "gmdnet" in members)


def _network(design: Design) -> Model:
    return Model(Net, partial(Net.fit, design=design), neural=True)


MODELS = {
    "default": _blend("trees"),
    "fast": _blend(),
    "best": _blend("trees", "gmdnet", "mdn"),
    "history": Model(History, History.fit),
    "timetable": Model(Timetable, Timetable.fit),
    "trees": Model(Trees, Trees.fit),
    "historical-average": Model(Average, Average.fit),
    "kde": Model(Kernels, Kernels.fit),
    "lightgbm": Model(Boosted, partial(Boosted.fit, quantiles=False)),
    "lightgbm-quantile": Model(Boosted, partial(Boosted.fit, quantiles=True)),
    "wdr": _network(Design("wdr")),
    "mdn": _network(Design("mdn", em=False)),
    "gcgtte": _network(Design("gcgtte")),
    "gmdnet": _network(Design()),
    "gmdnet-gd": _network(Design(em=False)),
    "gmdnet-no-graph": _network(Design(layers=0, attention=False)),
    "gmdnet-no-attention": _network(Design(attention=False)),
    "gmdnet-one-component": _network(Design(components=1)),
}


def lookup(name: str) -> Model:
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    if MODELS[name].neural:
        require("torch", f"The {name} model", "neural")
    return MODELS[name]


def choose(model: str | None, preset: str | None) -> str:
    """The name of the model that the options ask for."""
    lookup(name := with_preset(model or "default", preset))
    return name
