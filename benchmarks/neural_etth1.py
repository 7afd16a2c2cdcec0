"""The bare Informer network on ETTh1, by its paper's univariate protocol, beside repeating the last value.

python benchmarks/neural_etth1.py --data DIR

Twelve, four and four months of 30 days train, validate and test. The oil temperature is standardised by the training
months alone, no window is scaled by its own level, and every test window counts.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from common import parser_for
from torch import nn

from forestock.demand.neural.informer import BareInformer
from forestock.training import Schedule, seeded, train

# In hours.
TRAIN = range(8640)
VALIDATION = range(8640, 11520)
TEST = range(11520, 14400)

PAPER_MSE = {24: 0.098, 720: 0.269}  # by horizon
SIZE = 32
BATCH = 32


@dataclass(frozen=True)
class Settings:
    context: int
    times: int  # how many of the hour, the weekday and the day of the year it reads
    steps: int
    rate: float
    shift: float = 0  # the deviation of a constant that is added to each training window, past and future alike


SHORT = Settings(context=48, times=2, steps=600, rate=0.003)
LONG = Settings(context=96, times=3, steps=300, rate=0.001, shift=0.3)
CHOSEN = {24: SHORT, 720: LONG}  # on the validation months


class Forecaster(nn.Module):
    def __init__(self, context, times):
        super().__init__()
        self.context = context
        self.informer = BareInformer(1 + times, SIZE, start_periods=context // 2)
        self.from_times = nn.Linear(times, SIZE)
        self.head = nn.Linear(SIZE, 1)

    def forward(self, windows):
        """From windows by hours by columns, to windows by hours ahead. The temperature is read up to the origin."""
        past = windows[:, : self.context]
        times_ahead = windows[:, self.context :, 1:]
        return self.head(self.informer(past, self.from_times(times_ahead)))[..., 0]


def read_rows(data):
    """Hours by columns: the temperature, then the hour, the weekday and the day of the year."""
    table = pl.read_parquet(data / "etth1" / "sales.parquet").sort("timestamp")
    temperature = pl.col("quantity")
    known = temperature.head(TRAIN.stop)
    time = pl.col("timestamp").dt
    table = table.select(
        (temperature - known.mean()) / known.std(ddof=0),
        hour=time.hour() / 23 - 0.5,
        weekday=(time.weekday() - 1) / 6 - 0.5,
        day=(time.ordinal_day() - 1) / 365 - 0.5,
    )
    return torch.tensor(table.to_numpy(), dtype=torch.float32)


def train_and_score(rows, horizon, settings, seed, scored_hours):
    """The mean squared errors on the scored hours: the network's, and the last value's."""
    context = settings.context
    steps = settings.steps
    rows = rows[:, : 1 + settings.times]

    def windows_in(hours):
        return rows[max(hours.start - context, 0) : hours.stop].unfold(0, context + horizon, 1).mT

    def squared_errors(windows):
        return (network(windows) - windows[:, context:, 0]) ** 2

    def loss(step):
        batch = training_windows[torch.randint(len(training_windows), (BATCH,))]
        if settings.shift:
            batch[..., 0] += settings.shift * torch.randn(BATCH, 1)
        return squared_errors(batch).mean()

    def score(windows):
        return torch.cat([squared_errors(part) for part in windows.split(64)]).mean().item()

    training_windows = windows_in(TRAIN)
    schedule = Schedule(steps, epoch=steps // 6, rate=settings.rate, patience=3, averaged=steps // 12)
    with seeded(seed):
        network = Forecaster(context, settings.times)
        train(network, loss, schedule, check=lambda: score(windows_in(VALIDATION)[::13]))
    with torch.inference_mode():
        scored = windows_in(scored_hours)
        last_value_errors = (scored[:, context:, 0] - scored[:, context - 1, :1]) ** 2
        return score(scored), last_value_errors.mean().item()


def main():
    parser = parser_for(__doc__)
    parser.add_argument("horizons", nargs="*", type=int, default=list(PAPER_MSE), help="24 or 720")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="score both settings on the validation months")
    options = parser.parse_args()
    rows = read_rows(options.data)
    scored_hours = VALIDATION if options.validation else TEST
    for horizon in options.horizons:
        for settings in (SHORT, LONG) if options.validation else (CHOSEN[horizon],):
            by_seed = [train_and_score(rows, horizon, settings, seed, scored_hours) for seed in range(options.seeds)]
            ours, last_value = np.array(by_seed).T
            print(
                f"horizon {horizon}, {settings}: MSE {ours.mean():.3f} (by seed: {ours.round(3)}); "
                f"last value {last_value[0]:.3f}; the paper, on the test months, {PAPER_MSE[horizon]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
