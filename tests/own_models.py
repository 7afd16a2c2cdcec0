"""A model that looks at each series alone, so that how the series are partitioned cannot change its forecast."""

from dataclasses import dataclass

import numpy as np

from forestock.demand.constructors import forecast_from_quantiles


@dataclass(frozen=True)
class Trending:
    """Each series' recent mean, rising with the step."""

    name: str = "trending"
    lifted: str = ""  # a product that sells half as much again
    during: tuple[int, int] = (0, 0)  # from this step up to that one

    def fit(self, history, seed):
        return self

    def forecast(self, history):
        mean = np.nanmean(history.sales[:, -28:], 1, keepdims=True) * (1 + np.arange(history.horizon) / 50)
        if self.lifted:
            mean[(history.series["product"] == self.lifted).to_numpy(), slice(*self.during)] *= 1.5
        return forecast_from_quantiles(history, mean, {0.1: 0.6 * mean, 0.9: 1.5 * mean})

    def save(self, folder):
        (folder / "nothing.txt").touch()

    def load(self, folder):
        return self
