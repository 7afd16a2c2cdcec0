"""The weekly job from forestock.toml, and the planner's web app on its results."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import polars as pl

from forestock import resources
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Note, Progress, Text, silent, unknown, verbatim
from forestock.messages.as_json import error_from_json, note_from_json
from forestock.options import File
from forestock.options.parsing import parse_options
from forestock.options.workspace import AccountOptions, InitOptions, RunOptions, ServeOptions, Settings
from forestock.pipeline.files import JobFiles
from forestock.pipeline.planning import write_orders
from forestock.stored.atomic import replacing
from forestock.tables import Dialect
from forestock.workspace import (
    Workspace,
    accounts,
    backups,
    checking,
    inputs,
    log,
    mirrors,
    new_run,
    ordering,
    purchases,
    replaying,
    runs,
    settings,
    tasks,
)
from forestock.workspace.accounts import Account
from forestock.workspace.draft import Draft, as_toml, discover_files
from forestock.workspace.final_forecast import final_forecast, write_final_forecast
from forestock.workspace.run_settings import RunSettings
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
        return final_forecast(self.space, self.run) if self.run else None

    @property
    def orders(self) -> pl.DataFrame | None:
        folder = ordering.latest(self.space, self.run) if self.run else None
        return ordering.read_orders(folder).table if folder else None

    @property
    def scores(self) -> pl.DataFrame | None:
        """Of the earlier runs."""
        return self.run.table("scores") if self.run else None


def _open_workspace(folder: File) -> Workspace:
    if not Path(folder).is_dir():
        raise InputError(Text("There is no such folder."), Text("Create it, or check the path."), folder)
    if not os.access(folder, os.W_OK):
        raise InputError(Text("It cannot be written: permission denied."), Text("Choose another path."), folder)
    return Workspace(Path(folder).resolve())


def init(folder: File = ".", **given: Unpack[InitOptions]) -> Draft:
    """Draft forestock.toml from the files in `folder`. The options are those of `forestock init --help`."""
    options = parse_options(given, InitOptions)
    space = _open_workspace(folder)
    if not options.pop("force", False) and space.settings.exists():
        cause = Text("This folder is a workspace already.")
        raise InputError(cause, Text("Edit its forestock.toml, or pass --force."), folder)
    with resources.using(resources.Limits.of(options)):
        draft = discover_files(space, SalesSettings.of(options))
    draft.settings |= options
    with replacing(space.settings) as file:
        file.write_text(as_toml(draft), "utf-8")
    return draft


def run(folder: File = ".", *, progress: Progress = silent, **given: Unpack[RunOptions]) -> RunResult:
    """Make the workspace's next run. The options are those of `forestock run --help`."""
    options = parse_options(given, RunOptions)
    space = _open_workspace(folder)
    only = options.get("only")
    keep = options.get("keep")
    outputs = JobFiles.of(None, options).outputs
    if not space.settings.exists():
        raise InputError(Text("There is no forestock.toml here."), Text("Draft one with: forestock init"), folder)
    if only not in (None, *TASKS):
        raise unknown("task", only, TASKS)
    if keep is not None and keep < 2:
        raise InputError(Text("A run is scored by the next, so two must stay."), Text("Give --keep 2 or more."))

    if options.get("forget_decisions"):
        backups.forget(space)

    fingerprint = "" if only == "orders" else inputs.current_fingerprint(space)
    with tasks.working(space, TASKS.get(only or "", "run"), progress, fingerprint) as report:
        if outputs or not only:
            _check_outputs(space, outputs)  # in here, so that the app shows a refusal
        written = settings.read(space)
        with resources.using(resources.Limits.of(options_of_files := parse_options(written, Settings))):
            if only in (None, "check"):
                mirrors.refresh(space, written, settings.FILES, Dialect.of(options_of_files))
            result = _work(space, only, report)
        if keep and result.run and not only:
            new_run.prune(space, result.run, keep)
    if "out" in outputs and result.run:
        write_final_forecast(space, result.run, outputs["out"])
    if "orders" in outputs and (orders := result.orders) is not None:
        write_orders(orders, outputs["orders"])
    if "approved" in outputs:
        write_orders(purchases.as_table(space, "TRUE"), outputs["approved"])
    return result


def _check_outputs(space: Workspace, outputs: dict[str, File]) -> None:
    written = settings.read(space)
    inputs.require_sales(space, written)
    options = settings.located(space, written)
    files = replace(JobFiles.of(options.get("sales"), options), outputs=outputs, encoding=None).check()
    files.check_stored_folder(space.runs)
    if "orders" in outputs and "stock" not in options:
        cause = Text("There are no orders to write.")
        raise InputError(cause, Text("Name a stock file in forestock.toml."), outputs["orders"])


def _work(space: Workspace, only: str | None, progress: Progress) -> RunResult:
    if only == "check":
        found = checking.check(space, progress)
        if found["error"]:
            raise error_from_json(found["error"])
        return RunResult(space, runs.current(space), [note_from_json(note) for note in found["notes"]])
    current = runs.current(space) if only else new_run.make_run(space, RunSettings.read(space), progress)
    if current is None:
        raise InputError(Text("There is no run yet."), Text("Make one with: forestock run"))
    if only == "replay":
        return RunResult(space, current, replaying.replay_run(space, current, RunSettings.read(space), progress))
    if only == "orders":
        progress("Planning orders", 0.3)
        ordering.revise(space, current)
    folder = ordering.latest(space, current)
    return RunResult(space, current, [*current.notes, *(ordering.read_orders(folder).notes if folder else ())])


def account(folder: File = ".", *, password: str | None = None, **given: Unpack[AccountOptions]) -> list[Account]:
    """Add, change or remove an account, and list them all. The options are those of `forestock account --help`."""
    options = parse_options(given, AccountOptions)
    space = _open_workspace(folder)
    if "name" not in options:
        if options or password is not None:
            raise InputError(Text("No account is named."), Text("Give --name."))
    elif options.get("remove"):
        accounts.remove(space, options["name"])
    else:
        accounts.save(space, options["name"], options.get("role"), password)
    log.back_up(space)
    return accounts.all_accounts(space)


def serve(folder: File = ".", *, ready: Callable[[str], object] = print, **given: Unpack[ServeOptions]) -> None:
    """Serve the workspace until interrupted. `ready` is told the address. For the options, see `serve --help`."""
    import uvicorn

    from forestock.app import make_app
    from forestock.app.guard import check_address

    options = parse_options(given, ServeOptions)
    space = _open_workspace(folder)
    host = options.get("host", "127.0.0.1")
    token = options.get("token") or os.environ.get("FORESTOCK_TOKEN") or None
    has_accounts = accounts.are_used(space)
    check_address(host, token, has_accounts)
    megabytes = options.get("max_upload", 500)
    if not 0 < megabytes < 1e6:
        raise InputError(Text("--max-upload cannot be {size}.", size=megabytes), Text("Give it a number above 0."))
    app = make_app(space, token, int(megabytes * 1e6), has_accounts)
    with _listen(host, options.get("port", 8765)) as listener, suppress(KeyboardInterrupt):
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        ready(f"http://{address}:{listener.getsockname()[1]}/")
        config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        reason = verbatim(getattr(error, "strerror", error))
        cause = Text("Port {port} of {host} cannot be used: {reason}.", port=port, host=host, reason=reason)
        raise InputError(cause, Text("Choose another with --port.")) from None
