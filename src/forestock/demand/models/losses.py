"""For skewed sales: a loss that expects the skew, and weights that favour rare sales figures."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from forestock.arrays import Floats
from forestock.stored import stored_as


def _without_transform(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had two more keys, which are empty for this loss."""
    return {key: value for key, value in stored.items() if value is not None or key not in ("exponent", "residuals")}


@stored_as(_without_transform, power="power")
@dataclass(frozen=True)
class Loss:
    """The Tweedie loss. A model gives a score for each row, which is the logarithm of its mean."""

    power: float = 1.2  # between Poisson (1) and gamma (2)
    newton_steps: ClassVar[int] = 4  # that a regression needs under it

    def label(self, actual: Floats, first_guess: Floats) -> Floats:
        """What a model is fitted to."""
        return actual

    def starting_score(self, first_guess: Floats) -> Floats:
        return np.log(first_guess)

    def derivatives(self, label: Floats, score: Floats) -> tuple[Floats, Floats]:
        """Which way each score should move, and the curvature."""
        mean = np.exp(score)
        tilt = np.exp((1 - self.power) * score)
        return tilt * (label - mean), tilt * ((2 - self.power) * mean + (self.power - 1) * label)

    def dispersion(self, pull: Floats, score: Floats) -> Floats:
        """Each row's squared error over the variance that the loss expects. `pull` is its first derivative."""
        return np.asarray(pull**2 * np.exp((self.power - 2) * score))

    def total(self, label: Floats, score: Floats, weight: Floats) -> float:
        """The weighted sum of the rows' losses, up to a constant."""
        power = max(self.power, 1.001)
        score = score.astype(float)
        losses = label * np.exp((1 - power) * score) / (power - 1) + np.exp((2 - power) * score) / (2 - power)
        return float(weight @ losses)

    def objective(self) -> dict[str, object]:
        """As LightGBM's settings."""
        return {"objective": "tweedie", "tweedie_variance_power": self.power}

    def with_residuals(self, errors: Floats, volatility: Floats) -> Loss:
        """A loss that needs the held-out errors to turn a score into a mean keeps them. This one does not."""
        return self

    def mean(self, score: Floats, first_guess: Floats, volatility: Floats) -> Floats:
        """The forecast that a score stands for."""
        return np.exp(score)


def label_weights(labels: Floats, bins: int = 60, width: float = 2) -> Floats:
    """Label distribution smoothing (Yang and others, 2021): one over the root of the smoothed density, with mean 1."""
    logs = np.log1p(labels)
    place = (logs / max(float(logs.max(initial=0)), 1e-9) * (bins - 1)).round().astype(int)
    kernel = np.exp(-(np.arange(-3 * width, 3 * width + 1) ** 2) / (2 * width**2))
    density = np.convolve(np.bincount(place, minlength=bins), kernel / kernel.sum(), "same")
    weights = 1 / np.sqrt(density[place])
    return np.asarray(weights / max(weights.mean(), 1e-30) if len(weights) else weights, np.float32)
