"""Ridge regression under any of the losses."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.models.losses import Loss
from forestock.stored import stored_as


@stored_as(low="low", high="high", slopes="slopes", intercept="intercept")
@dataclass(frozen=True)
class Linear:
    low: Floats  # features are held to the range that was trained on
    high: Floats
    slopes: Floats
    intercept: float

    def __call__(self, x: Floats) -> Floats:
        """`x` has a row for each feature."""
        return np.asarray(
            np.clip(self.slopes @ x.clip(self.low[:, None], self.high[:, None]) + np.float32(self.intercept), -6, 4)
        )


def fit_linear(
    x: Floats, y: Floats, weight: Floats, offset: Floats, loss: Loss, ridge: Floats, prior: Floats, signs: Ints
) -> Linear:
    """Newton's method. `ridge` is the prior's share of the evidence for each slope, and last for the intercept."""
    if not y.any():
        return Linear(none := np.zeros(len(x), np.float32), none, none, 0.0)
    weight = weight / weight.sum()
    centre = x @ weight
    z = np.vstack([x - centre[:, None], np.ones((1, len(y)), np.float32)])
    # A feature in its own units is reined in by its variance; one that barely varies is not blown up.
    ridge = ridge * np.maximum(np.einsum("ij,ij,j->i", z, z, weight), 0.03)
    slopes = prior = np.r_[prior, prior @ centre]
    free, score = np.ones(len(z), bool), offset + prior.astype(np.float32) @ z
    for _ in range(4 if loss.exponent is None else 2):
        pull, bend = loss.derivatives(y, score)
        # The noisier the rows, the less they say.
        noise = weight @ (pull**2 * (np.exp((loss.power - 2) * score) if loss.exponent is None else 1))
        penalty = ridge * float(np.clip(4 * noise, 0.05, 10))
        scaled = z * np.sqrt(weight * bend)
        curvature = (scaled @ scaled.T).astype(float) + np.diag(penalty)
        goal = curvature @ slopes + z @ (weight * pull) - penalty * (slopes - prior)
        while True:
            slopes = np.zeros(len(z))
            slopes[free] = np.linalg.solve(curvature[free][:, free], goal[free])
            if not (wrong := slopes[:-1] * signs < 0).any():
                break
            free[:-1] &= ~wrong
        score = offset + (slopes.astype(np.float32) @ z).clip(-6, 4)
    return Linear(x.min(1), x.max(1), slopes[:-1].astype(np.float32), float(slopes[-1] - slopes[:-1] @ centre))
