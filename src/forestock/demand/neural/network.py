"""What the four networks share: how a window's covariates go in, and how a distribution comes out."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from forestock.arrays import Floats
from forestock.demand.neural.batch import OWN_CHANNELS, Batch, Layout
from forestock.demand.neural.outputs import Output
from forestock.demand.neural.weights import Parts, StoredModule
from forestock.tables.calendar import Grain
from forestock.training import diverged

HIDDEN_SIZE = 48
DROPOUT = 0.1  # of a whole feature in a window

# The hours in a period, as `Grain.hours` gives them.
HOURLY = 1
DAILY = 24
WEEKLY = 168
MONTHLY = 730


def as_tensors(batch: Batch, device: torch.device) -> Batch:
    return batch.converted(lambda values: torch.as_tensor(np.ascontiguousarray(values), device=device))


class Network(StoredModule):
    """A subclass's `forward` gives a hidden state for each period ahead: windows by periods by `size`."""

    def __init__(self, layout: Layout, size: int = HIDDEN_SIZE) -> None:
        super().__init__()
        self.size = size
        self.channels = OWN_CHANNELS + len(layout.past.names)
        self.from_future = _Projection(len(layout.future.names), size)
        self.from_fixed = _Projection(len(layout.fixed.names), size)
        self.label_table = nn.Embedding(1 + sum(layout.label_sizes.values()), size, padding_idx=0)
        self.mix = nn.Linear(size, size)
        self.dropout = nn.Dropout(DROPOUT)
        self.head = nn.Linear(size, 3)  # the three numbers of an `Output`
        for weights in (self.label_table.weight, self.head.weight, self.head.bias):
            nn.init.zeros_(weights)  # an untrained network gives the first guess

    def stored_parts(self) -> Parts:
        return {
            "future": self.from_future,
            "fixed": self.from_fixed,
            "labels": self.label_table,
            "mix.1": self.mix,
            "head": self.head,
        }

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @staticmethod
    def context(grain: Grain, horizon: int) -> int:
        """How many past periods it reads."""
        return {HOURLY: 168, DAILY: 56, WEEKLY: 52, MONTHLY: 24}[grain.hours]

    def covariates(self, batch: Batch) -> Tensor:
        """All that is known of each period ahead, as one vector: windows by periods by `size`."""
        future = batch.future * self.dropout(torch.ones_like(batch.future[:, :1]))
        known = self.from_future(future) + self.from_fixed(self.dropout(batch.fixed))[:, None]
        if batch.labels.shape[-1]:
            rows = batch.labels.flatten(0, 1)
            from_labels = functional.embedding_bag(rows, self.label_table.weight, mode="sum", padding_idx=0)
            known = known + from_labels.view_as(known)
        mixed: Tensor = known + self.mix(torch.relu(known))
        return mixed

    def output(self, hidden: Tensor, batch: Batch) -> Output:
        return Output.of(self.head(hidden), batch.guess, batch.noise, batch.units, batch.is_counted)

    def moments(self, batch: Batch) -> Tensor:
        """The mean and the variance, from the past alone: 2 by windows by periods ahead."""
        output = self.output(self(batch), batch)
        return torch.stack([output.mean, output.variance()])

    def infer(self, method: Callable[[Batch], Tensor], batch: Batch) -> Floats:
        """Calls one of its methods without gradients, and with numpy on both sides."""
        with torch.inference_mode():
            answer: Floats = method(as_tensors(batch, self.device)).cpu().numpy()
        if not np.isfinite(answer).all():
            raise diverged()
        return answer


class _Projection(StoredModule):
    """A linear map. Unlike torch's own, it may have no inputs, as where the history is one period long."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, size) * 0.3 / (inputs + 1) ** 0.5)

    def stored_parts(self) -> Parts:
        return {"weight": self.weight}

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weight
