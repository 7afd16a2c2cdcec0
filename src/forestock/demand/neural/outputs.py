"""What a network says of a period: a negative binomial for counts, or a Student-t, both relative to the level."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

EXACT_COUNTS = 16  # counts below it are drawn from their own probabilities
LARGEST_LOG_FACTOR = 5  # on the first guess
LARGEST_LOG_WIDTH = 3  # likewise on the series' usual noise
LEAST_FREEDOM = 3  # so that a Student-t has a variance


@dataclass(frozen=True)
class Output:
    """A distribution for each period of each window. The fields broadcast against each other."""

    mean: Tensor
    width: Tensor  # the Student-t's scale; of the negative binomial, the deviation beyond a Poisson's
    freedom: Tensor  # of the Student-t
    units: Tensor  # counts in one level
    is_counted: Tensor  # whether it is a negative binomial

    @staticmethod
    def of(raw: Tensor, guess: Tensor, noise: Tensor, units: Tensor, is_counted: Tensor) -> Output:
        """From a network's three numbers. Zeros stand for the first guess, as noisy as the series has been."""
        log_factor, log_width, raw_freedom = raw.unbind(-1)
        mean = guess * torch.exp(_soft_clip(log_factor, LARGEST_LOG_FACTOR))
        width = mean * (0.7 * noise * torch.exp(_soft_clip(log_width, LARGEST_LOG_WIDTH)) + 0.005)
        freedom = LEAST_FREEDOM + functional.softplus(2 + raw_freedom)
        return Output(mean, width, freedom, units, is_counted)

    def variance(self) -> Tensor:
        of_counts = self.mean / self.units + self.width**2
        of_student = self.width**2 * self.freedom / (self.freedom - 2)
        return torch.where(self.is_counted, of_counts, of_student)

    def log_likelihood(self, sales: Tensor) -> Tensor:
        """Of sales that are relative to the level."""
        return torch.where(self.is_counted, self._count_log_likelihood(sales), self._student_log_likelihood(sales))

    def draw(self, score: Tensor, tail_score: Tensor) -> Tensor:
        """A draw for each pair of standard normal scores. Like inputs give like draws, which a scenario needs."""
        tail = _gamma_quantile(self.freedom / 2, tail_score).clamp(min=0.01).sqrt()
        student = (self.mean + self.width * score / tail).clamp(min=0)
        if not self.is_counted.any():
            return student
        return torch.where(self.is_counted, self._draw_count(score) / self.units, student)

    def _count_parameters(self) -> tuple[Tensor, Tensor]:
        """The negative binomial's expected count, and its size: the larger that is, the nearer it is to a Poisson."""
        return self.mean * self.units, (self.mean / self.width) ** 2

    def _count_log_likelihood(self, sales: Tensor) -> Tensor:
        count = sales * self.units
        expected, size = self._count_parameters()
        log_ways = torch.lgamma(count + size) - torch.lgamma(size) - torch.lgamma(count + 1)
        return log_ways - size * torch.log1p(expected / size) - count * torch.log1p(size / expected)

    def _student_log_likelihood(self, sales: Tensor) -> Tensor:
        exponent = (self.freedom + 1) / 2
        log_gammas = torch.lgamma(exponent) - torch.lgamma(exponent - 0.5)
        log_peak = log_gammas - torch.log(self.width * (math.pi * self.freedom) ** 0.5)
        return log_peak - exponent * torch.log1p(((sales - self.mean) / self.width) ** 2 / self.freedom)

    def _draw_count(self, score: Tensor) -> Tensor:
        """The quantile at this normal score: exact for small counts, and from a gamma for large ones."""
        expected, size = self._count_parameters()
        success = expected / (expected + size)
        probability = torch.exp(-size * torch.log1p(expected / size))  # of 0, and then of each next count
        share_left = torch.special.ndtr(score) - probability
        small = torch.zeros_like(expected)
        for count in range(EXACT_COUNTS):
            small += share_left > 0
            probability = probability * success * (size + count) / (count + 1)
            probability = probability.clamp(min=1e-20)  # subnormal numbers are slow
            share_left -= probability
        large = (expected * _gamma_quantile(size * success, score)).round().clamp(min=EXACT_COUNTS)
        return torch.where(small < EXACT_COUNTS, small, large)


def _soft_clip(values: Tensor, limit: float) -> Tensor:
    return limit * torch.tanh(values / limit)


def _gamma_quantile(shape: Tensor, score: Tensor) -> Tensor:
    """Of a gamma variable with mean 1, at a normal score, by Wilson and Hilferty's cube."""
    return (1 - 1 / (9 * shape) + score / (9 * shape).sqrt()).clamp(min=0) ** 3
