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

from forestock.demand.neural.informer import Bare
from forestock.training import Schedule, seeded, train

TRAIN, VALIDATION, TEST = (0, 8640), (8640, 11520), (11520, 14400)
PAPER = {24: 0.098, 720: 0.269}
SIZE, BATCH = 32, 32


@dataclass(frozen=True)
class Settings:
    context: int
    times: int  # how many of the hour, the weekday and the day of the year it reads
    steps: int
    rate: float
    shift: float = 0  # the deviation of a constant that is added to each training window, past and future alike


SHORT, LONG = Settings(48, 2, 600, 0.003), Settings(96, 3, 300, 0.001, 0.3)
CHOSEN = {24: SHORT, 720: LONG}  # on the validation months


class Forecaster(nn.Module):
    def __init__(self, context, times):
        super().__init__()
        self.context, self.bare = context, Bare(1 + times, SIZE, context // 2)
        self.times, self.head = nn.Linear(times, SIZE), nn.Linear(SIZE, 1)

    def forward(self, windows):
        """The temperature is read only up to the origin."""
        return self.head(self.bare(windows[:, : self.context], self.times(windows[:, self.context :, 1:])))[..., 0]


def read(data):
    """The temperature, then the hour, the weekday and the day of the year."""
    table = pl.read_parquet(data / "etth1" / "sales.parquet").sort("timestamp")
    value, time = pl.col("quantity"), pl.col("timestamp").dt
    known = value.head(TRAIN[1])
    places = {"hour": time.hour() / 23, "weekday": (time.weekday() - 1) / 6, "day": (time.ordinal_day() - 1) / 365}
    table = table.select(
        (value - known.mean()) / known.std(ddof=0), **{name: one - 0.5 for name, one in places.items()}
    )
    return torch.tensor(table.to_numpy(), dtype=torch.float32)


def run(rows, horizon, settings, seed, scored):
    """The mean squared errors on the scored months: the network's, and the last value's."""
    context, steps, rows = settings.context, settings.steps, rows[:, : 1 + settings.times]

    def windows(months):
        return rows[max(months[0] - context, 0) : months[1]].unfold(0, context + horizon, 1).mT

    def error(some):
        return (network(some) - some[:, context:, 0]) ** 2

    def loss(step):
        some = taught[torch.randint(len(taught), (BATCH,))]
        if settings.shift:
            some[..., 0] += settings.shift * torch.randn(BATCH, 1)
        return error(some).mean()

    def score(some):
        return torch.cat([error(part) for part in some.split(64)]).mean().item()

    with seeded(seed):
        network, taught = Forecaster(context, settings.times), windows(TRAIN)
        train(
            network,
            loss,
            Schedule(steps, steps // 6, settings.rate, patience=3, averaged=steps // 12),
            lambda: score(windows(VALIDATION)[::13]),
        )
    with torch.inference_mode():
        some = windows(scored)
        return score(some), ((some[:, context:, 0] - some[:, context - 1, :1]) ** 2).mean().item()


def main():
    parser = parser_for(__doc__)
    parser.add_argument("horizons", nargs="*", type=int, default=list(PAPER), help="24 or 720")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="score both settings on the validation months")
    options = parser.parse_args()
    rows, scored = read(options.data), VALIDATION if options.validation else TEST
    for horizon in options.horizons:
        for settings in (SHORT, LONG) if options.validation else (CHOSEN[horizon],):
            ours, last = np.array([run(rows, horizon, settings, seed, scored) for seed in range(options.seeds)]).T
            print(
                f"horizon {horizon}, {settings}: MSE {ours.mean():.3f} (by seed: {ours.round(3)}); "
                f"last value {last[0]:.3f}; the paper, on the test months, {PAPER[horizon]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
