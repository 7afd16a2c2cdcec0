"""The cores and memory that a job may use: what the machine or container has, unless --threads or --memory say less."""

import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from forestock.messages import InputError

CGROUP = Path("/sys/fs/cgroup")
_asked: dict[str, float] = {}  # for the whole process, since the work runs in many threads
_limits: list[Any] = []  # on BLAS, one for each job under way
_TURN = Lock()


def _limit(*files: str) -> list[float]:
    """The numbers in a container's settings; none where there is no limit."""
    words = " ".join((CGROUP / file).read_text() for file in files if (CGROUP / file).exists()).split()
    return [float(word) for word in words] if all(word.isdigit() for word in words) else []


def memory() -> float:
    """In bytes."""
    fitted = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 16e9
    return min([fitted, *_limit("memory.max", "memory/memory.limit_in_bytes"), _asked.get("memory", math.inf)])


def give_back() -> None:
    """glibc keeps what each thread has freed, which over many blocks doubles what a job holds."""
    import ctypes

    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def threads() -> int:
    if "threads" in _asked:
        return int(_asked["threads"])
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(asked), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def _bytes(size: object) -> float:
    """A bare number is gigabytes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([mgt])(i?)b?)?", str(size).strip().lower())
    if not found or not float(found[1]):
        raise InputError(f'"{size}" is not an amount of memory.', "Give --memory a size such as 4GB or 1500MB.")
    return float(float(found[1]) * (1024 if found[3] else 1000) ** ("mgt".index(found[2] or "g") + 2))


@contextmanager
def _own_threads() -> Iterator[None]:
    """Our threads fill the cores, and BLAS's on top of them would double the time. The last job out gives them back."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":  # as the command line sets it
        yield
        return
    import numpy  # noqa: F401 (only a loaded BLAS can be limited)
    from threadpoolctl import threadpool_limits

    with _TURN:
        _limits.append(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _TURN:
            _limits.pop().restore_original_limits()


@contextmanager
def using(options: Mapping[str, Any]) -> Iterator[None]:
    asked = {}
    if options.get("memory") is not None:
        asked["memory"] = _bytes(options["memory"])
    if (cores := options.get("threads")) is not None:
        if cores not in range(1, 1025):
            raise InputError(f"A job cannot run on {cores} threads.", "Give --threads a whole number from 1 to 1,024.")
        asked["threads"] = cores
    before = dict(_asked)
    _asked.update(asked)
    try:
        with _own_threads():
            yield
    finally:
        for name in asked:
            _asked.pop(name, None)
        _asked.update({name: before[name] for name in asked.keys() & before.keys()})


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{int(size < 1e10)}f} GB"
