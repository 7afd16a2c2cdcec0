"""Refuses a job that cannot fit, before it has taken the memory."""

from forestock.messages import InputError
from forestock.resources import gigabytes, memory

BYTES_PER_CELL = 160  # at the peak of a forecast, for each period of each series


def check_size(series: int, periods: int, file: object = None, bytes_per_cell: int = BYTES_PER_CELL) -> None:
    if (needed := series * periods * bytes_per_cell) > memory():
        raise InputError(
            f"{series:,} series over {periods:,} periods need about {gigabytes(needed)} of memory; "
            f"there are {gigabytes(memory())}.",
            "Use fewer --keys, a longer period with --every, or a shorter --horizon. "
            "forecast, backtest and plan go block by block without --levels, --bundles or --report.",
            file,
        )
