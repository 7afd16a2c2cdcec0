"""A window is a series seen from an origin: its past, what is known of its future and, in training, what then sold.

All is relative to the level at the origin, so series of any size share a network.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled, mean
from forestock.demand.models.design import Design, Designer
from forestock.demand.models.driver_features import Measured
from forestock.demand.models.losses import label_weights
from forestock.demand.models.standard import Columns, label_sizes, labels_of, numbers_of
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs
from forestock.demand.patterns.rows import Rows, at, sample
from forestock.stored import stored_as


@stored_as(context="context", past="past", future="future", fixed="fixed", labels="labels")
@dataclass(frozen=True)
class Layout:
    """What a network reads. It is settled when fitting, and saved."""

    context: int  # past periods
    past: Columns
    future: Columns
    fixed: Columns  # the same for each period of a window
    labels: dict[str, int]  # the features that are categories, and how many values each has


@dataclass(frozen=True)
class Batch:
    """Windows as numpy arrays, or as tensors."""

    past: Any  # windows by past periods by channels, of which the first two are `sold` and whether that is known
    future: Any  # windows by periods ahead by features
    fixed: Any  # windows by features
    labels: Any  # windows by periods ahead by categories, as rows of one table
    guess: Any  # season times lift: the network learns a factor on it
    noise: Any  # of each window, relative to its level
    units: Any  # what the level comes to as a count
    counted: Any  # for each window, whether its output is a negative binomial and not a Student-t
    open: Any  # within the history, the periods whose sales are known; after it, those in which the series can sell
    y: Any  # 0 where not open


def sold(ratio: Any, noise: Any) -> Any:
    """Sales over level, season and lift, as a network reads them: magnified in a calm series, and tame at both ends."""
    return (4 * (((ratio + 0.1) / 1.1) ** 0.25 - 1) / noise**0.5).clip(-8, 8)


class Windows:
    def __init__(self, history: Panel, inputs: Inputs, parts: tuple[str, ...], output: str | None) -> None:
        self.designer = Designer(history, (), inputs, frozenset(parts), described=True)
        self.look, self.panel = self.designer.look, history
        sales, whole = history.sales[:, -2 * history.grain.year :], history.whole_units
        rare = divide((sales == 0).sum(1), (sales == sales).sum(1), 1) > 0.05
        # A Student-t is symmetric, so its centre is the mean only where sales stay well clear of zero.
        calm = ~rare & (self.look.noise < 0.1 * self.look.usual) & (~whole | (self.look.usual >= 30))
        self.counted = np.where(output is None, ~calm, output == "negative-binomial")
        # What is sold by weight is counted in parts of a usual sale, and in finer ones if it sells every period.
        usual = filled(mean(np.where(sales > 0, sales, np.nan)), 1)
        self.unit = np.where(whole, 1, usual * np.where(rare, 0.25, 0.001)).astype(np.float32)

    def rows(self, series: Ints, origin: Ints) -> Rows:
        """Windows down and steps across. Features broadcast, so what belongs to an origin is worked out once."""
        return Rows(series[:, None], origin[:, None], np.arange(1, self.panel.horizon + 1)[None])

    def latest(self, series: Ints) -> Rows:
        return self.rows(series, np.full(len(series), self.panel.length - 1))

    def layout(self, rows: Rows, context: int) -> Layout:
        design = self.designer(rows)
        numbers, labels = _numbers(design), labels_of(design)
        future = {name: values for name, values in numbers.items() if values.shape[1] > 1}
        past = Columns.of(dict(self._beside(self._back(rows, context))))
        fixed = Columns.of({name: values for name, values in numbers.items() if name not in future})
        return Layout(context, past, Columns.of(future), fixed, label_sizes(labels))

    def batch(self, rows: Rows, design: Design, layout: Layout) -> Batch:
        panel, series, shape = self.panel, rows.series, design.shape.shape
        back, noise = self._back(rows, layout.context), np.exp(design.volatility).clip(0.02, 1.5)
        before = at(panel.sales, series, back.target) / (design.scale * self.look.shaped(1, back) + 1e-12)
        known = (before == before) & (rows.origin > np.arange(-1, layout.context - 1)[::-1])
        own = np.stack([np.where(known, sold(before, noise), 0), known], -1, dtype=np.float32)
        past = np.concatenate([own, layout.past.matrix(dict(self._beside(back)), known.shape)], -1)

        numbers, labels = _numbers(design), labels_of(design)
        codes, first = np.zeros((*shape, len(layout.labels)), np.int64), 1  # row 0 is for a label that is new
        for place, (name, size) in enumerate(layout.labels.items()):
            if name in labels:
                codes[..., place] = np.where(labels[name] < size, labels[name] + first, 0)
            first += size

        y = at(panel.sales, series, np.minimum(rows.target, panel.length - 1)) / design.scale
        y = np.where(rows.target < panel.length, y, np.nan)
        can_sell = True if panel.closed is None else ~at(panel.closed, series, rows.target)
        return Batch(
            past,
            layout.future.matrix(numbers, shape),
            layout.fixed.matrix(numbers, design.scale.shape)[:, 0],
            codes,
            design.shape + np.float32(1e-6),
            noise,
            (design.scale / self.unit[series]).clip(1e-4, 1e4),  # past that, single precision loses a count
            self.counted[series],
            np.where(rows.target < panel.length, y == y, can_sell),
            filled(y).clip(0, 1e4),
        )

    def _back(self, rows: Rows, context: int) -> Rows:
        """The past periods. Those before the calendar repeat its first, and count as unknown."""
        return Rows(rows.series, rows.origin, np.maximum(np.arange(1 - context, 1), -rows.origin))

    def _beside(self, back: Rows) -> Iterator[tuple[str, Floats]]:
        """What went with each past period's sales."""
        look, series, periods = self.look, back.series, back.target
        yield "season", np.log(look.season(back))
        if look.lift is not None:
            yield "lift", np.log(at(look.lift, series, periods))
        if self.panel.sold_out is not None:
            yield "sold out", at(self.panel.sold_out, series, periods).astype(np.float32)
        yield "days off", self.panel.holidays.days_off[periods]
        for one in self.designer.describers:
            if isinstance(one, Measured):
                yield f"driver {one.name}", at(one.values, one.driver.row[series].astype(int), periods)


