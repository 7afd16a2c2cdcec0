"""`+clusters` and `+select`: each cluster has its own shares of the members, or its own best member.

What is clustered is the stretches between change points. A series is forecast as its last stretch's cluster.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.articles.stretches import Stretches
from forestock.demand.models.clusters import Clusters, find_clusters, traits
from forestock.demand.models.stacking import Stack, best_shares, error_products, fit_stack
from forestock.demand.models.training import TrainingSet
from forestock.demand.patterns.lookback import Lookback


@dataclass(frozen=True)
class ClusteredStack(Stack):
    """The weights have a row for each cluster."""

    clusters: Clusters
    of_stretches: bool = True  # a model of format 1 clustered whole series

    def groups(self, lookback: Lookback) -> Ints:
        if not self.of_stretches:
            return self.clusters(traits(lookback))
        stretches = Stretches.of(lookback)
        return self.clusters(stretches.traits[stretches.number[:, -1]])


def fit_clustered_stack(
    members: Floats, training: TrainingSet, prior: Floats, lookback: Lookback, select: bool, seed: int
) -> ClusteredStack:
    """As `fit_stack`. A cluster's shares lean on those of all series; with `select`, its best member takes all."""
    (overall,) = fit_stack(members, training, prior).weights
    stretches = Stretches.of(lookback)
    stretch_of_row = stretches.number[training.rows.series, training.rows.origin]
    importance = np.bincount(stretch_of_row, training.weight, len(stretches.traits)).astype(float)
    clusters = find_clusters(stretches.traits, importance, seed)
    cluster_of_row = clusters(stretches.traits)[stretch_of_row]
    weights: list[Floats] = []
    for cluster in range(len(clusters.centres)):
        own = cluster_of_row == cluster
        forecasts, actual, weight = members[:, own], training.actual[own], training.weight[own]
        if select and own.any():
            best = np.diag(error_products(forecasts, actual, weight)).argmin()
            weights.append(np.eye(len(members), dtype=np.float32)[best])
        else:
            evidence = training.evidence * own.sum() / (30 * len(own) + 1)
            weights.append(best_shares(forecasts, actual, weight, evidence, overall))
    return ClusteredStack(np.array(weights), clusters)
