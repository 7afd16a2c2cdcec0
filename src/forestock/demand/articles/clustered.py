"""`+clusters` and `+select`: each cluster of series has its own shares of the members, or its own best member."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.models.clusters import Clusters, find_clusters, traits
from forestock.demand.models.stacking import Stack, best_shares, error_products, fit_stack
from forestock.demand.models.training import TrainingSet
from forestock.demand.patterns.lookback import Lookback


@dataclass(frozen=True)
class ClusteredStack(Stack):
    """The weights have a row for each cluster."""

    clusters: Clusters

    def groups(self, lookback: Lookback) -> Ints:
        return self.clusters(traits(lookback))


def fit_clustered_stack(
    members: Floats, training: TrainingSet, prior: Floats, lookback: Lookback, select: bool, seed: int
) -> ClusteredStack:
    """As `fit_stack`. A cluster's shares lean on those of all series; with `select`, its best member takes all."""
    (overall,) = fit_stack(members, training, prior).weights
    series_traits = traits(lookback)
    importance = np.bincount(training.rows.series, training.weight, len(series_traits)).astype(float)
    clusters = find_clusters(series_traits, importance, seed)
    cluster_of_row = clusters(series_traits)[training.rows.series]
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
