"""Several registered models as one. Each counts by how it did on the end of the history, which it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, filled, mean
from forestock.demand.contract import Fitted, Model
from forestock.demand.distribution import Forecast
from forestock.demand.models.stacking import stack
from forestock.demand.panel import Panel
from forestock.messages import Note
from forestock.stored import fits, stored_as


@stored_as(names="names", weights="weights", busy_only="busy_only", lacking="lacking")
@dataclass(frozen=True)
class Shares:
    names: list[str]
    weights: Floats
    busy_only: bool = False  # the first member alone answers for slow sellers
    lacking: str = ""  # why a member was left out


@dataclass(frozen=True)
class Ensemble:
    members: dict[str, "Model"]

    def with_part(self, name: str) -> "Ensemble":
        """A part belongs to the member that it follows."""
        *others, (last, model) = self.members.items()
        return Ensemble({**dict(others), f"{last}+{name}": model.with_part(name)})

    def fit(self, history: Panel, seed: int) -> "FittedEnsemble":
        shares = Shares(list(self.members), self._weights(history, seed))
        return FittedEnsemble([model.fit(history, seed) for model in self.members.values()], shares)

    def _weights(self, history: Panel, seed: int) -> Floats:
        """Equal, unless a horizon can be spared. Its few periods then move them only part of the way."""
        equal, cut = np.full(len(self.members), 1 / len(self.members), np.float32), history.length - history.horizon
        if cut < 2 * history.horizon or not len(started := np.flatnonzero(history.first < cut)):
            return equal
        earlier, actual = history.take(started).between(0, cut, history.horizon), history.sales[started, cut:]
        means = np.array([model.fit(earlier, seed).forecast(earlier).mean for model in self.members.values()])
        scale = np.broadcast_to(filled(mean(means.mean(0), keepdims=True)), actual.shape)
        if not (known := (actual == actual) & (scale > 1e-6)).any():
            return equal
        evidence = min(known.sum() / 20, 2 * history.horizon)  # the series of one period err together
        return stack(means[:, known] / scale[known], actual[known] / scale[known], scale[known], evidence, equal)

    def load(self, folder: Path) -> "FittedEnsemble":
        members = [model.load(_place(folder, number)) for number, model in enumerate(self.members.values())]
        return FittedEnsemble(members, fits.read(Shares, folder))


def _place(folder: Path, number: int) -> Path:
    return folder / f"forestock-member-{number}"


def summed(weights: Floats, values: Sequence[Floats]) -> Floats:
    """Each member's values, whose first axis is the series, by its weight for each series."""
    return np.asarray(sum((one.T * weight).T for weight, one in zip(weights, values, strict=True)))


def summed_by_name(weights: Floats, tables: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    zeros = {name: 0 * values for table in tables for name, values in table.items()}
    return {name: summed(weights, [table.get(name, none) for table in tables]) for name, none in zeros.items()}


@dataclass(frozen=True)
class FittedEnsemble:
    members: list["Fitted"]
    shares: Shares

    def weights(self, history: Panel) -> Floats:
        """Members by series."""
        weights = self.shares.weights[:, None].repeat(len(history), 1)
        if self.shares.busy_only:
            weights[:, ~history.busy()] = np.eye(len(weights), 1)
        return weights

    def forecast(self, history: Panel) -> Forecast:
        """Quantiles are averaged, which keeps the ranges as sharp as the members' own."""
        each, weights = [member.forecast(history) for member in self.members], self.weights(history)
        mixed: dict[str, Any] = {
            name: summed(weights, [getattr(one, name) for one in each])
            for name in ("mean", "grid", "lasting", "fading")
        }
        mixed |= {
            name: float(self.shares.weights @ [getattr(one, name) for one in each]) for name in ("decay", "shared")
        }
        return replace(each[0], **mixed, adjustments=summed_by_name(weights, [one.adjustments for one in each]))

    def notes(self) -> list[Note]:
        names, weights, busy_only, lacking = vars(self.shares).values()
        if lacking:
            return [Note("blend", f"The best preset goes without its pretrained model. {lacking}", "--pretrained")]
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in zip(names, weights, strict=True))
        if busy_only:
            return [Note("blend", f"Blended, but for slow sellers: {shares}.", "--preset")]
        return [Note("blend", f"Blended by held-out errors: {shares}.", "--models")]

    def needs(self) -> list[str]:
        return list(dict.fromkeys(name for member in self.members for name in member.needs()))

    def review(self, history: Panel) -> list[Note]:
        return list(dict.fromkeys(note for member in self.members for note in member.review(history)))

    def save(self, folder: Path) -> None:
        fits.write(self.shares, folder)
        for number, member in enumerate(self.members):
            _place(folder, number).mkdir()
            member.save(_place(folder, number))
