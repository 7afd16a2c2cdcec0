"""`+poisson`, `+log`, `+box-cox` and `+lds`: other ways for the global model to meet skewed sales."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from forestock.arrays import Floats, divide
from forestock.demand.models.boosting import Boosted, fit_boosted, learning_weights
from forestock.demand.models.losses import Loss, label_weights
from forestock.demand.models.training import Fold, TrainingSet
from forestock.stored import stored_as

LOSSES = ("tweedie", "poisson", "log", "box-cox")
EXPONENTS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)  # that Box-Cox chooses from
FLOOR = 0.1  # of the first guess, added before a transform so that zero has one
VOLATILITIES = np.array([-2.5, -1.8, -1.2, -0.7, -0.2, 0.3])  # edges of the classes that each keep their own errors
SLICES = 32  # of a class's errors, each kept as its mean
FEWEST_ERRORS = 128  # a class with fewer takes those of all rows


@stored_as(power="power", exponent="exponent", residuals="residuals")
@dataclass(frozen=True)
class BoxCox(Loss):
    """Least squares on a Box-Cox transform of actual over first guess. It takes the Tweedie loss's place."""

    exponent: float = 0.0  # 0 is the logarithm
    residuals: Floats | None = None  # classes of volatility by SLICES, once it is fitted
    newton_steps: ClassVar[int] = 2

    def label(self, actual: Floats, first_guess: Floats) -> Floats:
        return _box_cox((actual / first_guess + FLOOR) / (1 + FLOOR), self.exponent)

    def starting_score(self, first_guess: Floats) -> Floats:
        return np.zeros_like(first_guess)

    def derivatives(self, label: Floats, score: Floats) -> tuple[Floats, Floats]:
        return label - score, np.ones_like(score)

    def dispersion(self, pull: Floats, score: Floats) -> Floats:
        return pull**2

    def total(self, label: Floats, score: Floats, weight: Floats) -> float:
        return float(weight @ (label - score.astype(float)) ** 2)

    def objective(self) -> dict[str, object]:
        return {"objective": "l2"}

    def with_residuals(self, errors: Floats, volatility: Floats) -> BoxCox:
        classes = np.searchsorted(VOLATILITIES, volatility)
        residuals = np.zeros((len(VOLATILITIES) + 1, SLICES), np.float32)
        for number in range(len(residuals)):
            in_class = classes == number
            own = np.sort(errors[in_class] if in_class.sum() >= FEWEST_ERRORS else errors)
            if len(own) >= SLICES:
                residuals[number] = [part.mean() for part in np.array_split(own, SLICES)]
        return replace(self, residuals=residuals)

    def mean(self, score: Floats, first_guess: Floats, volatility: Floats) -> Floats:
        """Duan's smearing: the transform is undone for the score plus each held-out error, which leaves no bias."""
        assert self.residuals is not None
        labels = score[:, None] + self.residuals[np.searchsorted(VOLATILITIES, volatility)]
        ratios = np.exp(labels) if self.exponent == 0 else (1 + self.exponent * labels).clip(0) ** (1 / self.exponent)
        return np.asarray((ratios.mean(1) * (1 + FLOOR) - FLOOR).clip(1e-4) * first_guess)


def _box_cox(values: Floats, exponent: float) -> Floats:
    return np.log(values) if exponent == 0 else np.asarray((values**exponent - 1) / exponent)


def _likeliest_exponent(training: TrainingSet) -> float:
    """The exponent under which actual over first guess is most like a normal variable."""
    ratios = np.concatenate([fold.actual / fold.design.shape for fold in training.folds]).astype(float) + FLOOR
    weight = training.weight / max(float(training.weight.sum()), 1e-30)

    def log_likelihood(exponent: float) -> float:
        transformed = _box_cox(ratios, exponent)
        variance = weight @ (transformed - weight @ transformed) ** 2
        return float((exponent - 1) * (weight @ np.log(ratios)) - np.log(variance + 1e-12) / 2)

    return max(EXPONENTS, key=log_likelihood)


def _choose_loss(name: str, training: TrainingSet) -> Loss:
    if name == "box-cox":
        return BoxCox(exponent=_likeliest_exponent(training))
    return {"tweedie": Loss(), "poisson": Loss(power=1.0), "log": BoxCox(exponent=0.0)}[name]


def _weights_favouring_rare_sales(fold: Fold) -> Floats:
    return learning_weights(fold) * label_weights(fold.actual * fold.design.scale)


def fit_for_skew(
    training: TrainingSet, effort: float, seed: int, loss_name: str, favour_rare: bool
) -> tuple[Boosted, Floats]:
    """As `fit_boosted`, under one of LOSSES and perhaps with label distribution smoothing."""
    loss = _choose_loss(loss_name, training)
    weigh = _weights_favouring_rare_sales if favour_rare else learning_weights
    model, held_out = fit_boosted(training, effort, seed, loss, weigh)
    if not favour_rare and not isinstance(loss, BoxCox):
        return model, held_out
    # Weights that follow the sales bias the mean, and so does a transform. The held-out total shows by how much.
    weight = np.concatenate([learning_weights(fold) for fold in training.folds])
    gain = float(divide(weight @ training.actual, weight @ held_out, 1))
    return replace(model, gain=gain), gain * held_out
