"""A large table of weights, of which each step of training reads and updates only a few rows."""

import torch
from torch import Tensor

from forestock.arrays import Ints

MEMORY = 100  # updates of a row, over about which its squared gradients are averaged


class SparseTable:
    """It learns by Adam without momentum, and with one second moment for a whole row."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self._mean_squares = values.new_zeros(len(values), 1)
        self._updates = values.new_zeros(len(values), 1)
        self._taken: list[tuple[Tensor, Tensor]] = []  # since the last step: the rows' numbers, and their copies

    def take(self, rows: Ints) -> Tensor:
        """A copy of these distinct rows. During training it gathers their gradient, for the next `descend`."""
        index = torch.as_tensor(rows, dtype=torch.int64, device=self.values.device)
        copy = self.values.index_select(0, index)
        if torch.is_grad_enabled():
            self._taken.append((index, copy.requires_grad_()))
        return copy

    @torch.no_grad()
    def descend(self, rate: float) -> None:
        """Moves the rows that were taken down their gradients."""
        for index, copy in self._taken:
            gradient = copy.grad
            if gradient is None:
                continue
            updates = self._updates[index] + 1
            self._updates[index] = updates
            latest_squares = torch.linalg.vector_norm(gradient, dim=1, keepdim=True) ** 2 / gradient.shape[1]
            mean_squares = self._mean_squares[index]
            mean_squares += (latest_squares - mean_squares) / updates.clamp(max=MEMORY)
            self._mean_squares[index] = mean_squares
            self.values.index_add_(0, index, gradient.mul_(-rate / (mean_squares.sqrt() + 1e-12)))
        self._taken.clear()
