"""GMDNet (Mao and others, AAAI 2023): gated graph layers, attention over the route, and a Gaussian mixture."""

import math

import torch
from torch import Tensor, nn

from forestock.transit.cases import LEG_FEATURES
from forestock.transit.network import LANE_FEATURES, NODE_FEATURES
from forestock.transit.neural.design import Design
from forestock.transit.neural.inputs import TAGS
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

TAG_WIDTH = 8
LEG_WIDTH = 28
HOUR_WIDTH = 8
TOKEN_WIDTH = 2 * LEG_WIDTH + HOUR_WIDTH  # a leg, its position, and the hour of the request
ATTENTION_HEADS = 8
DECODER_WIDTH = 64
MOST_LOG_MULTIPLE = 8


class GraphLayer(NamedModule):
    """Layer normalisation stands in for the paper's batch normalisation, so that no answer depends on its batch."""

    def __init__(self, width: int, is_last: bool) -> None:
        super().__init__()
        self.is_last = is_last  # then only the legs are read afterwards, so nothing else is updated
        self.edge = nn.Linear(width, width)
        self.from_node = nn.Linear(width, width)
        self.to_node = nn.Linear(width, width)
        self.edge_norm = nn.LayerNorm(width)
        if not is_last:
            self.own = nn.Linear(width, width)
            self.message = nn.Linear(width, width)
            self.node_norm = nn.LayerNorm(width)

    def stored_parts(self) -> Parts:
        parts = {"edge": self.edge, "from_node": self.from_node, "to_node": self.to_node, "edge_norm": self.edge_norm}
        if self.is_last:
            return parts
        return parts | {"own": self.own, "message": self.message, "node_norm": self.node_norm}

    def forward(self, nodes: Tensor, edges: Tensor, source: Tensor, target: Tensor, legs: int) -> tuple[Tensor, Tensor]:
        """The new codes of the nodes and edges.

        The first edges are the routes' own legs. They listen and do not speak, or one request would sway another.
        """
        if self.is_last:
            edges, source, target = (values[:legs] for values in (edges, source, target))
        joint = self.edge(edges) + self.from_node(nodes).index_select(0, source)
        joint = joint + self.to_node(nodes).index_select(0, target)
        if not self.is_last:
            nodes = self._update_nodes(nodes, torch.sigmoid(joint[legs:]), source[legs:], target[legs:])
        return nodes, edges + torch.relu(self.edge_norm(joint))

    def _update_nodes(self, nodes: Tensor, gates: Tensor, listener: Tensor, speaker: Tensor) -> Tensor:
        """Each node hears the mean of its neighbours' messages, weighed by the gates of the edges."""
        zeros = torch.zeros_like(nodes)
        heard = zeros.index_add(0, listener, gates * self.message(nodes).index_select(0, speaker))
        mean_heard = heard / (zeros.index_add(0, listener, gates) + 1e-6)
        return nodes + torch.relu(self.node_norm(self.own(nodes) + mean_heard))


class GraphEncoder(NamedModule):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.nodes = nn.Linear(len(NODE_FEATURES) + CLOCK_WIDTH, width)
        self.edges = nn.Linear(len(LANE_FEATURES) + CLOCK_WIDTH, width - TAG_WIDTH)
        self.tags = nn.Embedding(TAGS, TAG_WIDTH)
        self.layers = nn.ModuleList(GraphLayer(width, is_last=number == layers - 1) for number in range(layers))

    def stored_parts(self) -> Parts:
        return {"nodes": self.nodes, "edges": self.edges, "tags": self.tags, **numbered("layers", self.layers)}

    def forward(self, batch: Batch) -> Tensor:
        """Legs by the width."""
        nodes = self.nodes(batch["nodes"])
        edges = torch.cat([self.edges(batch["edges"]), self.tags(batch["tags"])], 1)
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, batch["source"], batch["target"], len(batch["legs"]))
        return edges


