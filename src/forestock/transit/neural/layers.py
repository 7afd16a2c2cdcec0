"""What the networks share: small layers, and the names under which weights are stored."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from forestock.transit.neural.scales import Scales

Batch = Mapping[str, Tensor]
"""The arrays of `Inputs.batch`."""
Parts = Mapping[str, nn.Module | Tensor]

LABEL_WIDTH = 4
HOURS = 24


class NamedModule(nn.Module):
    """A module whose stored names are written down, so that its attributes can be renamed or reordered."""

    def stored_parts(self) -> Parts:
        """Every part that has weights, by its name in `weight_names`."""
        raise NotImplementedError


def named_weights(part: nn.Module | Tensor, name: str = "") -> dict[str, Tensor]:
    """By their stored names. They share their memory with the network. Torch's own layers keep torch's names."""
    if isinstance(part, Tensor):
        return {name: part}
    prefix = f"{name}." if name else ""
    if not isinstance(part, NamedModule):
        return dict(part.state_dict(prefix=prefix))
    weights: dict[str, Tensor] = {}
    for inner_name, inner_part in part.stored_parts().items():
        weights |= named_weights(inner_part, prefix + inner_name)
    return weights


def numbered(name: str, parts: Iterable[nn.Module]) -> dict[str, nn.Module]:
    return {f"{name}.{number}": part for number, part in enumerate(parts)}


def pad_routes(legs: Tensor, has_leg: Tensor) -> Tensor:
    """From a row for each leg to routes by positions by columns, with zeros after a route's end."""
    return legs.new_zeros(*has_leg.shape, legs.shape[1]).index_put((has_leg,), legs)


class Dense(NamedModule):
    """Linear layers between the widths, each followed by a ReLU."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(before, after) for before, after in pairwise(widths))

    def stored_parts(self) -> Parts:
        return {str(number): layer for number, layer in enumerate(self.layers)}

    def forward(self, values: Tensor) -> Tensor:
        for layer in self.layers:
            values = torch.relu(layer(values))
        return values


class KnownAtRequest(NamedModule):
    """A shipment's features, or only those of its whole route, and a learned code of each known label."""

    def __init__(self, scales: Scales, route_only: bool) -> None:
        super().__init__()
        self.columns = scales.route_columns if route_only else list(range(scales.shipment_width))
        self.label_codes = nn.ModuleList(nn.Embedding(labels, LABEL_WIDTH) for labels in scales.label_counts)
        self.width = len(self.columns) + LABEL_WIDTH * len(scales.label_counts)
        for parameter in self.label_codes.parameters():
            nn.init.normal_(parameter, std=0.1)

    def stored_parts(self) -> Parts:
        return numbered("labels", self.label_codes)

    def forward(self, batch: Batch) -> Tensor:
        """Shipments by `width`."""
        labels = [code(batch["labels"][:, column]) for column, code in enumerate(self.label_codes)]
        return torch.cat([batch["shipments"][:, self.columns], *labels], 1)
