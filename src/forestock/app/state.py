"""What the app keeps between requests: the view of the current run, and the processes that it has started.

The view is checked against the disk at every request, so a run by cron or a change by another server shows at once.
"""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import RLock

from forestock.app.attempts import Attempts
from forestock.app.run_view import RunView
from forestock.messages import InputError
from forestock.workspace import NOTICE, Workspace, accounts, inputs, log, runs, tasks
from forestock.workspace.tasks import TASKS


class AppState:
    """A task is "run", or one of TASKS."""

    def __init__(self, space: Workspace, max_upload: int, has_accounts: bool = False) -> None:
        self.space = space
        self.max_upload = max_upload  # bytes
        self.attempts = Attempts()
        self._has_accounts = has_accounts
        self.synthetic = (space.folder / NOTICE).exists()
        self.lock = RLock()  # over this state and the settings, since requests are handled on several threads
        self._view: RunView | None = None
        self._children: dict[str, subprocess.Popen[bytes]] = {}  # the latest of each task
        self._last_tried: dict[str, object] = {}  # the subject of each task

    def needs_login(self) -> bool:
        """Once there has been an account. Removing the last one must not open a running server to everyone."""
        self._has_accounts = self._has_accounts or accounts.are_used(self.space)
        return self._has_accounts

    def current_view(self) -> RunView | None:
        """None before the first run. Orders that are out of date are planned again in the background."""
        with self.lock:
            numbers = runs.numbers(self.space)
            if not numbers:
                return None
            current = numbers[-1]
            # An older copy of the log may have been put back.
            if self._view is None or self._view.run.number != current or self._view.seen > log.latest(self.space):
                run = runs.open_run(self.space, current)
                self._view = RunView(self.space, run, run.demand.mean)
            self._view = self._view.refreshed()
            if self._view.stale:
                self.start_once("orders", (current, self._view.revision))
            return self._view

    def preload(self) -> None:
        """Loads what the next page would otherwise wait for."""
        with suppress(InputError):  # that page will tell
            if view := self.current_view():
                view.run.index.search("")  # builds the index

    def back_up(self) -> None:
        with suppress(InputError):  # the pages will tell
            log.back_up(self.space)

    def status(self, task: str) -> tasks.Status:
        """A process of ours counts as working from its start, before it has taken the task's lock."""
        is_alive = task in self._children and self._children[task].poll() is None
        recorded = tasks.status(self.space, TASKS.get(task, task))
        if is_alive and not recorded.is_working:
            return tasks.Status("working")
        is_mended = recorded.error and recorded.inputs not in ("", inputs.current_fingerprint(self.space))
        return tasks.Status() if is_mended else recorded

    def watch(self, task: str) -> Callable[[], tasks.Status]:
        """Call this before reading what the task makes, and the result afterwards, for the status to show.

        Work that ends in between still counts as working. Else the page would lack its result, and never load anew.
        """
        before = self.status(task)
        return lambda: before if before.is_working else self.status(task)

    def start(self, task: str) -> None:
        """In a process of its own, as cron would: pages stay quick, and its memory is given back."""
        with self.lock:
            if self.status(task).is_working:
                return
            command = [sys.executable, "-P", "-m", "forestock", "run", str(self.space.folder)]
            if task != "run":
                command += ["--only", task]
            nowhere = subprocess.DEVNULL
            self._children[task] = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)

    def start_once(self, task: str, subject: object) -> None:
        """Work that fails is not tried again until its subject changes or someone asks."""
        with self.lock:
            if self._last_tried.get(task) != subject and not self.status(task).is_working:
                self._last_tried[task] = subject
                self.start(task)

    def close(self) -> None:
        for child in self._children.values():
            child.terminate()
            child.wait()
