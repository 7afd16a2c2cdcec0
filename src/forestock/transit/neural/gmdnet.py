"""GMDNet (Mao and others, AAAI 2023): gated graph layers, attention over the route, and a Gaussian mixture."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from forestock.transit.network import LANE, NODE
from forestock.transit.neural import Design
from forestock.transit.neural.inputs import CLOCK, Scales

Batch = Mapping[str, Tensor]
HIDDEN, LEG_CODE, HOUR_CODE, HEADS, DECODER = 16, 28, 8, 8, 64
TOKEN = 2 * LEG_CODE + HOUR_CODE


def dense(*widths: int) -> nn.Sequential:
    layers = [layer for i in range(1, len(widths)) for layer in (nn.Linear(widths[i - 1], widths[i]), nn.ReLU())]
    return nn.Sequential(*layers)


def padded(legs: Tensor, present: Tensor) -> Tensor:
    """From a row for each leg to routes by legs, with zeros after a route's end."""
    return legs.new_zeros(*present.shape, legs.shape[1]).index_put((present,), legs)


class Known(nn.Module):
    """Some of the flat features, and a learned code of each known label."""

    def __init__(self, scales: Scales, route_only: bool) -> None:
        super().__init__()
        self.columns = scales.route_columns if route_only else list(range(len(scales.flat.means) + CLOCK))
        self.codes = nn.ModuleList(nn.Embedding(size, 4) for size in scales.labels)
        self.width = len(self.columns) + 4 * len(scales.labels)
        for parameter in self.codes.parameters():
            nn.init.normal_(parameter, std=0.1)

    def forward(self, batch: Batch) -> Tensor:
        labels = [code(batch["labels"][:, i]) for i, code in enumerate(self.codes)]
        return torch.cat([batch["flat"][:, self.columns], *labels], 1)


class GraphLayer(nn.Module):
    """Layer normalisation stands in for the paper's batch normalisation, so that no answer depends on its batch."""

    def __init__(self, last: bool) -> None:
        super().__init__()
        self.edge, self.from_node, self.to_node = (nn.Linear(HIDDEN, HIDDEN) for _ in range(3))
        self.edge_norm, self.last = nn.LayerNorm(HIDDEN), last
        if not last:
            self.own, self.message, self.node_norm = *(nn.Linear(HIDDEN, HIDDEN) for _ in "12"), nn.LayerNorm(HIDDEN)

    def forward(self, nodes: Tensor, edges: Tensor, source: Tensor, target: Tensor, legs: int) -> tuple[Tensor, Tensor]:
        """The first edges are the routes' own legs. They listen and do not speak, or one request would sway another."""
        if self.last:  # nothing else is read afterwards
            edges, source, target = edges[:legs], source[:legs], target[:legs]
        joint = self.edge(edges) + self.from_node(nodes).index_select(0, source)
        joint = joint + self.to_node(nodes).index_select(0, target)
        if not self.last:
            gates, empty = torch.sigmoid(joint[legs:]), torch.zeros_like(nodes)
            heard = empty.index_add(0, source[legs:], gates * self.message(nodes).index_select(0, target[legs:]))
            gathered = heard / (empty.index_add(0, source[legs:], gates) + 1e-6)
            nodes = nodes + torch.relu(self.node_norm(self.own(nodes) + gathered))
        return nodes, edges + torch.relu(self.edge_norm(joint))


