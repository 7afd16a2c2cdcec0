"""The contract of a demand model, and the registry of those that meet it."""

import re
from collections.abc import Mapping
from typing import Any

from forestock.demand.best import Best
from forestock.demand.classic.depot import Depot
from forestock.demand.classic.fitters import KINDS
from forestock.demand.classic.unified import Unified
from forestock.demand.contract import Fitted, Model
from forestock.demand.ensemble import Ensemble, FittedEnsemble
from forestock.demand.models.blend import PARTS, Blend
from forestock.demand.models.local import METHODS
from forestock.demand.neural.model import NETWORKS, FittedNeural, Neural
from forestock.demand.neural.pretrained import Chronos
from forestock.demand.neural.setup import Setup
from forestock.messages import InputError, Note, Progress, silent, unknown
from forestock.options import with_preset

__all__ = ["Fitted", "Model"]

MODELS: dict[str, Model] = {
    "default": Blend(),
    "fast": Blend(effort=0.3),
    "best": Best(),
    "lightgbm": Blend(local=()).with_part("no-network").with_part("no-offers"),
    "stl": Blend(local=("ets",), losses=(), parts=("drivers", "events", "stl")),
    **{name: Blend(local=(name,), losses=(), parts=()) for name in METHODS},
    **{kind: Unified(kind) for kind in KINDS},
    "depot": Depot(),
    **{kind: Neural(kind) for kind in NETWORKS},
    "chronos-2": Chronos(),
}
HEEDED = {"train_steps": (Neural,), "train_minutes": (Neural,), "pretrained": (Chronos, Best)}
SCOPES = {"all": "", "location": "+per-location", "station": "+per-location", "series": "+per-series"}


def lookup(name: str, options: Mapping[str, Any] | None = None, progress: Progress = silent) -> Model:
    """A registered model, perhaps with parts changed or others joined: default+log, deepar+fds, default+deepar.

    Of a job's options, those that say how to run a network are passed on.
    """
    setup, members = Setup.of(options or {}, progress), {}
    for member in _members(name):
        base, *parts = member.split("+")
        if base not in MODELS:
            raise unknown("model", base, MODELS)
        model = MODELS[base]
        for part in parts:
            model = model.with_part(part)
        members[member] = model.using(setup) if isinstance(model, Neural | Chronos | Best) else model
    return Ensemble(members) if len(members) > 1 else members[member]


def check_heeded(names: list[str], options: Mapping[str, Any]) -> None:
    """An option that none of these models would heed is refused, or the user would think that it had worked."""
    models = [MODELS[member.partition("+")[0]] for name in names for member in _members(name)]
    for option, kinds in HEEDED.items():
        if option in options and not any(isinstance(model, kinds) for model in models):
            raise InputError(
                f"--{option.replace('_', '-')} does nothing for {', '.join(names)}.",
                "Leave it out, or choose a model that it is for.",
            )


def _members(name: str) -> list[str]:
    """A model's name starts a new member, unless it is also a part, as stl is."""
    joining = "|".join(re.escape(other) for other in MODELS if other not in PARTS)
    return re.split(rf"\+(?=(?:{joining})(?:\+|$))", name)


def joined(models: list[str]) -> str:
    """The name of their blend."""
    for name in models:
        lookup(name)  # or a mistyped one would be taken for a part
    return "+".join(sorted(models, key=lambda name: name.partition("+")[0] not in PARTS))


def fitting_notes(fitted: Fitted) -> list[Note]:
    """What a fit has to tell: how long a network trained, and each member's share in a blend."""
    if isinstance(fitted, FittedEnsemble):
        return [*(note for member in fitted.members for note in fitting_notes(member)), *fitted.notes()]
    return fitted.notes() if isinstance(fitted, FittedNeural) else []


def choose(model: str | None, preset: str | None, scope: str | None = None) -> str:
    """The name of the model that the options ask for."""
    base, plus, parts = (model or "default").partition("+")
    if scope not in (None, *SCOPES):
        raise unknown("scope", scope, SCOPES)
    lookup(name := f"{with_preset(base, preset)}{plus}{parts}{SCOPES[scope or 'all']}")
    return name
