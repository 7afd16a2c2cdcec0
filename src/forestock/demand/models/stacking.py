"""How much each member of a blend counts."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.models.training import TrainingSet
from forestock.demand.patterns.lookback import Lookback
from forestock.stored import stored_as


@stored_as(weights="weights")
@dataclass(frozen=True)
class Stack:
    """The members' shares, which are the same for every series."""

    weights: Floats  # groups of series by members; here there is one group

    def groups(self, lookback: Lookback) -> Ints:
        """For each series, its row of the weights."""
        return np.zeros(len(lookback.panel), int)

    def mix(self, members: Floats, group: Ints) -> Floats:
        """The weighted sum of forecasts that are members by rows, given each row's group."""
        return np.asarray(np.einsum("rm,mr->r", self.weights[group], members))


def fit_stack(members: Floats, training: TrainingSet, prior: Floats) -> Stack:
    """From the members' held-out forecasts, which are members by training rows."""
    return Stack(best_shares(members, training.actual, training.weight, training.evidence, prior)[None])


def error_products(members: Floats, actual: Floats, weight: Floats) -> Floats:
    """Members by members: the weighted sums of the products of their errors. The diagonal has the squared errors."""
    errors = (members - actual).clip(-20, 20) * np.sqrt(weight / (members.mean(0) + 0.2))
    return np.asarray(errors @ errors.T, float)


def best_shares(members: Floats, actual: Floats, weight: Floats, evidence: float, prior: Floats) -> Floats:
    """Shares that add up to one, by non-negative least squares. With little evidence, they stay near the prior.

    `members` are held-out forecasts, members by rows. `evidence` is how many independent outcomes these amount to.
    """
    products = error_products(members, actual, weight)
    squares = np.diag(products)
    ridge = 10 / (evidence + 1)
    products = products / (squares.min() + 1e-3 * squares.mean() + 1e-30) + np.eye(len(members)) * ridge
    free = np.ones(len(members), bool)
    while True:
        # Any multiple of the second solution may be added to the first, and one makes the shares add up.
        goals = np.c_[ridge * prior[free], np.ones(free.sum())]
        towards_prior, least_error = np.linalg.solve(products[free][:, free], goals).T
        shares = np.zeros(len(members))
        shares[free] = towards_prior + least_error * (1 - towards_prior.sum()) / least_error.sum()
        if shares.min() >= 0:
            return np.asarray(shares / shares.sum(), np.float32)
        free[shares.argmin()] = False
