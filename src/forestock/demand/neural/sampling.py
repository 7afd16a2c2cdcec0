"""Which windows a network trains on, and which are held out from it."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import sample

STRETCHES_PER_YEAR = 26
FEWEST_STRETCHES = 12  # in a short history
HELD_OUT_EVERY = 6  # one stretch in so many is held out
FIRST_HELD_OUT = 2  # counting back from the last stretch, which is 0

MOST_DEFAULT_STEPS = 500
STEPS_PER_ROOT = 2.5  # for the square root of the periods with sales, since a small panel is learned sooner
FEWEST_SALES = 30  # periods with sales; fewer teach a network nothing
PERIODS_PER_BATCH = 2048  # ahead, over all of its windows
BATCH_SIZES = 16, 64  # the fewest and the most windows
HELD_OUT_PERIODS = 48_000  # ahead, over all held-out windows
HELD_OUT_WINDOWS = 200, 6000  # the fewest and the most
MOST_TRAINING_WINDOWS = 500_000


def held_out_periods(history: Panel) -> Bools:
    """For each period, the horizon's included, whether it is kept from training: to stop by, and to calibrate on.

    That is every sixth stretch of time, from the third last.
    """
    usual_stretch = max(history.grain.year // STRETCHES_PER_YEAR, 2)
    stretch = max(min(usual_stretch, history.length // FEWEST_STRETCHES), 1)
    periods = np.arange(history.length + history.horizon)
    stretches_back = (history.length - 1 - periods) // stretch
    return np.asarray((periods < history.length) & (stretches_back % HELD_OUT_EVERY == FIRST_HELD_OUT))


@dataclass(frozen=True)
class WindowSample:
    """Some windows, and how much more often than others each was likely to be drawn."""

    series: Ints
    origin: Ints
    odds: Floats

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, part: Ints | slice) -> WindowSample:
        return WindowSample(self.series[part], self.origin[part], self.odds[part])


@dataclass(frozen=True)
class TrainingPlan:
    """Both samples are in random order."""

    training: WindowSample
    held_out: WindowSample  # windows that reach into a held-out stretch
    batch_size: int  # in windows
    steps: int  # at most; 0 if there is too little to learn from


def plan_training(history: Panel, asked_steps: int | None, seed: int) -> TrainingPlan:
    periods_with_sales = int((history.sales > 0).sum())
    steps = asked_steps or min(int(STEPS_PER_ROOT * periods_with_sales**0.5), MOST_DEFAULT_STEPS)
    if periods_with_sales < FEWEST_SALES:
        steps = 0
    batch_size = int(np.clip(PERIODS_PER_BATCH // history.horizon, *BATCH_SIZES))
    training_count = min(steps * batch_size, MOST_TRAINING_WINDOWS)
    held_out_count = int(np.clip(HELD_OUT_PERIODS // history.horizon, *HELD_OUT_WINDOWS))

    random = np.random.default_rng(seed)
    rows, odds_by_level, odds_by_youth = sample(history, training_count + HELD_OUT_EVERY * held_out_count, random)
    windows = WindowSample(rows.series, rows.origin, odds_by_level * odds_by_youth)
    order = random.permutation(len(rows))
    is_held_out = held_out_periods(history)[rows.target[order]]
    training = windows[order[~is_held_out]]
    held_out = windows[order[is_held_out][:held_out_count]]
    return TrainingPlan(training, held_out, batch_size, steps if len(training) else 0)
