"""DeepAR (Salinas and others, 2020): one LSTM reads the sales before each period and gives that period's distribution.

It trains on what really sold. It forecasts by feeding its own draws back, path by path.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from forestock.demand.neural.network import SIZE, Network
from forestock.demand.neural.outputs import Output
from forestock.demand.neural.windows import Batch, Layout, sold

LAGS, PATHS = 24, 32
BLIND = 0.5  # the share of training windows whose sales are not fed back


class DeepAR(Network):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.beside, self.previous = nn.Linear(self.channels, SIZE), nn.Linear(2, SIZE, bias=False)
        self.lstm = nn.LSTM(SIZE, SIZE, batch_first=True)
        self.join = nn.Linear(SIZE, SIZE)
        self.lags = nn.Linear(LAGS, SIZE, bias=False)
        self.lstm.get_parameter("bias_hh_l0").data[SIZE : 2 * SIZE] = 1.5  # the forget gate starts open

    def covariates(self, batch: Batch) -> Tensor:
        """With the latest sales as lags, which spares the LSTM from carrying them over the horizon."""
        lags: Tensor = self.lags(batch.past[:, None, -LAGS:, 0])
        return super().covariates(batch) + lags

    def _past(self, batch: Batch) -> Tensor:
        """Each past period's covariates, with the sales of the period before it."""
        inputs: Tensor = self.beside(torch.cat([batch.past[:, :-1, :2], batch.past[:, 1:, 2:]], -1))
        return inputs

    def _hidden(self, state: Tensor, covariates: Tensor) -> Tensor:
        return torch.relu(self.join(state) + covariates)

    def forward(self, batch: Batch) -> Tensor:
        windows, device = len(batch.open), batch.open.device
        blind = torch.rand(windows) < BLIND if self.training else torch.arange(windows) < windows * BLIND
        shown = batch.open & ~blind.to(device)[:, None]
        covariates, seen = self.covariates(batch), _read(batch.y / batch.guess, batch.noise, shown)
        ahead = covariates + self.previous(torch.cat([batch.past[:, -1:, :2], seen[:, :-1]], 1))
        states, _ = self.lstm(torch.cat([self._past(batch), ahead], 1))
        return self._hidden(states[:, -ahead.shape[1] :], covariates)

    def paths(self, batch: Batch, samples: int = PATHS) -> Tensor:
        """The draws, and the mean and variance that each was drawn from: each is windows by periods by samples."""
        covariates, (windows, horizon) = self.covariates(batch), batch.guess.shape
        state = tuple(part.repeat_interleave(samples, 1) for part in self.lstm(self._past(batch))[1])
        # Evenly spread scores, in another order each period, need far fewer paths than random ones. All windows
        # share them, so a series' forecast does not depend on which others are forecast with it.
        order = torch.rand(horizon, 2, samples, generator=torch.Generator().manual_seed(0)).argsort()
        scores = torch.special.ndtri((order + 0.5) / samples).to(covariates.device)
        seen, steps = batch.past[:, -1:, :2].expand(-1, samples, -1), []
        for step in range(horizon):
            known, guess = covariates[:, step, None], batch.guess[:, step, None]
            states, state = self.lstm((known + self.previous(seen)).view(-1, 1, SIZE), state)
            raw = self.head(self._hidden(states.view(windows, samples, SIZE), known))
            output = Output.of(raw, guess, batch.noise, batch.units, batch.counted)
            drawn = output.draw(*scores[step])
            seen = _read(drawn / guess, batch.noise, batch.open[:, step, None].expand_as(drawn))
            steps.append(torch.stack([drawn, output.mean, output.variance()]))
        return torch.stack(steps, 2)

    def moments(self, batch: Batch) -> Tensor:
        """A path's small errors of drift add up. A pass without feedback has none, and the two are averaged."""
        _, means, variances = self.paths(batch)
        blind = super().moments(replace(batch, open=torch.zeros_like(batch.open)))
        return torch.lerp(torch.stack([means.mean(-1), variances.mean(-1) + means.var(-1)]), blind, BLIND)


def _read(ratio: Tensor, noise: Tensor, known: Tensor) -> Tensor:
    return torch.stack([sold(ratio, noise) * known, known], -1)
