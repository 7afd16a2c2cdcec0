"""The contract of a demand model, and the registry of those that meet it."""

from pathlib import Path
from typing import Protocol

from forestock.demand.classic.depot import Depot
from forestock.demand.classic.fitters import KINDS
from forestock.demand.classic.unified import Unified
from forestock.demand.distribution import Forecast
from forestock.demand.models.blend import Blend
from forestock.demand.models.local import METHODS
from forestock.demand.panel import Panel
from forestock.messages import InputError, Note, unknown


class Fitted(Protocol):
    def forecast(self, history: Panel) -> Forecast:
        """Demand for every series of a prepared history, over its horizon."""

    def needs(self) -> list[str]:
        """The drivers and attributes that it reads."""

    def review(self, history: Panel) -> list[Note]:
        """What is new to it in a later history."""

    def save(self, folder: Path) -> None: ...


class Model(Protocol):
    """Settings only: fitting leaves them unchanged."""

    def fit(self, history: Panel, seed: int) -> Fitted: ...

    def load(self, folder: Path) -> Fitted: ...

    def with_part(self, name: str) -> "Model": ...


MODELS: dict[str, Model] = {
    "default": Blend(),
    "fast": Blend(effort=0.3),
    "best": Blend(losses=("tweedie", "log", "box-cox"), effort=3).with_part("clusters"),
    "lightgbm": Blend(local=()),
    "stl": Blend(local=("ets",), losses=(), parts=("drivers", "events", "stl")),
    **{name: Blend(local=(name,), losses=(), parts=()) for name in METHODS},
    **{kind: Unified(kind) for kind in KINDS},
    "depot": Depot(),
}
SCOPES = {"all": "", "location": "+per-location", "station": "+per-location", "series": "+per-series"}
PRESETS = ("fast", "default", "best")


def lookup(name: str) -> Model:
    """A registered model, perhaps with parts changed: default+log, ets+drivers, default+no-events."""
    base, *parts = name.split("+")
    if base not in MODELS:
        raise unknown("model", base, MODELS)
    model = MODELS[base]
    for part in parts:
        model = model.with_part(part)
    return model


def choose(model: str | None, preset: str | None, scope: str | None = None) -> str:
    """The name of the model that the options ask for."""
    if preset not in (None, *PRESETS):
        raise unknown("preset", preset, PRESETS)
    base, plus, parts = (model or "default").partition("+")
    if preset and base not in ("default", preset):
        raise InputError("A preset is a setting of the default model.", "Give either --model or --preset.")
    if scope not in (None, *SCOPES):
        raise unknown("scope", scope, SCOPES)
    lookup(name := f"{preset or base}{plus}{parts}{SCOPES[scope or 'all']}")
    return name
