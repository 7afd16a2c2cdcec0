"""A fitted network, as arrays."""

from dataclasses import dataclass
from typing import Any

from forestock.arrays import Floats
from forestock.stored import stored_as
from forestock.stored.records import Codec
from forestock.transit.cases import Cases
from forestock.transit.drift.ranges import Stretch
from forestock.transit.neural.design import Design
from forestock.transit.neural.scales import Scales
from forestock.transit.neural.weight_names import weight_names
from forestock.transit.times import Times


def _upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept the weights in a list, and left the ranges as they came."""
    stored = {"stretch": {"move": 0.0, "width": 1.0}} | stored
    if not isinstance(stored["weights"], list):
        return stored
    design = Codec().decode(Design, stored["design"], lambda value: value)
    names = weight_names(design, label_columns=len(stored["scales"]["labels"]))
    return stored | {"weights": dict(zip(names, stored["weights"], strict=True))}


@stored_as(_upgrade, design="design", scales="scales", weights="weights", stretch="stretch")
@dataclass(frozen=True)
class Net:
    design: Design
    scales: Scales
    weights: dict[str, Floats]  # by the names of `weight_names`
    stretch: Stretch  # that made the ranges hold on the days that it did not learn from

    def __post_init__(self) -> None:
        if differing := set(self.weights) ^ set(weight_names(self.design, len(self.scales.label_counts))):
            raise ValueError(f"A network's weights differ from its format in {sorted(differing)}.")

    @staticmethod
    def fit(cases: Cases, seed: int, design: Design) -> Net:
        from forestock.transit.neural.fitting import train_network

        return Net(design, *train_network(design, cases, seed))

    def predict(self, cases: Cases) -> Times:
        from forestock.transit.neural.fitting import run_network

        times = run_network(self.design, self.scales, self.weights, cases)
        return times if self.stretch == Stretch() else self.stretch.apply(times.grid())
