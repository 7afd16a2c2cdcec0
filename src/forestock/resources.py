"""The cores and memory that a job may use: what the machine or container has, unless --threads or --memory say less."""

import math
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Lock
from typing import Any

from forestock.messages import InputError, Text
from forestock.options import Machine

CGROUP = Path("/sys/fs/cgroup")
MOST_THREADS = 1024
IS_MACOS = sys.platform == "darwin"


@dataclass(frozen=True)
class Limits:
    """None: all that the machine or container has."""

    memory: float | None = None  # bytes
    threads: int | None = None

    @staticmethod
    def of(options: Machine) -> Limits:
        threads = options.get("threads")
        if threads is not None and not 1 <= threads <= MOST_THREADS:
            cause = Text("A job cannot run on {threads} threads.", threads=threads)
            raise InputError(cause, Text("Give --threads a whole number from 1 to 1,024."))
        size = options.get("memory")
        return Limits(None if size is None else _parse_bytes(size), threads)


def _parse_bytes(size: float | str) -> float:
    """A bare number is gigabytes."""
    found = re.fullmatch(r"(?P<number>\d+(\.\d+)?) ?((?P<prefix>[mgt])(?P<binary>i?)b?)?", str(size).strip().lower())
    if not found or not float(found["number"]):
        cause = Text('"{size}" is not an amount of memory.', size=str(size))
        raise InputError(cause, Text("Give --memory a size such as 4GB or 1500MB."))
    power = {"m": 2, "g": 3, "t": 4}[found["prefix"] or "g"]
    return float(found["number"]) * float(1024 if found["binary"] else 1000) ** power


# Jobs may run side by side on a program's threads, so each has its own.
_LIMITS = ContextVar("limits", default=Limits())  # noqa: B039 (it is frozen)
_blas_limits: list[Any] = []  # one for each job under way
_jobs_on_macos: list[None] = []  # likewise
_TURN = Lock()
_BLAS_STARTED_ALONE = Event()


def _container_limit(*files: str) -> list[float]:
    """The numbers in a container's settings; none where there is no limit."""
    words = " ".join((CGROUP / file).read_text() for file in files if (CGROUP / file).exists()).split()
    return [float(word) for word in words] if all(word.isdigit() for word in words) else []


def memory() -> float:
    """In bytes."""
    of_container = _container_limit("memory.max", "memory/memory.limit_in_bytes")
    return min([_fitted_memory(), *of_container, _LIMITS.get().memory or math.inf])


def _fitted_memory() -> float:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import psutil  # which only Windows installs

    return float(psutil.virtual_memory().total)


def give_back() -> None:
    """glibc keeps what each thread has freed, which over many blocks doubles what a job holds."""
    import ctypes

    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def threads() -> int:
    if limit := _LIMITS.get().threads:
        return limit
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(asked), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max") or _container_limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def start_blas_with_one_thread() -> None:
    """For a process of our own, which then need not look for BLAS and limit it. It reads this only as it is loaded."""
    if "numpy" not in sys.modules and os.environ.setdefault("OPENBLAS_NUM_THREADS", "1") == "1":
        _BLAS_STARTED_ALONE.set()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Our threads fill the cores, and BLAS's on top of them would double the time. The last job out gives them back."""
    if _BLAS_STARTED_ALONE.is_set():
        yield
        return
    import numpy  # noqa: F401 (only a loaded BLAS can be limited)
    from threadpoolctl import threadpool_limits

    with _TURN:
        _blas_limits.append(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _TURN:
            _blas_limits.pop().restore_original_limits()


@contextmanager
def _one_lightgbm_thread_on_macos() -> Iterator[None]:
    """There, LightGBM and PyTorch each bring an OpenMP of their own, and a process crashes if both start threads.

    The limit is the whole process's, since loading and saving trees take no setting. The last job out lifts it.
    """
    if not IS_MACOS:
        yield
        return
    from lightgbm.libpath import _LIB

    with _TURN:
        _jobs_on_macos.append(None)
        _LIB.LGBM_SetMaxThreads(1)
    try:
        yield
    finally:
        with _TURN:
            _jobs_on_macos.pop()
            _LIB.LGBM_SetMaxThreads(1 if _jobs_on_macos else -1)


@contextmanager
def using(limits: Limits) -> Iterator[None]:
    """For this thread and the pools that it starts. What the limits leave open stays as the caller's job has it."""
    outer = _LIMITS.get()
    before = _LIMITS.set(Limits(limits.memory or outer.memory, limits.threads or outer.threads))
    try:
        with _one_blas_thread(), _one_lightgbm_thread_on_macos():
            yield
    finally:
        _LIMITS.reset(before)


def thread_pool(size: int | None = None) -> ThreadPoolExecutor:
    """Threads that keep to the limits of the job that starts them."""
    return ThreadPoolExecutor(size or threads(), initializer=_LIMITS.set, initargs=(_LIMITS.get(),))


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{int(size < 1e10)}f} GB"
