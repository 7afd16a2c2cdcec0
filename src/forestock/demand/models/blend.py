"""The default model: one global model for all series, blended with local methods, with ranges from held-out errors."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from forestock import stored
from forestock.arrays import Floats, chunks, in_parallel
from forestock.demand.calibration import Calibration, Errors, calibrate
from forestock.demand.distribution import Forecast
from forestock.demand.models.boosting import Global, fit_global
from forestock.demand.models.design import Design, Designer
from forestock.demand.models.inputs import Inputs, choose_inputs
from forestock.demand.models.rows import ahead
from forestock.demand.models.spread import Spread, fit_spread
from forestock.demand.models.stacking import stack
from forestock.demand.models.training import draw
from forestock.demand.panel import Panel
from forestock.messages import Note

ROWS = 40_000  # to train on, whatever the number of series or the length of their history


@dataclass(frozen=True)
class Blend:
    local: tuple[str, ...] = ("seasonal-naive", "moving-average", "ets", "theta", "tsb")
    trees: bool = True
    effort: float = 1.0

    def fit(self, history: Panel, seed: int) -> "FittedBlend":
        inputs = choose_inputs(history) if self.trees else None
        designer = Designer(history, self.local, inputs)
        folds, pairs = draw(designer, int(ROWS * self.effort), seed)
        y, weight = (np.concatenate([getattr(fold, name) for fold in folds]) for name in ("y", "weight"))
        members, global_ = np.hstack([fold.design.local for fold in folds]), None
        if self.trees:
            global_, held_out = fit_global(folds, self.effort, seed)
            members = np.vstack([held_out, members])
        prior = np.r_[np.full(int(self.trees), 20.0), np.ones(len(self.local))]
        weights = stack(members, y, weight, sum(fold.targets for fold in folds) // 2, prior / prior.sum())
        mean = weights @ members
        spread, spreads = fit_spread(folds, np.split(mean, [len(folds[0].y)]))
        rows = folds[0].rows + folds[1].rows
        calibration = calibrate(Errors(y, mean, spreads, weight * mean, rows.series, rows.target), pairs)
        fitted = FittedBlend(self.local, inputs, global_, weights, spread, calibration)
        fitted.designers.append(designer)
        return fitted

    def load(self, folder: Path) -> "FittedBlend":
        return stored.read(FittedBlend, folder)


@dataclass(frozen=True)
class FittedBlend:
    local: tuple[str, ...]
    inputs: Inputs | None
    global_: Global | None
    weights: Floats  # of the global model, then of each local method
    spread: Spread
    calibration: Calibration
    designers: list[Designer] = field(default_factory=list, init=False, repr=False)  # the fit's own, until it is used

    def forecast(self, history: Panel) -> Forecast:
        designer = self.designers.pop() if self.designers else None
        if designer is None or designer.look.panel is not history:
            designer = Designer(history, self.local, self.inputs)

        def predict(part: slice) -> Floats:
            design = designer(ahead(history, part))
            mean = self.mean(design)
            return np.array([mean * design.scale, self.spread(design, mean)])

        parts = chunks(len(history), min(20_000 // history.horizon, -(-len(history) // 2)))
        mean, spread = np.hstack(in_parallel(predict, parts)).reshape(2, len(history), -1)
        if history.closed is not None:
            mean = mean * ~history.closed[:, history.length :]
        return self.calibration.forecast(
            mean, spread, np.zeros(len(history), bool) if history.whole is None else history.whole
        )

    def mean(self, design: Design) -> Floats:
        return np.asarray(
            self.weights @ (np.vstack([self.global_(design), design.local]) if self.global_ else design.local)
        )

    def needs(self) -> list[str]:
        return self.inputs.needed() if self.inputs else []

    def review(self, history: Panel) -> list[Note]:
        return self.inputs.review(history) if self.inputs else []

    def save(self, folder: Path) -> None:
        stored.write(self, folder)
