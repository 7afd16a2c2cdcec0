"""The depot study's network: weather and oil price in, one hidden tanh layer, a ReLU out. One for each series."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, in_parallel, mean
from forestock.demand.classic.columns import Column, columns_of
from forestock.demand.classic.ranges import Ranges, fit_ranges, is_held_out
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import Rows
from forestock.messages import Note, unknown
from forestock.stored import fits, stored_as

HIDDEN = (3, 6, 12, 24)  # the sizes that are tried
RATE, BATCH = 0.001, 32


def _inputs(panel: Panel, columns: tuple[Column, ...], series: Ints, periods: Ints) -> Floats:
    """Series by periods by inputs; the last input is 1, for the hidden layer's bias."""
    ones = np.ones((len(series), len(periods)), np.float32)
    return np.stack([*(column.at(panel, series[:, None], periods) for column in columns), ones], 2)


def _output(x: Floats, first: Floats, second: Floats) -> Floats:
    return np.asarray(np.maximum(np.tanh(x @ first) @ second[:, 1:] + second[:, :1], 0)[..., 0])


def _train(x: Floats, y: Floats, taught: Bools, hidden: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Adam on the squared error, for many series at once. The weights are padded to the largest size."""
    count, inputs = len(x), x.shape[2]
    first = random.normal(0, inputs**-0.5, (count, inputs, hidden)).astype(np.float32)
    second = random.normal(0, 0.02, (count, hidden + 1, 1)).astype(np.float32)
    second[:, 0, 0] = filled(mean(np.where(taught, y, np.nan)), filled(mean(y)))  # so that the ReLU starts alive
    second[:, 1:] *= inputs > 1
    moments = [np.zeros_like(weights) for weights in (first, second, first, second)]
    for step in range(1, 1500 * (inputs > 1)):
        batch = random.integers(0, y.shape[1], BATCH)
        middle = np.tanh(x[:, batch] @ first)
        out = middle @ second[:, 1:] + second[:, :1]
        back = (out.clip(0) - y[:, batch, None]) * (out > 0) * taught[:, batch, None]
        gradients = (
            x[:, batch].swapaxes(1, 2) @ (back * second[:, None, 1:, 0] * (1 - middle**2)),
            np.concatenate([back.sum(1, keepdims=True), middle.swapaxes(1, 2) @ back], 1),
        )
        for weights, gradient, average, square in zip(
            (first, second), gradients, moments[:2], moments[2:], strict=True
        ):
            average += max(0.1, 1 / step) * (gradient - average)
            square += max(0.001, 1 / step) * (gradient**2 - square)
            weights -= RATE * average / (np.sqrt(square) + 1e-8)
    spare = HIDDEN[-1] - hidden
    return np.pad(first, ((0, 0), (0, 0), (0, spare))), np.pad(second, ((0, 0), (0, spare), (0, 0)))


@dataclass(frozen=True)
class Depot:
    def with_part(self, name: str) -> "Depot":
        raise unknown("part of depot", name, [])

    def fit(self, history: Panel, seed: int) -> "FittedDepot":
        columns, average = columns_of(history), filled(mean(history.sales, keepdims=True))
        # Gaps, and values over three deviations off, are replaced by the mean.
        usual = np.abs(history.sales - average) <= 3 * np.sqrt(
            filled(mean((history.sales - average) ** 2, keepdims=True))
        )
        sales = np.where(usual, history.sales, average)
        low, span = sales.min(1, keepdims=True), np.ptp(sales, axis=1, keepdims=True)
        y, periods = divide(sales - low, span, 0), np.arange(history.length)
        started, held = periods >= history.first[:, None], is_held_out(history, periods)

        def fit_part(part: slice) -> tuple[Floats, Floats, Floats]:
            x, random = (
                _inputs(history, columns, np.arange(len(history))[part], periods),
                np.random.default_rng([seed, part.start]),
            )
            trials = [_train(x, y[part], started[part] & ~held, hidden, random) for hidden in HIDDEN]
            errors = [(((_output(x, *trial) - y[part]) * (started[part] & held)) ** 2).sum(1) for trial in trials]
            first, second = (
                np.array(weights)[np.argmin(errors, 0), np.arange(len(x))] for weights in zip(*trials, strict=True)
            )
            return first, second, _output(x, first, second)

        first, second, fitted = map(np.concatenate, zip(*in_parallel(fit_part, chunks(len(history), 64)), strict=True))
        series, target = np.nonzero(held & (history.sales == history.sales))
        rows = Rows(series, target // history.horizon * history.horizon - 1, target % history.horizon + 1)[:200_000]
        ranges = fit_ranges(history, rows, (low + span * fitted)[rows.series, rows.target])
        return FittedDepot(columns, history.names(), first, second, low, span, ranges)

    def load(self, folder: Path) -> "FittedDepot":
        return fits.read(FittedDepot, folder)


@stored_as(columns="columns", names="names", first="first", second="second", low="low", span="span", ranges="ranges")
@dataclass(frozen=True)
class FittedDepot:
    columns: tuple[Column, ...]
    names: list[str]
    first: Floats
    second: Floats
    low: Floats
    span: Floats
    ranges: Ranges

    def forecast(self, history: Panel) -> Forecast:
        """A series that is new since the fit has no network, and gets its mean."""
        numbers = {name: number for number, name in enumerate(self.names)}
        own = np.array([numbers.get(name, -1) for name in history.names()])
        x = _inputs(history, self.columns, np.arange(len(history)), history.length + np.arange(history.horizon))
        points = self.low[own] + self.span[own] * _output(x, self.first[own], self.second[own])
        return self.ranges.forecast(
            history, np.where(own[:, None] < 0, filled(mean(history.sales, keepdims=True)), points)
        )

    def needs(self) -> list[str]:
        return list(dict.fromkeys(column.driver for column in self.columns))

    def notes(self) -> list[Note]:
        return []

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
