"""The stretches of each series between its change points, and the traits by which they are clustered."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled
from forestock.demand.diagnosis.describe import level_changes
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import LIFT, Lookback


def number_stretches(history: Panel) -> Ints:
    """Series by periods: how many changes there have been."""
    return level_changes(history).cumsum(1)


@dataclass(frozen=True)
class Stretches:
    number: Ints  # series by periods: the stretch, counted through all series
    traits: Floats  # stretches by size, selling, noise, cycle, drivers and drift, mostly as logarithms

    @staticmethod
    def of(lookback: Lookback) -> Stretches:
        length = lookback.panel.length
        in_series = number_stretches(lookback.panel)
        counts = in_series[:, -1] + 1
        number = in_series + (counts.cumsum() - counts)[:, None]
        sales = lookback.base[:, :length]
        is_known = np.isfinite(sales)

        def mean(values: Floats) -> Floats:
            """Of each stretch, over its periods with a figure."""
            used = is_known & np.isfinite(values)
            sums = np.bincount(number[used], values[used], counts.sum())
            return divide(sums, np.bincount(number[used], minlength=counts.sum()), 0)

        def deviation(values: Floats) -> Floats:
            return np.asarray(np.sqrt(mean((values - mean(values)[number]) ** 2)))

        level = mean(sales).clip(0) + 1e-6
        steps = np.diff(sales, prepend=np.nan)
        time = np.broadcast_to(np.arange(length, dtype=float), sales.shape)
        rise = divide(mean((time - mean(time)[number]) * sales), deviation(time), 0)
        lift = lookback.factors.get(LIFT)
        traits = [
            np.log(level + 0.01),
            mean(np.sign(sales)),
            np.log((mean(steps**2) / 2 / level**2).clip(1e-3, 20)),
            np.log(lookback.index[:, -lookback.grain.cycle :].std(1) + 0.05).repeat(counts),
            np.zeros(len(level)) if lift is None else np.log(deviation(np.log(lift[:, :length])) + 0.05),
            np.log(np.abs(rise / level) + 0.1),
        ]
        return Stretches(number, filled(np.column_stack(traits).astype(np.float32)))
