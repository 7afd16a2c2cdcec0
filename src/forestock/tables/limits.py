"""Refuses a job that cannot fit, before it has taken the memory."""

import os
from pathlib import Path

from forestock.messages import InputError

BYTES_PER_CELL = 160  # at the peak of a forecast, for each period of each series


def memory() -> float:
    """Bytes that this machine, or this container, has."""
    if not hasattr(os, "sysconf"):
        return 16e9
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), int(text) if text.isdigit() else float("inf"))


def check_size(series: int, periods: int, file: object = None, bytes_per_cell: int = BYTES_PER_CELL) -> None:
    if (needed := series * periods * bytes_per_cell) > memory():
        sizes = f"about {needed / 1e9:,.0f} GB of memory; there are {memory() / 1e9:.0f}"
        cause = f"{series:,} series over {periods:,} periods need {sizes}."
        raise InputError(
            cause, "Use fewer --keys, a longer period with --every, a shorter --horizon, or part of the file.", file
        )
