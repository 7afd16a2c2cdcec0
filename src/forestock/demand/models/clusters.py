"""Series of a kind, found by k-means on a few traits, so that each kind can have its own blend."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean
from forestock.demand.patterns.lookback import Lookback
from forestock.stored import stored_as

TRAITS = ("size", "selling", "noise", "cycle", "drivers", "drift", "age")


def traits(look: Lookback) -> Floats:
    """Series by TRAITS, mostly as logarithms."""
    grain, length = look.grain, look.panel.length
    recent = look.base[:, -grain.year :]
    level, lately = filled(mean(recent)) + 1e-6, filled(mean(recent[:, -grain.windows[-3] :]))
    lift = look.factors.get("lift")
    columns = [
        np.log(level + 0.01 * np.median(level)),
        filled(mean(np.sign(recent))),
        np.log(divide(look.noise, level, 20).clip(1e-3, 20)),
        np.log(look.index[:, -grain.cycle :].std(1) + 0.05),
        np.zeros(len(level)) if lift is None else np.log(np.log(lift[:, :length]).std(1) + 0.05),
        np.log(np.abs(lately / level - 1) + 0.1),
        np.log1p(np.minimum(length - look.panel.first, 2 * grain.year)),
    ]
    return np.column_stack(columns).astype(np.float32)


@stored_as(deviations="deviations", centres="centres")
@dataclass(frozen=True)
class Clusters:
    deviations: Floats
    centres: Floats

    def __call__(self, described: Floats) -> Ints:
        scaled = described / self.deviations
        return np.asarray(((self.centres**2).sum(1) - 2 * scaled @ self.centres.T).argmin(1))


def find_clusters(described: Floats, importance: Floats, seed: int, most: int = 6) -> Clusters:
    """Series are drawn by their importance, so that the clusters share the error and not the count."""
    from scipy.cluster.vq import kmeans

    deviations = described.std(0) + np.float32(0.05)
    odds = importance.astype(float) + 1e-9
    drawn = np.random.default_rng(seed).choice(len(described), 2000, p=odds / odds.sum())
    count = int(np.clip(len(np.unique(drawn)) // 15, 1, most))
    return Clusters(deviations, kmeans((described / deviations)[drawn], count, 3, rng=seed)[0])
