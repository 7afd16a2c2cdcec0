"""A network that learns quantiles directly. Spikes do not move it, and it errs where the trees do not.

It starts from the first guess with a textbook range, and gives a factor on the whole and changes to the shape.
A price and a lift never reach its hidden layers. It only gives their slopes, whose signs are fixed.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints, divide
from forestock.demand.calibration import TEXTBOOK, ratios_at
from forestock.demand.distribution import LEVELS, SCORES, SHARES
from forestock.demand.models.design import Design
from forestock.demand.models.features import Reader
from forestock.demand.models.perceptron import Perceptron, fit_perceptron
from forestock.demand.models.standard import Columns, label_sizes, labels_of, numbers_of
from forestock.demand.models.training import TrainingSet
from forestock.demand.patterns.lookback import LIFT
from forestock.stored import stored_as

STEPS = 600  # with more, it learns the dates by heart
BATCH = 256
MOST_LABELS = 60  # a category with more is not read
TRAINED = np.flatnonzero(np.isin(LEVELS.round(3), [0.01, *(np.arange(1, 10) / 10), 0.95, 0.99]))  # among LEVELS
P10, P90 = np.searchsorted(LEVELS, [0.099, 0.899])
KNOTS = (-1.3, -0.5, 0.5, 1.3, 2.3)  # normal scores
# The ways in which a range can change, by LEVELS: it moves, widens, or bends beyond a knot.
BENDS = 0.5 * np.array(
    [np.ones_like(SCORES), SCORES, *(np.maximum(np.sign(knot) * (SCORES - knot), 0) for knot in KNOTS)], np.float32
)
# A slope is log(1 + exp(output + offset)). The lift's starts at 1, and the others near 0.
LIFT_OFFSET = np.float32(0.54)
OTHER_OFFSET = np.float32(-2.5)


class Outcome(NamedTuple):
    """What a network's outputs come to. The quantiles are the ratios times the factor."""

    ratios: Floats  # rows by levels
    factor: Floats
    factor_slopes: Floats  # rows by the outputs that make the factor: its logarithm's slope in each


@dataclass(frozen=True)
class Start:
    """What the network's outputs act on, for each row."""

    level: Floats
    spread: Floats
    ratios: Floats  # rows by levels
    pushes: Floats  # rows by signed features, each times its sign
    offsets: Floats  # of those features' slopes

    def __getitem__(self, rows: Ints) -> Start:
        by_row = (self.level, self.spread, self.ratios, self.pushes)
        level, spread, ratios, pushes = (values.take(rows, 0) for values in by_row)
        return Start(level, spread, ratios, pushes, self.offsets)

    def apply(self, outputs: Floats, bends: Floats) -> Outcome:
        """A row's outputs are one for each bend, one for its level, and one for each signed feature's slope."""
        ratios = self.ratios + self.spread[:, None] * (outputs[:, : len(bends)] @ bends)
        unit = np.minimum(self.spread, 1)
        change = outputs[:, len(bends)] * unit
        odds = np.exp(np.minimum(outputs[:, len(bends) + 1 :] + self.offsets, 20))
        pushed = (np.log1p(odds) * self.pushes).sum(1).clip(-5, 5)
        # A factor falls as an exponential but rises along a line, or one wild row would throw the training.
        rise = 1 + np.maximum(change, 0)
        factor = self.level * np.exp(np.minimum(change, 0) + pushed) * rise
        return Outcome(ratios, factor, np.column_stack([unit / rise, self.pushes * odds / (1 + odds)]))


@stored_as(numbers="numbers", labels="labels", signed="signed", signs="signs", ranges="ranges")
@dataclass(frozen=True)
class Encoding:
    """How a design becomes the network's inputs."""

    numbers: Columns
    labels: dict[str, int]  # how many values each has
    signed: tuple[str, ...]  # the features that may move a forecast one way only
    signs: Floats
    ranges: Floats  # their lowest and highest values in training

    @staticmethod
    def of(design: Design) -> Encoding:
        signed = [feature for feature in design.read_by(Reader.REGRESSION) if feature.sign]
        signed_values = design.matrix([feature.name for feature in signed])
        return Encoding(
            numbers=Columns.of({name: values[::5] for name, values in _numbers(design).items()}, floor=0.05),
            labels={name: size for name, size in label_sizes(labels_of(design)).items() if size <= MOST_LABELS},
            signed=tuple(feature.name for feature in signed),
            signs=np.array([feature.sign for feature in signed], np.float32),
            ranges=np.array([signed_values.min(1), signed_values.max(1)]),
        )

    def inputs(self, design: Design) -> Floats:
        """Rows by inputs, laid out an input at a time. A label is a flag for each of its values."""
        rows = len(design.scale)
        numbers = _numbers(design)
        labels = labels_of(design)
        design.require(name for name in (*self.numbers.names, *self.labels) if name not in numbers)
        inputs = [self.numbers.matrix(numbers, (rows,)).T]
        for name, size in self.labels.items():
            flags = labels.get(name, np.full(rows, -1)) == np.arange(size)[:, None]
            inputs.append(flags * np.float32(2))
        return np.vstack(inputs).T

    def start(self, design: Design) -> Start:
        pushes = np.ascontiguousarray(design.matrix(self.signed).T.clip(*self.ranges) * self.signs)
        is_lift = np.array([name == LIFT for name in self.signed], bool)
        spread = np.exp((design.volatility - 0.2).clip(None, 0.4))
        # The lift is part of the first guess. It is taken out, and comes back with a slope that starts at 1.
        level = design.shape * np.exp(-pushes[:, is_lift].sum(1))
        return Start(level, spread, ratios_at(TEXTBOOK, spread), pushes, np.where(is_lift, LIFT_OFFSET, OTHER_OFFSET))


