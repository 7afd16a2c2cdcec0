"""The default model and its relatives as they are registered: with every part that can be added to them by name.

Each of the articles' parts steps in at one place. `change-points` changes the history that the model sees, the losses
and `lds` how its global member is fitted, `clusters` and `select` how its members are stacked, and the adjustments
its output. `stl` is one more factor that the `Lookback` takes out. Without any of them, the wrapper stands aside.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.articles.adjustments import ADJUSTMENTS
from forestock.demand.articles.change_points import each_stretch, last_stretch
from forestock.demand.articles.clustered import ClusteredStack, fit_clustered_stack
from forestock.demand.articles.skew import LOSSES, BoxCox, fit_for_skew
from forestock.demand.contract import Explanation, Fitted
from forestock.demand.distribution import Forecast
from forestock.demand.models import blend
from forestock.demand.models.blend import Blend, FittedBlend
from forestock.demand.models.clusters import Clusters
from forestock.demand.models.design import FeatureBuilder
from forestock.demand.models.finishing import Adjustment
from forestock.demand.models.losses import Loss
from forestock.demand.models.parts import switch_part
from forestock.demand.models.stacking import Stack, fit_stack
from forestock.demand.models.training import TrainingSet
from forestock.demand.panel import Panel
from forestock.messages import Note, unknown
from forestock.stored import fits, stored_as

ARTICLE_PARTS = ("change-points", "stl", "lds", "clusters", "select", *ADJUSTMENTS)
PARTS = (*blend.PARTS, *ARTICLE_PARTS)


@dataclass(frozen=True)
class WithParts:
    blend: Blend  # its parts include those of the articles
    loss: str = "tweedie"

    @property
    def parts(self) -> tuple[str, ...]:
        return self.blend.parts

    @property
    def is_plain(self) -> bool:
        return self.loss == "tweedie" and not set(self.parts) & set(ARTICLE_PARTS)

    def with_part(self, name: str) -> WithParts:
        """With a global member under this loss, or with a part added or, as no-NAME, taken away."""
        if name in LOSSES:
            return WithParts(replace(self.blend, boosted=True), loss=name)
        if name.removeprefix("no-") not in PARTS:
            raise unknown("part of this model", name, [*LOSSES, *PARTS])
        return WithParts(replace(self.blend, parts=switch_part(self.parts, name, PARTS)), self.loss)

    def fit(self, history: Panel, seed: int) -> Fitted:
        if self.is_plain:
            return self.blend.fit(history, seed)
        inputs = self.blend.choose_inputs(history)
        builder = self.blend.builder(each_stretch(history) if "change-points" in self.parts else history, inputs)

        def stack(members: Floats, training: TrainingSet, prior: Floats) -> Stack:
            if "clusters" in self.parts or "select" in self.parts:
                return fit_clustered_stack(members, training, prior, builder.lookback, "select" in self.parts, seed)
            return fit_stack(members, training, prior)

        boost = partial(fit_for_skew, loss_name=self.loss, favour_rare="lds" in self.parts)
        return FittedWithParts(self.blend.fit_with(builder, inputs, seed, boost, stack))

    def load(self, folder: Path) -> Fitted:
        if self.is_plain:
            return self.blend.load(folder)
        return FittedWithParts(fits.read(Saved, folder).put_together())


@dataclass(frozen=True)
class FittedWithParts:
    blend: FittedBlend

    def forecast(self, history: Panel) -> Forecast:
        return self.blend.forecast_with(self._builder(history), history, np.arange(len(history)), self._adjustments())

    def explain(self, history: Panel, series: Ints) -> Explanation:
        return self.blend.explain_with(self._builder(history), history, series, self._adjustments())

    def _builder(self, history: Panel) -> FeatureBuilder:
        return self.blend.builder(last_stretch(history) if "change-points" in self.blend.settings.parts else history)

    def _adjustments(self) -> dict[str, Adjustment]:
        return {name: adjust for name, adjust in ADJUSTMENTS.items() if name in self.blend.settings.parts}

    def needs(self) -> list[str]:
        return self.blend.needs()

    def notes(self) -> list[Note]:
        return self.blend.notes()

    def review(self, history: Panel) -> list[Note]:
        return self.blend.review(history)

    def save(self, folder: Path) -> None:
        fits.write(Saved.take_apart(self.blend), folder)


def _upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """In format 1, the transform and the clusters stood inside the blend's own record, and clusters were of series."""
    if "blend" in stored:
        return {"stretches": False} | stored
    transform = None
    plain = stored | {"clusters": None}
    for boosted in stored["globals_"]:
        if boosted["loss"]["exponent"] is not None:
            transform = boosted["loss"]
            plain["globals_"] = [boosted | {"loss": {"power": transform["power"]}}]
    return {"blend": plain, "transform": transform, "clusters": stored["clusters"], "stretches": False}


@stored_as(_upgrade, blend="blend", transform="transform", clusters="clusters", of_stretches="stretches")
@dataclass(frozen=True)
class Saved:
    """The default model's record, and beside it the two pieces that it has no place for."""

    blend: FittedBlend
    transform: BoxCox | None
    clusters: Clusters | None
    of_stretches: bool  # what the clusters are of

    @staticmethod
    def take_apart(fitted: FittedBlend) -> Saved:
        transform = clusters = None
        of_stretches = False
        if fitted.boosted and isinstance(fitted.boosted.loss, BoxCox):
            transform = fitted.boosted.loss
            fitted = replace(fitted, boosted=replace(fitted.boosted, loss=Loss()))
        if isinstance(fitted.stack, ClusteredStack):
            clusters = fitted.stack.clusters
            of_stretches = fitted.stack.of_stretches
            fitted = replace(fitted, stack=Stack(fitted.stack.weights))
        return Saved(fitted, transform, clusters, of_stretches)

    def put_together(self) -> FittedBlend:
        fitted = self.blend
        if fitted.boosted and self.transform:
            fitted = replace(fitted, boosted=replace(fitted.boosted, loss=self.transform))
        if self.clusters:
            fitted = replace(fitted, stack=ClusteredStack(fitted.stack.weights, self.clusters, self.of_stretches))
        return fitted
