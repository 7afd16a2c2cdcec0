"""What GATNE is trained for: to tell the pairs of nodes that a walk joins from pairs with noise.

A batch is whole walks, so each node's vector serves all of its pairs. Noise is drawn among nodes of the right kind.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forestock.arrays import Floats, Ints, renumber
from forestock.graph.gatne import Gatne
from forestock.graph.network import Network
from forestock.graph.sampling import Sample
from forestock.graph.sparse_table import SparseTable
from forestock.graph.walks import Route, Walks

MOST_SURVEY_WALKS = 200_000  # along a route, to see how often each node is visited
SURVEY_LENGTH = 10
NOISE_PER_PAIR = 5  # the paper's loss contrasts each pair with so many noise nodes, in expectation
SHARED_NOISE = 128  # noise nodes that a batch shares to estimate that
FEWEST_NOISE = 16  # for each hop of a route
CONTEXT_RATE = 0.2  # contexts learn at this share of the other tables' rate
RANDOM_NODES = 384  # for each hop, of which the cosine loss makes its random pairs
ODDS_AGAINST = 5  # the random pairs that one true pair stands against
MASKED = -1e4  # a logit that counts for nothing


@dataclass(frozen=True)
class Popularity:
    """How often walks visit each node, within its kind."""

    ranked: list[Ints]  # each kind's nodes, the most visited first
    log_share: Floats  # of its kind's visits, for each node
    log_expected: Floats  # how often it is among a pair's noise, by the paper's log-uniform law over its rank

    @staticmethod
    def survey(network: Network, routes: list[Route], random: np.random.Generator) -> Popularity:
        visits = np.zeros(len(network))
        for route in routes:
            walks = route.draw_walks(min(2 * len(route.starts), MOST_SURVEY_WALKS), SURVEY_LENGTH, random)
            visits += np.bincount(walks.nodes[walks.reached], minlength=len(network))

        ranked: list[Ints] = []
        log_share = np.zeros(len(network), np.float32)
        log_expected = np.zeros(len(network), np.float32)
        for span in network.spans():
            own = slice(span.start, span.stop)
            by_visits = span.start + np.argsort(-visits[own], kind="stable")
            ranked.append(by_visits)
            smoothed = visits[own] + 0.5
            log_share[own] = np.log(smoothed / smoothed.sum())
            rank = np.arange(len(span))
            log_expected[by_visits] = np.log(NOISE_PER_PAIR * np.log((rank + 2) / (rank + 1)) / np.log(len(span) + 1))
        return Popularity(ranked, log_share, log_expected)

    def draw_evenly(self, kind: int, count: int, random: np.random.Generator) -> Ints:
        return random.choice(self.ranked[kind], count)

    def draw_by_rank(self, kind: int, count: int, random: np.random.Generator) -> Ints:
        ranked = self.ranked[kind]
        ranks = ((len(ranked) + 1) ** random.random(count) - 1).astype(int)
        return np.asarray(ranked[ranks])


@dataclass(frozen=True)
class Batch:
    """Walks along one route, noise for each of its hops, and the vectors of both."""

    walks: Ints  # walks by places
    noise: Ints  # hops by draws
    nodes: Ints  # those of the walks and then those of the noise, in one row
    hop_at: Tensor  # the hop of the route that leaves each place of a walk
    vectors: Tensor  # of each distinct node in each relation that it occurs in
    walk_rows: Tensor  # where in `vectors` the walks' nodes are, in one row
    noise_rows: Tensor  # likewise
    walk_vectors: Tensor  # walks by places by dimensions
    is_pair: Tensor  # walks by places by places: 1 where two places are a pair, or else 0
    pair_count: int

    def mean_over_pairs(self, losses: Tensor) -> Tensor:
        """From walks by places by places."""
        return (losses * self.is_pair).sum() / max(self.pair_count, 1)


def embed_batch(
    model: Gatne, sample: Sample, route: Route, walks: Walks, noise: Ints, random: np.random.Generator
) -> Batch:
    """A node's vector is that in the relation by which the route leaves it."""
    walk_count, length = walks.nodes.shape
    hop_count, draws = noise.shape
    hop_at = np.arange(length) % hop_count
    nodes = np.concatenate([walks.nodes.ravel(), noise.ravel()])
    hop_of_node = np.concatenate([np.tile(hop_at, walk_count), np.arange(hop_count).repeat(draws)])
    relation_of_hop = [hop.relation for hop in route.hops]
    relation_of_node = np.array(relation_of_hop)[hop_of_node]

    neighbour_seed = int(random.integers(1 << 20)) if model.recipe.smoothing else 0
    rows = np.empty(len(nodes), np.int64)
    parts: list[Tensor] = []
    for relation in sorted(set(relation_of_hop)):
        in_relation = relation_of_node == relation
        places, distinct = renumber(nodes[in_relation])
        rows[in_relation] = places + sum(len(part) for part in parts)
        parts.append(model(sample.whole, sample.nodes[distinct], relation, neighbour_seed))
    vectors = torch.cat(parts) if len(parts) > 1 else parts[0]
    walk_rows = model.tensor(rows[: walks.nodes.size])

    # Across kinds, nodes two steps apart are the first that can be alike.
    window = max(model.recipe.window, min(hop_count, 2))
    steps_apart = np.abs(np.arange(length)[:, None] - np.arange(length))
    is_near = (steps_apart > 0) & (steps_apart <= window)
    is_pair = is_near & walks.reached[:, :, None] & walks.reached[:, None, :]
    return Batch(
        walks=walks.nodes,
        noise=noise,
        nodes=nodes,
        hop_at=model.tensor(hop_at),
        vectors=vectors,
        walk_rows=walk_rows,
        noise_rows=model.tensor(rows[walks.nodes.size :]),
        walk_vectors=functional.embedding(walk_rows, vectors).view(walk_count, length, -1),
        is_pair=model.tensor(is_pair.astype(np.float32)),
        pair_count=int(is_pair.sum()),
    )


