"""How much each member of a blend counts."""

import numpy as np

from forestock.arrays import Floats


def stack(members: Floats, y: Floats, weight: Floats, targets: float, prior: Floats, select: bool = False) -> Floats:
    """Shares that add up to one, by non-negative least squares on held-out errors. With few, they are the prior.

    With `select`, the best member takes all.
    """
    scaled = (members - y).clip(-20, 20) * np.sqrt(weight / (members.mean(0) + 0.2))
    gram = (scaled @ scaled.T).astype(float)
    if select and len(y):
        return np.asarray(np.arange(len(members)) == np.diag(gram).argmin(), np.float32)
    ridge = 10 / (targets + 1)
    gram = gram / (np.diag(gram).min() + 1e-3 * np.diag(gram).mean() + 1e-30) + np.eye(len(members)) * ridge
    free = np.ones(len(members), bool)
    while True:
        pulled, even = np.linalg.solve(gram[free][:, free], np.c_[ridge * prior[free], np.ones(free.sum())]).T
        weights = np.zeros(len(members))
        weights[free] = pulled + even * (1 - pulled.sum()) / even.sum()
        if weights.min() >= 0:
            return np.asarray(weights / weights.sum(), np.float32)
        free[weights.argmin()] = False
