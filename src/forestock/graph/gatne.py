"""GATNE (Cen and others, 2019): a node's vector in a relation is its base plus attention over its neighbourhoods.

GATNE-T and GATNE-I are one network here. Each node is a weighted sum of table rows: its own row for T, and the rows
of its features for I, where that sum is the paper's linear maps h, g and D, one for each kind of node.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forestock.arrays import Bools, Floats, Ints, chunks, renumber
from forestock.graph.features import Descriptions
from forestock.graph.network import Network
from forestock.graph.recipes import Recipe
from forestock.graph.sparse_table import SparseTable

BLOCK = 10_000  # nodes that get their vectors at once
ANSWER_DRAWS = 64  # neighbours that a finished vector is smoothed over
BASE_WEIGHTS = "base"  # the stored name of the table whose width is that of the vectors


class _Bags(NamedTuple):
    """Weighted sums, laid end to end."""

    members: Ints
    weights: Floats  # of each member
    sizes: Ints  # how many members each sum has


def _merge_repeats(drawn: Ints, column_weights: Floats) -> _Bags:
    """A bag for each row of drawn nodes.

    A node with few neighbours draws each several times running, and one member can stand for that run.
    """
    starts_run: Bools = np.ones(drawn.shape, bool)
    starts_run[:, 1:] = drawn[:, 1:] != drawn[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=drawn.size)
    first_columns = starts % len(column_weights)
    weight_before = np.r_[0, column_weights.cumsum()]
    weights = weight_before[first_columns + lengths] - weight_before[first_columns]
    return _Bags(drawn.take(starts), weights, starts_run.sum(1))


class Gatne(torch.nn.Module):
    def __init__(
        self, recipe: Recipe, descriptions: Descriptions, relation_count: int, dimensions: int, device: torch.device
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.descriptions = descriptions
        self.dimensions = dimensions
        self.device = device
        reach = recipe.initial_range / descriptions.slots**0.5

        def new_table(width: int) -> SparseTable:
            return SparseTable(torch.empty(descriptions.table_size, width).uniform_(-reach, reach).to(device))

        def new_weights(*shape: int) -> torch.nn.Parameter:
            drawn = torch.nn.init.trunc_normal_(torch.empty(relation_count, *shape))
            return torch.nn.Parameter(drawn.to(device) / dimensions**0.5)

        self.base = new_table(dimensions)
        self.edge = new_table(relation_count * recipe.edge_size)
        # These are the paper's W, w and M, for each relation.
        self.query = new_weights(recipe.edge_size, recipe.attention_size)
        self.key = new_weights(recipe.attention_size)
        self.mix = new_weights(recipe.edge_size, dimensions)

    def stored_weights(self) -> dict[str, Tensor]:
        """All that it learns, under the names that a saved embedder has for them. These names never change."""
        return {
            BASE_WEIGHTS: self.base.values,
            "edge": self.edge.values,
            "query": self.query,
            "key": self.key,
            "mix": self.mix,
        }

    def tensor(self, values: np.ndarray) -> Tensor:
        """On the model's device."""
        return torch.as_tensor(values, device=self.device)

    def forward(self, network: Network, nodes: Ints, relation: int, seed: int = 0, draws: int | None = None) -> Tensor:
        """Unit vectors of distinct nodes in one relation, nodes by dimensions. `seed` picks their neighbours."""
        neighbours = network.draw_neighbours(nodes, draws or self.recipe.neighbours, seed)
        neighbourhoods = self._average_edge_embeddings(neighbours)
        attention = (torch.tanh(neighbourhoods @ self.query[relation]) @ self.key[relation]).softmax(1)
        from_neighbours = (attention[..., None] * neighbourhoods).sum(1) @ self.mix[relation]
        if self.recipe.smoothing:
            base = self._smooth_bases(nodes, neighbours[:, relation])
        else:
            base = self._look_up(self.base, nodes)
        return functional.normalize(base + from_neighbours)

    @torch.no_grad()
    def vectors(self, network: Network, nodes: Ints, relation: int) -> np.ndarray:
        """The finished vectors. Training draws fresh neighbours if it smooths over them, so these average many."""
        draws = ANSWER_DRAWS if self.recipe.smoothing else None
        blocks = [self(network, nodes[block], relation, 0, draws) for block in chunks(len(nodes), BLOCK)]
        return torch.cat(blocks).cpu().numpy()

    def _average_edge_embeddings(self, neighbours: Ints) -> Tensor:
        """From nodes by relations by drawn neighbours, to nodes by relations by `edge_size`."""
        node_count, relation_count, draws = neighbours.shape
        bags = _merge_repeats(neighbours.reshape(-1, draws), np.full(draws, 1 / draws))
        places, distinct = renumber(bags.members)
        embeddings = self._look_up(self.edge, distinct).view(-1, self.recipe.edge_size)  # of each node and relation
        relation_of_member = (np.arange(len(bags.sizes)) % relation_count).repeat(bags.sizes)
        means = self._sum_bags(embeddings, bags._replace(members=places * relation_count + relation_of_member))
        return means.view(node_count, relation_count, -1)

    def _smooth_bases(self, nodes: Ints, neighbours: Ints) -> Tensor:
        """Each node's base plus a multiple of its neighbours' mean base. `neighbours` is nodes by draws."""
        draws = neighbours.shape[1]
        column_weights = np.r_[1, np.full(draws, self.recipe.smoothing / draws)]
        bags = _merge_repeats(np.c_[nodes, neighbours], column_weights)
        places, distinct = renumber(bags.members)
        return self._sum_bags(self._look_up(self.base, distinct), bags._replace(members=places))

    def _look_up(self, table: SparseTable, nodes: Ints) -> Tensor:
        """For each of these distinct nodes, the weighted sum of the rows that describe it."""
        rows = self.descriptions.rows.take(nodes, 0)
        if self.descriptions.slots == 1 and self.recipe.has_own_rows:
            return table.take(rows[:, 0])
        weights = self.descriptions.weights.take(nodes, 0)
        is_used = weights != 0
        places, distinct = renumber(rows[is_used])
        return self._sum_bags(table.take(distinct), _Bags(places, weights[is_used], is_used.sum(1)))

    def _sum_bags(self, values: Tensor, bags: _Bags) -> Tensor:
        """The bags' members are rows of the values."""
        starts = self.tensor((bags.sizes.cumsum() - bags.sizes).astype(bags.members.dtype))
        weights = self.tensor(bags.weights.astype(np.float32))
        members = self.tensor(bags.members)
        return functional.embedding_bag(members, values, starts, per_sample_weights=weights, mode="sum")
