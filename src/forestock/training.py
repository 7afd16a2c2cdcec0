"""The one PyTorch training loop. It knows nothing of what is learned: callers give a loss and, perhaps, a check."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from forestock.messages import InputError, Progress, Text, silent
from forestock.resources import threads

WEIGHTS = "forestock-weights.safetensors"
WARM_UP_PACE = 20  # the rate reaches its peak after a twentieth of the training
COOL_DOWN_PACE = 1.5  # and falls to zero over the last two thirds
_GENERATOR_LOCK = threading.RLock()  # torch has one generator, so threads that want a seed take turns

State = Mapping[str, Tensor]
"""Tensors by name that share their memory with a model, as those of `state_dict` do."""


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train."""

    steps: int  # at most
    epoch: int  # steps from one check to the next
    rate: float = 0.001
    decay: float = 0.0  # of the weights, as in AdamW
    clip: float | None = 1.0  # the largest norm of a gradient
    anneal: bool = True  # the rate warms up, then falls to zero by the last step or minute
    patience: int | None = None  # stop after so many checks without a better score
    minutes: float | None = None  # if it binds, the result depends on the machine's speed
    averaged: int = 0  # if set, what is checked and kept is the weights' moving average over about so many steps

    def rate_at(self, done: float) -> float:
        """The learning rate once this share of the steps, or of the minutes, is used."""
        if not self.anneal:
            return self.rate
        warming = WARM_UP_PACE * (done + 1 / self.steps)
        cooling = COOL_DOWN_PACE * (1 - done)
        return self.rate * min(warming, 1, cooling)


@dataclass(frozen=True)
class Trained:
    """How a training went."""

    steps: int
    seconds: float  # without the checks
    best: float | None  # the lowest score of a check, whose state the model now has
    out_of_time: bool


def choose_device(name: str | None) -> torch.device:
    """The named device, or else a GPU if there is one. It is tried, so that a wrong name fails before any work."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except RuntimeError, AssertionError, ImportError:
        raise InputError(
            Text('The device "{name}" is not available.', name=name), Text("Leave --device out, or pass --device cpu.")
        ) from None
    return device


@contextmanager
def seeded(seed: int, cores: int | None = None) -> Iterator[None]:
    """Within it, torch draws the same numbers on every run and keeps to our cores. The caller's settings come back."""
    with _GENERATOR_LOCK, torch.random.fork_rng(range(torch.cuda.device_count())):
        threads_before = torch.get_num_threads()
        torch.manual_seed(seed)
        torch.set_num_threads(cores or threads())
        try:
            yield
        finally:
            torch.set_num_threads(threads_before)


def diverged() -> InputError:
    """The error for a loss, a gradient or a score that is no longer finite."""
    return InputError(
        Text("Training diverged: its loss is no longer a number. Nothing was written."),
        Text("Check the input for extreme numbers, or try another --seed."),
    )


class _Moments:
    """What Adam remembers about one tensor of weights."""

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights
        self.mean = torch.zeros_like(weights)  # of its gradients
        self.mean_square = torch.zeros_like(weights)
        self.steps = weights.new_zeros(())


class Optimiser:
    """AdamW through its function: torch's optimiser classes import a compiler, which takes longer than a small fit."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        decay: float = 0.0,
        clip: float | None = 1.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self.moments = [_Moments(weights) for weights in parameters]
        self.decay = decay
        self.clip = clip
        self.betas = betas

    def descend(self, loss: Tensor, rate: float) -> None:
        """One step down the loss. A loss or a gradient that is not finite stops the job before it reaches a weight."""
        for moments in self.moments:
            moments.weights.grad = None
        loss.backward()  # type: ignore[no-untyped-call]

        # Weights that this loss does not depend on are left alone, without decay.
        reached = [moments for moments in self.moments if moments.weights.grad is not None]
        gradients = [cast(Tensor, moments.weights.grad) for moments in reached]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        if not math.isfinite(loss.item() + norm.item()):
            raise diverged()
        with torch.no_grad():
            adamw(
                params=[moments.weights for moments in reached],
                grads=gradients,
                exp_avgs=[moments.mean for moments in reached],
                exp_avg_sqs=[moments.mean_square for moments in reached],
                max_exp_avg_sqs=[],
                state_steps=[moments.steps for moments in reached],
                fused=True,
                grad_scale=None if self.clip is None else (norm / self.clip).clamp(min=1),  # it divides the gradients
                amsgrad=False,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=rate,
                weight_decay=self.decay,
                eps=1e-8,
                maximize=False,
            )


class _MovingAverage:
    """Of a network's weights, over about `span` steps. With a span of 0 it does nothing."""

    def __init__(self, network: nn.Module, span: int) -> None:
        self.span = span
        self.pairs = [(weights, weights.detach().clone()) for weights in network.parameters()] if span else []

    def update(self, step: int) -> None:
        for weights, average in self.pairs:
            # Early steps count for more, so that the random start is soon forgotten.
            average.lerp_(weights.detach(), max(1 / self.span, 2 / (step + 2)))

    def swap(self) -> None:
        """Exchanges the weights and their averages. It works in place, since a state shares the weights' memory."""
        for weights, average in self.pairs:
            held = weights.detach().clone()
            weights.data.copy_(average)
            average.copy_(held)


