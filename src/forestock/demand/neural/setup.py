"""The options that say how a network is run, and not what it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from forestock.messages import InputError, Progress, silent

MOST_STEPS = 100_000


@dataclass(frozen=True)
class Setup:
    device: str | None = None
    steps: int | None = None
    minutes: float | None = None
    pretrained: str | None = None
    progress: Progress = silent

    @staticmethod
    def of(options: Mapping[str, Any], progress: Progress = silent) -> "Setup":
        steps, minutes, source = (options.get(name) for name in ("train_steps", "train_minutes", "pretrained"))
        if steps is not None and not (1 <= steps <= MOST_STEPS and steps == int(steps)):
            raise InputError(
                f"A network cannot train for {steps} steps.",
                f"Give --train-steps a whole number from 1 to {MOST_STEPS:,}.",
            )
        if minutes is not None and not minutes > 0:
            raise InputError(f"A network cannot train for {minutes} minutes.", "Give --train-minutes a number above 0.")
        return Setup(options.get("device"), steps and int(steps), minutes, source and str(source), progress)

    def checked(self) -> "Setup":
        from forestock.training import choose_device

        choose_device(self.device)
        return self
