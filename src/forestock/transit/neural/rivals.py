"""GMDNet's neural rivals: WDR (Wang and others, KDD 2018) and GCGTTE (Song and others, ITSC 2021)."""

import torch
from torch import Tensor, nn

from forestock.transit.network import NODE
from forestock.transit.neural.gmdnet import Batch, Known, dense, padded
from forestock.transit.neural.inputs import CLOCK, Scales
from forestock.transit.times import KNOTS

WIDTH, NOISE = 64, 4


class WideDeepRecurrent(nn.Module):
    """A point forecast, as a multiple of the reference."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.known, self.slots = Known(scales, route_only=False), scales.slots
        self.linear, self.deep = nn.Linear(self.known.width, 8), dense(self.known.width, 2 * WIDTH, WIDTH)
        self.crosses = nn.ModuleList(nn.Embedding(24 * size, 8) for size in (7, scales.slots + 1, *scales.labels))
        self.leg, self.recurrent = dense(len(scales.legs.means), WIDTH // 2), nn.LSTM(WIDTH // 2, WIDTH // 2)
        self.head = nn.Linear(8 + WIDTH + WIDTH // 2, 1)
        for parameter in (*self.crosses.parameters(), self.head.bias):
            nn.init.zeros_(parameter)

    def forward(self, batch: Batch) -> Tensor:
        known, lengths = self.known(batch), batch["present"].sum(1)
        crossed = (batch["weekday"], lengths.clamp(max=self.slots), *batch["labels"].T)
        wide = self.linear(known) + sum(c(24 * by + batch["hour"]) for c, by in zip(self.crosses, crossed, strict=True))
        states = self.recurrent(padded(self.leg(batch["legs"]), batch["present"]).transpose(0, 1))[0]
        last = states[lengths - 1, torch.arange(len(lengths))]
        return torch.exp(self.head(torch.cat([0.1 * wide, self.deep(known), last], 1))[:, 0].clamp(max=8))


class Condition(nn.Module):
    """A graph convolution over the nodes, read along the route."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.known, self.convolution = Known(scales, route_only=False), dense(len(NODE) + CLOCK, 16)
        self.leg = dense(2 * 16 + len(scales.legs.means), WIDTH // 2)
        self.joined = dense(WIDTH // 2 + self.known.width, WIDTH)

    def forward(self, batch: Batch) -> Tensor:
        legs, nodes, source, target = len(batch["legs"]), batch["nodes"], batch["source"], batch["target"]
        degree = torch.bincount(source[legs:], minlength=len(nodes)).clamp(min=1)[:, None]
        nodes = self.convolution(torch.zeros_like(nodes).index_add(0, source[legs:], nodes[target[legs:]]) / degree)
        each = self.leg(torch.cat([nodes[source[:legs]], nodes[target[:legs]], batch["legs"]], 1))
        return torch.as_tensor(self.joined(torch.cat([padded(each, batch["present"]).sum(1), self.known(batch)], 1)))


class Generator(nn.Module):
    noise: Tensor

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.condition, self.from_noise = Condition(scales), nn.Linear(NOISE, WIDTH)
        self.draw = nn.Sequential(nn.ReLU(), dense(WIDTH, WIDTH), nn.Linear(WIDTH, 1))
        self.register_buffer("noise", torch.randn(1, KNOTS, NOISE))  # fixed, so that an answer can be repeated

    def forward(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        """Routes by draws: the log of a multiple of the reference."""
        mixed = self.condition(batch)[:, None] + self.from_noise(self.noise if noise is None else noise)
        return torch.as_tensor(self.draw(mixed)[..., 0]).clamp(-8, 8)


class Discriminator(nn.Module):
    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.condition, self.from_time = Condition(scales), nn.Linear(1, WIDTH)
        self.judge = nn.Sequential(nn.LeakyReLU(0.2), nn.Linear(WIDTH, WIDTH), nn.LeakyReLU(0.2), nn.Linear(WIDTH, 1))

    def forward(self, batch: Batch, log_times: Tensor) -> Tensor:
        """Routes by draws: the log odds that each is real."""
        return torch.as_tensor(
            self.judge(self.condition(batch)[:, None] + self.from_time(3 * log_times[..., None]))[..., 0]
        )
