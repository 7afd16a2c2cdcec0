"""For skewed sales: a loss that expects the skew, a transform that removes it, or weights for rare labels."""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.stored import stored_as

FLOOR = 0.1  # of the first guess, added before a transform so that zero has one
NOISE = np.array([-2.5, -1.8, -1.2, -0.7, -0.2, 0.3])  # edges of the classes of log volatility


@stored_as(power="power", exponent="exponent", residuals="residuals")
@dataclass(frozen=True)
class Loss:
    """Tweedie of some power on the log scale; or, with an exponent, least squares after a Box-Cox transform."""

    power: float = 1.2  # between Poisson (1) and gamma (2)
    exponent: float | None = None  # 0 is the logarithm
    residuals: Floats | None = None  # classes of noise by quantiles, to undo the transform without bias

    def prepared(self, y: Floats, shape: Floats) -> tuple[Floats, Floats]:
        """The label, and the score that the first guess amounts to."""
        if self.exponent is None:
            return y, np.log(shape)
        return _box_cox((y / shape + FLOOR) / (1 + FLOOR), self.exponent), np.zeros_like(y)

    def derivatives(self, label: Floats, score: Floats) -> tuple[Floats, Floats]:
        """Which way each score should move, and the curvature."""
        if self.exponent is not None:
            return label - score, np.ones_like(score)
        mean, tilt = np.exp(score), np.exp((1 - self.power) * score)
        return tilt * (label - mean), tilt * ((2 - self.power) * mean + (self.power - 1) * label)

    def total(self, label: Floats, score: Floats, weight: Floats) -> float:
        """Up to a constant."""
        power = max(self.power, 1.001)
        score = score.astype(float)
        if self.exponent is not None:
            return float(weight @ (label - score) ** 2)
        return float(
            weight @ (label * np.exp((1 - power) * score) / (power - 1) + np.exp((2 - power) * score) / (2 - power))
        )

    def objective(self) -> dict[str, object]:
        return (
            {"objective": "tweedie", "tweedie_variance_power": self.power}
            if self.exponent is None
            else {"objective": "l2"}
        )

    def with_residuals(self, errors: Floats, volatility: Floats) -> "Loss":
        """Keeps 32 equal slices of each class's held-out errors, for Duan's smearing."""
        if self.exponent is None:
            return self
        kind, rows = _classes(volatility), []
        for number in range(len(NOISE) + 1):
            own = np.sort(errors[kind == number] if (kind == number).sum() >= 128 else errors)
            rows.append([part.mean() for part in np.array_split(own, 32)] if len(own) >= 32 else np.zeros(32))
        return replace(self, residuals=np.array(rows, np.float32))

    def mean(self, score: Floats, shape: Floats, volatility: Floats) -> Floats:
        if self.exponent is None or self.residuals is None:
            return np.exp(score)
        z = score[:, None] + self.residuals[_classes(volatility)]
        back = np.exp(z) if self.exponent == 0 else (1 + self.exponent * z).clip(0) ** (1 / self.exponent)
        return np.asarray((back.mean(1) * (1 + FLOOR) - FLOOR).clip(1e-4) * shape)


def _classes(volatility: Floats) -> Ints:
    return np.searchsorted(NOISE, volatility)


def _box_cox(values: Floats, exponent: float) -> Floats:
    return np.log(values) if exponent == 0 else np.asarray((values**exponent - 1) / exponent)


def likeliest_exponent(ratios: Floats, weight: Floats) -> float:
    """The Box-Cox exponent under which actual over first guess is most like a normal variable."""
    values, weight = ratios.astype(float) + FLOOR, weight / max(weight.sum(), 1e-30)

    def likelihood(exponent: float) -> float:
        z = _box_cox(values, exponent)
        return float((exponent - 1) * (weight @ np.log(values)) - np.log(weight @ (z - weight @ z) ** 2 + 1e-12) / 2)

    return max((0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0), key=likelihood)


def label_weights(labels: Floats, bins: int = 60, width: float = 2) -> Floats:
    """Label distribution smoothing (Yang and others, 2021): one over the root of the smoothed density."""
    place = np.log1p(labels)
    place = (place / max(place.max(initial=0), 1e-9) * (bins - 1)).round().astype(int)
    kernel = np.exp(-(np.arange(-3 * width, 3 * width + 1) ** 2) / (2 * width**2))
    density = np.convolve(np.bincount(place, minlength=bins), kernel / kernel.sum(), "same")
    weights = 1 / np.sqrt(density[place])
    return np.asarray(weights / max(weights.mean(), 1e-30) if len(weights) else weights, np.float32)
