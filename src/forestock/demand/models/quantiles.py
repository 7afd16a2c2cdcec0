"""A network that learns quantiles directly. Spikes do not move it, and it errs where the trees do not.

It starts from the first guess with a textbook range, and gives a factor on the whole and changes to the shape.
A price and a lift never reach its hidden layers. It only gives their slopes, whose signs are fixed.
"""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats, Ints, divide
from forestock.demand.calibration import TEXTBOOK, ratios_at
from forestock.demand.distribution import LEVELS, SCORES, SHARES
from forestock.demand.models.design import Design
from forestock.demand.models.perceptron import Perceptron, fit_perceptron
from forestock.demand.models.standard import Columns, label_sizes, labels_of, numbers_of
from forestock.demand.models.training import Fold
from forestock.stored import stored_as

STEPS, BATCH = 600, 256  # with more steps it learns the dates by heart
MOST_LABELS = 60
TRAINED = np.flatnonzero(np.isin(LEVELS.round(3), [0.01, *(np.arange(1, 10) / 10), 0.95, 0.99]))
LOW, HIGH = np.searchsorted(LEVELS, [0.099, 0.899])
# The ways in which a range can change: it moves, widens, or bends beyond a normal score.
BENDS = 0.5 * np.array(
    [SCORES * 0 + 1, SCORES, *(np.maximum(np.sign(at) * (SCORES - at), 0) for at in (-1.3, -0.5, 0.5, 1.3, 2.3))],
    np.float32,
)


@stored_as(numbers="numbers", labels="labels", signed="signed", signs="signs", ranges="ranges")
@dataclass(frozen=True)
class Reader:
    """How a design becomes the network's inputs."""

    numbers: Columns
    labels: dict[str, int]  # how many values each has
    signed: tuple[str, ...]  # the features that may move a forecast one way only
    signs: Floats
    ranges: Floats  # their lowest and highest values in training

    @staticmethod
    def of(design: Design) -> "Reader":
        signed = [feature for feature in design.read_by("l") if feature.sign]
        values = design.matrix([feature.name for feature in signed])
        return Reader(
            Columns.of({name: values[::5] for name, values in _numbers(design).items()}, floor=0.05),
            {name: size for name, size in label_sizes(labels_of(design)).items() if size <= MOST_LABELS},
            tuple(feature.name for feature in signed),
            np.array([feature.sign for feature in signed], np.float32),
            np.array([values.min(1), values.max(1)]),
        )

    def inputs(self, design: Design) -> Floats:
        """Rows by inputs, laid out an input at a time. A label is a flag for each of its values."""
        rows, labels = len(design.scale), labels_of(design)
        numbers = self.numbers.matrix(_numbers(design), (rows,)).T
        flags = [labels.get(name, np.full(rows, -1)) == np.arange(size)[:, None] for name, size in self.labels.items()]
        return np.vstack([numbers, *(one * np.float32(2) for one in flags)]).T

    def start(self, design: Design) -> "Start":
        pushes = np.ascontiguousarray(design.matrix(self.signed).T.clip(*self.ranges) * self.signs)
        lifts = np.array([name == "lift" for name in self.signed], bool)
        spread = np.exp((design.volatility - 0.2).clip(None, 0.4))
        # The lift is part of the first guess. It is taken out, and comes back with a slope that starts at 1.
        level = design.shape * np.exp(-pushes[:, lifts].sum(1))
        offsets = np.where(lifts, np.float32(0.54), np.float32(-2.5))
        return Start(level, spread, ratios_at(TEXTBOOK, spread), pushes, offsets)


def _numbers(design: Design) -> dict[str, Floats]:
    local = {f"local {n}": np.log(mean / design.shape + 0.05) for n, mean in enumerate(design.local)}
    return numbers_of(design, lambda feature: not feature.sign) | local


