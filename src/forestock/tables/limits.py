"""Refuses a job that cannot fit, before it has taken the memory."""

from dataclasses import dataclass, field
from threading import Lock

from forestock.messages import InputError, Text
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

_WHICH_JOBS_SCALE = Text(
    "forecast, backtest, plan, replay and run read large sales in partitions, if these have keys and either "
    "a row for each date and series or a row for each sale. explain, what-if and inspect read the sales whole."
)


def spare_memory() -> float:
    """For a table. A small one is never refused: with so little memory, the job's own check says more."""
    return max(memory() - PROCESS_BYTES, LEAST_SPARE)


def table_bytes(rows: float, cells: float, text_bytes: float) -> float:
    """The memory that a table of this size takes while it is read."""
    return rows * BYTES_PER_TABLE_ROW + cells * BYTES_PER_TABLE_CELL + text_bytes * COPIES_OF_TEXT


@dataclass
class Room:
    """The memory left for one table. Each of its files takes a share before it is read."""

    left: float = field(default_factory=spare_memory)
    _turn: Lock = field(default_factory=Lock)  # files are read side by side

    def take(self, size: float, file: object) -> None:
        """Refuses the file if so many bytes are not left."""
        with self._turn:
            self.left -= size
        if self.left < 0:
            raise InputError(
                Text("The table is too large to read whole in {memory} of memory.", memory=gigabytes(memory())),
                Text("Raise --memory, or export fewer rows or columns. {which_jobs}", which_jobs=_WHICH_JOBS_SCALE),
                file,
            )


def check_width(columns: int, file: object) -> None:
    if columns * BYTES_PER_COLUMN <= LEAST_SPARE:  # without asking the system for its memory
        return
    most = int(min(MOST_COLUMNS, spare_memory() / BYTES_PER_COLUMN))
    if columns > most:
        cause = Text(
            "The table has {columns:,} columns; at most {most:,} can be read in {memory} of memory.",
            columns=columns,
            most=most,
            memory=gigabytes(memory()),
        )
        raise InputError(cause, Text("Delete any stray cell, or export it with a row for each date and series."), file)


def check_size(series: int, periods: int, file: object = None, bytes_per_cell: int = BYTES_PER_CELL) -> None:
    """Refuses a panel that is too large to be worked on whole."""
    needed = series * periods * bytes_per_cell
    if needed <= memory():
        return
    cause = Text(
        "{series:,} series over {periods:,} periods need about {needed} of memory; there are {memory}.",
        series=series,
        periods=periods,
        needed=gigabytes(needed),
        memory=gigabytes(memory()),
    )
    remedy = Text(
        "Use fewer --keys, a longer period with --every, or a shorter --horizon. {which_jobs}",
        which_jobs=_WHICH_JOBS_SCALE,
    )
    raise InputError(cause, remedy, file)
