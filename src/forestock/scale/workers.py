"""Who performs the tasks: this process's threads, or a Dask cluster."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from forestock import resources
from forestock.extras import require
from forestock.messages import InputError, Progress
from forestock.scale.work import Task, Work, perform

BASE = 0.3e9  # bytes that the process takes before any work
WAIT = 10  # seconds for a scheduler, and then for its first worker


@dataclass(frozen=True)
class Workers:
    work: Work
    client: Any  # None: threads
    progress: Progress

    def run(self, task: Task, number: int, doing: str, needs: float = 0) -> list[Any]:
        """The result for each number below this one, of which those not yet done are performed. `needs` is in bytes."""
        work = self.work
        left = [one for one in range(number) if not work.mark(task, one).exists()]
        self.progress(doing, 1 - len(left) / max(number, 1))
        if self.client is None:
            check_memory(needs)
            at_once = min(resources.threads(), int((resources.memory() - BASE) // max(needs, 1)))
            pool = resources.thread_pool(max(at_once, 1))
            try:
                self._wait(as_completed([pool.submit(perform, task, work, one) for one in left]), doing, number, left)
            finally:
                pool.shutdown(cancel_futures=True)
        else:
            self._on_cluster(task, doing, number, left)
        return [work.result(task, one) for one in range(number)]

    def once(self, task: Task, doing: str, needs: float = 0) -> Any:
        return self.run(task, 1, doing, needs)[0]

    def _wait(self, futures: Any, doing: str, number: int, left: list[int]) -> None:
        for done, future in enumerate(futures, number - len(left) + 1):
            future.result()
            self.progress(doing, done / number)

    def _on_cluster(self, task: Task, doing: str, number: int, left: list[int]) -> None:
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        futures = self.client.map(_perform, left, task=task, work=self.work, pure=False)
        try:
            self._wait(as_completed(futures, loop=self.client.loop), doing, number, left)
        except (KilledWorker, FutureCancelledError):
            raise InputError(
                "The cluster lost its scheduler, or one task killed several workers.",
                "Give each worker thread 2 GB of memory, and run the same command to resume.",
            ) from None
        finally:
            if self.client.status == "running":
                self.client.cancel(futures)


def _perform(number: int, task: Task, work: Work) -> None:
    perform(task, work, number)


def check_memory(needs: float) -> None:
    if needs + BASE > resources.memory():
        needed, there = resources.gigabytes(needs + BASE), resources.gigabytes(resources.memory())
        raise InputError(
            f"Even a block at a time, the job needs about {needed} of memory; there are {there}.",
            "Raise --memory, or run it on a --cluster.",
        )


@contextmanager
def connected(options: Mapping[str, Any]) -> Iterator[Any]:
    """A Dask client for --cluster, or None. One that was passed in stays open."""
    cluster = options.get("cluster")
    if not isinstance(cluster, str):
        yield cluster
        return
    require("distributed", "--cluster")
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        if cluster == "local":
            workers = max(min(resources.threads(), int(resources.memory() // 1.5e9)), 1)
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    memory_limit=0,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    env={"OMP_NUM_THREADS": "1"},
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(cluster, timeout=WAIT, set_as_default=False))
        except (OSError, ValueError):
            raise InputError(
                f'No Dask scheduler answers at "{cluster}".',
                "Give --cluster the address that `dask scheduler` printed, such as tcp://10.0.0.5:8786, or local.",
            ) from None
        try:
            client.wait_for_workers(1, timeout=WAIT)
        except TimeoutError:
            raise InputError(
                f'The scheduler at "{cluster}" has no workers.', "Start some with `dask worker`."
            ) from None
        yield client
