"""The weekly job from forestock.toml, and the planner's web app on its results."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import polars as pl

from forestock import resources
from forestock.jobs.common import check_outputs
from forestock.jobs.inputs import check_stored_folder, input_paths
from forestock.jobs.plan import write_orders
from forestock.messages import InputError, Note, Progress, silent, unknown
from forestock.messages.as_json import error_from_json, note_from_json
from forestock.options import File
from forestock.options.parsing import parse_options
from forestock.options.workspace import InitOptions, RunOptions, ServeOptions
from forestock.stored.atomic import replacing
from forestock.tables import write_table
from forestock.tables.write import TABLE_FORMATS
from forestock.workspace import SETTINGS, Workspace, checking, making, ordering, replaying, runs, settings, tasks
from forestock.workspace.draft import Draft, as_toml, draft
from forestock.workspace.runs import Run
from forestock.workspace.tasks import TASKS


@dataclass(frozen=True)
class RunResult:
    """The workspace's current run once the job is done; there may be none after a check."""

    space: Workspace
    run: Run | None
    notes: list[Note]

    @property
    def number(self) -> int | None:
        return self.run.number if self.run else None

    @property
    def forecast(self) -> pl.DataFrame | None:
        """With the overrides in force, and the mean without them as `untouched`."""
        return making.final_forecast(self.space, self.run) if self.run else None

    @property
    def orders(self) -> pl.DataFrame | None:
        folder = ordering.latest(self.space, self.run) if self.run else None
        return ordering.read_orders(folder).table if folder else None

    @property
    def scores(self) -> pl.DataFrame | None:
        """Of the earlier runs."""
        return self.run.table("scores") if self.run else None


def _workspace(folder: File) -> Workspace:
    if not Path(folder).is_dir():
        raise InputError("There is no such folder.", "Create it, or check the path.", folder)
    if not os.access(folder, os.W_OK):
        raise InputError("It cannot be written: permission denied.", "Choose another path.", folder)
    return Workspace(Path(folder).resolve())


def init(folder: File = ".", **options: Unpack[InitOptions]) -> Draft:
    """Draft forestock.toml from the files in `folder`. The options are those of `forestock init --help`."""
    options, space = parse_options(options, InitOptions), _workspace(folder)
    if not options.pop("force", False) and space.settings.exists():
        raise InputError("This folder is a workspace already.", f"Edit its {SETTINGS}, or pass --force.", folder)
    with resources.using(resources.Limits.of(options)):
        found = draft(space, options)
    with replacing(space.settings) as file:
        file.write_text(as_toml(found), "utf-8")
    return found


def run(folder: File = ".", *, progress: Progress = silent, **options: Unpack[RunOptions]) -> RunResult:
    """Make the workspace's next run. The options are those of `forestock run --help`."""
    options, space = parse_options(options, RunOptions), _workspace(folder)
    if not space.settings.exists():
        raise InputError(f"There is no {SETTINGS} here.", "Draft one with: forestock init", folder)
    if (only := options.get("only")) not in (None, *TASKS):
        raise unknown("task", only, TASKS)
    if options.get("keep", 2) < 2:
        raise InputError("A run is scored by the next, so two must stay.", "Give --keep 2 or more.")
    with tasks.working(space, TASKS.get(only or "", "run"), progress) as tell:
        _check_run_outputs(space, options)  # in here, so that the app shows a refusal
        with resources.using(resources.Limits.of({"memory": settings.read(space).get("memory")})):
            result = _work(space, only, tell)
        if "keep" in options and result.run and not only:
            making.prune(space, result.run, options["keep"])
    if "out" in options and (table := result.forecast) is not None:
        write_table(table, options["out"])
    if "orders" in options and (table := result.orders) is not None:
        write_orders(table, options["orders"])
    return result


def _check_run_outputs(space: Workspace, options: RunOptions) -> None:
    if "only" in options and not options.keys() & {"out", "orders"}:
        return  # no new run and no file is written
    inputs = settings.located(space, settings.read(space))
    check_outputs(inputs["sales"], inputs | options, {"out": TABLE_FORMATS, "orders": TABLE_FORMATS})
    check_stored_folder(space.runs, input_paths(inputs["sales"], inputs))
    if "orders" in options and "stock" not in inputs:
        raise InputError("There are no orders to write.", f"Name a stock file in {SETTINGS}.", options["orders"])


def _work(space: Workspace, only: str | None, progress: Progress) -> RunResult:
    if only == "check":
        found = checking.check(space, progress)
        if found["error"]:
            raise error_from_json(found["error"])
        return RunResult(space, runs.current(space), [note_from_json(note) for note in found["notes"]])
    if not (current := runs.current(space) if only else making.make_run(space, progress)):
        raise InputError("There is no run yet.", "Make one with: forestock run")
    if only == "replay":
        return RunResult(space, current, replaying.replay_run(space, current, progress))
    if only == "orders":
        progress("Planning orders", 0.3)
        ordering.revise(space, current)
    folder = ordering.latest(space, current)
    return RunResult(space, current, [*current.notes, *(ordering.read_orders(folder).notes if folder else ())])


def serve(folder: File = ".", *, ready: Callable[[str], object] = print, **options: Unpack[ServeOptions]) -> None:
    """Serve the workspace until interrupted. `ready` is told the address. For the options, see `serve --help`."""
    import uvicorn

    from forestock.app import make_app
    from forestock.app.guard import check_address

    options, space = parse_options(options, ServeOptions), _workspace(folder)
    host, port = options.get("host", "127.0.0.1"), options.get("port", 8765)
    token = options.get("token") or os.environ.get("FORESTOCK_TOKEN") or None
    check_address(host, token)
    if not 0 < (megabytes := options.get("max_upload", 500)) < 1e6:
        raise InputError(f"--max-upload cannot be {megabytes}.", "Give it a number above 0.")
    app = make_app(space, token, int(megabytes * 1e6))
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = f"Port {port} of {host} cannot be used: {getattr(error, 'strerror', error)}."
        raise InputError(cause, "Choose another with --port.") from None
    with listener, suppress(KeyboardInterrupt):
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
        uvicorn.Server(config).run([listener])
