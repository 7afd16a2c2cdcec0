"""Trains GATNE on random walks: how many steps, along which routes, and at what rate."""

import numpy as np
from torch import Tensor

from forestock.arrays import Floats
from forestock.graph.gatne import Gatne
from forestock.graph.network import Network
from forestock.graph.objectives import ContextObjective, CosineObjective, Popularity, embed_batch
from forestock.graph.recipes import Recipe
from forestock.graph.sampling import Sample
from forestock.graph.scoring import HeldOut
from forestock.graph.walks import Route
from forestock.messages import Progress
from forestock.training import Schedule, train

WALKS_PER_NODE = 20  # in an epoch
STARTS_PER_WALK = 8  # a batch has one walk for so many nodes that a walk can start from
FEWEST_WALKS = 64  # in a batch
FEWEST_STEPS = 60  # in an epoch
MOST_STEPS = 2400  # at the recipe's own number of epochs
CHECKS = 6  # on the held-out edges
ATTENTION_RATE = 0.003  # the learning rate of the weights that are not in tables
COSINE_ATTENTION_RATE = 0.0003  # the same under the cosine loss, whose rows start small


def train_gatne(
    model: Gatne,
    sample: Sample,
    routes: list[Route],
    epochs: float,
    seed: int,
    held_out: HeldOut | None,
    progress: Progress,
) -> float:
    """Leaves the model in the state that did best on any held-out edges, and returns the pairs a second."""
    recipe = model.recipe
    random = np.random.default_rng(seed)
    popularity = Popularity.survey(sample.part, routes, random)
    walks_per_batch, steps = _size_training(sample.part, routes, recipe, epochs)
    route_of_step = random.choice(len(routes), steps, p=_share_steps(sample.part, routes))
    objective = (
        CosineObjective(model, popularity, recipe.temperature)
        if recipe.temperature
        else ContextObjective(model, popularity)
    )
    batches_per_epoch = int(steps / epochs) + 1
    pair_counts = []

    def loss(step: int) -> Tensor:
        route = routes[route_of_step[step]]
        walker = random
        if objective.reuses_walks:
            # The paper makes its walks once and reuses them. A seed for each batch does so without storing them.
            walker = np.random.default_rng([seed, int(random.integers(batches_per_epoch))])
        walks = route.draw_walks(walks_per_batch, recipe.walk_length, walker)
        batch = embed_batch(model, sample, route, walks, objective.draw_noise(route, random), random)
        pair_counts.append(batch.pair_count)
        return objective.loss(batch)

    def descend_tables(step: int) -> None:
        share_left = 1 - step / steps
        model.base.descend(recipe.learning_rate * share_left)
        model.edge.descend(recipe.learning_rate * share_left)
        objective.descend(share_left)

    attention_rate = COSINE_ATTENTION_RATE if recipe.temperature else ATTENTION_RATE
    trained = train(
        model,
        loss,
        Schedule(steps, epoch=steps // CHECKS + 1, rate=attention_rate, clip=None, anneal=False),
        check=None if held_out is None else lambda: -held_out.mean_auc(model),
        progress=lambda doing, done: progress(doing, 0.1 + 0.8 * done),
        after_step=descend_tables,
        state=model.stored_weights(),
    )
    return sum(pair_counts) / trained.seconds


def _size_training(network: Network, routes: list[Route], recipe: Recipe, epochs: float) -> tuple[int, int]:
    """The walks in a batch, and the number of steps."""
    starts = sum(len(route.starts) for route in routes)
    if not network.is_one_kind:
        # A transaction starts several routes, but it counts once. Nodes of one kind count in each of their relations.
        starts = min(starts, len(network))
    walks_per_batch = int(np.clip(starts // STARTS_PER_WALK, FEWEST_WALKS, recipe.most_walks))
    steps = epochs * WALKS_PER_NODE * starts / walks_per_batch
    return walks_per_batch, int(np.clip(steps, FEWEST_STEPS * epochs, MOST_STEPS * epochs / recipe.epochs)) + 1


def _share_steps(network: Network, routes: list[Route]) -> Floats:
    """Each route's share of the steps, by its size. Meta-paths alone join distant kinds, so they get two thirds."""
    sizes = np.array([len(route.starts) for route in routes])
    weights = sizes.astype(float) if network.is_one_kind else np.sqrt(sizes)
    is_meta_path = np.array([route.crosses_links for route in routes])
    weights[is_meta_path] = 2 * weights[~is_meta_path].sum() / max(int(is_meta_path.sum()), 1)
    return np.asarray(weights / weights.sum())
