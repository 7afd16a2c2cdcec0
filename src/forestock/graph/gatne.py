"""GATNE (Cen and others, 2019): a node's vector in a relation is its base plus attention over its neighbourhoods.

GATNE-T and GATNE-I are one network here. Each node is a weighted sum of table rows: its own row for T, and the rows
of its features for I, where that sum is the paper's linear maps h, g and D, one for each kind of node.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forestock.arrays import Floats, Ints, chunks, renumber
from forestock.graph.features import Described
from forestock.graph.network import Network

BLOCK = 10_000  # nodes that get their vectors at once


@dataclass(frozen=True)
class Recipe:
    own_rows: bool = True
    features: bool = False
    edge_size: int = 10
    attention_size: int = 20
    neighbours: int = 10
    walk_length: int = 10
    window: int = 2
    epochs: int = 8  # of 20 walks from every node
    batch: int = 1536  # walks, at most
    rate: float = 0.06
    start: float = 1.0  # rows start uniform within this of zero
    temperature: float | None = None  # if set, vectors are scored against each other, and not against contexts
    smoothing: float = 0.0  # how much of its neighbours' base a node's base takes in


class Rows:
    """A table of which each step reads and updates only a few rows, by Adam with one second moment a row."""

    def __init__(self, values: Tensor) -> None:
        self.values, self.squares = values, values.new_zeros(len(values), 1)
        self.steps = values.new_zeros(len(values), 1)
        self.read: list[tuple[Tensor, Tensor]] = []

    def take(self, rows: Ints) -> Tensor:
        index = torch.as_tensor(rows, dtype=torch.int64, device=self.values.device)
        found = self.values.index_select(0, index)
        if torch.is_grad_enabled():
            self.read.append((index, found.requires_grad_()))
        return found

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for index, found in self.read:
            if (gradient := found.grad) is not None:
                self.steps[index] = steps = self.steps[index] + 1
                squares = self.squares[index]
                squares += (
                    torch.linalg.vector_norm(gradient, dim=1, keepdim=True) ** 2 / gradient.shape[1] - squares
                ) / steps.clamp(max=100)
                self.squares[index] = squares
                self.values.index_add_(0, index, gradient.mul_(-rate / (squares.sqrt() + 1e-12)))
        self.read.clear()


def _runs(drawn: Ints, shares: Floats) -> tuple[Ints, Floats, Ints]:
    """A node with few neighbours draws each several times in a row, and one entry can stand for the run.

    From rows of nodes and a share for each column: the entries, their shares, and how many each row has.
    """
    new = np.ones(drawn.shape, bool)
    new[:, 1:] = drawn[:, 1:] != drawn[:, :-1]
    starts, size = np.flatnonzero(new), len(shares)
    column, upto = starts % size, np.r_[0, shares.cumsum()]
    return drawn.take(starts), upto[column + np.diff(starts, append=drawn.size)] - upto[column], new.sum(1)


class Gatne(torch.nn.Module):
    def __init__(self, recipe: Recipe, described: Described, relations: int, size: int, device: torch.device) -> None:
        super().__init__()
        self.recipe, self.described, self.device = recipe, described, device
        start, edge = recipe.start / described.rows.shape[1] ** 0.5, recipe.edge_size
        self.base = Rows(torch.empty(described.size, size).uniform_(-start, start).to(device))
        self.edge = Rows(torch.empty(described.size, relations * edge).uniform_(-start, start).to(device))

        def weights(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(
                torch.nn.init.trunc_normal_(torch.empty(relations, *shape)).to(device) / size**0.5
            )

        self.query, self.key, self.mix = (
            weights(edge, recipe.attention_size),
            weights(recipe.attention_size),
            weights(edge, size),
        )

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def _bags(self, values: Tensor, rows: Ints, weights: Floats, counts: Ints) -> Tensor:
        """Weighted sums of some rows of the values, with so many of them to each sum."""
        starts = self.tensor((counts.cumsum() - counts).astype(rows.dtype))
        shares = self.tensor(weights.astype(np.float32))
        return functional.embedding_bag(self.tensor(rows), values, starts, per_sample_weights=shares, mode="sum")

    def _summed(self, table: Rows, nodes: Ints) -> Tensor:
        rows = self.described.rows.take(nodes, 0)
        if rows.shape[1] == 1 and self.recipe.own_rows:
            return table.take(rows[:, 0])
        weights = self.described.weights.take(nodes, 0)
        given = weights != 0
        local, used = renumber(rows[given])
        return self._bags(table.take(used), local, weights[given], given.sum(1))

    def forward(
        self, network: Network, nodes: Ints, relation: int, seed: int = 0, neighbours: int | None = None
    ) -> Tensor:
        """Unit vectors of distinct nodes in one relation."""
        recipe, relations = self.recipe, len(network.relations)
        around = network.neighbours(nodes, neighbours or recipe.neighbours, seed)
        drawn, shares, counts = _runs(around.reshape(-1, size := around.shape[2]), np.full(size, 1 / size))
        local, used = renumber(drawn)
        cells = local * relations + (np.arange(len(counts)) % relations).repeat(counts)
        edges = self._summed(self.edge, used).view(-1, recipe.edge_size)
        gathered = self._bags(edges, cells, shares, counts).view(len(nodes), relations, -1)
        attention = (torch.tanh(gathered @ self.query[relation]) @ self.key[relation]).softmax(1)
        mixed = (attention[..., None] * gathered).sum(1) @ self.mix[relation]
        if not recipe.smoothing:
            return functional.normalize(self._summed(self.base, nodes) + mixed)
        members = np.c_[nodes, around[:, relation]]
        drawn, shares, counts = _runs(members, np.r_[1, np.full(size, recipe.smoothing / size)])
        local, used = renumber(drawn)
        base = self._bags(self._summed(self.base, used), local, shares, counts)
        return functional.normalize(base + mixed)

    @torch.no_grad()
    def vectors(self, network: Network, nodes: Ints, relation: int) -> np.ndarray:
        """Training draws fresh neighbours if it smooths over them, so an answer averages many."""
        many = 64 if self.recipe.smoothing else None
        parts = [self(network, nodes[part], relation, 0, many) for part in chunks(len(nodes), BLOCK)]
        return torch.cat(parts).cpu().numpy()
