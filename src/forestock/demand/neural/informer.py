"""Informer (Zhou and others, 2021): ProbSparse attention, distilling, and the whole horizon in one pass.

A sequence here is windows by steps by `size`. Split into heads, it is windows by heads by steps by a head's size.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from forestock.demand.neural.batch import Batch, Layout
from forestock.demand.neural.network import Network
from forestock.demand.neural.weights import Parts, StoredModule
from forestock.tables.calendar import Grain

INFORMER_SIZE = 32
LONGEST_WAVE = 1e4  # of the positional encoding, in steps over 2 pi


def prob_sparse(query: Tensor, key: Tensor, value: Tensor, factor: int, causal: bool, random: bool) -> Tensor:
    """Self-attention in which only the `factor` ln n most peaked queries attend; the others take the mean value.

    No step makes an n by n array: peaks are judged on as many sampled keys, and only the chosen queries get a mask.
    """
    length = query.shape[-2]
    sample_size = min(factor * math.ceil(math.log(length + 1)), length)
    places = torch.arange(length, device=query.device)
    with torch.no_grad():
        if random:
            sampled = torch.randperm(length)[:sample_size].to(query.device)
        else:  # evenly spaced keys make a forecast the same every time
            sampled = places[:sample_size] * length // sample_size
        scores = key[..., sampled, :] @ query.mT
        peakedness = scores.amax(-2) - scores.mean(-2)
        chosen = peakedness.topk(sample_size, sorted=False).indices[..., None]
    chosen_rows = chosen.expand(-1, -1, -1, query.shape[-1])
    is_visible = places <= chosen if causal else None
    attended = functional.scaled_dot_product_attention(query.gather(-2, chosen_rows), key, value, is_visible)
    means = value.cumsum(-2) / (places[:, None] + 1) if causal else value.mean(-2, keepdim=True).expand_as(value)
    return means.scatter(-2, chosen_rows, attended)


class _Layer(StoredModule):
    """What the encoder's and the decoder's layers share: ProbSparse self-attention, and a feed-forward network."""

    def __init__(self, size: int, heads: int, factor: int) -> None:
        super().__init__()
        self.heads = heads
        self.factor = factor
        self.query_key_value = nn.Linear(size, 3 * size)
        self.from_attention = nn.Linear(size, size)
        self.widen = nn.Linear(size, 2 * size)
        self.narrow = nn.Linear(2 * size, size)
        self.attention_norm = nn.LayerNorm(size)
        self.feed_norm = nn.LayerNorm(size)

    def stored_parts(self) -> Parts:
        return {
            "own": self.query_key_value,
            "out": self.from_attention,
            "feed.0": self.widen,
            "feed.2": self.narrow,
            "norms.0": self.attention_norm,
            "norms.1": self.feed_norm,
        }

    def _attend_to_itself(self, sequence: Tensor, causal: bool) -> Tensor:
        query, key, value = self._split_heads(self.query_key_value(self.attention_norm(sequence)), parts=3)
        attended = prob_sparse(query, key, value, self.factor, causal, random=self.training)
        updated: Tensor = sequence + self.from_attention(_join_heads(attended))
        return updated

    def _feed_forward(self, sequence: Tensor) -> Tensor:
        updated: Tensor = sequence + self.narrow(torch.relu(self.widen(self.feed_norm(sequence))))
        return updated

    def _split_heads(self, projected: Tensor, parts: int) -> Tensor:
        """From so many sequences side by side, to each of them split into heads."""
        window_count, steps, _ = projected.shape
        return projected.view(window_count, steps, parts, self.heads, -1).permute(2, 0, 3, 1, 4)


def _join_heads(by_head: Tensor) -> Tensor:
    return by_head.transpose(1, 2).flatten(2)


class _EncoderLayer(_Layer):
    def forward(self, sequence: Tensor) -> Tensor:
        return self._feed_forward(self._attend_to_itself(sequence, causal=False))


class _DecoderLayer(_Layer):
    """It is causal, and also attends in full over the encoder's output, its memory."""

    def __init__(self, size: int, heads: int, factor: int) -> None:
        super().__init__(size, heads, factor)
        self.memory_norm = nn.LayerNorm(size)
        self.memory_query = nn.Linear(size, size)
        self.memory_key_value = nn.Linear(size, 2 * size)
        self.from_memory = nn.Linear(size, size)

    def stored_parts(self) -> Parts:
        return {
            **super().stored_parts(),
            "norms.2": self.memory_norm,
            "asks": self.memory_query,
            "recalls": self.memory_key_value,
            "back": self.from_memory,
        }

    def forward(self, sequence: Tensor, memory: Tensor) -> Tensor:
        sequence = self._attend_to_itself(sequence, causal=True)
        (query,) = self._split_heads(self.memory_query(self.memory_norm(sequence)), parts=1)
        key, value = self._split_heads(self.memory_key_value(memory), parts=2)
        recalled = functional.scaled_dot_product_attention(query, key, value)
        return self._feed_forward(sequence + self.from_memory(_join_heads(recalled)))


