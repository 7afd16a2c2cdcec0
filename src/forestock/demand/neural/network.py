"""What the four networks share: how a window's covariates go in, and how a distribution comes out."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from forestock.arrays import Floats
from forestock.demand.neural.outputs import Output
from forestock.demand.neural.windows import Batch, Layout
from forestock.tables.calendar import Grain
from forestock.training import diverged

SIZE = 48  # of every hidden state


def tensors(batch: Batch, device: torch.device) -> Batch:
    return Batch(*(torch.as_tensor(np.ascontiguousarray(part), device=device) for part in vars(batch).values()))


class Network(nn.Module):
    """A subclass says how far back it reads, and gives a hidden state for each period ahead."""

    def __init__(self, layout: Layout, size: int = SIZE) -> None:
        super().__init__()
        self.size = size
        self.channels = 2 + len(layout.past.names)
        self.future, self.fixed = (_Linear(len(part.names), size) for part in (layout.future, layout.fixed))
        self.labels = nn.Embedding(1 + sum(layout.labels.values()), size, padding_idx=0)
        self.mix = nn.Sequential(nn.ReLU(), nn.Linear(size, size))
        self.drop = nn.Dropout(0.1)  # of a whole feature in a window
        self.head = nn.Linear(size, 3)
        for weights in (self.labels.weight, self.head.weight, self.head.bias):
            nn.init.zeros_(weights)  # an untrained network gives the first guess

    @staticmethod
    def context(grain: Grain, horizon: int) -> int:
        return {1: 168, 24: 56, 168: 52, 730: 24}[grain.hours]

    def covariates(self, batch: Batch) -> Tensor:
        """All that is known of each period ahead, as one vector."""
        future = batch.future * self.drop(torch.ones_like(batch.future[:, :1]))
        known = self.future(future) + self.fixed(self.drop(batch.fixed))[:, None]
        if batch.labels.shape[-1]:
            bags = batch.labels.flatten(0, 1)
            known = known + nn.functional.embedding_bag(bags, self.labels.weight, mode="sum", padding_idx=0).view_as(
                known
            )
        mixed: Tensor = known + self.mix(known)
        return mixed

    def ask(self, question: Callable[[Batch], Tensor], batch: Batch) -> Floats:
        """One of its methods, with numpy on both sides."""
        with torch.inference_mode():
            answer: Floats = question(tensors(batch, self.head.weight.device)).cpu().numpy()
        if not np.isfinite(answer).all():
            raise diverged()
        return answer

    def output(self, hidden: Tensor, batch: Batch) -> Output:
        return Output.of(self.head(hidden), batch.guess, batch.noise, batch.units, batch.counted)

    def moments(self, batch: Batch) -> Tensor:
        """The mean and variance of each period ahead, from the past alone."""
        output = self.output(self(batch), batch)
        return torch.stack([output.mean, output.variance()])


class _Linear(nn.Module):
    """Unlike torch's own, it may have no inputs, as where the history is one period long."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, size) * 0.3 / (inputs + 1) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight
