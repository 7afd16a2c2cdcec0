"""GMDNet's neural rivals: WDR (Wang and others, KDD 2018) and GCGTTE (Song and others, ITSC 2021)."""

import torch
from torch import Tensor, nn

from forestock.transit.network import NODE_FEATURES
from forestock.transit.neural.layers import (
    HOURS,
    Batch,
    Dense,
    KnownAtRequest,
    NamedModule,
    Parts,
    numbered,
    pad_routes,
)
from forestock.transit.neural.scales import CLOCK_WIDTH, Scales
from forestock.transit.times import KNOTS

WIDTH = 64
LEG_WIDTH = WIDTH // 2
WIDE_WIDTH = 8
NODE_WIDTH = 16
NOISE_WIDTH = 4
WEEKDAYS = 7
MOST_LOG_MULTIPLE = 8


class WideDeepRecurrent(NamedModule):
    """A wide part that crosses categories with the hour, a deep part on the features, and an LSTM along the route."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.slots = scales.slots
        self.known = KnownAtRequest(scales, route_only=False)
        self.wide = nn.Linear(self.known.width, WIDE_WIDTH)
        self.deep = Dense(self.known.width, 2 * WIDTH, WIDTH)
        category_counts = (WEEKDAYS, scales.slots + 1, *scales.label_counts)
        self.crosses = nn.ModuleList(nn.Embedding(HOURS * count, WIDE_WIDTH) for count in category_counts)
        self.leg = Dense(scales.leg_width, LEG_WIDTH)
        self.recurrent = nn.LSTM(LEG_WIDTH, LEG_WIDTH)
        self.head = nn.Linear(WIDE_WIDTH + WIDTH + LEG_WIDTH, 1)
        for parameter in (*self.crosses.parameters(), self.head.bias):
            nn.init.zeros_(parameter)

    def stored_parts(self) -> Parts:
        weekday_cross, legs_cross, *label_crosses = self.crosses
        return {
            "known": self.known,
            "wide": self.wide,
            "deep": self.deep,
            "weekday_cross": weekday_cross,
            "legs_cross": legs_cross,
            **numbered("label_crosses", label_crosses),
            "leg": self.leg,
            "recurrent": self.recurrent,
            "head": self.head,
        }

    def forward(self, batch: Batch) -> Tensor:
        """A point forecast for each shipment, as a multiple of the reference."""
        known = self.known(batch)
        leg_counts = batch["has_leg"].sum(1)
        categories = (batch["weekday"], leg_counts.clamp(max=self.slots), *batch["labels"].T)
        wide = self.wide(known) + sum(
            cross(HOURS * category + batch["hour"]) for cross, category in zip(self.crosses, categories, strict=True)
        )
        legs = pad_routes(self.leg(batch["legs"]), batch["has_leg"])
        states, _ = self.recurrent(legs.transpose(0, 1))
        last_state = states[leg_counts - 1, torch.arange(len(leg_counts))]
        log_multiple = self.head(torch.cat([0.1 * wide, self.deep(known), last_state], 1))[:, 0]
        return torch.exp(log_multiple.clamp(max=MOST_LOG_MULTIPLE))


class Condition(NamedModule):
    """A graph convolution over the nodes, read along the route."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.known = KnownAtRequest(scales, route_only=False)
        self.convolution = Dense(len(NODE_FEATURES) + CLOCK_WIDTH, NODE_WIDTH)
        self.leg = Dense(2 * NODE_WIDTH + scales.leg_width, LEG_WIDTH)
        self.joined = Dense(LEG_WIDTH + self.known.width, WIDTH)

    def stored_parts(self) -> Parts:
        return {"known": self.known, "convolution": self.convolution, "leg": self.leg, "joined": self.joined}

    def forward(self, batch: Batch) -> Tensor:
        """Shipments by WIDTH."""
        legs = len(batch["legs"])  # the first edges, which carry no message
        origin, listener = batch["source"].tensor_split([legs])
        destination, speaker = batch["target"].tensor_split([legs])
        nodes = batch["nodes"]
        degree = torch.bincount(listener, minlength=len(nodes)).clamp(min=1)[:, None]
        nodes = self.convolution(torch.zeros_like(nodes).index_add(0, listener, nodes[speaker]) / degree)
        leg_codes = self.leg(torch.cat([nodes[origin], nodes[destination], batch["legs"]], 1))
        route_codes = pad_routes(leg_codes, batch["has_leg"]).sum(1)
        return torch.as_tensor(self.joined(torch.cat([route_codes, self.known(batch)], 1)))


class Generator(NamedModule):
    noise: Tensor

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.condition = Condition(scales)
        self.from_noise = nn.Linear(NOISE_WIDTH, WIDTH)
        self.hidden = Dense(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 1)
        self.register_buffer("noise", torch.randn(1, KNOTS, NOISE_WIDTH))  # fixed, so that an answer can be repeated

    def stored_parts(self) -> Parts:
        return {
            "noise": self.noise,
            "condition": self.condition,
            "from_noise": self.from_noise,
            "hidden": self.hidden,
            "head": self.head,
        }

    def forward(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        """Routes by draws: the log of a multiple of the reference."""
        mixed = self.condition(batch)[:, None] + self.from_noise(self.noise if noise is None else noise)
        log_multiples: Tensor = self.head(self.hidden(torch.relu(mixed)))[..., 0]
        return log_multiples.clamp(-MOST_LOG_MULTIPLE, MOST_LOG_MULTIPLE)


class Discriminator(nn.Module):
    """Only training needs it, so it is not stored."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.condition = Condition(scales)
        self.from_time = nn.Linear(1, WIDTH)
        self.judge = nn.Sequential(nn.LeakyReLU(0.2), nn.Linear(WIDTH, WIDTH), nn.LeakyReLU(0.2), nn.Linear(WIDTH, 1))

    def forward(self, batch: Batch, log_multiples: Tensor) -> Tensor:
        """Routes by draws: the log odds that each is real."""
        mixed = self.condition(batch)[:, None] + self.from_time(3 * log_multiples[..., None])
        return torch.as_tensor(self.judge(mixed)[..., 0])