@dataclass(frozen=True)
class Start:
    """What the network's outputs act on, for each row."""

    level: Floats
    spread: Floats
    ratios: Floats  # rows by levels
    pushes: Floats  # rows by signed features, each with its sign
    offsets: Floats  # of their slopes

    def __getitem__(self, rows: Ints) -> "Start":
        level, spread, ratios, pushes = (x.take(rows, 0) for x in (self.level, self.spread, self.ratios, self.pushes))
        return Start(level, spread, ratios, pushes, self.offsets)

    def applied(self, outputs: Floats, bends: Floats) -> tuple[Floats, Floats, Floats]:
        """The ratios, the factor on them, and that factor's logarithmic slope in each of the outputs that make it."""
        ratios = self.ratios + self.spread[:, None] * (outputs[:, : len(bends)] @ bends)
        # A factor falls as an exponential but rises along a line, or one wild row would throw the training.
        unit = np.minimum(self.spread, 1)
        change = outputs[:, len(bends)] * unit
        odds = np.exp(np.minimum(outputs[:, len(bends) + 1 :] + self.offsets, 20))
        pushed = (np.log1p(odds) * self.pushes).sum(1).clip(-5, 5)
        rise = 1 + np.maximum(change, 0)
        factor = self.level * np.exp(np.minimum(change, 0) + pushed) * rise
        return ratios, factor, np.column_stack([unit / rise, self.pushes * odds / (1 + odds)])


@stored_as(reader="reader", networks="networks", widening="widening")
@dataclass(frozen=True)
class QuantileNetwork:
    reader: Reader
    networks: tuple[Perceptron, ...]
    widening: float = 1.0

    def __call__(self, design: Design) -> tuple[Floats, Floats]:
        """The means, and rows by LEVELS; relative to the scale."""
        x, start = self.reader.inputs(design), self.reader.start(design)
        grid = np.zeros(start.ratios.shape, np.float32)
        for network in self.networks:
            ratios, factor, _ = start.applied(network(x), BENDS)
            grid += ratios * (factor / len(self.networks))[:, None]
        grid.sort(1)
        mean = np.maximum(grid, 0, out=grid) @ SHARES
        # A range that starts at zero could widen only upwards, which would lift its mean.
        grid += (grid - mean[:, None]) * (np.float32(self.widening - 1) * (grid[:, LOW, None] > 0))
        return mean, np.maximum(grid, 0, out=grid)

    def widened(self, design: Design, weight: Floats, held_out: Floats) -> "QuantileNetwork":
        """It saw the rows that it was fitted on, so it is too sure. It goes half way to the held-out errors' ranges."""
        own, honest = (weight @ (grid[:, HIGH] - grid[:, LOW]) for grid in (self(design)[1], held_out))
        return replace(self, widening=float(divide(honest, own, 1).clip(1, 2) ** 0.5))


def fit_quantiles(folds: list[Fold], effort: float, seed: int) -> QuantileNetwork:
    design = Design.joined([fold.design for fold in folds])
    y, weight = (np.concatenate([getattr(fold, name) for fold in folds]) for name in ("y", "weight"))
    reader, random = Reader.of(design), np.random.default_rng(seed)
    x, start = np.ascontiguousarray(reader.inputs(design)), reader.start(design)
    start = replace(start, ratios=np.ascontiguousarray(start.ratios[:, TRAINED]))
    bends, levels = np.ascontiguousarray(BENDS[:, TRAINED]), LEVELS[TRAINED].astype(np.float32)
    unit = design.shape * start.spread + np.float32(1e-4)

    def pull(outputs: Floats, rows: Ints) -> Floats:
        """Of the pinball loss, with its corner rounded, in units of each row's usual error."""
        own, sold, size = start[rows], y.take(rows)[:, None], unit.take(rows)[:, None]
        ratios, factor, slopes = own.applied(outputs, bends)
        quantiles = ratios * factor[:, None]
        above = (5 * (quantiles - sold) / size + 0.5).clip(0, 1) - levels
        # Below zero a quantile would never learn again. It is drawn up by a sale, and eased down by none.
        above = np.where(quantiles > 0, above, np.where(sold > 0, -levels, np.float32(0.3) * (quantiles > -size)))
        above *= factor[:, None] / size
        whole = np.einsum("rl,rl->r", above, np.maximum(ratios, 0))
        return np.hstack([above @ bends.T * own.spread[:, None], slopes * whole[:, None]]).clip(-20, 20)

    # Rows are drawn by their share of the error, so that each counts alike in a batch.
    steps = 10 + int(STEPS * min(effort, 1) * min(sum(fold.targets for fold in folds) / 20_000, 1) ** 0.5)
    total = (weight * unit).cumsum(dtype=float)
    drawn = np.searchsorted(total, (np.arange(steps * BATCH) + 0.5) * total[-1] / (steps * BATCH))
    outputs = len(BENDS) + 1 + len(reader.signed)
    networks = [
        fit_perceptron(x, outputs, random.permutation(drawn).reshape(steps, BATCH), pull, random)
        for _ in range(max(round(effort), 1))
    ]
    return QuantileNetwork(reader, tuple(networks))
