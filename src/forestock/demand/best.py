"""The best preset: the default with more effort, and a pretrained model's second opinion where one is at hand."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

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
    blend: Blend = field(default_factory=lambda: Blend(effort=2))
    setup: Setup = field(default_factory=Setup)

    @property
    def parts(self) -> tuple[str, ...]:
        return self.blend.parts

    def with_part(self, name: str) -> "Best":
        return replace(self, blend=self.blend.with_part(name))

    def using(self, setup: Setup) -> "Best":
        return replace(self, setup=setup)

    def adviser(self) -> Chronos:
        return Chronos(tuple(part for part in Chronos.parts if part in self.parts), busy_only=True).using(self.setup)

    def fit(self, history: Panel, seed: int) -> FittedEnsemble:
        fitted = self.blend.fit(history, seed)
        try:
            advice = self.adviser().fit(history, seed)
        except InputError as error:
            if self.setup.pretrained or self.setup.device:  # it was asked for in so many words
                raise
            return FittedEnsemble([fitted], Shares(["default"], np.ones(1, np.float32), lacking=str(error.cause)))
        return FittedEnsemble(
            [fitted, advice], Shares(list(SHARES), np.array([*SHARES.values()], np.float32), busy_only=True)
        )

    def load(self, folder: Path) -> FittedEnsemble:
        advised = len(fits.read(Shares, folder).names) > 1
        return Ensemble({"default": self.blend} | ({"chronos-2": self.adviser()} if advised else {})).load(folder)
