"""The contract of a demand model, and the registry of those that meet it."""

from pathlib import Path
from typing import Protocol

from forestock.demand.distribution import Forecast
from forestock.demand.models.blend import LOSSES, PARTS, Blend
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


MODELS: dict[str, Model] = {
    "default": Blend(),
    "fast": Blend(effort=0.3),
    "best": Blend(losses=("tweedie", "log", "box-cox"), effort=3).with_part("clusters"),
    "lightgbm": Blend(local=()),
    "stl": Blend(local=("ets",), losses=(), parts=("drivers", "events", "stl")),
    **{name: Blend(local=(name,), losses=(), parts=()) for name in METHODS},
}
PRESETS = ("fast", "default", "best")


def lookup(name: str) -> Model:
    """A registered model, perhaps with parts changed: default+log, ets+drivers, default+no-events."""
    base, *parts = name.split("+")
    if base not in MODELS:
        raise unknown("model", base, MODELS)
    model = MODELS[base]
    for part in parts:
        if not isinstance(model, Blend) or (part not in LOSSES and part.removeprefix("no-") not in PARTS):
            raise unknown("part of a model", part, [*LOSSES, *PARTS])
        model = model.with_part(part)
    return model


def choose(model: str | None, preset: str | None) -> str:
    """The name of the model that the options ask for."""
    if preset not in (None, *PRESETS):
        raise unknown("preset", preset, PRESETS)
    base, plus, parts = (model or "default").partition("+")
    if preset and base not in ("default", preset):
        raise InputError("A preset is a setting of the default model.", "Give either --model or --preset.")
    lookup(name := f"{preset or base}{plus}{parts}")
    return name
