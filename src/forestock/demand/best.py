"""The best preset: the default with more effort, and a pretrained model's second opinion where one is at hand."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from forestock.demand.articles.wrapper import WithParts
from forestock.demand.contract import Model
from forestock.demand.ensemble import Ensemble, FittedEnsemble, Shares
from forestock.demand.models.blend import Blend
from forestock.demand.neural.pretrained import Chronos
from forestock.demand.neural.setup import Setup
from forestock.demand.panel import Panel
from forestock.messages import InputError
from forestock.stored import fits

# Shares from one held-out horizon would be noisier than these, and take twice the time.
# Chronos-2 has no say in slow sellers, whose mean its long tails put far too high.
SHARES = {"default": 0.7, "chronos-2": 0.3}


@dataclass(frozen=True)
class Best:
    blend: WithParts = field(default_factory=lambda: WithParts(Blend(effort=2)))
    setup: Setup = field(default_factory=Setup)

    @property
    def parts(self) -> tuple[str, ...]:
        return self.blend.parts

    def with_part(self, name: str) -> Best:
        return replace(self, blend=self.blend.with_part(name))

    def using(self, setup: Setup) -> Best:
        return replace(self, setup=setup)

    def adviser(self) -> Chronos:
        """The pretrained model, with those of its parts that the blend has too."""
        parts = tuple(part for part in Chronos.parts if part in self.parts)
        return Chronos(parts, busy_only=True).using(self.setup)

    def fit(self, history: Panel, seed: int) -> FittedEnsemble:
        fitted = self.blend.fit(history, seed)
        try:
            advice = self.adviser().fit(history, seed)
        except InputError as error:
            if self.setup.pretrained or self.setup.device:  # it was asked for in so many words
                raise
            return FittedEnsemble([fitted], Shares(["default"], np.ones(1, np.float32), why_alone=error.cause))
        shares = Shares(list(SHARES), np.array(list(SHARES.values()), np.float32), busy_only=True)
        return FittedEnsemble([fitted, advice], shares)

    def load(self, folder: Path) -> FittedEnsemble:
        members: dict[str, Model] = {"default": self.blend}
        if len(fits.read(Shares, folder).names) > 1:
            members["chronos-2"] = self.adviser()
        return Ensemble(members).load(folder)