class _Distiller(StoredModule):
    """Halves the steps of a sequence."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(size, size, 3, padding=1)

    def stored_parts(self) -> Parts:
        return {"0": self.convolution}

    def forward(self, sequence: Tensor) -> Tensor:
        convolved = functional.elu(self.convolution(sequence.mT))
        return functional.max_pool1d(convolved, kernel_size=3, stride=2, padding=1).mT


class BareInformer(StoredModule):
    """The paper's network. It takes the past's channels, and a vector of what is known of each period ahead."""

    def __init__(
        self, channels: int, size: int, start_periods: int, layers: int = 2, heads: int = 2, factor: int = 3
    ) -> None:
        super().__init__()
        self.start_periods = start_periods  # of the past, that the decoder starts from
        self.tokens = nn.Conv1d(channels, size, 3, padding=1, padding_mode="replicate")
        self.encoders = nn.ModuleList(_EncoderLayer(size, heads, factor) for _ in range(layers))
        self.distillers = nn.ModuleList(_Distiller(size) for _ in range(layers - 1))
        self.norm = nn.LayerNorm(size)
        self.decoder = _DecoderLayer(size, heads, factor)

    def stored_parts(self) -> Parts:
        return {
            "tokens": self.tokens,
            **{f"encoders.{depth}": layer for depth, layer in enumerate(self.encoders)},
            **{f"distillers.{depth}": layer for depth, layer in enumerate(self.distillers)},
            "norm": self.norm,
            "decoder": self.decoder,
        }

    def encode(self, sequence: Tensor) -> Tensor:
        """Each layer after the first reads half as many steps as the one before."""
        sequence = self.encoders[0](sequence)
        for distil, layer in zip(self.distillers, self.encoders[1:], strict=True):
            sequence = layer(distil(sequence))
        memory: Tensor = self.norm(sequence)
        return memory

    def forward(self, past: Tensor, ahead: Tensor) -> Tensor:
        """A sequence with a step for each period ahead."""
        context = past.shape[1]
        _, horizon, size = ahead.shape
        tokens = torch.cat([self.tokens(past.mT).mT, ahead], 1)
        sequence = tokens + _encode_positions(context + horizon, size, past.device)
        decoder_input = sequence[:, max(context - self.start_periods, 0) :]
        decoded: Tensor = self.decoder(decoder_input, self.encode(sequence[:, :context]))
        return decoded[:, -horizon:]


def _encode_positions(steps: int, size: int, device: torch.device) -> Tensor:
    """Steps by `size`: sines and cosines of ever longer waves."""
    rates = LONGEST_WAVE ** (-torch.arange(0, size, 2, device=device) / size)
    angles = torch.arange(steps, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1) / 2


class Informer(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, INFORMER_SIZE)
        self.bare = BareInformer(self.channels, INFORMER_SIZE, start_periods=layout.context // 4)

    def stored_parts(self) -> Parts:
        return {**super().stored_parts(), "bare": self.bare}

    @staticmethod
    def context(grain: Grain, horizon: int) -> int:
        """For a long horizon it reads as far back as it forecasts ahead, up to two years."""
        return max(Network.context(grain, horizon), min(horizon, 2 * grain.year))

    def forward(self, batch: Batch) -> Tensor:
        return torch.relu(self.bare(batch.past, self.covariates(batch)))