def _numbers(design: Design) -> dict[str, Floats]:
    """Without those that all series share, by which a network would learn the dates by heart."""
    return numbers_of(design, lambda feature: not feature.shared)


def held_out(history: Panel) -> Bools:
    """Every sixth stretch of time, from the third last, is kept from training: to stop by, and to calibrate on."""
    stretch = max(min(max(history.grain.year // 26, 2), history.length // 12), 1)
    periods = np.arange(history.length + history.horizon)
    return np.asarray((periods < history.length) & ((history.length - 1 - periods) // stretch % 6 == 2))


@dataclass(frozen=True)
class Drawn:
    """Windows to learn from, and how much more often than others each was likely to be drawn."""

    series: Ints
    origin: Ints
    odds: Floats

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, part: Ints | slice) -> "Drawn":
        return Drawn(self.series[part], self.origin[part], self.odds[part])


def draw(history: Panel, wanted: int, checked: int, seed: int) -> tuple[Drawn, Drawn]:
    """Windows to train on, and windows that reach into a held-out stretch, both in random order."""
    random = np.random.default_rng(seed)
    rows, by_level, by_youth = sample(history, wanted + 6 * checked, random)
    drawn, order = Drawn(rows.series, rows.origin, by_level * by_youth), random.permutation(len(rows))
    held = held_out(history)[rows.target[order]]
    return drawn[order[~held]], drawn[order[held][:checked]]


def rarity(sales: Floats, known: Bools) -> Floats:
    """Label distribution smoothing, over the known periods of some windows."""
    weights = np.zeros(sales.shape, np.float32)
    weights[known] = label_weights(sales[known])
    return weights
