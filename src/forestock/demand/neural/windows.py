"""A window is a series seen from an origin: its past, what is known of its future and, in training, what then sold.

All is relative to the level at the origin, so series of any size share a network.
"""

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled, mean
from forestock.demand.models.design import Design, FeatureBuilder
from forestock.demand.models.driver_features import Measured
from forestock.demand.models.standard import Columns, label_sizes, labels_of, numbers_of
from forestock.demand.neural.batch import Batch, Layout, encode_sales
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs
from forestock.demand.patterns.rows import Rows, at

NEGATIVE_BINOMIAL = "negative-binomial"
STUDENT_T = "student-t"
MANY_ZEROS = 0.05  # a larger share of periods without a sale makes a series intermittent
CALM_NOISE = 0.1  # relative to the level
MANY_UNITS = 30  # a level from which whole units look continuous
NOISE_LIMITS = 0.02, 1.5
SINGLE_PRECISION = 1e4  # past this multiple or fraction of the level, single precision loses a count


class Windows:
    """Works through a history once, and then gives any of its windows as a batch."""

    def __init__(self, history: Panel, inputs: Inputs, parts: tuple[str, ...], output: str | None) -> None:
        self.panel = history
        self.builder = FeatureBuilder(history, (), inputs, frozenset(parts), described=True)
        self.lookback = self.builder.lookback

        recent = history.sales[:, -2 * history.grain.year :]
        is_intermittent = divide((recent == 0).sum(1), (~np.isnan(recent)).sum(1), 1) > MANY_ZEROS
        # For each series: whether its output is a negative binomial, and the quantity that counts as one.
        self.is_counted = self._choose_counted(output, is_intermittent)
        # What is sold by weight is counted in parts of a usual sale, and in finer ones if it sells every period.
        usual_sale = filled(mean(np.where(recent > 0, recent, np.nan)), 1)
        part_of_sale = usual_sale * np.where(is_intermittent, 0.25, 0.001)
        self.unit = np.where(history.whole_units, 1, part_of_sale).astype(np.float32)

    def _choose_counted(self, output: str | None, is_intermittent: Bools) -> Bools:
        """A Student-t is symmetric, so its centre is the mean only where sales stay well clear of zero."""
        if output is not None:
            return np.full(len(self.panel), output == NEGATIVE_BINOMIAL)
        is_calm = self.lookback.noise < CALM_NOISE * self.lookback.usual
        looks_continuous = ~self.panel.whole_units | (self.lookback.usual >= MANY_UNITS)
        return np.asarray(is_intermittent | ~is_calm | ~looks_continuous)

    def rows(self, series: Ints, origin: Ints) -> Rows:
        """Windows down and steps across. Features broadcast, so what belongs to an origin is worked out once."""
        return Rows(series[:, None], origin[:, None], np.arange(1, self.panel.horizon + 1)[None])

    def latest(self, series: Ints) -> Rows:
        """The windows that forecast these series from the end of the history."""
        return self.rows(series, np.full(len(series), self.panel.length - 1))

    def choose_layout(self, rows: Rows, context: int) -> Layout:
        """The features that vary among these windows, standardised by them."""
        design = self.builder(rows)
        numbers = _own_numbers(design)
        by_period = {name: values for name, values in numbers.items() if values.shape[1] > 1}
        by_window = {name: values for name, values in numbers.items() if name not in by_period}
        return Layout(
            context=context,
            past=Columns.of(self._past_covariates(_rows_before(rows, context))),
            future=Columns.of(by_period),
            fixed=Columns.of(by_window),
            label_sizes=label_sizes(labels_of(design)),
        )

    def batch(self, rows: Rows, design: Design, layout: Layout) -> Batch:
        """`design` describes the rows. It may have been changed, as an explanation does."""
        panel = self.panel
        noise = np.exp(design.volatility).clip(*NOISE_LIMITS)
        design.require([*layout.future.names, *layout.fixed.names, *layout.label_sizes])
        numbers = numbers_of(design, lambda _: True)  # the layout picks its own, whichever these series share
        in_history = rows.target < panel.length
        sales = at(panel.sales, rows.series, np.minimum(rows.target, panel.length - 1)) / design.scale
        sales = np.where(in_history, sales, np.nan)
        can_sell = True if panel.closed is None else ~at(panel.closed, rows.series, rows.target)
        return Batch(
            past=self._past_channels(rows, design.scale, noise, layout),
            future=layout.future.matrix(numbers, design.shape.shape),
            fixed=layout.fixed.matrix(numbers, design.scale.shape)[:, 0],
            labels=_label_rows(design, layout),
            guess=design.shape + np.float32(1e-6),
            noise=noise,
            units=(design.scale / self.unit[rows.series]).clip(1 / SINGLE_PRECISION, SINGLE_PRECISION),
            is_counted=self.is_counted[rows.series],
            is_open=np.where(in_history, ~np.isnan(sales), can_sell),
            sales=filled(sales).clip(0, SINGLE_PRECISION),
        )

    def _past_channels(self, rows: Rows, level: Floats, noise: Floats, layout: Layout) -> Floats:
        """Windows by past periods by channels: the encoded sales, whether they are known, and what went with them."""
        before = _rows_before(rows, layout.context)
        ratio = at(self.panel.sales, rows.series, before.target) / (level * self.lookback.shaped(1, before) + 1e-12)
        periods_back = np.arange(layout.context)[::-1]
        is_known = ~np.isnan(ratio) & (periods_back <= rows.origin)
        own = np.stack([np.where(is_known, encode_sales(ratio, noise), 0), is_known], -1, dtype=np.float32)
        return np.concatenate([own, layout.past.matrix(self._past_covariates(before), is_known.shape)], -1)

    def _past_covariates(self, before: Rows) -> dict[str, Floats]:
        """What went with each past period's sales. A saved model knows them by these names."""
        series = before.series
        periods = before.target
        covariates = {"season": np.log(self.lookback.season(before))}
        if self.lookback.lift is not None:
            covariates["lift"] = np.log(at(self.lookback.lift, series, periods))
        if self.panel.sold_out is not None:
            covariates["sold out"] = at(self.panel.sold_out, series, periods).astype(np.float32)
        covariates["days off"] = self.panel.holidays.days_off[periods]
        for describer in self.builder.describers:
            if isinstance(describer, Measured):
                driver_rows = describer.driver.row[series].astype(int)
                covariates[f"driver {describer.name}"] = at(describer.values, driver_rows, periods)
        return covariates


def _rows_before(rows: Rows, context: int) -> Rows:
    """The past periods, up to the origin. Those before the calendar repeat its first, and count as unknown."""
    return Rows(rows.series, rows.origin, np.maximum(np.arange(1 - context, 1), -rows.origin))


def _own_numbers(design: Design) -> dict[str, Floats]:
    """Without those that all series share, by which a network would learn the dates by heart."""
    return numbers_of(design, lambda feature: not feature.shared)


def _label_rows(design: Design, layout: Layout) -> Ints:
    """Windows by periods ahead by categories. All categories share one table, whose row 0 is for a new label."""
    labels = labels_of(design)
    rows = np.zeros((*design.shape.shape, len(layout.label_sizes)), np.int64)
    first_row = 1
    for place, (name, size) in enumerate(layout.label_sizes.items()):
        if name in labels:
            rows[..., place] = np.where(labels[name] < size, labels[name] + first_row, 0)
        first_row += size
    return rows
