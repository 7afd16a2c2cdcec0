"""Trains GATNE on random walks. A batch is whole walks, so each node's vector serves all of its pairs."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forestock import training
from forestock.arrays import Bools, Ints, renumber
from forestock.graph.gatne import Gatne, Rows
from forestock.graph.network import Network, Route, Sample
from forestock.graph.scoring import HeldOut
from forestock.messages import Progress

WALKS = 20  # from each node in an epoch
NOISE = 5  # noise nodes that each pair is contrasted with, in expectation
DRAWN = 128  # noise nodes that a batch shares to estimate that
STRANGERS, ODDS = 384, 30  # likewise for the default model, which contrasts a pair with pairs of any two nodes
CHECKS = 6
MOST_STEPS = 2400  # at the usual number of epochs


class Noise:
    """Each kind's nodes by how often walks visit them, with the paper's log-uniform law over that rank."""

    def __init__(self, network: Network, routes: list[Route], random: np.random.Generator) -> None:
        visits = np.zeros(len(network))
        for route in routes:
            nodes, alive = route.walks(min(2 * len(route.starts), 200_000), 10, random)
            visits += np.bincount(nodes[alive], minlength=len(network))
        self.log_share = np.zeros(len(network), np.float32)
        self.ranked, self.log_expected = [], np.zeros(len(network), np.float32)
        for start, stop in zip(network.offsets, network.offsets[1:], strict=False):
            self.ranked.append(start + np.argsort(-visits[start:stop], kind="stable"))
            self.log_share[start:stop] = np.log((visits[start:stop] + 0.5) / (visits[start:stop] + 0.5).sum())
            rank = np.arange(stop - start)
            self.log_expected[self.ranked[-1]] = np.log(
                NOISE * np.log((rank + 2) / (rank + 1)) / np.log(stop - start + 1)
            )

    def draw(self, kind: int, uniform: bool, count: int, random: np.random.Generator) -> Ints:
        ranked = self.ranked[kind]
        if uniform:
            return random.choice(ranked, count)
        return np.asarray(ranked[((len(ranked) + 1) ** random.random(count) - 1).astype(int)])


def train(
    model: Gatne,
    sample: Sample,
    routes: list[Route],
    epochs: float,
    seed: int,
    held: HeldOut | None,
    progress: Progress,
) -> float:
    """Leaves the model in the state that did best on any held-out edges, and returns the pairs a second."""
    recipe, network, random = model.recipe, sample.part, np.random.default_rng(seed)
    noise, sizes = Noise(network, routes, random), np.array([len(route.starts) for route in routes])
    # A transaction starts several routes, but it counts once. Nodes of one kind count in each of their relations.
    starts = sizes.sum() if len(network.kinds) == 1 else min(sizes.sum(), len(network))
    batch = int(np.clip(starts // 8, 64, recipe.batch))
    steps = int(np.clip(epochs * WALKS * starts / batch, 60 * epochs, MOST_STEPS * epochs / recipe.epochs)) + 1
    # Routes share the steps by their size. Meta-paths alone join distant kinds, so they get two thirds.
    shares, across = (
        np.sqrt(sizes) if len(network.kinds) > 1 else sizes.astype(float),
        np.array([len(route.kinds) > 2 for route in routes]),
    )
    shares[across] = 2 * shares[~across].sum() / max(across.sum(), 1)
    chosen = random.choice(len(routes), steps, p=shares / shares.sum())
    contexts = (
        None if recipe.temperature else Rows(model.base.values.new_zeros(len(network), model.base.values.shape[1] + 1))
    )
    if contexts:  # the bias starts where it would end without vectors, which saves most of the early steps
        contexts.values[:, -1] = model.tensor(noise.log_share)
    tables = [model.base, model.edge, *([contexts] if contexts else [])]
    counts = []

    def loss(step: int) -> Tensor:
        route = routes[chosen[step]]
        # The paper makes its walks once and reuses them; a seed for each batch does so without storing them.
        walker = np.random.default_rng([seed, int(random.integers(int(steps / epochs) + 1))]) if contexts else random
        walks = route.walks(batch, recipe.walk_length, walker)
        value, count = _loss(model, contexts, sample, route, walks, noise, random)
        counts.append(count)
        return value

    def step_tables(step: int) -> None:
        for table in tables:
            table.step((0.2 if table is contexts else 1) * recipe.rate * (1 - step / steps))

    trained = training.train(
        model,
        loss,
        training.Schedule(steps, steps // CHECKS + 1, 0.003, clip=None, anneal=False),
        None if held is None else lambda: -held.auc(model),
        lambda doing, done: progress(doing, 0.1 + 0.8 * done),
        after_step=step_tables,
        state=state(model),
    )
    return sum(counts) / trained.seconds


def state(model: Gatne) -> dict[str, Tensor]:
    return {"base": model.base.values, "edge": model.edge.values, **dict(model.named_parameters())}


def _loss(
    model: Gatne,
    contexts: Rows | None,
    sample: Sample,
    route: Route,
    walked: tuple[Ints, Bools],
    noise: Noise,
    random: np.random.Generator,
) -> tuple[Tensor, int]:
    recipe, cycle = model.recipe, len(route.kinds)
    (walks, alive), batch = walked, len(walked[0])
    turn = np.arange(recipe.walk_length) % cycle
    each = STRANGERS if contexts is None else max(DRAWN // cycle, 16)
    drawn = np.array([noise.draw(kind, contexts is None, each, random) for kind in route.kinds])
    nodes = np.r_[walks.ravel(), drawn.ravel()]
    relation = np.array(route.relations)[np.r_[np.tile(turn, batch), np.arange(cycle).repeat(drawn.shape[1])]]

    place = np.empty(len(nodes), np.int64)
    parts: list[Tensor] = []
    seed = int(random.integers(1 << 20)) if recipe.smoothing else 0
    for one in sorted(set(route.relations)):
        local, used = renumber(nodes[relation == one])
        place[relation == one] = local + sum(len(part) for part in parts)
        parts.append(model(sample.whole, sample.nodes[used], one, seed))
    vectors = torch.cat(parts) if len(parts) > 1 else parts[0]
    at, shape = model.tensor(place), (*walks.shape, -1)
    centres = functional.embedding(at[: walks.size], vectors).view(shape)

    # Across kinds, nodes two steps apart are the first that can be alike.
    apart = np.abs(np.arange(recipe.walk_length)[:, None] - np.arange(recipe.walk_length))
    near = (apart > 0) & (apart <= max(recipe.window, min(cycle, 2)))
    paired = near & alive[:, :, None] & alive[:, None, :]
    weight, count = model.tensor(paired.astype(np.float32)), int(paired.sum())
    if contexts is None:
        assert recipe.temperature
        # Against all pairs, not those of the same node: cosines then compare across nodes, and show how busy each is.
        half = STRANGERS // 2
        ones, others = vectors[at[walks.size :]].view(cycle, 2, half, -1).unbind(1)
        same = model.tensor(drawn[:, None, :half, None] == drawn[None, :, None, half:])
        chance = (
            (torch.einsum("aid,bjd->abij", ones, others) / recipe.temperature).masked_fill(same, -1e4).logsumexp((2, 3))
        )
        chance = chance[model.tensor(turn)][:, model.tensor(turn)] + np.log(ODDS / half**2)
        loss = functional.softplus(chance - centres @ centres.transpose(1, 2) / recipe.temperature)
        return (loss * weight).sum() / max(count, 1), count
    local, used = renumber(nodes)
    # Split and not sliced: the gradient of each slice would be as large as the whole.
    (rows, bias), index = torch.split(contexts.take(used), vectors.shape[1], 1), model.tensor(local)
    sizes = [walks.size, drawn.size]
    bias, noise_bias = torch.split((bias[:, 0] - model.tensor(noise.log_expected[used]))[index], sizes)
    others, noises = torch.split(functional.embedding(index, rows), sizes)
    logits = centres @ others.view(shape).transpose(1, 2) + bias.view(batch, 1, -1)
    against = functional.softplus(functional.linear(vectors, noises, noise_bias)).view(-1, cycle, each).mean(2)
    rivals = against[at[: walks.size]].view(*walks.shape, cycle)[..., model.tensor(turn)]
    return ((functional.softplus(-logits) + NOISE * rivals) * weight).sum() / max(count, 1), count
