"""Ridge regression with a Tweedie loss, on the log scale."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints

POWER = 1.2  # between Poisson (1) and gamma (2)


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
    x: Floats,
    y: Floats,
    weight: Floats,
    offset: Floats,
    ridge: Floats,
    signs: Ints,
    prior: Floats | None = None,
    power: float = POWER,
) -> Linear:
    """Newton's method. `ridge` is the prior's share of the evidence for each slope, and last for the intercept."""
    if not y.any():
        return Linear(none := np.zeros(len(x), np.float32), none, none, 0.0)
    weight = weight / weight.sum()
    centre = x @ weight
    z = np.vstack([x - centre[:, None], np.ones((1, len(y)), np.float32)])
    # A feature in its own units is reined in by its variance; one that barely varies is not blown up.
    penalty = ridge * np.maximum(np.einsum("ij,ij,j->i", z, z, weight), 0.03)
    # The prior is on features as they are, so its intercept undoes their centring.
    prior = np.zeros(len(z)) if prior is None else np.r_[prior, prior @ centre]
    slopes, free, score, base = prior, np.ones(len(z), bool), offset + prior.astype(np.float32) @ z, penalty
    for _ in range(4):
        mean, tilt = np.exp(score), weight * np.exp((1 - power) * score)
        # The noisier the rows, the less they say.
        penalty = base * float(np.clip(tilt / mean @ (y - mean) ** 2 / 0.25, 0.05, 10))
        scaled = z * np.sqrt(tilt * ((2 - power) * mean + (power - 1) * y))
        curvature = (scaled @ scaled.T).astype(float) + np.diag(penalty)
        goal = curvature @ slopes + z @ (tilt * (y - mean)) - penalty * (slopes - prior)
        while True:
            slopes = np.zeros(len(z))
            slopes[free] = np.linalg.solve(curvature[free][:, free], goal[free])
            if not (wrong := slopes[:-1] * signs < 0).any():
                break
            free[:-1] &= ~wrong
        score = offset + (slopes.astype(np.float32) @ z).clip(-6, 4)
    return Linear(x.min(1), x.max(1), slopes[:-1].astype(np.float32), float(slopes[-1] - slopes[:-1] @ centre))


def deviance(y: Floats, score: Floats, weight: Floats) -> float:
    """The Tweedie loss, up to a constant."""
    return float(
        weight
        @ (y * np.exp((1 - POWER) * score) / (POWER - 1) + np.exp((2 - POWER) * score) / (2 - POWER)).astype(float)
    )
