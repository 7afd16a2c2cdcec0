"""The options that say how a network is run, and not what it is."""

from dataclasses import dataclass

from forestock.messages import InputError, Progress, Text, silent
from forestock.options import Modelling

MOST_STEPS = 100_000


@dataclass(frozen=True)
class Setup:
    """Where a network runs and how long it may train. A field that is None is left to the model."""

    device: str | None = None
    steps: int | None = None
    minutes: float | None = None
    pretrained: str | None = None  # the hub name or the folder of Chronos-2's weights
    progress: Progress = silent

    @staticmethod
    def of(options: Modelling, progress: Progress = silent) -> Setup:
        """From a job's parsed options. Refuses a budget that no network can train within."""
        steps = options.get("train_steps")
        minutes = options.get("train_minutes")
        pretrained = options.get("pretrained")
        if steps is not None and not (1 <= steps <= MOST_STEPS and steps == int(steps)):
            raise InputError(
                Text("A network cannot train for {steps} steps.", steps=steps),
                Text("Give --train-steps a whole number from 1 to {most:,}.", most=MOST_STEPS),
            )
        if minutes is not None and not minutes > 0:
            raise InputError(
                Text("A network cannot train for {minutes} minutes.", minutes=minutes),
                Text("Give --train-minutes a number above 0."),
            )
        return Setup(
            device=options.get("device"),
            steps=None if steps is None else int(steps),
            minutes=minutes,
            pretrained=str(pretrained) if pretrained else None,
            progress=progress,
        )

    def checked(self) -> Setup:
        """The same setup, once its device is known to exist. This loads PyTorch."""
        from forestock.training import choose_device

        choose_device(self.device)
        return self