class RouteEncoder(NamedModule):
    """A token for each leg, attention among a route's tokens, and all of them laid side by side."""

    def __init__(self, design: Design, scales: Scales) -> None:
        super().__init__()
        self.slots = scales.slots
        self.known = KnownAtRequest(scales, route_only=True)
        self.width = scales.slots * TOKEN_WIDTH + self.known.width
        self.has_graph = bool(design.layers)
        width = design.width
        self.lane = (
            GraphEncoder(design.layers, width) if self.has_graph else Dense(scales.leg_width, TOKEN_WIDTH, width)
        )
        known_numbers = scales.leg_width - len(LEG_FEATURES)
        self.leg = nn.Linear(width + known_numbers, LEG_WIDTH)
        self.hour = nn.Embedding(HOURS, HOUR_WIDTH)
        self.attention = None
        if design.attention:
            self.attention = nn.MultiheadAttention(TOKEN_WIDTH, ATTENTION_HEADS, batch_first=True)

    def stored_parts(self) -> Parts:
        parts: dict[str, nn.Module] = {"known": self.known, "leg": self.leg, "hour": self.hour}
        parts["graph" if self.has_graph else "dense"] = self.lane
        if self.attention is not None:
            parts["attention"] = self.attention
        return parts

    def forward(self, batch: Batch) -> Tensor:
        """Shipments by `width`."""
        has_leg = batch["has_leg"]
        routes, length = has_leg.shape
        tokens = self._make_tokens(batch)
        if self.attention is not None:
            attended, _ = self.attention(tokens, tokens, tokens, key_padding_mask=~has_leg, need_weights=False)
            tokens = tokens + attended
        slot = torch.arange(length).clamp(max=self.slots - 1)
        by_slot = tokens.new_zeros(routes, self.slots, TOKEN_WIDTH).index_add(1, slot, tokens * has_leg[..., None])
        return torch.cat([by_slot.flatten(1), self.known(batch)], 1)

    def _make_tokens(self, batch: Batch) -> Tensor:
        """Routes by positions by TOKEN_WIDTH."""
        routes, length = batch["has_leg"].shape
        lanes = self.lane(batch if self.has_graph else batch["legs"])
        known_numbers = batch["legs"][:, len(LEG_FEATURES) :]
        legs = pad_routes(self.leg(torch.cat([lanes, known_numbers], 1)), batch["has_leg"])
        angles = torch.arange(length)[:, None] * 10_000 ** (-torch.arange(0, LEG_WIDTH, 2) / LEG_WIDTH)
        positions = torch.cat([angles.sin(), angles.cos()], 1).expand(routes, -1, -1)
        hours = self.hour(batch["hour"])[:, None].expand(-1, length, -1)
        return torch.cat([legs, positions, hours], 2)


class ShipmentEncoder(NamedModule):
    """A dense network on a shipment's features, which knows nothing of single legs."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self.known = KnownAtRequest(scales, route_only=False)
        self.dense = Dense(self.known.width, 2 * DECODER_WIDTH, DECODER_WIDTH)
        self.width = DECODER_WIDTH

    def stored_parts(self) -> Parts:
        return {"known": self.known, "dense": self.dense}

    def forward(self, batch: Batch) -> Tensor:
        """Shipments by `width`."""
        return torch.as_tensor(self.dense(self.known(batch)))


class MixtureNet(NamedModule):
    """GMDNet, or with a dense encoder a plain mixture density network. Times are multiples of the reference."""

    def __init__(self, design: Design, scales: Scales) -> None:
        super().__init__()
        self.step = scales.step
        self.components = design.components
        self.encoder = ShipmentEncoder(scales) if design.kind == "mdn" else RouteEncoder(design, scales)
        self.hidden = nn.Linear(self.encoder.width, DECODER_WIDTH)
        self.hidden_norm = nn.LayerNorm(DECODER_WIDTH)
        self.dropout = nn.Dropout(0.05)
        self.heads = nn.Linear(DECODER_WIDTH, 3 * design.components)

    def stored_parts(self) -> Parts:
        return {"encoder": self.encoder, "hidden": self.hidden, "hidden_norm": self.hidden_norm, "heads": self.heads}

    @torch.no_grad()
    def start_at(self, times: Tensor) -> None:
        """Components start apart, at spread quantiles, and the last is wide enough for any outlier."""
        levels = (torch.arange(self.components) + 0.5) / self.components
        means = times.quantile(levels).clamp(min=0.05)
        spread = (times - times.median()).abs().mean().clamp(min=0.02)
        deviations = spread.repeat(self.components) / self.components**0.5
        deviations[-1] = times.std(correction=0).clamp(min=0.05)
        self.heads.weight.mul_(0.1)
        self.heads.bias.copy_(torch.cat([torch.zeros(self.components), means.log(), deviations.log()]))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Log weights, means and deviations: each is shipments by components."""
        hidden = self.dropout(torch.relu(self.hidden_norm(self.hidden(self.encoder(batch)))))
        logits, log_means, log_deviations = self.heads(hidden).chunk(3, 1)
        least_deviation = 0.004 + (0.25 * self.step / batch["reference"])[:, None]
        log_weights = logits.log_softmax(1)
        means = log_means.clamp(max=MOST_LOG_MULTIPLE).exp()
        deviations = log_deviations.clamp(max=MOST_LOG_MULTIPLE).exp() + least_deviation
        return log_weights, means, deviations

    def log_joint(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """ln pi[k] + ln p(y | k), and ln pi[k]. For a shipment under way, p is the chance of taking longer still."""
        log_weights, means, deviations = self(batch)
        z = (batch["time_so_far"][:, None] - means) / deviations
        log_density = -0.5 * z**2 - deviations.log() - 0.5 * math.log(2 * math.pi)
        under_way = batch["under_way"]
        log_survival = torch.special.log_ndtr(-z[under_way].clamp(max=30))
        return log_weights + log_density.index_put((under_way,), log_survival), log_weights
