"""The door of a workspace's jobs: from forestock.toml to the pipeline's frozen settings."""

from dataclasses import dataclass, replace
from typing import Any

from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note
from forestock.options.workspace import Settings
from forestock.orders.settings import OrderSettings
from forestock.pipeline.files import JobFiles
from forestock.pipeline.settings import Job, ModelSettings
from forestock.resources import Limits
from forestock.tables import Source
from forestock.workspace import Workspace, inputs, settings


@dataclass(frozen=True)
class RunSettings:
    written: dict[str, Any]  # as the file has them, for the run's manifest
    fingerprint: str
    limits: Limits
    job: Job
    model: ModelSettings
    orders: OrderSettings
    overrides: Source | None
    rounds: int | None  # of a replay
    notes: tuple[Note, ...] = ()  # on how the sales were put together

    @staticmethod
    def read(space: Workspace) -> RunSettings:
        written = settings.read(space)
        fingerprint = inputs.fingerprint(space, written)
        options, notes = inputs.options_to_run(space, written)
        return replace(RunSettings.of(space, options, written, fingerprint), notes=tuple(notes))

    @staticmethod
    def of(space: Workspace, options: Settings, written: dict[str, Any], fingerprint: str) -> RunSettings:
        files = JobFiles.of(options["sales"], options).check()
        job = Job(
            options["sales"],
            SalesSettings.of(options),
            output=space.scratch / "run",
            fingerprint=lambda: fingerprint,
            other_tables=files.other_tables,
        )
        return RunSettings(
            written=written,
            fingerprint=fingerprint,
            limits=Limits.of(options),
            job=job,
            model=ModelSettings.of(options),
            orders=OrderSettings.of(options),
            overrides=options.get("overrides"),
            rounds=options.get("rounds"),
        )
