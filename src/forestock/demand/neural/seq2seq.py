"""An LSTM encoder of the past, and an LSTM decoder of the periods ahead that attends over the encoder's periods."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from forestock.demand.neural.batch import KNOWN_CHANNEL, Batch, Layout
from forestock.demand.neural.network import HIDDEN_SIZE, Network
from forestock.demand.neural.weights import Parts, StoredModule

LAG_GAIN = 10  # on the scores by lag, so that a short training can learn them
GAP_PENALTY = 30  # on the score of a period whose sales are unknown, which then gets no attention


class Decoded(NamedTuple):
    hidden: Tensor  # windows by periods ahead by `HIDDEN_SIZE`
    attention: Tensor  # windows by periods ahead by past steps


class EncoderDecoder(StoredModule):
    """The decoder reads covariates and not its own guesses, so errors do not pile up over a long horizon."""

    def __init__(self, channels: int, past_steps: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(channels, HIDDEN_SIZE, batch_first=True)
        self.decoder = nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE, batch_first=True)
        self.query = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.value = nn.Linear(channels, HIDDEN_SIZE)
        self.score_by_lag = nn.Parameter(torch.zeros(2 * past_steps))
        self.join = nn.Linear(2 * HIDDEN_SIZE, HIDDEN_SIZE)

    def stored_parts(self) -> Parts:
        return {
            "by_lag": self.score_by_lag,
            "encoder": self.encoder,
            "decoder": self.decoder,
            "query": self.query,
            "value": self.value,
            "join": self.join,
        }

    def forward(self, past: Tensor, covariates: Tensor, stride: int = 1) -> Decoded:
        """`past` is windows by steps by channels, and each of its steps spans `stride` periods."""
        encoded, state = self.encoder(past)
        decoded, _ = self.decoder(covariates, state)

        # A past step scores by its likeness to the period ahead, and by how long before that period it was.
        past_steps = past.shape[1]
        steps_ahead = torch.arange(covariates.shape[1], device=past.device) // stride
        steps_back = torch.arange(past_steps, device=past.device).flip(0)
        lags = (steps_ahead[:, None] + steps_back).clamp(max=2 * past_steps - 1)
        likeness = self.query(decoded) @ encoded.mT / HIDDEN_SIZE**0.5
        scores = likeness + LAG_GAIN * self.score_by_lag[lags]
        is_gap = past[:, None, :, KNOWN_CHANNEL] == 0
        attention = (scores - GAP_PENALTY * is_gap).softmax(-1)

        recalled = attention @ encoded + self.value(attention @ past)
        return Decoded(self.join(torch.cat([decoded, recalled], -1)), attention)


class Seq2Seq(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.encoder_decoder = EncoderDecoder(self.channels, layout.context)

    def stored_parts(self) -> Parts:
        return {**super().stored_parts(), "sequence": self.encoder_decoder}

    def forward(self, batch: Batch) -> Tensor:
        covariates = self.covariates(batch)
        return torch.relu(self.encoder_decoder(batch.past, covariates).hidden + covariates)

    def attention(self, batch: Batch) -> Tensor:
        """Windows by periods ahead by past periods. Each period ahead has shares that add up to 1."""
        decoded: Decoded = self.encoder_decoder(batch.past, self.covariates(batch))
        return decoded.attention
