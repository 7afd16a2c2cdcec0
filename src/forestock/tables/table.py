"""A table as it was found, whose columns are converted when their roles are known."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, SupportsInt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import InputError, Note, Text, some, unknown
from forestock.tables import conversion, dates, numbers, roles
from forestock.tables.coded import Coded
from forestock.tables.column import ERROR_CELL, CellError, Column
from forestock.tables.dialect import Dialect
from forestock.tables.durations import Duration

__all__ = ["ERROR_CELL", "PART", "ROW", "UNKNOWN", "Runs", "Table"]

ROW = "\0row"  # the row's number as a spreadsheet shows it, plus PART times the number of its file or sheet
PART = 1 << 32
UNKNOWN = "(unknown)"  # the label of an empty cell in a key

# Runs are worth finding in a long table whose first rows have few of them.
_LEAST_ROWS_FOR_RUNS = 20_000
_HEAD_ROWS = 5000
_MOST_RUNS_IN_HEAD = 1000


@dataclass(frozen=True)
class Table:
    """The cells of one or more files under their headers. Columns whose names start with a zero byte are our own."""

    parts: tuple[str, ...]  # the files or sheets that the rows came from
    cells: pl.DataFrame
    dialect: Dialect
    separator: str = ""  # of a text file
    notes: list[Note] = field(default_factory=list)  # one list, shared by every table that is made from this one
    is_reshaped: bool = False  # whether reading has unpivoted, stacked, split or filled down the file's own rows
    _worked_out: dict[str, Column] = field(default_factory=dict, init=False, repr=False)

    @property
    def title(self) -> str | Text:
        """What a message calls the table: its file, or its first file and how many more there are."""
        first, *others = self.parts
        return Text("{names} and {more:,} more", names=first, more=len(others)) if others else first

    @property
    def name(self) -> str:
        """The title in English."""
        return str(self.title)

    @property
    def columns(self) -> list[str]:
        """The user's columns."""
        return [column for column in self.cells.columns if not column.startswith("\0")]

    def __len__(self) -> int:
        return self.cells.height

    def column(self, wanted: str) -> str:
        """The header that the user means by this name."""
        if found := roles.same_header(wanted, self.columns):
            return found
        raise unknown("column", wanted, self.columns, self.name)

    def _column(self, name: str) -> Column:
        if name not in self._worked_out:
            self._worked_out[name] = Column(self.cells[name])
        return self._worked_out[name]

    # Other tables made from this one.

    def keep(self, rows: Bools | pl.Series) -> Table:
        return self if rows.all() else replace(self, cells=self.cells.filter(rows))

    def changed(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Table:
        return replace(self, cells=change(self.cells))

    def with_columns(self, *columns: pl.Series, without: Iterable[str] = ()) -> Table:
        """With these columns added or replaced. What has been worked out about the others is kept."""
        table = replace(self, cells=self.cells.drop(without).with_columns(columns))
        unchanged = set(table.cells.columns) - {column.name for column in columns}
        for name in unchanged & self._worked_out.keys():
            table._worked_out[name] = replace(self._worked_out[name], cells=table.cells[name])
        return table

    def blanked(self, column: str, rows: Bools) -> Table:
        """With these cells of a column emptied."""
        return self.with_columns(self.cells[column].set(pl.Series(rows), None))

    def runs(self, columns: Sequence[str]) -> Runs:
        """Sorted files repeat their labels for many rows, and then only the first of each run needs looking at."""
        if not columns or len(self) < _LEAST_ROWS_FOR_RUNS:
            return Runs(self, None)
        head = self.cells.head(_HEAD_ROWS)
        if any(len(head[name].rle()) > _MOST_RUNS_IN_HEAD for name in columns):
            return Runs(self, None)
        runs = {name: self._column(name).runs() for name in columns}
        ends = {name: runs[name]["len"].to_numpy().cumsum(dtype=np.int64) for name in columns}
        shared_ends = np.unique(np.concatenate(list(ends.values())))  # a run ends wherever any column's does
        values = {name: runs[name]["value"].gather(np.searchsorted(ends[name], shared_ends)) for name in columns}
        return Runs(replace(self, cells=pl.DataFrame(values)), np.diff(shared_ends, prepend=0))

    # Errors and notes.

    def error(self, cause: Text, remedy: Text, index: SupportsInt | None = None) -> InputError:
        """An error that names the file and the row at this index, or else the whole table."""
        if index is None:
            return InputError(cause, remedy, self.name)
        part, row = divmod(self.cells[ROW][int(index)], PART)
        return InputError(cause, remedy, self.parts[part], row)

    @contextmanager
    def _naming_rows(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.error(error.cause, error.remedy, error.index) from None

    def refuse(self, column: str, bad: Bools, fault: Text, remedy: Text | None = None) -> None:
        """Raises an error that quotes the first bad cell, if there is one. `fault` is such as "is not a date"."""
        with self._naming_rows():
            self._column(column).refuse(bad, fault, remedy)

    def refuse_error_cells(self, column: str) -> None:
        """Refuses #REF!, #N/A and the like."""
        with self._naming_rows():
            self._column(column).refuse_error_cells()

    def places(self, rows: Bools | pl.Series) -> pl.DataFrame:
        """The file and row number of some rows."""
        found = self.cells[ROW].filter(rows).cast(pl.Int64)
        return pl.DataFrame({"file": pl.Series(self.parts).gather(found // PART), "row": found % PART})

    def note_unused(self, used: Iterable[str | None], flag: str = "") -> None:
        """Lists every other column in a note."""
        taken = set(used)
        if unused := [column for column in self.columns if column not in taken]:
            message = Text("{file}: not used: {columns}.", file=self.title, columns=some(unused, most=200))
            self.notes.append(Note("columns", message, flag))

    # What a column holds. Column says how each is judged.

    def is_empty(self, column: str) -> bool:
        return self._column(column).is_empty()

    def is_numeric(self, column: str) -> bool:
        return self._column(column).is_numeric()

    def is_flag(self, column: str) -> bool:
        return self._column(column).is_flag()

    def is_dates(self, column: str, plain_numbers: bool = False) -> bool:
        return self._column(column).is_dates(plain_numbers)

    def sample(self, column: str) -> pl.Series:
        return self._column(column).sample()

    def distinct_columns(self, columns: list[str]) -> list[str]:
        """Only the first, if they all hold the same."""
        alike = all(self.cells[column].equals(self.cells[columns[0]]) for column in columns[1:])
        return columns[:1] if alike else columns

    # A column, converted.

    def coded(self, column: str) -> Coded:
        return self._column(column).coded()

    def labels(self, column: str) -> Coded:
        return self._column(column).labels()

    def numbers(self, column: str) -> pl.Series:
        """The column as floats, null where a cell is empty or marked as missing. True and false are 1 and 0."""
        found = self._column(column)
        if found.as_numbers is None:
            with self._naming_rows():
                found.as_numbers = conversion.to_numbers(found, self._number_hints())
        return found.as_numbers

    def strict_numbers(self, column: str) -> Floats:
        """For a figure that an order rests on. A formula that failed is not an empty cell, so #N/A is refused."""
        self.refuse_error_cells(column)
        return self.numbers(column).to_numpy().astype(float)

    def _number_hints(self) -> conversion.NumberHints:
        def sample_numbers() -> Iterator[str]:
            for column in map(self._column, self.columns):
                if column.is_text and column.is_numeric():
                    yield from column.sample()

        return conversion.NumberHints(self.dialect.decimal, self.separator, sample_numbers)

    def durations(self, column: str, unit: str | None) -> tuple[list[Duration | None], Ints]:
        """The distinct lengths of time in a column, and each row's. `unit` is that of the cells that name none."""
        with self._naming_rows():
            lengths = conversion.to_durations(self._column(column), unit, self._number_hints())
        return lengths, self.labels(column).codes

    def try_dates(self, column: str) -> Coded:
        """The column as local clock times, null where a cell holds no date."""
        found = self._column(column)
        if found.as_dates is None:
            with self._naming_rows():
                found.as_dates = conversion.to_dates(found, self.dialect)
        return found.as_dates

    def dates(self, column: str, required: bool = True) -> Coded:
        """Likewise, but a cell that is no date is refused. Unless dates are `required`, an empty one passes."""
        stamps = self.try_dates(column)
        bad = stamps.values.is_null()
        if not required:
            bad &= ~numbers.tidy(self.labels(column).values).is_in(numbers.NOT_GIVEN).fill_null(True)
        if bad.any():
            remedy = Text("Correct those cells, or give their pattern with --date-format, such as %d/%m/%Y.")
            self.refuse(column, stamps.where(bad), Text("is not a date"), remedy)
        return stamps

    def last_days(self, column: str) -> Coded:
        """Dates until which something holds. A month alone, such as 07/2025 or 07/25, means its last day."""
        table = self
        if self.cells[column].dtype == pl.String:
            with_century = pl.col(column).str.replace(r"^\s*(0?[1-9]|1[0-2])[/.-](\d\d)\s*$", "${1}/20$2")
            table = self.changed(lambda cells: cells.with_columns(with_century))
        stamps = table.dates(column, required=False)
        only_month = dates.is_month(numbers.tidy(table.coded(column).values.cast(pl.String)))
        return Coded(stamps.values.dt.month_end().zip_with(only_month, stamps.values), stamps.codes)

    def converted(self, column: str) -> pl.Series:
        """The column as dates, numbers or text, whichever it holds."""
        role = roles.role_of(column)
        if role in ("launch", "delist") and self.is_dates(column, plain_numbers=True):
            stamps = self.last_days(column) if role == "delist" else self.dates(column, required=False)
            return stamps.spread().alias(column)
        if self.is_dates(column):
            with suppress(InputError):  # nothing rests on other dates, so those that cannot be read stay text
                return self.dates(column, required=False).spread().alias(column)
        is_label = role in (*roles.KEY_ROLES, "predecessor", "status", "address")
        if not is_label and self.is_numeric(column):
            with suppress(InputError):  # sizes such as "12", "1 kg" and "XL" are labels
                return self.numbers(column)
        return self.labels(column).spread()


@dataclass(frozen=True)
class Runs:
    """Runs of rows that are alike in some columns."""

    table: Table  # the first row of each run, or every row
    lengths: Ints | None  # None where each row stands for itself

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each run to one for each row."""
        return values if self.lengths is None else values.repeat(self.lengths)
