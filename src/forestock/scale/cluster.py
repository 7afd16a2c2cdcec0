"""Tasks on a Dask cluster. Its workers read and write the job's folder, so no data passes through the scheduler."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from forestock import resources
from forestock.extras import require
from forestock.messages import Flag, InputError, Text

Client = Any  # a distributed.Client, which comes with an extra
WAIT = 10  # seconds for a scheduler, for its first worker, and for another once all are lost
WORKER_BYTES = 1.5e9


@contextmanager
def connected(cluster: str | Client | None) -> Iterator[Client | None]:
    """A client for --cluster, if that is given. One that was passed in stays open."""
    if cluster is None:
        yield None
        return
    require("distributed", Flag("cluster"))
    import distributed

    with ExitStack() as stack:
        if isinstance(cluster, distributed.Client):
            yield cluster
        elif not isinstance(cluster, str):
            raise _unreachable(cluster)
        else:
            address = stack.enter_context(_local_cluster()) if cluster == "local" else cluster
            try:
                client = stack.enter_context(distributed.Client(address, timeout=WAIT, set_as_default=False))
            except OSError, ValueError:
                raise _unreachable(cluster) from None
            try:
                client.wait_for_workers(1, timeout=WAIT)
            except TimeoutError:
                cause = Text('The scheduler at "{address}" has no workers.', address=cluster)
                raise InputError(cause, Text("Start some with `dask worker`.")) from None
            yield client


def _local_cluster() -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=max(min(resources.threads(), int(resources.memory() // WORKER_BYTES)), 1),
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        env={"OMP_NUM_THREADS": "1"},
        silence_logs=logging.CRITICAL,
    )


def _unreachable(cluster: object) -> InputError:
    return InputError(
        Text('No Dask scheduler answers at "{address}".', address=str(cluster)),
        Text("Give --cluster the address that `dask scheduler` printed, such as tcp://10.0.0.5:8786, or local."),
    )


class _Task:
    """Dask looks into functions and their arguments for more tasks, which is slow and would copy ours."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work

    def __call__(self) -> None:
        with resources.using(resources.Limits()):  # with more threads, BLAS would round otherwise than on the client
            self.work()


def perform(client: Client, tasks: Sequence[Callable[[], None]], on_done: Callable[[], None]) -> None:
    """Returns once all tasks are done. Dask gives those of a lost worker to the others."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    waiting = [client.submit(_Task(task), pure=False) for task in tasks]
    try:
        while waiting:
            for future in _wait_for_any(client, waiting):
                future.result()
                waiting.remove(future)
                on_done()
    except KilledWorker, FutureCancelledError:
        raise InputError(
            Text("The cluster lost its scheduler, or one task killed several workers."),
            Text("Give each worker thread 2 GB of memory, and run the same command to resume."),
        ) from None
    finally:
        if client.status == "running":
            client.cancel(waiting)


def _wait_for_any(client: Client, futures: list[Any]) -> list[Any]:
    """The futures that have ended. Dask itself would wait for ever for new workers."""
    had_workers = asked = time.monotonic()
    while not (ended := [future for future in futures if future.done()]):
        time.sleep(0.01)
        if time.monotonic() - asked > 1:
            asked = time.monotonic()
            with suppress(OSError):  # a scheduler that is gone has no workers either
                had_workers = asked if client.nthreads() else had_workers
        if asked - had_workers > WAIT:
            cause = Text("The cluster has lost all of its workers.")
            raise InputError(cause, Text("Start some with `dask worker`, and run the same command to resume."))
    return ended
