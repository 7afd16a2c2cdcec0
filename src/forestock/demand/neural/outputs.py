"""What a network says of a period: a negative binomial for counts, or a Student-t, both relative to the level."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

EXACT = 16  # counts below it are drawn from their own probabilities


@dataclass(frozen=True)
class Output:
    mean: Tensor
    width: Tensor  # the Student-t's scale; of the negative binomial, the deviation beyond a Poisson's
    freedom: Tensor  # of the Student-t
    units: Tensor  # counts in one level
    counted: Tensor

    @staticmethod
    def of(raw: Tensor, guess: Tensor, noise: Tensor, units: Tensor, counted: Tensor) -> "Output":
        """Zeros stand for the first guess, as noisy as the series has been."""
        factor, width, freedom = raw.unbind(-1)
        mean = guess * torch.exp(5 * torch.tanh(factor / 5))
        width = mean * (0.7 * noise * torch.exp(3 * torch.tanh(width / 3)) + 0.005)
        return Output(mean, width, 3 + functional.softplus(2 + freedom), units, counted)

    def variance(self) -> Tensor:
        return torch.where(
            self.counted, self.mean / self.units + self.width**2, self.width**2 * self.freedom / (self.freedom - 2)
        )

    def log_likelihood(self, y: Tensor) -> Tensor:
        count, expected, size = y * self.units, self.mean * self.units, (self.mean / self.width) ** 2
        ways = torch.lgamma(count + size) - torch.lgamma(size) - torch.lgamma(count + 1)
        binomial = ways - size * torch.log1p(expected / size) - count * torch.log1p(size / expected)
        half = (self.freedom + 1) / 2
        height = torch.lgamma(half) - torch.lgamma(half - 0.5) - torch.log(self.width * (math.pi * self.freedom) ** 0.5)
        student = height - half * torch.log1p(((y - self.mean) / self.width) ** 2 / self.freedom)
        return torch.where(self.counted, binomial, student)

    def draw(self, score: Tensor, other: Tensor) -> Tensor:
        """A draw for each pair of standard normal scores. Like inputs give like draws, which a scenario needs."""
        student = self.mean + self.width * score / _gamma(self.freedom / 2, other).clamp(min=0.01).sqrt()
        if not self.counted.any():
            return student.clamp(min=0)
        expected, size = self.mean * self.units, (self.mean / self.width) ** 2
        chance, odds = torch.exp(-size * torch.log1p(expected / size)), expected / (expected + size)
        left, count = torch.special.ndtr(score) - chance, torch.zeros_like(expected)
        for sold in range(EXACT):
            count += left > 0
            chance = (chance * odds * (size + sold) / (sold + 1)).clamp(min=1e-20)  # subnormal numbers are slow
            left -= chance
        large = (expected * _gamma(size * odds, score)).round().clamp(min=EXACT)
        return torch.where(self.counted, torch.where(count < EXACT, count, large) / self.units, student.clamp(min=0))


def _gamma(shape: Tensor, score: Tensor) -> Tensor:
    """The quantile of a gamma variable with mean 1, by Wilson and Hilferty's cube."""
    return (1 - 1 / (9 * shape) + score / (9 * shape).sqrt()).clamp(min=0) ** 3
