"""DeepAR (Salinas and others, 2020): one LSTM reads the sales before each period and gives that period's distribution.

It trains on what really sold. It forecasts by feeding its own draws back, path by path.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from forestock.demand.neural.batch import OWN_CHANNELS, SALES_CHANNEL, Batch, Layout, encode_sales
from forestock.demand.neural.network import HIDDEN_SIZE, Network
from forestock.demand.neural.outputs import Output
from forestock.demand.neural.weights import Parts

LAGS = 24
PATHS = 32
BLIND_SHARE = 0.5  # of the training windows, whose sales are not fed back
FORGET_GATE = slice(HIDDEN_SIZE, 2 * HIDDEN_SIZE)  # among an LSTM's biases


class Paths(NamedTuple):
    """Each is windows by periods ahead by paths."""

    draws: Tensor
    means: Tensor  # of the distribution that each draw came from
    variances: Tensor


class DeepAR(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.from_past = nn.Linear(self.channels, HIDDEN_SIZE)
        self.from_previous = nn.Linear(OWN_CHANNELS, HIDDEN_SIZE, bias=False)
        self.lstm = nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE, batch_first=True)
        self.from_state = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.from_lags = nn.Linear(LAGS, HIDDEN_SIZE, bias=False)
        self.lstm.get_parameter("bias_hh_l0").data[FORGET_GATE] = 1.5  # it starts open

    def stored_parts(self) -> Parts:
        return {
            **super().stored_parts(),
            "beside": self.from_past,
            "previous": self.from_previous,
            "lstm": self.lstm,
            "join": self.from_state,
            "lags": self.from_lags,
        }

    def covariates(self, batch: Batch) -> Tensor:
        """With the latest sales as lags, which spares the LSTM from carrying them over the horizon."""
        lags: Tensor = self.from_lags(batch.past[:, None, -LAGS:, SALES_CHANNEL])
        return super().covariates(batch) + lags

    def forward(self, batch: Batch) -> Tensor:
        """Each period is fed what really sold in the one before, unless its window is blind."""
        window_count, horizon = batch.guess.shape
        if self.training:
            is_blind = torch.rand(window_count) < BLIND_SHARE
        else:
            is_blind = torch.arange(window_count) < window_count * BLIND_SHARE
        is_shown = batch.is_open & ~is_blind.to(self.device)[:, None]
        covariates = self.covariates(batch)
        shown = _as_channels(batch.sales / batch.guess, batch.noise, is_shown)
        previous = torch.cat([_last_sales(batch), shown[:, :-1]], 1)
        inputs_ahead = covariates + self.from_previous(previous)
        states, _ = self.lstm(torch.cat([self._past_inputs(batch), inputs_ahead], 1))
        return self._hidden(states[:, -horizon:], covariates)

    def sample_paths(self, batch: Batch, count: int = PATHS) -> Paths:
        """Each period is fed the path's own draw for the one before."""
        window_count, horizon = batch.guess.shape
        covariates = self.covariates(batch)
        _, state_at_origin = self.lstm(self._past_inputs(batch))
        state = tuple(part.repeat_interleave(count, 1) for part in state_at_origin)
        scores = _spread_scores(horizon, count).to(self.device)
        previous = _last_sales(batch).expand(-1, count, -1)
        steps = []
        for step in range(horizon):
            known = covariates[:, step, None]
            guess = batch.guess[:, step, None]
            states, state = self.lstm((known + self.from_previous(previous)).view(-1, 1, HIDDEN_SIZE), state)
            raw = self.head(self._hidden(states.view(window_count, count, HIDDEN_SIZE), known))
            output = Output.of(raw, guess, batch.noise, batch.units, batch.is_counted)
            drawn = output.draw(*scores[step])
            previous = _as_channels(drawn / guess, batch.noise, batch.is_open[:, step, None].expand_as(drawn))
            steps.append(torch.stack([drawn, output.mean, output.variance()]))
        return Paths(*torch.stack(steps, 2))

    def moments(self, batch: Batch) -> Tensor:
        """A path's small errors of drift add up. A pass without feedback has none, and the two are averaged."""
        paths = self.sample_paths(batch)
        of_paths = torch.stack([paths.means.mean(-1), paths.variances.mean(-1) + paths.means.var(-1)])
        blind = super().moments(replace(batch, is_open=torch.zeros_like(batch.is_open)))
        return torch.lerp(of_paths, blind, BLIND_SHARE)

    def _past_inputs(self, batch: Batch) -> Tensor:
        """Each past period's covariates, with the sales of the period before it."""
        sales_before = batch.past[:, :-1, :OWN_CHANNELS]
        covariates = batch.past[:, 1:, OWN_CHANNELS:]
        inputs: Tensor = self.from_past(torch.cat([sales_before, covariates], -1))
        return inputs

    def _hidden(self, states: Tensor, covariates: Tensor) -> Tensor:
        return torch.relu(self.from_state(states) + covariates)


def _last_sales(batch: Batch) -> Tensor:
    """The sales at the origin, and whether they are known: windows by 1 by 2."""
    last: Tensor = batch.past[:, -1:, :OWN_CHANNELS]
    return last


def _as_channels(ratio: Tensor, noise: Tensor, is_known: Tensor) -> Tensor:
    """Sales over the first guess, laid out like those of a past period."""
    return torch.stack([encode_sales(ratio, noise) * is_known, is_known], -1)


def _spread_scores(horizon: int, count: int) -> Tensor:
    """Two standard normal scores for each period and path: periods by 2 by paths.

    Evenly spread scores, in another order each period, need far fewer paths than random ones. All windows share them,
    so a series' forecast does not depend on which others are forecast with it.
    """
    order = torch.rand(horizon, 2, count, generator=torch.Generator().manual_seed(0)).argsort()
    scores: Tensor = torch.special.ndtri((order + 0.5) / count)
    return scores