class _BestState:
    """A copy of the state that has scored lowest so far."""

    def __init__(self) -> None:
        self.score = math.inf
        self.state: State = {}
        self.checks_since = 0

    def offer(self, state: State, score: float) -> None:
        if score < self.score:
            self.score = score
            self.state = {name: tensor.detach().clone() for name, tensor in state.items()}
            self.checks_since = 0
        else:
            self.checks_since += 1


def train(
    network: nn.Module,
    loss: Callable[[int], Tensor],
    schedule: Schedule,
    check: Callable[[], float] | None = None,
    progress: Progress = silent,
    *,
    before_epoch: Callable[[int], None] | None = None,
    after_step: Callable[[int], None] | None = None,
    state: State | None = None,
) -> Trained:
    """Descend `loss(step)`, and leave the network in evaluation mode, in the state that `check` scored lowest.

    `before_epoch` is the place for an E step. An adversary takes its own step inside `loss`, with its own Optimiser.
    `state` is what to keep, if that is more than the network's own.
    """
    optimiser = Optimiser(network.parameters(), schedule.decay, schedule.clip)
    state = network.state_dict() if state is None else state
    average = _MovingAverage(network, schedule.averaged)
    best = _BestState()
    seconds_allowed = 60 * (schedule.minutes or math.inf)
    seconds_checking = 0.0
    began = time.perf_counter()
    step = 0
    out_of_time = False

    network.train()
    while step < schedule.steps and not out_of_time and best.checks_since != schedule.patience:
        if before_epoch and step % schedule.epoch == 0:
            before_epoch(step // schedule.epoch)
        share_of_time = (time.perf_counter() - began) / seconds_allowed
        done = min(max(step / schedule.steps, share_of_time), 1)
        progress("Training", done)
        optimiser.descend(loss(step), schedule.rate_at(done))
        average.update(step)
        if after_step:
            after_step(step)
        step += 1
        out_of_time = time.perf_counter() - began > seconds_allowed

        epoch_ended = step % schedule.epoch == 0 or step >= schedule.steps or out_of_time
        if check and epoch_ended:
            paused = time.perf_counter()
            average.swap()
            best.offer(state, _score(network, check))
            average.swap()
            seconds_checking += time.perf_counter() - paused

    average.swap()
    if best.state:
        restore(state, best.state)
    network.eval()
    return Trained(
        steps=step,
        seconds=time.perf_counter() - began - seconds_checking,
        best=best.score if best.state else None,
        out_of_time=out_of_time and step < schedule.steps,
    )


def _score(network: nn.Module, check: Callable[[], float]) -> float:
    """What `check` says of the network in evaluation mode."""
    network.eval()
    with torch.no_grad():
        score = check()
    network.train()
    if math.isnan(score):
        raise diverged()
    return score


def restore(state: State, values: Mapping[str, Tensor | np.ndarray]) -> None:
    """Copies the values into the state, by name."""
    for name, tensor in state.items():
        tensor.data.copy_(torch.as_tensor(values[name]).view(tensor.shape))


def arrays(state: State) -> dict[str, np.ndarray]:
    """A copy of the weights that needs neither torch nor the device."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in state.items()}


def save_weights(state: State, folder: Path) -> None:
    from safetensors.numpy import save

    (folder / WEIGHTS).write_bytes(save(arrays(state)))


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    """For `restore`. Nothing in the file is executed."""
    from safetensors.numpy import load

    return load((folder / WEIGHTS).read_bytes())