class GraphEncoder(nn.Module):
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.nodes, self.edges = nn.Linear(len(NODE) + CLOCK, HIDDEN), nn.Linear(len(LANE) + CLOCK, HIDDEN // 2)
        self.tags = nn.Embedding(4, HIDDEN // 2)
        self.layers = nn.ModuleList(GraphLayer(last=i == layers - 1) for i in range(layers))

    def forward(self, batch: Batch) -> Tensor:
        nodes, edges = self.nodes(batch["nodes"]), torch.cat([self.edges(batch["edges"]), self.tags(batch["tags"])], 1)
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, batch["source"], batch["target"], len(batch["legs"]))
        return edges


class RouteEncoder(nn.Module):
    def __init__(self, design: Design, scales: Scales) -> None:
        super().__init__()
        self.slots, self.known = scales.slots, Known(scales, route_only=True)
        width, self.width = len(scales.legs.means), scales.slots * TOKEN + self.known.width
        self.graph = GraphEncoder(design.layers) if design.layers else dense(width, TOKEN, HIDDEN)
        self.by_graph, self.numbers = bool(design.layers), slice(len(LANE) + 2 * len(NODE), width)
        self.leg = nn.Linear(HIDDEN + width - self.numbers.start, LEG_CODE)
        self.hour = nn.Embedding(24, HOUR_CODE)
        self.attention = nn.MultiheadAttention(TOKEN, HEADS, batch_first=True) if design.attention else None

    def forward(self, batch: Batch) -> Tensor:
        present = batch["present"]
        edges = self.graph(batch if self.by_graph else batch["legs"])
        routes, length = present.shape
        angles = torch.arange(length)[:, None] * 10_000 ** (-torch.arange(0, LEG_CODE, 2) / LEG_CODE)
        parts = [
            padded(self.leg(torch.cat([edges, batch["legs"][:, self.numbers]], 1)), present),
            torch.cat([angles.sin(), angles.cos()], 1).expand(routes, -1, -1),
            self.hour(batch["hour"])[:, None].expand(-1, length, -1),
        ]
        tokens = torch.cat(parts, 2)
        if self.attention is not None:
            tokens = tokens + self.attention(tokens, tokens, tokens, key_padding_mask=~present, need_weights=False)[0]
        slot = torch.arange(length).clamp(max=self.slots - 1)
        flattened = tokens.new_zeros(routes, self.slots, TOKEN).index_add(1, slot, tokens * present[..., None])
        return torch.cat([flattened.flatten(1), self.known(batch)], 1)


class MixtureNet(nn.Module):
    """GMDNet, or with a dense encoder a plain mixture density network. Times are multiples of the reference."""

    def __init__(self, design: Design, scales: Scales) -> None:
        super().__init__()
        self.step, self.components = scales.step, design.components
        if design.kind == "mdn":
            known = Known(scales, route_only=False)
            self.encoder, width = nn.Sequential(known, dense(known.width, 2 * DECODER, DECODER)), DECODER
        else:
            self.encoder = nn.Sequential(route := RouteEncoder(design, scales))
            width = route.width
        self.hidden = nn.Sequential(nn.Linear(width, DECODER), nn.LayerNorm(DECODER), nn.ReLU(), nn.Dropout(0.05))
        self.heads = nn.Linear(DECODER, 3 * design.components)

    @torch.no_grad()
    def start_at(self, times: Tensor) -> None:
        """Components start apart, at spread quantiles, and the last is wide enough for any outlier."""
        means = times.quantile((torch.arange(self.components) + 0.5) / self.components).clamp(min=0.05)
        widths = (times - times.median()).abs().mean().clamp(min=0.02).repeat(self.components) / self.components**0.5
        widths[-1] = times.std(correction=0).clamp(min=0.05)
        self.heads.weight.mul_(0.1)
        self.heads.bias.copy_(torch.cat([torch.zeros(self.components), means.log(), widths.log()]))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Log weights, means and deviations."""
        weights, means, widths = self.heads(self.hidden(self.encoder(batch))).chunk(3, 1)
        floor = 0.004 + (0.25 * self.step / batch["reference"])[:, None]
        return weights.log_softmax(1), means.clamp(max=8).exp(), widths.clamp(max=8).exp() + floor

    def joint(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """ln pi[k] + ln p(y | k), and ln pi[k]. For a shipment under way, p is the chance of taking longer still."""
        weights, means, widths = self(batch)
        z = (batch["time"][:, None] - means) / widths
        fits = -0.5 * z**2 - widths.log() - 0.5 * math.log(2 * math.pi)
        waiting = batch["under_way"]
        return weights + fits.index_put((waiting,), torch.special.log_ndtr(-z[waiting].clamp(max=30))), weights
