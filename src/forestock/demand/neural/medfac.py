"""MedFac: an LSTM Seq2Seq for the long cycle, a CNN with squeeze-and-excitation for recent periods, and a fusion."""

import math

import torch
from torch import Tensor, nn

from forestock.demand.neural.batch import Batch, Layout
from forestock.demand.neural.network import DAILY, HIDDEN_SIZE, HOURLY, MONTHLY, WEEKLY, Network
from forestock.demand.neural.seq2seq import EncoderDecoder
from forestock.demand.neural.weights import Parts
from forestock.tables.calendar import Grain

LONG_STEPS = 56  # that the long branch reads at most: days of hourly sales, or weeks of daily ones
RECENT_PERIODS = 28  # that the short branch reads
FILTERS = 24
REDUCTION = 4  # of the filters, in squeeze-and-excitation


class MedFac(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.stride = math.ceil(layout.context / LONG_STEPS)  # periods in a step of the long branch
        self.recent_periods = min(RECENT_PERIODS, layout.context)
        self.long_branch = EncoderDecoder(self.channels, layout.context // self.stride)
        self.convolution = nn.Conv1d(self.channels, FILTERS, 3, padding=1)
        self.dilated_convolution = nn.Conv1d(FILTERS, FILTERS, 3, padding=2, dilation=2)
        self.squeeze = nn.Linear(FILTERS, FILTERS // REDUCTION)
        self.excite = nn.Linear(FILTERS // REDUCTION, FILTERS)
        self.from_maps = nn.Linear(FILTERS * self.recent_periods, HIDDEN_SIZE)
        self.gate = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)

    def stored_parts(self) -> Parts:
        return {
            **super().stored_parts(),
            "long": self.long_branch,
            "convolutions.0": self.convolution,
            "convolutions.2": self.dilated_convolution,
            "excite.0": self.squeeze,
            "excite.2": self.excite,
            "short": self.from_maps,
            "gate": self.gate,
        }

    @staticmethod
    def context(grain: Grain, horizon: int) -> int:
        return {HOURLY: LONG_STEPS * 24, DAILY: LONG_STEPS * 7, WEEKLY: LONG_STEPS, MONTHLY: 36}[grain.hours]

    def forward(self, batch: Batch) -> Tensor:
        covariates = self.covariates(batch)
        step_means = batch.past.unflatten(1, (-1, self.stride)).mean(2)
        long_term = self.long_branch(step_means, covariates, self.stride).hidden
        short_term = self._short_branch(batch.past[:, -self.recent_periods :])
        # Each period ahead has its own gate, so the recent past can count for less the further off it is.
        short_share = torch.sigmoid(self.gate(long_term + covariates))
        return torch.relu(short_share * short_term[:, None] + (1 - short_share) * long_term + covariates)

    def _short_branch(self, recent: Tensor) -> Tensor:
        """From windows by periods by channels, to one vector for each window."""
        maps = torch.relu(self.convolution(recent.mT))
        maps = torch.relu(self.dilated_convolution(maps))
        filter_weights = torch.sigmoid(self.excite(torch.relu(self.squeeze(maps.mean(2)))))
        summary: Tensor = self.from_maps((maps * filter_weights[..., None]).flatten(1))
        return summary
