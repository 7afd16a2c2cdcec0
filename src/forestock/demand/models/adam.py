"""The Adam optimiser (Kingma and Ba, 2015), for the networks that are written in numpy."""

import numpy as np

from forestock.arrays import Floats


class Adam:
    """Moves one array of weights, in place. The caller corrects the early steps' bias, by the rate or by the gains."""

    def __init__(self, weights: Floats, epsilon: float) -> None:
        self.weights = weights
        self.epsilon = epsilon
        self.mean = np.zeros_like(weights)  # of the gradient
        self.mean_square = np.zeros_like(weights)

    def step(self, gradient: Floats, rate: float, mean_gain: float, square_gain: float) -> None:
        """A gain is this gradient's share in a running mean: one less the paper's beta."""
        self.mean += mean_gain * (gradient - self.mean)
        self.mean_square += square_gain * (gradient * gradient - self.mean_square)
        self.weights -= rate * self.mean / (np.sqrt(self.mean_square) + self.epsilon)
