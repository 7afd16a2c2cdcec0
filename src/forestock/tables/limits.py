"""Refuses a job that cannot fit, before it has taken the memory."""

from dataclasses import dataclass, field
from threading import Lock

from forestock.messages import InputError
from forestock.resources import gigabytes, memory

BYTES_PER_CELL = 160  # at the peak of a forecast, for each period of each series

# What a table takes at the peak of being read and converted, beside the process itself.
PROCESS_BYTES = 250e6
LEAST_SPARE = 50e6
BYTES_PER_TABLE_ROW = 30
BYTES_PER_TABLE_CELL = 18
COPIES_OF_TEXT = 1.5
BYTES_PER_COLUMN = 50_000
MOST_COLUMNS = 20_000  # each takes milliseconds, whatever the memory


def spare_memory() -> float:
    """For a table. A small one is never refused: with so little memory, the job's own check says more."""
    return max(memory() - PROCESS_BYTES, LEAST_SPARE)


def table_bytes(rows: float, cells: float, text_bytes: float) -> float:
    return rows * BYTES_PER_TABLE_ROW + cells * BYTES_PER_TABLE_CELL + text_bytes * COPIES_OF_TEXT


@dataclass
class Room:
    """The memory left for one table. Each of its files takes a share before it is read."""

    left: float = field(default_factory=spare_memory)
    _turn: Lock = field(default_factory=Lock)  # files are read side by side

    def take(self, size: float, file: object) -> None:
        with self._turn:
            self.left -= size
        if self.left < 0:
            raise InputError(
                f"The table is too large to read whole in {gigabytes(memory())} of memory.",
                "Raise --memory, or export fewer rows or columns. "
                "forecast, backtest and plan go block by block without --levels, --bundles or --report.",
                file,
            )


def check_width(columns: int, file: object) -> None:
    if columns * BYTES_PER_COLUMN <= LEAST_SPARE:
        return
    most = int(min(MOST_COLUMNS, spare_memory() / BYTES_PER_COLUMN))
    if columns > most:
        cause = f"The table has {columns:,} columns; at most {most:,} can be read in {gigabytes(memory())} of memory."
        raise InputError(cause, "Delete any stray cell, or export it with a row for each date and series.", file)


def check_size(series: int, periods: int, file: object = None, bytes_per_cell: int = BYTES_PER_CELL) -> None:
    if (needed := series * periods * bytes_per_cell) > memory():
        raise InputError(
            f"{series:,} series over {periods:,} periods need about {gigabytes(needed)} of memory; "
            f"there are {gigabytes(memory())}.",
            "Use fewer --keys, a longer period with --every, or a shorter --horizon. "
            "forecast, backtest and plan go block by block without --levels, --bundles or --report.",
            file,
        )
