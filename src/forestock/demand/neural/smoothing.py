"""Feature distribution smoothing (Yang and others, 2021): rare labels borrow the statistics of their neighbours."""

import torch
from torch import Tensor

BINS, WIDTH, MOMENTUM = 20, 1.0, 0.9


class FeatureSmoothing:
    """A calibration layer for training: it whitens each label bin's features, and colours them like the bins around.

    A forecast has no label, so there the features pass as they are.
    """

    def __init__(self, size: int, highest: float, device: torch.device) -> None:
        self.edges = torch.linspace(0, highest, BINS + 1, device=device)[1:-1]
        self.eye = torch.eye(size, device=device)
        self.counts = torch.zeros(BINS, device=device)  # this epoch's, as are the two sums
        self.sums, self.products = self.counts.new_zeros(BINS, size), self.counts.new_zeros(BINS, size, size)
        self.seen = self.counts > 0
        self.means, self.covariances = self.sums.clone(), self.products.clone()
        self.maps, self.shifts = self.eye.repeat(BINS, 1, 1), self.sums.clone()

    def __call__(self, features: Tensor, labels: Tensor) -> Tensor:
        """Rows by features, and a label for each row."""
        bins, order = torch.bucketize(labels, self.edges).sort(stable=True)
        parts = []
        for number, part in enumerate(features[order].split(torch.bincount(bins, minlength=BINS).tolist())):  # type: ignore[no-untyped-call]
            plain = part.detach()
            self.counts[number] += len(plain)
            self.sums[number] += plain.sum(0)
            self.products[number] += plain.T @ plain
            parts.append(part @ self.maps[number] + self.shifts[number])
        return torch.cat(parts)[order.argsort()]

    def end_epoch(self) -> None:
        """Move the running statistics towards this epoch's, smooth them over the bins, and hold them for the next."""
        fresh, counts = self.counts > 1, self.counts.clamp(min=1)
        means = self.sums / counts[:, None]
        covariances = self.products / counts[:, None, None] - means[:, :, None] * means[:, None]
        share = fresh * torch.where(self.seen, 1 - MOMENTUM, 1)
        self.means += share[:, None] * (means - self.means)
        self.covariances += share[:, None, None] * (covariances - self.covariances)
        self.seen |= fresh
        for total in (self.counts, self.sums, self.products):
            total.zero_()

        place = torch.arange(BINS, device=means.device)
        kernel = torch.exp(-((place[:, None] - place) ** 2) / (2 * WIDTH**2)) * self.seen
        kernel /= kernel.sum(1, keepdim=True).clamp(min=1e-30)
        smoothed = torch.einsum("ab,bij->aij", kernel, self.covariances)
        # A thin bin has directions without any variance, which must not be stretched without bound.
        ridge = self.eye * (0.01 * smoothed.diagonal(0, 1, 2).mean(1) + 1e-8)[:, None, None]
        maps = _power(self.covariances + ridge, -0.5) @ _power(smoothed + ridge, 0.5)
        self.maps = torch.where(self.seen[:, None, None], maps, self.eye)
        self.shifts = (kernel @ self.means - torch.einsum("bi,bij->bj", self.means, self.maps)) * self.seen[:, None]


def _power(matrices: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    powered: Tensor = vectors * values.clamp(min=1e-8)[:, None] ** exponent @ vectors.mT
    return powered
