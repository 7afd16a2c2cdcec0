"""MedFac: an LSTM Seq2Seq for the long cycle, a CNN with squeeze-and-excitation for recent periods, and a fusion."""

import torch
from torch import Tensor, nn

from forestock.demand.neural.network import SIZE, Network
from forestock.demand.neural.seq2seq import EncoderDecoder
from forestock.demand.neural.windows import Batch, Layout
from forestock.tables.calendar import Grain

STEPS, RECENT, FILTERS = 56, 28, 24  # the long branch's steps at most, the short branch's periods, and its filters


class MedFac(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.stride, self.recent = -(-layout.context // STEPS), min(RECENT, layout.context)
        self.long = EncoderDecoder(self.channels, layout.context // self.stride)
        self.convolutions = nn.Sequential(
            nn.Conv1d(self.channels, FILTERS, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(FILTERS, FILTERS, 3, padding=2, dilation=2),
            nn.ReLU(),
        )
        self.excite = nn.Sequential(
            nn.Linear(FILTERS, FILTERS // 4), nn.ReLU(), nn.Linear(FILTERS // 4, FILTERS), nn.Sigmoid()
        )
        self.short = nn.Linear(FILTERS * self.recent, SIZE)
        self.gate = nn.Linear(SIZE, SIZE)

    @staticmethod
    def context(grain: Grain, horizon: int) -> int:
        return {1: 56 * 24, 24: 56 * 7, 168: 56, 730: 36}[grain.hours]

    def forward(self, batch: Batch) -> Tensor:
        covariates = self.covariates(batch)
        long, _ = self.long(batch.past.unflatten(1, (-1, self.stride)).mean(2), covariates, self.stride)
        maps = self.convolutions(batch.past[:, -self.recent :].mT)
        short = self.short((maps * self.excite(maps.mean(2))[..., None]).flatten(1))
        # Each period ahead has its own gate, so the recent past can count for less the further off it is.
        share = torch.sigmoid(self.gate(long + covariates))
        return torch.relu(share * short[:, None] + (1 - share) * long + covariates)
