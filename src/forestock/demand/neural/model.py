"""A network as a registered model. Its means and variances become ranges by its errors on held-out periods."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from forestock.arrays import Floats, Ints, chunks
from forestock.demand.distribution import Forecast
from forestock.demand.models.blend import changed, finished
from forestock.demand.models.design import Design
from forestock.demand.neural.ranges import Ranges, fit_ranges
from forestock.demand.neural.setup import Setup
from forestock.demand.neural.windows import Layout, Windows, draw
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs, choose_inputs
from forestock.demand.patterns.rows import Rows
from forestock.extras import require
from forestock.messages import Note, count, unknown
from forestock.stored import fits, stored_as

if TYPE_CHECKING:
    from forestock.demand.neural.network import Network

NETWORKS = ("deepar", "seq2seq", "informer", "medfac")
OUTPUTS = ("negative-binomial", "student-t")
PARTS = ("drivers", "graph", "events", "shifts", "lds", "fds", "cap")
STEPS = 500  # by default, at most
FEWEST = 30  # periods with sales to train on
TARGETS, MOST = 2048, 64  # periods ahead in a batch, and its windows at most
CHECKED = 48_000  # periods ahead in the held-out windows


@dataclass(frozen=True)
class Neural:
    kind: str
    output: str | None = None  # by default each series gets the one that suits it
    parts: tuple[str, ...] = ("drivers", "graph", "events", "shifts", "cap")
    setup: Setup = field(default_factory=Setup)

    def with_part(self, name: str) -> "Neural":
        if name in OUTPUTS:
            return replace(self, output=name)
        if name.removeprefix("no-") not in PARTS:
            raise unknown(f"part of {self.kind}", name, [*OUTPUTS, *PARTS])
        return replace(self, parts=changed(self.parts, name, PARTS))

    def using(self, setup: Setup) -> "Neural":
        """Refuses at once what cannot run here."""
        require("torch", f"The {self.kind} model", "neural")
        return replace(self, setup=setup.checked())

    def fit(self, history: Panel, seed: int) -> "FittedNeural":
        from forestock.demand.neural import running

        inputs = choose_inputs(history if "graph" in self.parts else history.without_graph())
        windows = Windows(history, inputs, self.parts, self.output)
        # A small panel is learned sooner, and a handful of sales teaches a network nothing.
        sales = int((history.sales > 0).sum())
        steps = (self.setup.steps or min(int(2.5 * sales**0.5), STEPS)) * (sales >= FEWEST)
        size = int(np.clip(TARGETS // history.horizon, 16, MOST))
        held = int(np.clip(CHECKED // history.horizon, 200, 6000))
        taught, checked = draw(history, min(steps * size, 500_000), held, seed)
        some = taught[: 8 * size]
        layout = windows.layout(
            windows.rows(some.series, some.origin) if len(some) else windows.latest(np.arange(1)),
            running.NETWORKS[self.kind].context(history.grain, history.horizon),
        )
        course = running.Course(
            taught, checked, size, steps * bool(len(taught)), "lds" in self.parts, "fds" in self.parts
        )
        weights, trained = running.fit(self.kind, windows, layout, course, self.setup, seed)
        learned = Learned(self.kind, layout, weights, self.setup.device)
        rows = windows.rows(checked.series, checked.origin)
        ranges = fit_ranges(history, rows, learned.answers(windows, rows), checked.odds, course.lds)
        fitted = FittedNeural(self.output, self.parts, inputs, learned, ranges, trained.steps, trained.out_of_time)
        fitted.kept.append(windows)
        return fitted

    def load(self, folder: Path) -> "FittedNeural":
        fitted = fits.read(FittedNeural, folder)
        fitted = replace(fitted, learned=replace(fitted.learned, device=self.setup.device))
        fitted.learned.network.eval()  # weights that do not fit are found now, and reported as damage
        return fitted


@stored_as(kind="kind", layout="layout", weights="weights", device="device")
@dataclass(frozen=True)
class Learned:
    """A trained network, in a form that can be stored."""

    kind: str
    layout: Layout
    weights: dict[str, Floats]
    device: str | None

    @cached_property
    def network(self) -> "Network":
        from forestock.demand.neural.running import build

        return build(self.kind, self.layout, self.weights, self.device)

    def pieces(self, windows: Windows, rows: Rows) -> Iterator[tuple[slice, Rows, Design]]:
        """Few enough windows at a time that memory does not grow with the panel."""
        for part in chunks(len(rows), min(256, 100_000 // (self.layout.context + windows.panel.horizon))):
            some = windows.rows(rows.series[part, 0], rows.origin[part, 0])
            yield part, some, windows.designer(some)

    def moments(self, windows: Windows, rows: Rows, design: Design) -> Floats:
        """The mean and the variance, relative to the level."""
        return self.network.ask(self.network.moments, windows.batch(rows, design, self.layout))

    def answers(self, windows: Windows, rows: Rows) -> Floats:
        """For each window and step: the mean, the deviation, whether the series is dormant, and is counted."""
        answers = np.zeros((4, *rows.target.shape), np.float32)
        for part, some, design in self.pieces(windows, rows):
            mean, variance = self.moments(windows, some, design)
            answers[:2, part] = mean * design.scale, np.sqrt(variance) * design.scale
            answers[2:, part] = design.features["dormant"].values, windows.counted[some.series]
        return answers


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
    learned: Learned
    ranges: Ranges
    steps: int
    out_of_time: bool
    kept: list[Windows] = field(default_factory=list, init=False, repr=False)  # the fit's own, until it is used

    def windows(self, history: Panel) -> Windows:
        kept = self.kept.pop() if self.kept else None
        return kept if kept and kept.panel is history else Windows(history, self.inputs, self.parts, self.output)

    def forecast(self, history: Panel) -> Forecast:
        return self.forecast_with(self.windows(history), np.arange(len(history)))

    def forecast_with(self, windows: Windows, series: Ints) -> Forecast:
        """Of these series. The others get zeros."""
        history = windows.panel
        mean, spread = np.zeros((2, len(history), history.horizon), np.float32)
        mean[series], spread[series] = self.ranges(self.learned.answers(windows, windows.latest(series)))
        forecast = self.ranges.calibration.forecast(mean, spread, history.whole_units)
        return finished(forecast, windows.look, history, self.parts)

    def mean(self, windows: Windows, rows: Rows, design: Design) -> Floats:
        """Relative to the level."""
        gains = self.ranges.gains[windows.counted[rows.series].astype(int)]
        return np.asarray(self.learned.moments(windows, rows, design)[0] * gains)

    def attention(self, history: Panel, series: Ints) -> Floats | None:
        """Seq2Seq's shares, periods ahead by past periods. A series counts by its level."""
        from forestock.demand.neural.seq2seq import Seq2Seq

        if not isinstance(network := self.learned.network, Seq2Seq):
            return None
        windows, total = self.windows(history), np.zeros((history.horizon, self.learned.layout.context))
        for _, rows, design in self.learned.pieces(windows, windows.latest(series)):
            shares = network.ask(network.attention, windows.batch(rows, design, self.learned.layout))
            total += np.tensordot(design.scale[:, 0], shares, 1)
        total = total[:, -history.length :]
        return np.asarray(total / total.sum(1, keepdims=True))

    def notes(self) -> list[Note]:
        kind, steps, device = self.learned.kind, count(self.steps, "step"), self.learned.network.head.weight.device
        if not self.steps:
            return [
                Note("training", f"Too few sales to train {kind} on: it gives the level and its season.", "--model")
            ]
        if self.out_of_time:
            text = f"{kind} ran out of time after {steps} on {device}, so another run may differ."
            return [Note("training", text, "--train-minutes")]
        return [Note("training", f"{kind} trained for {steps} on {device}.", "--train-steps, --device")]

    def needs(self) -> list[str]:
        return self.inputs.needed()

    def review(self, history: Panel) -> list[Note]:
        return self.inputs.review(history)

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
