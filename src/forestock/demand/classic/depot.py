"""The depot study's network: weather and oil price in, one hidden tanh layer, a ReLU out. One for each series."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, in_parallel, mean
from forestock.demand.classic.columns import Column, columns_of
from forestock.demand.classic.ranges import Ranges, fit_point_ranges, is_held_out
from forestock.demand.distribution import Forecast
from forestock.demand.models.adam import Adam
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import Rows
from forestock.messages import Note, unknown
from forestock.stored import fits, stored_as

HIDDEN_SIZES = (3, 6, 12, 24)  # that are tried
LEARNING_RATE = 0.001
STEPS = 1499
BATCH = 32
TOGETHER = 64  # series whose networks are trained as one array
MOST_ERRORS = 200_000  # that the ranges are fitted on


class Weights(NamedTuple):
    """The networks of several series."""

    hidden: Floats  # series by inputs by hidden units
    output: Floats  # series by the bias and then the hidden units, by 1


def _inputs(panel: Panel, columns: tuple[Column, ...], series: Ints, periods: Ints) -> Floats:
    """Series by periods by inputs; the last input is 1, for the hidden layer's bias."""
    ones = np.ones((len(series), len(periods)), np.float32)
    return np.stack([*(column.at(panel, series[:, None], periods) for column in columns), ones], 2)


def _predict(x: Floats, weights: Weights) -> Floats:
    """Series by periods, on the min-max scale."""
    before_relu = np.tanh(x @ weights.hidden) @ weights.output[:, 1:] + weights.output[:, :1]
    return np.asarray(np.maximum(before_relu, 0)[..., 0])


def _train(x: Floats, y: Floats, taught: Bools, size: int, random: np.random.Generator) -> Weights:
    """Adam on the squared error of the `taught` periods. The weights are padded to the largest size."""
    series, periods, inputs = x.shape
    hidden = random.normal(0, inputs**-0.5, (series, inputs, size)).astype(np.float32)
    output = random.normal(0, 0.02, (series, size + 1, 1)).astype(np.float32)
    output[:, 0, 0] = filled(mean(np.where(taught, y, np.nan)), filled(mean(y)))  # so that the ReLU starts alive
    has_drivers = inputs > 1  # without any, it stays at the mean
    output[:, 1:] *= has_drivers
    optimisers = Adam(hidden, epsilon=1e-8), Adam(output, epsilon=1e-8)
    for step in range(1, STEPS + 1) if has_drivers else ():
        batch = random.integers(0, periods, BATCH)
        activations = np.tanh(x[:, batch] @ hidden)
        answer = activations @ output[:, 1:] + output[:, :1]
        at_answer = (answer.clip(0) - y[:, batch, None]) * (answer > 0) * taught[:, batch, None]
        at_hidden = at_answer * output[:, None, 1:, 0] * (1 - activations**2)
        gradients = (
            x[:, batch].swapaxes(1, 2) @ at_hidden,
            np.concatenate([at_answer.sum(1, keepdims=True), activations.swapaxes(1, 2) @ at_answer], 1),
        )
        for optimiser, gradient in zip(optimisers, gradients, strict=True):
            # In the first steps the running means are plain ones, so they have no bias.
            optimiser.step(gradient, LEARNING_RATE, mean_gain=max(0.1, 1 / step), square_gain=max(0.001, 1 / step))
    spare = HIDDEN_SIZES[-1] - size
    return Weights(np.pad(hidden, ((0, 0), (0, 0), (0, spare))), np.pad(output, ((0, 0), (0, spare), (0, 0))))


def _train_best_size(x: Floats, y: Floats, taught: Bools, tested: Bools, random: np.random.Generator) -> Weights:
    """For each series, the network with the least error on its `tested` periods."""
    trials = [_train(x, y, taught, size, random) for size in HIDDEN_SIZES]
    errors = [(((_predict(x, trial) - y) * tested) ** 2).sum(1) for trial in trials]
    best = np.argmin(errors, 0), np.arange(len(x))
    return Weights(np.array([one.hidden for one in trials])[best], np.array([one.output for one in trials])[best])


def _without_gaps_and_outliers(sales: Floats) -> Floats:
    """Gaps, and values over three deviations off, are replaced by the series' mean."""
    average = filled(mean(sales, keepdims=True))
    deviation = np.sqrt(filled(mean((sales - average) ** 2, keepdims=True)))
    return np.where(np.abs(sales - average) <= 3 * deviation, sales, average)


@dataclass(frozen=True)
class Depot:
    def with_part(self, name: str) -> Depot:
        raise unknown("part of this model", name, [])

    def fit(self, history: Panel, seed: int) -> FittedDepot:
        columns = columns_of(history)
        sales = _without_gaps_and_outliers(history.sales)
        low = sales.min(1, keepdims=True)
        span = np.ptp(sales, axis=1, keepdims=True)
        y = divide(sales - low, span, 0)
        periods = np.arange(history.length)
        started = periods >= history.first[:, None]
        held_out = is_held_out(history, periods)

        def fit_chunk(chunk: slice) -> tuple[Floats, Floats, Floats]:
            x = _inputs(history, columns, np.arange(len(history))[chunk], periods)
            random = np.random.default_rng([seed, chunk.start])
            weights = _train_best_size(x, y[chunk], started[chunk] & ~held_out, started[chunk] & held_out, random)
            return weights.hidden, weights.output, _predict(x, weights)

        by_chunk = in_parallel(fit_chunk, chunks(len(history), TOGETHER))
        hidden, output, predicted = (np.concatenate(arrays) for arrays in zip(*by_chunk, strict=True))

        # The network has no origin, so the periods are grouped into horizons to see how its errors persist.
        series, target = np.nonzero(held_out & ~np.isnan(history.sales))
        horizons, step = np.divmod(target, history.horizon)
        rows = Rows(series, horizons * history.horizon - 1, step + 1)[:MOST_ERRORS]
        ranges = fit_point_ranges(history, rows, (low + span * predicted)[rows.series, rows.target])
        return FittedDepot(columns, history.names(), hidden, output, low, span, ranges)

    def load(self, folder: Path) -> FittedDepot:
        return fits.read(FittedDepot, folder)


@stored_as(columns="columns", names="names", hidden="first", output="second", low="low", span="span", ranges="ranges")
@dataclass(frozen=True)
class FittedDepot:
    columns: tuple[Column, ...]
    names: list[str]  # of the series, each of which has a row in the arrays below
    hidden: Floats  # see Weights
    output: Floats
    low: Floats  # the min-max scale of its sales
    span: Floats
    ranges: Ranges

    def forecast(self, history: Panel) -> Forecast:
        """A series that is new since the fit has no network, and gets its mean."""
        row_of_name = {name: row for row, name in enumerate(self.names)}
        row = np.array([row_of_name.get(name, -1) for name in history.names()])
        x = _inputs(history, self.columns, np.arange(len(history)), history.length + np.arange(history.horizon))
        points = self.low[row] + self.span[row] * _predict(x, Weights(self.hidden[row], self.output[row]))
        points = np.where(row[:, None] < 0, filled(mean(history.sales, keepdims=True)), points)
        return self.ranges.forecast(history, points)

    def needs(self) -> list[str]:
        return list(dict.fromkeys(column.driver for column in self.columns))

    def notes(self) -> list[Note]:
        return []

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
