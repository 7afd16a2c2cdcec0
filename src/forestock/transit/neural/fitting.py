"""Training and running the networks: by EM, by descent, or against a discriminator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from forestock.arrays import Bools, Floats, Ints, chunks
from forestock.training import Optimiser, Schedule, arrays, restore, seeded, train
from forestock.transit.cases import Cases
from forestock.transit.drift.evidence import day_of_request
from forestock.transit.drift.ranges import Stretch
from forestock.transit.neural.design import Design
from forestock.transit.neural.gmdnet import MixtureNet
from forestock.transit.neural.inputs import Inputs
from forestock.transit.neural.layers import Batch, NamedModule, named_weights
from forestock.transit.neural.rivals import NOISE_WIDTH, Discriminator, Generator, WideDeepRecurrent
from forestock.transit.neural.scales import Scales
from forestock.transit.times import Grid, Mixture, Times

MOST_SHIPMENTS = 100_000  # the latest ones
HELD_SHARE = 0.12  # for choosing the epoch and the width of the ranges
FEWEST_DAYS = 40  # with fewer, a handful of held days would choose the epoch by chance
SMALLEST_BATCH = 32
LARGEST_BATCH = 256
PREDICTING_BATCH = 2048
EPOCHS = 40
MOST_STEPS = 8000
RATE = 0.005
DECAY = 0.05
FAKES = 4  # for each real time that the discriminator is shown


@dataclass(frozen=True)
class _Objective:
    loss: Callable[[int], Tensor]  # of the batch with this number
    before_epoch: Callable[[int], None] | None = None
    rate: float = RATE
    decay: float = DECAY


def build_network(design: Design, scales: Scales) -> NamedModule:
    if design.kind == "wdr":
        return WideDeepRecurrent(scales)
    if design.kind == "gcgtte":
        return Generator(scales)
    return MixtureNet(design, scales)


def run_network(design: Design, scales: Scales, weights: Mapping[str, Floats], cases: Cases) -> Times:
    inputs = Inputs(cases, scales, design.hops)
    with seeded(0), torch.no_grad():
        network = build_network(design, scales).eval()
        restore(named_weights(network), weights)
        return _answer(network, _make_batches(inputs, np.arange(len(cases)), PREDICTING_BATCH))


def train_network(design: Design, cases: Cases, seed: int) -> tuple[Scales, dict[str, Floats], Stretch]:
    """The scales of the inputs, the weights of the epoch with the lowest held-out CRPS, and its ranges' stretch."""
    cases = cases.latest(MOST_SHIPMENTS)
    random = np.random.default_rng(seed)
    scales = Scales.of(cases)
    inputs = Inputs(cases, scales, design.hops)
    shuffled = _shuffle_in_runs(inputs.moments, random)
    is_held = _hold_out(cases, random)
    held = np.flatnonzero(is_held)
    learned = shuffled[~is_held[shuffled]] if len(held) < len(cases) else shuffled  # a single shipment must do for both

    # Batches are made once, and only their order changes from epoch to epoch.
    times = torch.from_numpy(cases.minutes / inputs.reference).float()
    batch_size = int(np.clip(len(learned) // 20, SMALLEST_BATCH, LARGEST_BATCH))
    batches: list[Batch] = [
        _make_batch(inputs, learned[rows]) | {"time": times[learned[rows]]} for rows in chunks(len(learned), batch_size)
    ]
    held_batches = _make_batches(inputs, held, PREDICTING_BATCH)
    batch_of_step = np.concatenate([random.permutation(len(batches)) for _ in range(EPOCHS)])[:MOST_STEPS]

    with seeded(seed):
        network = build_network(design, scales)
        if isinstance(network, MixtureNet):
            network.start_at(times)
            objective = _likelihood(network, batches, design)
        elif isinstance(network, Generator):
            objective = _adversarial(network, Discriminator(scales), batches)
        else:
            objective = _absolute_error(network, batches)

        def loss(step: int) -> Tensor:
            return objective.loss(int(batch_of_step[step]))

        def held_crps() -> float:
            return float(_answer(network, held_batches).crps(cases.minutes[held]).mean())

        schedule = Schedule(len(batch_of_step), len(batches), objective.rate, objective.decay)
        train(network, loss, schedule, held_crps, before_epoch=objective.before_epoch)
    with torch.no_grad():
        times_of_held = _answer(network, held_batches).grid().in_steps(cases.log.step)
    stretch = Stretch()
    if design.kind != "wdr":
        stretch = Stretch.fit(times_of_held, cases.log.keep(is_held), np.ones(len(held)), move_share=0)
    return scales, arrays(named_weights(network)), stretch


def _hold_out(cases: Cases, random: np.random.Generator) -> Bools:
    """Whole days, if there are enough. Parcels of one day share trucks, so the others would give their times away."""
    unit = np.arange(len(cases))
    if cases.has_clock:
        days, day = np.unique(day_of_request(cases.log), return_inverse=True)
        unit = day if len(days) >= FEWEST_DAYS else unit
    units = int(unit.max()) + 1
    return np.isin(unit, random.permutation(units)[: max(round(HELD_SHARE * units), 1)])


def _shuffle_in_runs(moments: Floats, random: np.random.Generator) -> Ints:
    """The shipments in random order. In a large log they go in runs from one hour, which share their graph."""
    run_length = 8 if len(moments) > 4000 else 1
    run = np.lexsort((random.random(len(moments)), moments)).argsort() // run_length
    return np.argsort(random.random(run.max() + 1)[run], kind="stable")


def _make_batch(inputs: Inputs, shipments: Ints) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.ascontiguousarray(values)) for name, values in inputs.batch(shipments).items()}


