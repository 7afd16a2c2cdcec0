"""Ridge regression under any of the losses."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.models.losses import Loss
from forestock.stored import stored_as

LOWEST_SCORE, HIGHEST_SCORE = -6, 4


@stored_as(low="low", high="high", slopes="slopes", intercept="intercept")
@dataclass(frozen=True)
class Linear:
    low: Floats  # features are held to the range that was trained on
    high: Floats
    slopes: Floats
    intercept: float

    def __call__(self, x: Floats) -> Floats:
        """The score of each row. `x` is features by rows."""
        score = self.slopes @ x.clip(self.low[:, None], self.high[:, None]) + np.float32(self.intercept)
        return np.asarray(np.clip(score, LOWEST_SCORE, HIGHEST_SCORE))


def fit_linear(
    x: Floats,
    y: Floats,
    weight: Floats,
    offset: Floats,
    loss: Loss,
    ridge: Floats,
    prior: Floats | None = None,
    signs: Ints | None = None,
) -> Linear:
    """By Newton's method. `x` is features by rows, and the regression adds to each row's `offset`.

    `ridge` is the prior's share of the evidence for each slope, and last for the intercept. The `prior` slopes are
    zero unless they are given. A slope whose sign is +1 or -1 is held to that side of zero.
    """
    if not y.any():
        zeros = np.zeros(len(x), np.float32)
        return Linear(zeros, zeros, zeros, 0.0)
    prior = np.zeros(len(x)) if prior is None else prior
    signs = np.zeros(len(x), int) if signs is None else signs
    weight = weight / weight.sum()
    centre = x @ weight
    centred = np.vstack([x - centre[:, None], np.ones((1, len(y)), np.float32)])  # the last is the intercept's
    # A feature in its own units is reined in by its variance; one that barely varies is not blown up.
    ridge = ridge * np.maximum(np.einsum("ij,ij,j->i", centred, centred, weight), 0.03)
    slopes = prior = np.r_[prior, prior @ centre]
    free = np.ones(len(centred), bool)
    score = offset + prior.astype(np.float32) @ centred
    for _ in range(loss.newton_steps):
        pull, bend = loss.derivatives(y, score)
        # The noisier the rows, the less they say.
        noise = weight @ loss.dispersion(pull, score)
        penalty = ridge * float(np.clip(4 * noise, 0.05, 10))
        scaled = centred * np.sqrt(weight * bend)
        curvature = (scaled @ scaled.T).astype(float) + np.diag(penalty)
        goal = curvature @ slopes + centred @ (weight * pull) - penalty * (slopes - prior)
        slopes = _solve_with_signs(curvature, goal, signs, free)
        score = offset + (slopes.astype(np.float32) @ centred).clip(LOWEST_SCORE, HIGHEST_SCORE)
    intercept = float(slopes[-1] - slopes[:-1] @ centre)
    return Linear(x.min(1), x.max(1), slopes[:-1].astype(np.float32), intercept)


def _solve_with_signs(curvature: Floats, goal: Floats, signs: Ints, free: Bools) -> Floats:
    """Solves for the free slopes. One with the wrong sign is struck from `free`, in place, and stays at zero."""
    while True:
        slopes = np.zeros(len(goal))
        slopes[free] = np.linalg.solve(curvature[free][:, free], goal[free])
        wrong = slopes[:-1] * signs < 0
        if not wrong.any():
            return slopes
        free[:-1] &= ~wrong
