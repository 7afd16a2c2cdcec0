"""An LSTM encoder of the past, and an LSTM decoder of the periods ahead that attends over the encoder's periods."""

import torch
from torch import Tensor, nn

from forestock.demand.neural.network import SIZE, Network
from forestock.demand.neural.windows import Batch, Layout


class EncoderDecoder(nn.Module):
    """The decoder reads covariates and not its own guesses, so errors do not pile up over a long horizon."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.LSTM(channels, SIZE, batch_first=True), nn.LSTM(SIZE, SIZE, batch_first=True)
        self.query, self.value = nn.Linear(SIZE, SIZE), nn.Linear(channels, SIZE)
        self.by_lag = nn.Parameter(torch.zeros(2 * length))
        self.join = nn.Linear(2 * SIZE, SIZE)

    def forward(self, past: Tensor, covariates: Tensor, stride: int = 1) -> tuple[Tensor, Tensor]:
        """The hidden states, and the attention: windows by periods ahead by past steps, each of `stride` periods."""
        encoded, state = self.encoder(past)
        decoded, _ = self.decoder(covariates, state)
        length, ahead = past.shape[1], torch.arange(covariates.shape[1], device=past.device) // stride
        lag = (ahead[:, None] + torch.arange(length, device=past.device).flip(0)).clamp(max=2 * length - 1)
        # Past periods score by their likeness and by how long ago they were; the factor lets that be learned in time.
        scores = self.query(decoded) @ encoded.mT / SIZE**0.5 + 10 * self.by_lag[lag]
        attention = (scores - 30 * (past[:, None, :, 1] == 0)).softmax(-1)  # none for a gap
        recalled = attention @ encoded + self.value(attention @ past)
        return self.join(torch.cat([decoded, recalled], -1)), attention


class Seq2Seq(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.sequence = EncoderDecoder(self.channels, layout.context)

    def forward(self, batch: Batch) -> Tensor:
        covariates = self.covariates(batch)
        return torch.relu(self.sequence(batch.past, covariates)[0] + covariates)

    def attention(self, batch: Batch) -> Tensor:
        attention: Tensor = self.sequence(batch.past, self.covariates(batch))[1]
        return attention