def _make_batches(inputs: Inputs, shipments: Ints, size: int) -> list[Batch]:
    return [_make_batch(inputs, shipments[rows]) for rows in chunks(len(shipments), size)]


def _answer(network: NamedModule, batches: list[Batch]) -> Times:
    """In minutes."""
    reference = torch.cat([batch["reference"] for batch in batches]).double().numpy()[:, None]
    outputs = [network(batch) for batch in batches]
    if isinstance(network, MixtureNet):
        log_weights, means, deviations = (torch.cat(parts).double() for parts in zip(*outputs, strict=True))
        return Mixture(log_weights.softmax(1).numpy(), means.numpy() * reference, deviations.numpy() * reference)
    values = torch.cat(outputs).double().numpy()
    if isinstance(network, Generator):
        return Grid(np.sort(np.exp(values), 1) * reference)
    return Grid.point(values * reference[:, 0])


def _likelihood(network: MixtureNet, batches: list[Batch], design: Design) -> _Objective:
    """In EM, responsibilities are held for a whole epoch. Refreshed at every step, it would be gradient descent."""
    responsibilities: list[Tensor] = []  # for each batch, shipments by components

    @torch.no_grad()
    def expectation_step(epoch: int) -> None:
        network.eval()
        responsibilities[:] = [network.log_joint(batch)[0].softmax(1) for batch in batches]
        network.train()

    def loss(number: int) -> Tensor:
        log_joint, log_weights = network.log_joint(batches[number])
        log_likelihood = (responsibilities[number] * log_joint).sum(1) if design.em else log_joint.logsumexp(1)
        log_prior = (design.prior - 1) * log_weights.sum(1)
        return -(log_likelihood + log_prior).mean()

    return _Objective(loss, before_epoch=expectation_step if design.em else None)


def _absolute_error(network: NamedModule, batches: list[Batch]) -> _Objective:
    return _Objective(lambda number: (network(batches[number]) - batches[number]["time"]).abs().mean())


def _adversarial(generator: Generator, discriminator: Discriminator, batches: list[Batch]) -> _Objective:
    """The discriminator takes a step of its own before each of the generator's."""
    optimiser = Optimiser(discriminator.parameters(), betas=(0.5, 0.999))

    def loss(number: int) -> Tensor:
        batch = batches[number]
        real = batch["time"].clamp(min=0.01).log()[:, None]
        fakes = generator(batch, torch.randn(len(real), FAKES, NOISE_WIDTH))
        log_odds = discriminator(batch, torch.cat([real, fakes.detach()], 1))
        optimiser.descend(softplus(-log_odds[:, 0]).mean() + softplus(log_odds[:, 1:]).mean(), RATE)
        return softplus(-discriminator(batch, fakes)).mean()

    return _Objective(loss, rate=RATE / 5, decay=0.0)
