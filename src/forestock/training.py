"""The one PyTorch training loop. It knows nothing of what is learned: callers give a loss and, perhaps, a check."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from forestock.messages import InputError, Progress, silent
from forestock.resources import threads

WEIGHTS = "forestock-weights.safetensors"
_TURN = threading.RLock()  # torch has one generator, so threads that want a seed take turns

State = Mapping[str, Tensor]
"""Tensors by name that share their memory with a model, as those of `state_dict` do."""


@dataclass(frozen=True)
class Schedule:
    steps: int  # at most
    epoch: int  # steps from one check to the next
    rate: float = 0.001
    decay: float = 0.0  # of the weights, as in AdamW
    clip: float | None = 1.0  # the largest norm of a gradient
    anneal: bool = True  # the rate warms up, then falls to zero by the last step or minute
    patience: int | None = None  # stop after so many checks without a better score
    minutes: float | None = None  # if it binds, the result depends on the machine's speed
    averaged: int = 0  # if set, what is checked and kept is the weights' moving average over about so many steps


@dataclass(frozen=True)
class Trained:
    steps: int
    seconds: float  # without the checks
    best: float | None  # the lowest score of a check, whose state the model now has
    out_of_time: bool


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(
            f'The device "{name}" is not available.', "Leave --device out, or pass --device cpu."
        ) from None
    return device


@contextmanager
def seeded(seed: int, cores: int | None = None) -> Iterator[None]:
    """Within it, torch draws the same numbers on every run and keeps to our cores. The caller's settings come back."""
    with _TURN, torch.random.fork_rng(range(torch.cuda.device_count())):
        before = torch.get_num_threads()
        torch.manual_seed(seed)
        torch.set_num_threads(cores or threads())
        try:
            yield
        finally:
            torch.set_num_threads(before)


def diverged() -> InputError:
    return InputError(
        "Training diverged: its loss is no longer a number. Nothing was written.",
        "Check the input for extreme numbers, or try another --seed.",
    )


class Optimiser:
    """AdamW through its function: torch's optimiser classes import a compiler, which takes longer than a small fit."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        decay: float = 0.0,
        clip: float | None = 1.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self.parameters, self.decay, self.clip, self.betas = list(parameters), decay, clip, betas
        self.moments = [(torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in self.parameters]

    def descend(self, loss: Tensor, rate: float) -> None:
        """One step down the loss. A loss or a gradient that is not finite stops the job before it reaches a weight."""
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        used = [(p, p.grad, *m) for p, m in zip(self.parameters, self.moments, strict=True) if p.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        if not math.isfinite(loss.item() + norm.item()):
            raise diverged()
        with torch.no_grad():
            adamw(
                *(weights, gradients, means, squares, [], steps),
                fused=True,
                grad_scale=None if self.clip is None else (norm / self.clip).clamp(min=1),
                amsgrad=False,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=rate,
                weight_decay=self.decay,
                eps=1e-8,
                maximize=False,
            )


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
    allowed, began = 60 * (schedule.minutes or math.inf), time.perf_counter()
    best, kept, stale, checking, step, out_of_time = math.inf, {}, 0, 0.0, 0, False
    averages = [(weights, weights.detach().clone()) for weights in network.parameters() if schedule.averaged]
    network.train()
    while step < schedule.steps and not out_of_time and stale != schedule.patience:
        if before_epoch:
            before_epoch(step // schedule.epoch)
        while step < schedule.steps and not out_of_time:
            done = min(max(step / schedule.steps, (time.perf_counter() - began) / allowed), 1)
            progress("Training", done)
            share = min(20 * (done + 1 / schedule.steps), 1, 1.5 * (1 - done)) if schedule.anneal else 1
            optimiser.descend(loss(step), schedule.rate * share)
            for weights, average in averages:
                average.lerp_(weights.detach(), max(1 / schedule.averaged, 2 / (step + 2)))
            if after_step:
                after_step(step)
            step, out_of_time = step + 1, time.perf_counter() - began > allowed
            if step % schedule.epoch == 0:
                break
        if check:
            paused = time.perf_counter()
            network.eval()
            _swap(averages)
            with torch.no_grad():
                score = check()
            network.train()
            if math.isnan(score):
                raise diverged()
            stale += 1
            if score < best:
                best, kept, stale = score, {name: tensor.detach().clone() for name, tensor in state.items()}, 0
            _swap(averages)
            checking += time.perf_counter() - paused
    _swap(averages)
    if kept:
        restore(state, kept)
    network.eval()
    seconds = time.perf_counter() - began - checking
    return Trained(step, seconds, best if kept else None, out_of_time and step < schedule.steps)


def _swap(pairs: list[tuple[nn.Parameter, Tensor]]) -> None:
    """In place, since a state shares the weights' memory."""
    for one, other in pairs:
        held = one.detach().clone()
        one.data.copy_(other)
        other.copy_(held)


def restore(state: State, values: Mapping[str, Tensor | np.ndarray]) -> None:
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
