"""Series of a kind, found by k-means on a few traits. `inspect` shows them, and `+clusters` finds its own alike."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.patterns.lookback import LIFT, Lookback
from forestock.demand.windows import Spans
from forestock.stored import stored_as

TRAITS = ("size", "selling", "noise", "cycle", "drivers", "drift", "age")
DRAWS = 2000
SERIES_PER_CLUSTER = 15  # at least, on average


def traits(lookback: Lookback) -> Floats:
    """Series by TRAITS, mostly as logarithms."""
    grain = lookback.grain
    length = lookback.panel.length
    last_year = lookback.base[:, -grain.year :]
    level = filled(mean(last_year)) + 1e-6
    lately = filled(mean(last_year[:, -Spans.of(grain).short :]))
    lift = lookback.factors.get(LIFT)
    columns = {
        "size": np.log(level + 0.01 * np.median(level)),
        "selling": filled(mean(np.sign(last_year))),
        "noise": np.log(divide(lookback.noise, level, 20).clip(1e-3, 20)),
        "cycle": np.log(lookback.index[:, -grain.cycle :].std(1) + 0.05),
        "drivers": np.zeros(len(level)) if lift is None else np.log(np.log(lift[:, :length]).std(1) + 0.05),
        "drift": np.log(np.abs(lately / level - 1) + 0.1),
        "age": np.log1p(np.minimum(length - lookback.panel.first, 2 * grain.year)),
    }
    return np.column_stack([columns[name] for name in TRAITS]).astype(np.float32)


@stored_as(deviations="deviations", centres="centres")
@dataclass(frozen=True)
class Clusters:
    deviations: Floats  # of each trait, which is measured in them
    centres: Floats  # clusters by traits

    def __call__(self, series_traits: Floats) -> Ints:
        """The nearest cluster of each series."""
        scaled = series_traits / self.deviations
        return np.asarray(((self.centres**2).sum(1) - 2 * scaled @ self.centres.T).argmin(1))


def find_clusters(series_traits: Floats, importance: Floats, seed: int, most: int = 6) -> Clusters:
    """Series are drawn by their importance, so that the clusters share the error and not the count."""
    from scipy.cluster.vq import kmeans

    deviations = series_traits.std(0) + np.float32(0.05)
    odds = importance.astype(float) + 1e-9
    drawn = np.random.default_rng(seed).choice(len(series_traits), DRAWS, p=odds / odds.sum())
    clusters = int(np.clip(len(np.unique(drawn)) // SERIES_PER_CLUSTER, 1, most))
    centres, _ = kmeans((series_traits / deviations)[drawn], clusters, 3, rng=seed)
    return Clusters(deviations, centres)
