"""The contract of a demand model, and the registry of those that meet it."""

from pathlib import Path
from typing import Protocol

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


MODELS: dict[str, Model] = {
    "default": Blend(),
    "fast": Blend(effort=0.3),
    "best": Blend(effort=5),
    "lightgbm": Blend(local=()),
    **{name: Blend(local=(name,), trees=False) for name in METHODS},
}
PRESETS = ("fast", "default", "best")


def choose(model: str | None, preset: str | None) -> str:
    """The registered name that the options ask for."""
    if preset not in (None, *PRESETS):
        raise unknown("preset", preset, PRESETS)
    if model not in (None, *MODELS):
        raise unknown("model", model, MODELS)
    if preset and model not in (None, "default", preset):
        raise InputError("A preset is a setting of the default model.", "Give either --model or --preset.")
    return preset or model or "default"
