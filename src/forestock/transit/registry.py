"""The travel-time models, by the names that options and saved models use."""

from dataclasses import replace
from functools import partial

from forestock.extras import require
from forestock.messages import Text, unknown
from forestock.options import with_preset
from forestock.transit.contract import Model
from forestock.transit.models.blend import Blend
from forestock.transit.models.history import History
from forestock.transit.models.rivals import Average, Boosted, Kernels
from forestock.transit.models.timetable import Timetable
from forestock.transit.models.trees import Trees
from forestock.transit.neural.design import Design
from forestock.transit.neural.net import Net


def _network(design: Design) -> Model:
    return Model(Net, partial(Net.fit, design=design), neural=True)


_SINGLE_MODELS = {
    "history": Model(History, History.fit),
    "timetable": Model(Timetable, Timetable.fit),
    "trees": Model(Trees, Trees.fit),
    "historical-average": Model(Average, Average.fit, follows_change=False),
    "kde": Model(Kernels, Kernels.fit, follows_change=False),
    "lightgbm": Model(Boosted, partial(Boosted.fit, quantiles=False), follows_change=False),
    "lightgbm-quantile": Model(Boosted, partial(Boosted.fit, quantiles=True), follows_change=False),
    "wdr": replace(_network(Design("wdr")), follows_change=False),
    "mdn": _network(Design("mdn", em=False)),
    "gcgtte": _network(Design("gcgtte")),
    "gmdnet": _network(Design()),
    "gmdnet-gd": _network(Design(em=False)),
    "gmdnet-no-graph": _network(Design(layers=0, attention=False)),
    "gmdnet-no-attention": _network(Design(attention=False)),
    "gmdnet-one-component": _network(Design(components=1)),
}


def _blend(*names: str) -> Model:
    members = {name: _SINGLE_MODELS[name] for name in names}
    neural = any(member.neural for member in members.values())
    return Model(Blend, partial(Blend.fit, members=members), neural)


MODELS = {
    "default": _blend("history", "timetable", "trees"),
    "fast": _blend("history", "timetable"),
    "best": _blend("history", "timetable", "trees", "gmdnet", "mdn"),
    **_SINGLE_MODELS,
}


def find_model(name: str) -> Model:
    """Refuses an unknown name, and a model whose extra is not installed."""
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    if MODELS[name].neural:
        require("torch", Text("The {name} model", name=name), "neural")
    return MODELS[name]


def choose_model(model: str | None, preset: str | None) -> str:
    """The name of the model that the options ask for, once it is known to be usable."""
    name = with_preset(model or "default", preset)
    find_model(name)
    return name
