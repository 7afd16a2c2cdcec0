"""Feature distribution smoothing (Yang and others, 2021): rare labels borrow the statistics of their neighbours."""

import torch
from torch import Tensor

BINS = 20
KERNEL_WIDTH = 1.0  # in bins
MOMENTUM = 0.9  # of the running statistics, from one epoch to the next
RIDGE = 0.01  # as a share of a bin's mean variance


class FeatureSmoothing:
    """A calibration layer for training: it whitens each label bin's features, and colours them like the bins around.

    A forecast has no label, so there the features pass as they are.
    """

    def __init__(self, size: int, highest_label: float, device: torch.device) -> None:
        self.bin_edges = torch.linspace(0, highest_label, BINS + 1, device=device)[1:-1]
        self.identity = torch.eye(size, device=device)
        # This epoch's totals in each bin.
        self.counts = torch.zeros(BINS, device=device)
        self.sums = torch.zeros(BINS, size, device=device)
        self.products = torch.zeros(BINS, size, size, device=device)
        # The running statistics of the epochs before.
        self.is_seen = torch.zeros(BINS, dtype=torch.bool, device=device)
        self.means = torch.zeros_like(self.sums)
        self.covariances = torch.zeros_like(self.products)
        # The calibration that follows from those: features times a bin's map, plus its shift.
        self.maps = self.identity.repeat(BINS, 1, 1)
        self.shifts = torch.zeros_like(self.sums)

    def __call__(self, features: Tensor, labels: Tensor) -> Tensor:
        """Calibrates rows of features by the label of each, and counts them towards the next epoch's statistics."""
        bins, order = torch.bucketize(labels, self.bin_edges).sort(stable=True)
        bin_sizes = torch.bincount(bins, minlength=BINS).tolist()
        calibrated = []
        for number, rows in enumerate(torch.split(features[order], bin_sizes)):
            values = rows.detach()
            self.counts[number] += len(values)
            self.sums[number] += values.sum(0)
            self.products[number] += values.T @ values
            calibrated.append(rows @ self.maps[number] + self.shifts[number])
        return torch.cat(calibrated)[order.argsort()]

    def end_epoch(self) -> None:
        """Moves the running statistics towards this epoch's, and settles the calibration of the next."""
        self._update_statistics()
        self._update_calibration()

    def _update_statistics(self) -> None:
        has_rows = self.counts > 1
        counts = self.counts.clamp(min=1)
        means = self.sums / counts[:, None]
        covariances = self.products / counts[:, None, None] - means[:, :, None] * means[:, None]
        new_share = has_rows * torch.where(self.is_seen, 1 - MOMENTUM, 1)
        self.means += new_share[:, None] * (means - self.means)
        self.covariances += new_share[:, None, None] * (covariances - self.covariances)
        self.is_seen |= has_rows
        for total in (self.counts, self.sums, self.products):
            total.zero_()

    def _update_calibration(self) -> None:
        places = torch.arange(BINS, device=self.means.device)
        kernel = torch.exp(-((places[:, None] - places) ** 2) / (2 * KERNEL_WIDTH**2)) * self.is_seen
        kernel /= kernel.sum(1, keepdim=True).clamp(min=1e-30)
        smoothed_means = kernel @ self.means
        smoothed_covariances = torch.einsum("ab,bij->aij", kernel, self.covariances)

        # A thin bin has directions without any variance, which must not be stretched without bound.
        mean_variances = smoothed_covariances.diagonal(0, 1, 2).mean(1)
        ridge = self.identity * (RIDGE * mean_variances + 1e-8)[:, None, None]
        whiten = _matrix_power(self.covariances + ridge, -0.5)
        colour = _matrix_power(smoothed_covariances + ridge, 0.5)
        self.maps = torch.where(self.is_seen[:, None, None], whiten @ colour, self.identity)
        mapped_means = torch.einsum("bi,bij->bj", self.means, self.maps)
        self.shifts = (smoothed_means - mapped_means) * self.is_seen[:, None]


def _matrix_power(matrices: Tensor, exponent: float) -> Tensor:
    """Of each symmetric matrix in a stack."""
    values, vectors = torch.linalg.eigh(matrices)
    powered: Tensor = (vectors * values.clamp(min=1e-8)[:, None] ** exponent) @ vectors.mT
    return powered
