"""Demand models by name: the built-in ones, those of installed packages, and what `+` makes of them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Protocol, runtime_checkable

from forestock.demand.articles.wrapper import PARTS, WithParts
from forestock.demand.best import Best
from forestock.demand.classic.depot import Depot
from forestock.demand.classic.fitters import KINDS
from forestock.demand.classic.unified import Unified
from forestock.demand.contract import Model
from forestock.demand.ensemble import Ensemble
from forestock.demand.models.blend import Blend
from forestock.demand.models.local import METHODS
from forestock.demand.neural.model import NETWORKS, Neural
from forestock.demand.neural.pretrained import Chronos
from forestock.demand.neural.setup import Setup
from forestock.demand.plugins import load_plugin, plugin_names
from forestock.messages import Flag, InputError, Progress, Text, silent, some, unknown
from forestock.options import Modelling, with_preset

MODELS: dict[str, Model] = {
    "default": WithParts(Blend()),
    "fast": WithParts(Blend(effort=0.3)),
    "best": Best(),
    "lightgbm": WithParts(Blend(local=())).with_part("no-network").with_part("no-offers").with_part("no-prior"),
    "stl": WithParts(Blend(local=("ets",), boosted=False, parts=("drivers", "events", "stl"))),
    **{name: WithParts(Blend(local=(name,), boosted=False, parts=())) for name in METHODS},
    **{kind: Unified(kind) for kind in KINDS},
    "depot": Depot(),
    **{kind: Neural(kind) for kind in NETWORKS},
    "chronos-2": Chronos(),
}
HEEDED_BY = {"train_steps": NETWORKS, "train_minutes": NETWORKS, "pretrained": ("chronos-2", "best")}
SCOPES = {"all": "", "location": "+per-location", "station": "+per-location", "series": "+per-series"}

Objects = Mapping[str, Model]
"""The user's own objects in one job, by name."""
NO_OBJECTS: Objects = MappingProxyType({})


@runtime_checkable
class RunsNetworks(Protocol):
    def using(self, setup: Setup) -> Model:
        """The model, told where its network runs and how long it may train."""


def lookup(
    name: str, options: Modelling | None = None, progress: Progress = silent, objects: Objects = NO_OBJECTS
) -> Model:
    """A model, perhaps with parts changed or others joined: default+log, deepar+fds, default+deepar.

    Of a job's options, those that say how to run a network are passed on.
    """
    setup = Setup.of(options or {}, progress)
    members = {
        member: model.using(setup) if isinstance(model, RunsNetworks) else model
        for member, model in members_of(name, objects).items()
    }
    return Ensemble(members) if len(members) > 1 else next(iter(members.values()))


def members_of(name: str, objects: Objects = NO_OBJECTS) -> dict[str, Model]:
    """The models that a name joins, each with its parts: default+log+ets has the members default+log and ets.

    A word that could be either a part or a model, as stl could, is a part of the member before it.
    """
    first, *words = name.split("+")
    members = [(first, _find(first, objects))]
    for word in words:
        if word in objects or (word in MODELS and word not in PARTS):
            members.append((word, _find(word, objects)))
            continue
        member, model = members[-1]
        try:
            members[-1] = f"{member}+{word}", model.with_part(word)
        except InputError:
            if word in MODELS or word not in plugin_names():
                raise
            members.append((word, _find(word, objects)))
    return dict(members)


def _find(name: str, objects: Objects) -> Model:
    model = MODELS.get(name) or objects.get(name) or load_plugin(name)
    if model is None:
        raise unknown("model", name, dict.fromkeys([*MODELS, *objects, *plugin_names()]))
    return model


def base_of(name: str) -> str:
    """The name up to its first plus."""
    return name.partition("+")[0]


def joined(models: list[str], objects: Objects = NO_OBJECTS) -> str:
    """The name of their blend. A model that is also a part, as stl is, comes first."""
    for name in models:
        members_of(name, objects)  # or a mistyped one would be taken for a part
    return "+".join(sorted(models, key=lambda name: base_of(name) not in PARTS))


def choose(model: str | None, preset: str | None, scope: str | None = None) -> str:
    """The name of a model under a preset and a scope."""
    base, plus, parts = (model or "default").partition("+")
    if scope not in (None, *SCOPES):
        raise unknown("scope", scope, SCOPES)
    return f"{with_preset(base, preset)}{plus}{parts}{SCOPES[scope or 'all']}"


def check_heeded(names: list[str], options: Modelling, objects: Objects = NO_OBJECTS) -> None:
    """An option that none of these models would heed is refused, or the user would think that it had worked."""
    bases = {base_of(member) for name in names for member in members_of(name, objects)}
    for option, heeding in HEEDED_BY.items():
        if option in options and bases.isdisjoint(heeding):
            raise InputError(
                Text("{flag} does nothing for {models}.", flag=Flag(option), models=some(names, most=len(names))),
                Text("Leave it out, or choose a model that it is for."),
            )
