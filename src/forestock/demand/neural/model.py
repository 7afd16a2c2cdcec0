"""A network as a registered model. Its means and variances become ranges by its errors on held-out periods."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.contract import Explanation
from forestock.demand.distribution import Forecast
from forestock.demand.models.attribution import assemble_explanation, split_by_topic
from forestock.demand.models.design import Design
from forestock.demand.models.finishing import apply_closures_and_launches
from forestock.demand.models.parts import switch_part
from forestock.demand.neural.ranges import Ranges, fit_ranges
from forestock.demand.neural.sampling import TrainingPlan, plan_training
from forestock.demand.neural.setup import Setup
from forestock.demand.neural.trained import TrainedNetwork
from forestock.demand.neural.windows import NEGATIVE_BINOMIAL, STUDENT_T, Windows
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs, choose_inputs
from forestock.demand.patterns.rows import Rows
from forestock.extras import require
from forestock.messages import Note, Text, span, unknown
from forestock.stored import fits, stored_as

NETWORKS = ("deepar", "seq2seq", "informer", "medfac")
OUTPUTS = (NEGATIVE_BINOMIAL, STUDENT_T)
PARTS = ("drivers", "graph", "events", "shifts", "lds", "fds", "cap")
LAYOUT_BATCHES = 8  # of training windows, by which the features are chosen and standardised


@dataclass(frozen=True)
class Neural:
    kind: str  # one of NETWORKS
    output: str | None = None  # by default each series gets the one that suits it
    parts: tuple[str, ...] = ("drivers", "graph", "events", "shifts", "cap")
    setup: Setup = field(default_factory=Setup)

    def with_part(self, name: str) -> Neural:
        if name in OUTPUTS:
            return replace(self, output=name)
        if name.removeprefix("no-") not in PARTS:
            raise unknown(f"part of {self.kind}", name, [*OUTPUTS, *PARTS])
        return replace(self, parts=switch_part(self.parts, name, PARTS))

    def using(self, setup: Setup) -> Neural:
        """Refuses at once what cannot run here."""
        require("torch", f"The {self.kind} model", "neural")
        return replace(self, setup=setup.checked())

    def fit(self, history: Panel, seed: int) -> FittedNeural:
        from forestock.demand.neural import running

        inputs = choose_inputs(history if "graph" in self.parts else history.without_graph())
        windows = Windows(history, inputs, self.parts, self.output)
        plan = plan_training(history, self.setup.steps, seed)
        context = running.NETWORKS[self.kind].context(history.grain, history.horizon)
        layout = windows.choose_layout(_typical_rows(windows, plan), context)
        weights, outcome = running.train_network(self.kind, self.parts, windows, layout, plan, self.setup, seed)
        learned = TrainedNetwork(self.kind, layout, weights, self.setup.device)

        held_out = windows.rows(plan.held_out.series, plan.held_out.origin)
        answers = learned.answer(windows, held_out)
        ranges = fit_ranges(history, held_out, answers, plan.held_out.odds, favoured_rare_sales="lds" in self.parts)
        fitted = FittedNeural(self.output, self.parts, inputs, learned, ranges, outcome.steps, outcome.out_of_time)
        fitted.spare_windows.append(windows)
        return fitted

    def load(self, folder: Path) -> FittedNeural:
        fitted = fits.read(FittedNeural, folder)
        fitted = replace(fitted, learned=replace(fitted.learned, device=self.setup.device))
        fitted.learned.network.eval()  # weights that do not fit are found now, and reported as damage
        return fitted


def _typical_rows(windows: Windows, plan: TrainingPlan) -> Rows:
    """The first training windows, which are in random order. If there are none, any one window will do."""
    first = plan.training[: LAYOUT_BATCHES * plan.batch_size]
    return windows.rows(first.series, first.origin) if len(first) else windows.latest(np.arange(1))


@stored_as(
    output="output",
    parts="parts",
    inputs="inputs",
    learned="learned",
    ranges="ranges",
    steps="steps",
    out_of_time="out_of_time",
)
@dataclass(frozen=True)
class FittedNeural:
    output: str | None
    parts: tuple[str, ...]
    inputs: Inputs
    learned: TrainedNetwork
    ranges: Ranges
    steps: int  # that it trained for
    out_of_time: bool
    # A forecast usually follows the fit, and can take over the fit's windows. They are then let go.
    spare_windows: list[Windows] = field(default_factory=list, init=False, repr=False)

    def windows(self, history: Panel) -> Windows:
        """The history as this network reads it."""
        spare = self.spare_windows.pop() if self.spare_windows else None
        if spare is not None and spare.panel is history:
            return spare
        return Windows(history, self.inputs, self.parts, self.output)

    def forecast(self, history: Panel) -> Forecast:
        return self._forecast_series(self.windows(history), np.arange(len(history)))

    def explain(self, history: Panel, series: Ints) -> Explanation:
        windows = self.windows(history)
        parts = [
            split_by_topic(
                windows.lookback, piece.rows, piece.design, partial(self._relative_mean, windows, piece.rows)
            )
            for piece in self.learned.pieces(windows, windows.latest(series))
        ]
        return assemble_explanation(parts, self._forecast_series(windows, series), history, series)

    def _forecast_series(self, windows: Windows, series: Ints) -> Forecast:
        """Of these series. The others get zeros."""
        history = windows.panel
        answers = self.learned.answer(windows, windows.latest(series))
        mean = np.zeros((len(history), history.horizon), np.float32)
        spread = np.zeros_like(mean)
        mean[series] = self.ranges.correct_mean(answers.mean, answers.is_counted)
        spread[series] = self.ranges.spread(answers)
        del answers  # to make room for the quantiles
        forecast = self.ranges.calibration.forecast(mean, spread, history.whole_units)
        return apply_closures_and_launches(forecast, windows.lookback, history, self.parts)

    def _relative_mean(self, windows: Windows, rows: Rows, design: Design) -> Floats:
        """Windows by periods ahead, relative to the level."""
        mean, _ = self.learned.moments(windows, rows, design)
        return self.ranges.correct_mean(mean, windows.is_counted[rows.series])

    def attention(self, history: Panel, series: Ints) -> Floats | None:
        """Seq2Seq's shares, periods ahead by past periods. A series counts by its level."""
        if self.learned.kind != "seq2seq":
            return None
        windows = self.windows(history)
        attention = self.learned.attention(windows, windows.latest(series))[:, -history.length :]
        return np.asarray(attention / attention.sum(1, keepdims=True))

    def notes(self) -> list[Note]:
        kind = self.learned.kind
        if not self.steps:
            message = Text("Too few sales to train {model} on: it gives the level and its season.", model=kind)
            return [Note("training", message, "--model")]
        # Not a count that adds up: one network serves every partition of the series.
        steps = span(self.steps, "step")
        device = self.learned.network.device
        if self.out_of_time:
            message = Text(
                "{model} ran out of time after {steps} on {device}, so another run may differ.",
                model=kind,
                steps=steps,
                device=device,
            )
            return [Note("training", message, "--train-minutes")]
        message = Text("{model} trained for {steps} on {device}.", model=kind, steps=steps, device=device)
        return [Note("training", message, "--train-steps, --device")]

    def needs(self) -> list[str]:
        return self.inputs.needed()

    def review(self, history: Panel) -> list[Note]:
        return self.inputs.review(history)

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
