"""What a demand model is: settings that can be fitted, and the fitted model that they give.

Backtests, blends, orders and workspaces are written against these protocols alone. A user's own model needs only a
part of them: `own.py` supplies the rest.
"""

from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.messages import Note

BASELINE = "baseline"  # the part that every explanation has: the level before any topic moves it


class Explanation(NamedTuple):
    """A forecast as a sum of parts, in units. Each array is series by periods ahead."""

    parts: dict[str, Floats]  # by topic, such as BASELINE, "weekday" or a driver's name
    mean: Floats  # that the parts add up to


class Fitted(Protocol):
    """What a model has learned. It forecasts the history that it was fitted on, a later one, or other series."""

    def forecast(self, history: Panel) -> Forecast:
        """Demand for every series of a prepared history, over its horizon."""

    def needs(self) -> list[str]:
        """The names of the drivers and attributes that it reads."""

    def notes(self) -> list[Note]:
        """What the fit has to tell, such as how long a network trained."""

    def review(self, history: Panel) -> list[Note]:
        """What is new to it in a later history."""

    def save(self, folder: Path) -> None:
        """Writes into a folder that exists. The name of each file or sub-folder starts with "forestock-"."""


@runtime_checkable
class Explainable(Protocol):
    """A fitted model that can take its own forecast apart."""

    def explain(self, history: Panel, series: Ints) -> Explanation:
        """The parts of the forecast of these series, which are rows of the history."""


class Model(Protocol):
    """Settings only: fitting leaves them unchanged."""

    def fit(self, history: Panel, seed: int) -> Fitted:
        """Learns from a prepared history. The same history and seed give the same fit."""

    def load(self, folder: Path) -> Fitted:
        """Reads what the fitted model's `save` wrote."""

    def with_part(self, name: str) -> Model:
        """The model with one part changed, as `default+log` asks."""
