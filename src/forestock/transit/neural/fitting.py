"""Training and running the networks: by EM, by descent, or against a discriminator."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from forestock.arrays import Ints, chunks
from forestock.training import Optimiser, Schedule, arrays, restore, seeded, train
from forestock.transit.cases import Cases
from forestock.transit.neural import Design, Net
from forestock.transit.neural.gmdnet import Batch, MixtureNet
from forestock.transit.neural.inputs import Inputs, Scales
from forestock.transit.neural.rivals import NOISE, Discriminator, Generator, WideDeepRecurrent
from forestock.transit.times import Grid, Mixture, Times

MOST = 100_000  # of the latest shipments
BATCH, EPOCHS, MOST_STEPS, RATE = 256, 40, 8000, 0.005
HELD = 0.08  # for choosing the epoch


def build(design: Design, scales: Scales) -> nn.Module:
    if design.kind == "wdr":
        return WideDeepRecurrent(scales)
    return Generator(scales) if design.kind == "gcgtte" else MixtureNet(design, scales)


def _batch(inputs: Inputs, rows: Ints) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.ascontiguousarray(values)) for name, values in inputs.batch(rows).items()}


def _answer(network: nn.Module, batches: list[Batch]) -> Times:
    reference = torch.cat([batch["reference"] for batch in batches]).double().numpy()[:, None]
    outputs = [network(batch) for batch in batches]
    if isinstance(network, MixtureNet):
        weights, means, widths = (torch.cat(parts).double() for parts in zip(*outputs, strict=True))
        return Mixture(weights.softmax(1).numpy(), means.numpy() * reference, widths.numpy() * reference)
    values = torch.cat(outputs).double().numpy()
    return Grid.point(values * reference[:, 0]) if values.ndim == 1 else Grid(np.sort(np.exp(values), 1) * reference)


def predict(net: Net, cases: Cases) -> Times:
    inputs = Inputs(cases, net.scales, net.design.hops)
    with seeded(0), torch.no_grad():
        network = build(net.design, net.scales).eval()
        restore(state := network.state_dict(), dict(zip(state, net.weights, strict=True)))
        return _answer(network, [_batch(inputs, np.arange(len(cases))[rows]) for rows in chunks(len(cases), 2048)])


def fit(cases: Cases, seed: int, design: Design) -> Net:
    cases, random = cases.latest(MOST), np.random.default_rng(seed)
    scales = Scales.of(cases)
    inputs = Inputs(cases, scales, design.hops)
    # Runs of requests from one hour share their graph. Batches are made once, of runs from all over the log.
    run = np.lexsort((random.random(len(cases)), inputs.moment)).argsort() // (8 if len(cases) > 4000 else 1)
    rows = np.argsort(random.random(run.max() + 1)[run], kind="stable")
    held, rows = rows[: max(int(HELD * len(rows)), 1)], rows[int(HELD * len(rows)) :]
    size = int(np.clip(len(rows) // 20, 32, BATCH))
    completed = torch.from_numpy(cases.minutes / inputs.reference).float()
    batches: list[Batch] = [
        _batch(inputs, rows[cut]) | {"completed": completed[rows[cut]]} for cut in chunks(len(rows), size)
    ]
    checks: list[Batch] = [_batch(inputs, held[cut]) for cut in chunks(len(held), 2048)]
    turns = np.concatenate([random.permutation(len(batches)) for _ in range(EPOCHS)])[:MOST_STEPS]
    schedule = Schedule(len(turns), len(batches), RATE, decay=0.05)
    with seeded(seed):
        network = build(design, scales)
        before_epoch = None
        if isinstance(network, MixtureNet):
            network.start_at(completed)
            loss, before_epoch = _likelihood(network, batches, design)
        elif isinstance(network, Generator):
            loss = _adversarial(network, Discriminator(scales), batches)
            schedule = Schedule(len(turns), len(batches), RATE / 5)
        else:
            loss = _absolute_error(network, batches)

        def check() -> float:
            return float(_answer(network, checks).crps(cases.minutes[held]).mean())

        train(network, lambda step: loss(turns[step]), schedule, check, before_epoch=before_epoch)
    return Net(design, scales, list(arrays(network.state_dict()).values()))


def _likelihood(
    network: MixtureNet, batches: list[Batch], design: Design
) -> tuple[Callable[[int], Tensor], Callable[[int], None] | None]:
    """The loss of a batch, and the E step. Its responsibilities are held for a whole epoch of M steps:
    refreshed at every step, EM would be exactly gradient descent."""
    held: list[Tensor] = []

    @torch.no_grad()
    def expectation(epoch: int) -> None:
        network.eval()
        held[:] = [network.joint(batch)[0].softmax(1) for batch in batches]
        network.train()

    def loss(turn: int) -> Tensor:
        joint, weights = network.joint(batches[turn])
        fit = (held[turn] * joint).sum(1) if design.em else joint.logsumexp(1)
        return -(fit + (design.prior - 1) * weights.sum(1)).mean()

    return loss, expectation if design.em else None


def _absolute_error(network: nn.Module, batches: list[Batch]) -> Callable[[int], Tensor]:
    return lambda turn: (network(batches[turn]) - batches[turn]["completed"]).abs().mean()


def _adversarial(generator: Generator, critic: Discriminator, batches: list[Batch]) -> Callable[[int], Tensor]:
    optimiser = Optimiser(critic.parameters(), betas=(0.5, 0.999))

    def loss(turn: int) -> Tensor:
        batch = batches[turn]
        real = batch["completed"].clamp(min=0.01).log()[:, None]
        fakes = generator(batch, torch.randn(len(real), 4, NOISE))
        odds = critic(batch, torch.cat([real, fakes.detach()], 1))
        optimiser.descend(softplus(-odds[:, 0]).mean() + softplus(odds[:, 1:]).mean(), RATE)
        return softplus(-critic(batch, fakes)).mean()

    return loss