def _numbers(design: Design) -> dict[str, Floats]:
    """The features without a fixed sign, and each local method's forecast against the first guess."""
    local = {f"local {number}": np.log(mean / design.shape + 0.05) for number, mean in enumerate(design.local)}
    return numbers_of(design, lambda feature: not feature.sign) | local


def _upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """In format 1, the network was trusted with its whole range."""
    return {"reach": 1.0} | stored


@stored_as(_upgrade, encoding="reader", networks="networks", widening="widening", reach="reach")
@dataclass(frozen=True)
class QuantileNetwork:
    encoding: Encoding
    networks: tuple[Perceptron, ...]  # whose quantiles are averaged
    widening: float = 1.0
    reach: float = 0.96  # the highest level that it is trusted with

    def __call__(self, design: Design) -> tuple[Floats, Floats]:
        """The mean of each row, and rows by LEVELS; both relative to the scale."""
        x = self.encoding.inputs(design)
        start = self.encoding.start(design)
        grid = np.zeros(start.ratios.shape, np.float32)
        for network in self.networks:
            outcome = start.apply(network(x), BENDS)
            grid += outcome.ratios * (outcome.factor / len(self.networks))[:, None]
        grid.sort(1)
        mean = np.maximum(grid, 0, out=grid) @ SHARES
        # A range that starts at zero could widen only upwards, which would lift its mean.
        can_widen = grid[:, P10, None] > 0
        grid += (grid - mean[:, None]) * (np.float32(self.widening - 1) * can_widen)
        return mean, np.maximum(grid, 0, out=grid)

    def beside(self, design: Design, held_out: Floats) -> tuple[Floats, Floats]:
        """The same, but beyond its reach no lower than the `held_out` quantiles.

        It sees too few rare sales to learn how large they are, and its mean would lack them.
        """
        mean, grid = self(design)
        tail = self.reach < LEVELS
        lacking = np.maximum(held_out[:, tail] - grid[:, tail], 0)
        grid[:, tail] += lacking
        return mean + lacking @ SHARES[tail], grid

    def widened(self, design: Design, weight: Floats, held_out: Floats) -> QuantileNetwork:
        """It saw the rows that it was fitted on, so it is too sure. It goes half way to the `held_out` quantiles."""
        _, own = self(design)
        own_width, honest_width = (weight @ (grid[:, P90] - grid[:, P10]) for grid in (own, held_out))
        return replace(self, widening=float(divide(honest_width, own_width, 1).clip(1, 2) ** 0.5))


def fit_quantiles(training: TrainingSet, effort: float, seed: int) -> QuantileNetwork:
    """On both folds at once."""
    design = Design.joined([fold.design for fold in training.folds])
    encoding = Encoding.of(design)
    x = np.ascontiguousarray(encoding.inputs(design))
    start = encoding.start(design)
    start = replace(start, ratios=np.ascontiguousarray(start.ratios[:, TRAINED]))
    bends = np.ascontiguousarray(BENDS[:, TRAINED])
    levels = LEVELS[TRAINED].astype(np.float32)
    usual_error = design.shape * start.spread + np.float32(1e-4)

    def pinball_gradient(outputs: Floats, rows: Ints) -> Floats:
        """With the loss's corner rounded, and in units of each row's usual error."""
        own = start[rows]
        sold = training.actual.take(rows)[:, None]
        unit = usual_error.take(rows)[:, None]
        ratios, factor, factor_slopes = own.apply(outputs, bends)
        quantiles = ratios * factor[:, None]
        gradient = (5 * (quantiles - sold) / unit + 0.5).clip(0, 1) - levels
        # Below zero a quantile would never learn again. It is drawn up by a sale, and eased down by none.
        below_zero = np.where(sold > 0, -levels, np.float32(0.3) * (quantiles > -unit))
        gradient = np.where(quantiles > 0, gradient, below_zero)
        gradient *= factor[:, None] / unit
        for_bends = gradient @ bends.T * own.spread[:, None]
        for_factor = np.einsum("rl,rl->r", gradient, np.maximum(ratios, 0))
        return np.hstack([for_bends, factor_slopes * for_factor[:, None]]).clip(-20, 20)

    outcomes = sum(fold.outcomes for fold in training.folds)
    steps = 10 + int(STEPS * min(effort, 1) * min(outcomes / 20_000, 1) ** 0.5)
    # Rows are drawn by their share of the error, so that each counts alike in a batch.
    running_share = (training.weight * usual_error).cumsum(dtype=float)
    draws = steps * BATCH
    drawn = np.searchsorted(running_share, (np.arange(draws) + 0.5) * running_share[-1] / draws)
    outputs = len(BENDS) + 1 + len(encoding.signed)
    random = np.random.default_rng(seed)
    networks = [
        fit_perceptron(x, outputs, random.permutation(drawn).reshape(steps, BATCH), pinball_gradient, random)
        for _ in range(max(round(effort), 1))
    ]
    return QuantileNetwork(encoding, tuple(networks))
