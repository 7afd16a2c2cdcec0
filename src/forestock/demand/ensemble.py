"""Several models as one. Each counts by how it did on the end of the history, which it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints, filled, mean
from forestock.demand.contract import Explanation, Fitted, Model
from forestock.demand.distribution import Forecast
from forestock.demand.explanation import attention_shares, explain
from forestock.demand.models.stacking import best_shares
from forestock.demand.panel import Panel
from forestock.messages import Note, Text, some
from forestock.stored import fits, stored_as


def _upgrade_shares(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had empty text where no member was left out."""
    return stored | {"lacking": stored["lacking"] or None}


@stored_as(_upgrade_shares, names="names", weights="weights", busy_only="busy_only", why_alone="lacking")
@dataclass(frozen=True)
class Shares:
    names: list[str]
    weights: Floats
    busy_only: bool = False  # the first member alone answers for slow sellers
    why_alone: Text | None = None  # why the best preset's second member was left out

    def note(self) -> Note:
        if self.why_alone:
            text = Text("The best preset goes without its pretrained model. {cause}", cause=self.why_alone)
            return Note("blend", text, "--pretrained")
        each = [f"{name} {weight:.0%}" for name, weight in zip(self.names, self.weights, strict=True)]
        shares = some(each, most=len(each))
        if self.busy_only:
            return Note("blend", Text("Blended, but for slow sellers: {shares}.", shares=shares), "--preset")
        return Note("blend", Text("Blended by held-out errors: {shares}.", shares=shares), "--models")


@dataclass(frozen=True)
class Ensemble:
    members: dict[str, Model]  # by name

    def with_part(self, name: str) -> Ensemble:
        """A part belongs to the member that it follows."""
        members = dict(self.members)
        last_name, last = members.popitem()
        return Ensemble(members | {f"{last_name}+{name}": last.with_part(name)})

    def fit(self, history: Panel, seed: int) -> FittedEnsemble:
        shares = Shares(list(self.members), self._weights(history, seed))
        return FittedEnsemble([model.fit(history, seed) for model in self.members.values()], shares)

    def _weights(self, history: Panel, seed: int) -> Floats:
        """Equal, unless a horizon can be spared. Its few periods then move them only part of the way."""
        equal = np.full(len(self.members), 1 / len(self.members), np.float32)
        cutoff = history.length - history.horizon
        started = np.flatnonzero(history.first < cutoff)
        if cutoff < 2 * history.horizon or not len(started):
            return equal
        earlier = history.take(started).between(0, cutoff, history.horizon)
        actual = history.sales[started, cutoff:]
        means = np.array([model.fit(earlier, seed).forecast(earlier).mean for model in self.members.values()])
        scale = np.broadcast_to(filled(mean(means.mean(0), keepdims=True)), actual.shape)
        usable = ~np.isnan(actual) & (scale > 1e-6)
        if not usable.any():
            return equal
        evidence = min(usable.sum() / 20, 2 * history.horizon)  # the series of one period err together
        scale = scale[usable]
        return best_shares(means[:, usable] / scale, actual[usable] / scale, scale, evidence, equal)

    def load(self, folder: Path) -> FittedEnsemble:
        members = [model.load(_member_folder(folder, number)) for number, model in enumerate(self.members.values())]
        return FittedEnsemble(members, fits.read(Shares, folder))


@dataclass(frozen=True)
class FittedEnsemble:
    members: list[Fitted]
    shares: Shares

    def weights(self, history: Panel) -> Floats:
        """Members by series."""
        weights = self.shares.weights[:, None].repeat(len(history), 1)
        if self.shares.busy_only:
            weights[:, ~history.busy()] = np.eye(len(weights), 1)
        return weights

    def forecast(self, history: Panel) -> Forecast:
        """Quantiles are averaged, which keeps the ranges as sharp as the members' own."""
        forecasts = [member.forecast(history) for member in self.members]
        weights = self.weights(history)
        return Forecast(
            mean=_weighted_sum(weights, [one.mean for one in forecasts]),
            grid=_weighted_sum(weights, [one.grid for one in forecasts]),
            whole=forecasts[0].whole,
            lasting=_weighted_sum(weights, [one.lasting for one in forecasts]),
            fading=_weighted_sum(weights, [one.fading for one in forecasts]),
            decay=float(self.shares.weights @ [one.decay for one in forecasts]),
            shared=float(self.shares.weights @ [one.shared for one in forecasts]),
            adjustments=_weighted_sums_by_name(weights, [one.adjustments for one in forecasts]),
        )

    def explain(self, history: Panel, series: Ints) -> Explanation:
        explanations = [explain(member, history, series) for member in self.members]
        weights = self.weights(history)[:, series]
        parts = _weighted_sums_by_name(weights, [one.parts for one in explanations])
        return Explanation(parts, _weighted_sum(weights, [one.mean for one in explanations]))

    def attention(self, history: Panel, series: Ints) -> Floats | None:
        """That of the first member that has any."""
        each = (attention_shares(member, history, series) for member in self.members)
        return next((shares for shares in each if shares is not None), None)

    def needs(self) -> list[str]:
        return list(dict.fromkeys(name for member in self.members for name in member.needs()))

    def notes(self) -> list[Note]:
        return [*(note for member in self.members for note in member.notes()), self.shares.note()]

    def review(self, history: Panel) -> list[Note]:
        return list(dict.fromkeys(note for member in self.members for note in member.review(history)))

    def save(self, folder: Path) -> None:
        fits.write(self.shares, folder)
        for number, member in enumerate(self.members):
            _member_folder(folder, number).mkdir()
            member.save(_member_folder(folder, number))


def _member_folder(folder: Path, number: int) -> Path:
    return folder / f"forestock-member-{number}"


def _weighted_sum(weights: Floats, values: Sequence[Floats]) -> Floats:
    """`weights` are members by series, and the first axis of each member's values is the series."""
    return np.asarray(sum((one.T * weight).T for weight, one in zip(weights, values, strict=True)))


def _weighted_sums_by_name(weights: Floats, tables: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """A member that lacks a name has zeros for it."""
    zeros = {name: 0 * values for table in tables for name, values in table.items()}
    return {name: _weighted_sum(weights, [table.get(name, zeros[name]) for table in tables]) for name in zeros}