class CosineObjective:
    """The default model's: a pair's cosine should beat those of random pairs of the same two kinds.

    The rivals are pairs of any two nodes, not those of the same node. Cosines then compare across nodes, and show how
    busy each is.
    """

    reuses_walks = False

    def __init__(self, model: Gatne, popularity: Popularity, temperature: float) -> None:
        self.model = model
        self.popularity = popularity
        self.temperature = temperature

    def draw_noise(self, route: Route, random: np.random.Generator) -> Ints:
        """Hops by draws."""
        return np.array([self.popularity.draw_evenly(hop.source, RANDOM_NODES, random) for hop in route.hops])

    def loss(self, batch: Batch) -> Tensor:
        # Each hop's noise is cut in two, and every left node is paired with every right node of every hop.
        half = RANDOM_NODES // 2
        left, right = batch.vectors[batch.noise_rows].view(len(batch.noise), 2, half, -1).unbind(1)
        is_same_node = self.model.tensor(batch.noise[:, None, :half, None] == batch.noise[None, :, None, half:])
        random_logits = torch.einsum("aid,bjd->abij", left, right) / self.temperature
        by_hops = random_logits.masked_fill(is_same_node, MASKED).logsumexp((2, 3))
        rival_logits = by_hops[batch.hop_at][:, batch.hop_at] + np.log(ODDS_AGAINST / half**2)  # places by places
        logits = batch.walk_vectors @ batch.walk_vectors.transpose(1, 2) / self.temperature
        return batch.mean_over_pairs(functional.softplus(rival_logits - logits))

    def descend(self, share_left: float) -> None:
        """It has no weights of its own."""


class ContextObjective:
    """The paper's: noise-contrastive estimation, of a node's vector against a context vector of each other node."""

    reuses_walks = True

    def __init__(self, model: Gatne, popularity: Popularity) -> None:
        self.model = model
        self.popularity = popularity
        # The last column is a bias. It starts where it would end without vectors, which saves most of the early steps.
        self.contexts = SparseTable(model.base.values.new_zeros(len(popularity.log_share), model.dimensions + 1))
        self.contexts.values[:, -1] = model.tensor(popularity.log_share)

    def draw_noise(self, route: Route, random: np.random.Generator) -> Ints:
        """Hops by draws."""
        draws = max(SHARED_NOISE // len(route.hops), FEWEST_NOISE)
        return np.array([self.popularity.draw_by_rank(hop.source, draws, random) for hop in route.hops])

    def loss(self, batch: Batch) -> Tensor:
        walk_count, length = batch.walks.shape
        hop_count, draws = batch.noise.shape
        places, distinct = renumber(batch.nodes)
        index = self.model.tensor(places)

        # Split and not sliced: the gradient of each slice would be as large as the whole.
        contexts, biases = torch.split(self.contexts.take(distinct), self.model.dimensions, 1)
        biases = biases[:, 0] - self.model.tensor(self.popularity.log_expected[distinct])
        sizes = [batch.walks.size, batch.noise.size]
        walk_biases, noise_biases = torch.split(biases[index], sizes)
        walk_contexts, noise_contexts = torch.split(functional.embedding(index, contexts), sizes)

        logits = batch.walk_vectors @ walk_contexts.view(walk_count, length, -1).transpose(1, 2)
        logits = logits + walk_biases.view(walk_count, 1, -1)
        noise_logits = functional.linear(batch.vectors, noise_contexts, noise_biases)
        by_hop = functional.softplus(noise_logits).view(-1, hop_count, draws).mean(2)
        noise_losses = by_hop[batch.walk_rows].view(walk_count, length, hop_count)[..., batch.hop_at]
        return batch.mean_over_pairs(functional.softplus(-logits) + NOISE_PER_PAIR * noise_losses)

    def descend(self, share_left: float) -> None:
        """Updates the contexts, at a rate that falls with the share of the training that is left."""
        self.contexts.descend(CONTEXT_RATE * self.model.recipe.learning_rate * share_left)
