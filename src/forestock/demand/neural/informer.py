"""Informer (Zhou and others, 2021): ProbSparse attention, distilling, and the whole horizon in one pass."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from forestock.demand.neural.network import Network
from forestock.demand.neural.windows import Batch, Layout
from forestock.tables.calendar import Grain

SIZE = 32


def prob_sparse(query: Tensor, key: Tensor, value: Tensor, factor: int, causal: bool, random: bool) -> Tensor:
    """Self-attention in which only the `factor` ln n most peaked queries attend; the others take the mean value.

    No step makes an n by n array: peaks are judged on as many sampled keys, and only the chosen queries get a mask.
    """
    length, device = query.shape[-2], query.device
    few = min(factor * math.ceil(math.log(length + 1)), length)
    places = torch.arange(length, device=device)
    with torch.no_grad():
        # Evenly spaced keys make a forecast the same every time.
        sampled = torch.randperm(length)[:few].to(device) if random else places[:few] * length // few
        scores = key[..., sampled, :] @ query.mT
        chosen = (scores.amax(-2) - scores.mean(-2)).topk(few, sorted=False).indices[..., None]
    rows = chosen.expand(-1, -1, -1, query.shape[-1])
    visible = places <= chosen if causal else None
    attended = functional.scaled_dot_product_attention(query.gather(-2, rows), key, value, visible)
    lazy = value.cumsum(-2) / (places[:, None] + 1) if causal else value.mean(-2, keepdim=True).expand_as(value)
    return lazy.scatter(-2, rows, attended)


class Layer(nn.Module):
    """Of the encoder; or of the decoder, which is causal and also attends over the encoder's output."""

    def __init__(self, size: int, heads: int, factor: int, decodes: bool) -> None:
        super().__init__()
        self.heads, self.factor = heads, factor
        self.own, self.out = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size))
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(2 + decodes))
        if decodes:
            self.asks, self.recalls, self.back = nn.Linear(size, size), nn.Linear(size, 2 * size), nn.Linear(size, size)

    def _heads(self, x: Tensor, parts: int) -> Tensor:
        return x.view(*x.shape[:2], parts, self.heads, -1).permute(2, 0, 3, 1, 4)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        query, key, value = self._heads(self.own(self.norms[0](x)), 3)
        attended = prob_sparse(query, key, value, self.factor, memory is not None, self.training)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        if memory is not None:
            (query,), (key, value) = self._heads(self.asks(self.norms[2](x)), 1), self._heads(self.recalls(memory), 2)
            x = x + self.back(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        fed: Tensor = x + self.feed(self.norms[1](x))
        return fed


class Bare(nn.Module):
    """The paper's network. It takes the past's channels, and a vector of what is known of each period ahead."""

    def __init__(self, channels: int, size: int, start: int, layers: int = 2, heads: int = 2, factor: int = 3) -> None:
        super().__init__()
        self.start = start  # past periods that the decoder starts from
        self.tokens = nn.Conv1d(channels, size, 3, padding=1, padding_mode="replicate")
        self.encoders = nn.ModuleList(Layer(size, heads, factor, False) for _ in range(layers))
        self.distillers = nn.ModuleList(
            nn.Sequential(nn.Conv1d(size, size, 3, padding=1), nn.ELU(), nn.MaxPool1d(3, 2, 1))
            for _ in range(layers - 1)
        )
        self.norm, self.decoder = nn.LayerNorm(size), Layer(size, heads, factor, True)

    def encode(self, x: Tensor) -> Tensor:
        """Each layer after the first reads half as many steps as the one before."""
        x = self.encoders[0](x)
        for distil, layer in zip(self.distillers, self.encoders[1:], strict=True):
            x = layer(distil(x.mT).mT)
        memory: Tensor = self.norm(x)
        return memory

    def forward(self, past: Tensor, ahead: Tensor) -> Tensor:
        (_, length, _), (_, horizon, size) = past.shape, ahead.shape
        rates = 1e4 ** (-torch.arange(0, size, 2, device=past.device) / size)
        angles = torch.arange(length + horizon, device=past.device)[:, None] * rates
        x = torch.cat([self.tokens(past.mT).mT, ahead], 1) + torch.cat([angles.sin(), angles.cos()], 1) / 2
        decoded: Tensor = self.decoder(x[:, max(length - self.start, 0) :], self.encode(x[:, :length]))
        return decoded[:, -horizon:]


class Informer(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, SIZE)
        self.bare = Bare(self.channels, SIZE, layout.context // 4)

    @staticmethod
    def context(grain: Grain, horizon: int) -> int:
        return max(Network.context(grain, horizon), min(horizon, 2 * grain.year))

    def forward(self, batch: Batch) -> Tensor:
        return torch.relu(self.bare(batch.past, self.covariates(batch)))
