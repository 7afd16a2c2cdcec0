"""A table as it was found, whose columns are converted when their roles are known."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, SupportsInt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import InputError, Note, Text, some, unknown
from forestock.tables import dates, numbers, roles
from forestock.tables.coded import Coded, as_text
from forestock.tables.dialect import Dialect
from forestock.tables.durations import Duration
from forestock.tables.durations import parse as parse_duration

ROW = "\0row"  # the row's number as a spreadsheet shows it, plus PART times the number of its file or sheet
PART = 1 << 32
UNKNOWN = "(unknown)"
ERROR_CELL = r"^\s*#(N/A|[A-Z][A-Z/0_]+[!?]|#+)\s*$"  # what a spreadsheet shows for a broken formula


@dataclass(frozen=True)
class Table:
    parts: tuple[str, ...]  # the files or sheets that the rows came from
    cells: pl.DataFrame
    dialect: Dialect
    separator: str = ""
    notes: list[Note] = field(default_factory=list)
    is_reshaped: bool = False  # whether reading has unpivoted, stacked, split or filled down the file's own rows
    _coded: dict[str, Coded] = field(default_factory=dict, init=False, repr=False)
    _labels: dict[str, Coded] = field(default_factory=dict, init=False, repr=False)
    _dates: dict[str, Coded] = field(default_factory=dict, init=False, repr=False)
    _cast: dict[str, pl.Series] = field(default_factory=dict, init=False, repr=False)
    _numbers: dict[str, pl.Series] = field(default_factory=dict, init=False, repr=False)
    _samples: dict[str, pl.Series] = field(default_factory=dict, init=False, repr=False)
    _runs: dict[str, pl.DataFrame] = field(default_factory=dict, init=False, repr=False)

    @property
    def name(self) -> str:
        return self.parts[0] + (f" and {len(self.parts) - 1} more" if len(self.parts) > 1 else "")

    @property
    def columns(self) -> list[str]:
        return [column for column in self.cells.columns if not column.startswith("\0")]

    def __len__(self) -> int:
        return self.cells.height

    def keep(self, rows: Bools | pl.Series) -> "Table":
        return self if rows.all() else replace(self, cells=self.cells.filter(rows))

    def error(self, cause: Text, remedy: Text, index: SupportsInt | None = None) -> InputError:
        if index is None:
            return InputError(cause, remedy, self.name)
        part, row = divmod(self.cells[ROW][int(index)], PART)
        return InputError(cause, remedy, self.parts[part], row)

    def places(self, rows: Bools | pl.Series) -> pl.DataFrame:
        """The file and row number of some rows."""
        found = self.cells[ROW].filter(rows).cast(pl.Int64)
        return pl.DataFrame({"file": pl.Series(self.parts).gather(found // PART), "row": found % PART})

    def column(self, wanted: str) -> str:
        if found := roles.same_header(wanted, self.columns):
            return found
        raise unknown("column", wanted, self.columns, self.name)

    def note_unused(self, used: Iterable[str | None], flag: str = "") -> None:
        """Lists every other column in a note."""
        taken = set(used)
        if unused := [column for column in self.columns if column not in taken]:
            self.notes.append(Note("columns", f"{self.name}: not used: {some(unused, most=200)}.", flag))

    def is_empty(self, column: str) -> bool:
        cells = self.cells[column]
        if cells.dtype != pl.String or (cells.head(20).str.strip_chars() != "").any():
            return cells.null_count() == len(self)
        return not (cells.str.strip_chars() != "").any()

    def distinct_columns(self, columns: list[str]) -> list[str]:
        """Only the first, if they all hold the same."""
        alike = all(self.cells[column].equals(self.cells[columns[0]]) for column in columns[1:])
        return columns[:1] if alike else columns

    def blanked(self, column: str, rows: Bools) -> "Table":
        """With these cells of a column emptied."""
        return self.with_columns(self.cells[column].set(pl.Series(rows), None))

    def with_columns(self, *columns: pl.Series, without: Iterable[str] = ()) -> "Table":
        """With these columns added or replaced. What has been worked out about the others is kept."""
        table = replace(self, cells=self.cells.drop(without).with_columns(columns))
        changed = {column.name for column in columns}
        for new, old in zip(table._caches(), self._caches(), strict=True):
            new.update({name: value for name, value in old.items() if name not in changed})
        return table

    def _caches(self) -> tuple[dict[str, Any], ...]:
        return self._coded, self._labels, self._dates, self._cast, self._numbers, self._samples, self._runs

    def coded(self, column: str) -> Coded:
        if column not in self._coded:
            self._coded[column] = Coded.of(self.cells[column])
        return self._coded[column]

    def runs(self, columns: Sequence[str]) -> "Runs":
        """Sorted files repeat their labels for many rows, and then only the first of each run needs looking at."""
        head = self.cells.head(5000)
        if not columns or len(self) < 20_000 or any(len(head[name].rle()) > 1000 for name in columns):
            return Runs(self, None)
        for name in set(columns) - self._runs.keys():
            self._runs[name] = self.cells[name].rle().struct.unnest()
        ends = {name: self._runs[name]["len"].to_numpy().cumsum(dtype=np.int64) for name in columns}
        shared = np.unique(np.concatenate(list(ends.values())))
        heads = {name: self._runs[name]["value"].gather(np.searchsorted(ends[name], shared)) for name in columns}
        return Runs(replace(self, cells=pl.DataFrame(heads)), np.diff(shared, prepend=0))

    def labels(self, column: str) -> Coded:
        if column not in self._labels:
            coded = self.coded(column)
            self._labels[column] = Coded(as_text(coded.values).alias(column), coded.codes)
        return self._labels[column]

    def sample(self, column: str) -> pl.Series:
        """Up to a few hundred filled cells, from all over the column."""
        if column not in self._samples:
            cells = self.cells[column].drop_nulls()
            self._samples[column] = cells.gather(np.arange(0, len(cells), len(cells) // 300 + 1))
        return self._samples[column]

    def _floats(self, column: str) -> pl.Series:
        if column not in self._cast:
            plain = pl.col(column).cast(pl.String).cast(pl.Float64, strict=False)
            self._cast[column] = self.cells.lazy().select(plain).collect().to_series()
        return self._cast[column]

    def is_numeric(self, column: str) -> bool:
        """Whether most of its distinct values are numbers, or all are yes and no. Codes such as 007 are not numbers."""
        cells = self.cells[column]
        if cells.dtype != pl.String:
            return cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        sample = self.sample(column)
        if sample.str.contains(r"^\s*(0\d|\d\d?\.\d\d?\.\d{2,4}\s*$)").any():
            return False
        if not sample.cast(pl.Float64, strict=False).has_nulls():  # rare labels may hide among zeros: 0, 0, a, 0
            if self._floats(column).null_count() == cells.null_count():
                return True
            sample = self.coded(column).values.drop_nulls().sort()
        text = numbers.tidy(sample.gather_every(len(sample) // 1000 + 1).unique())
        text = text.filter(~text.is_in(numbers.MISSING + numbers.DASHES))
        digits = numbers.bare(text).str.contains(r"^[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?$")
        return bool(text.is_in(numbers.TRUE + numbers.FALSE).all() or digits.sum() > 0.7 * len(text))

    def is_flag(self, column: str) -> bool:
        """Whether its cells say yes or no."""
        if self.cells[column].dtype != pl.String:
            return self.cells[column].dtype == pl.Boolean
        text = numbers.tidy(self.sample(column))
        text = text.filter(~text.is_in(numbers.MISSING + numbers.DASHES))
        return len(text) > 0 and bool(text.is_in([*numbers.TRUE, *numbers.FALSE, "x"]).all())

    def is_dates(self, column: str, plain_numbers: bool = False) -> bool:
        sample = self.sample(column)
        if sample.dtype in (pl.Date, pl.Datetime):
            return True
        if sample.is_empty() or (self.is_numeric(column) and not plain_numbers):
            return False
        text = sample.cast(pl.String).gather_every(len(sample) // 20 + 1).to_list()
        return dates.at_least(text, int(0.6 * len(text)) + 1)

    def numbers(self, column: str) -> pl.Series:
        """The column as floats, null where a cell is empty or marked as missing. True and false are 1 and 0."""
        if column not in self._numbers:
            self._numbers[column] = self._to_numbers(column)
        return self._numbers[column]

    def _to_numbers(self, column: str) -> pl.Series:
        cells = self.cells[column]
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            values = cells.cast(pl.Float64)
        else:
            values = self._floats(column)
            points_may_group = self.dialect.decimal == "," or (
                self.separator in (";", "\t") and not self.dialect.decimal
            )
            if values.null_count() > cells.null_count() or points_may_group:
                values = self.coded(column).spread(self._parse_numbers(column))
        if not values.to_frame("x").select(pl.col("x").nan_max().le(1e15) & pl.min("x").ge(-1e15)).item():
            values = values.fill_nan(None)
            self.refuse(column, (values.abs() > 1e15).fill_null(False).to_numpy(), "is not a usable number")
        return values.alias(column)

    def strict_numbers(self, column: str) -> Floats:
        """For a figure that an order rests on. A formula that failed is not an empty cell, so #N/A is refused."""
        self.refuse_error_cells(column)
        return self.numbers(column).to_numpy().astype(float)

    def durations(self, column: str, unit: str | None) -> tuple[list[Duration | None], Ints]:
        """The distinct lengths of time in a column, and each row's. `unit` is that of the cells that name none."""
        self.refuse_error_cells(column)
        labels = self.labels(column)
        written = [parse_duration(label or "") for label in labels.values]
        has_unit = labels.where(pl.Series([bool(one and one.unit) for one in written], dtype=pl.Boolean))
        text = numbers.tidy(labels.values)
        unclear = (
            text.str.contains(r"\p{L}") & ~text.is_in(numbers.MISSING) & text.cast(pl.Float64, strict=False).is_null()
        )
        remedy = "Write it as a number of periods, or as 14d, 2w or 3mo."
        self.refuse(column, labels.where(unclear) & ~has_unit, "is not a length of time", remedy)
        bare = np.full(len(written), np.nan)
        bare[labels.codes] = self.blanked(column, has_unit).strict_numbers(column)
        lengths = [
            one if one and one.unit else Duration(number, unit) if number == number else None
            for one, number in zip(written, bare, strict=True)
        ]
        return lengths, labels.codes

    def refuse_error_cells(self, column: str) -> None:
        if self.cells[column].dtype == pl.String:
            coded = self.coded(column)
            if (broken := coded.values.str.contains(ERROR_CELL)).any():
                remedy = "Mend the formula, or empty those cells."
                self.refuse(column, coded.where(broken), "is a spreadsheet's error", remedy)

    def _parse_numbers(self, column: str) -> pl.Series:
        coded = self.coded(column)
        text = numbers.tidy(coded.values.cast(pl.String))
        given = ~text.is_in(numbers.MISSING + numbers.DASHES).fill_null(True)
        if text.filter(given).is_in(numbers.TRUE + numbers.FALSE).all():
            return text.is_in(numbers.TRUE).cast(pl.Float64).set(~given, None)
        if len(units := numbers.units(text).drop_nulls().unique().sort()) > 1:
            cause = f'Column "{column}" mixes the units {" and ".join(units)}.'
            raise self.error(cause, "Convert them to one unit.", coded.where(numbers.units(text) == units[1]).argmax())
        values = numbers.parse(numbers.bare(text), self._decimal_mark(column, numbers.bare(text)))
        self.refuse(column, coded.where(given & values.is_null()), "is not a number")
        if not (values == 0).any():  # accounting formats show zero as a dash
            values = values.set(text.is_in(numbers.DASHES).fill_null(False), 0)
        return values

    def _decimal_mark(self, column: str, text: pl.Series) -> str:
        if self.dialect.decimal:
            return self.dialect.decimal
        point, comma = (numbers.parse(text, mark) for mark in ".,")
        if point.null_count() != comma.null_count():
            return "." if point.null_count() < comma.null_count() else ","
        differs = (point != comma).fill_null(False)
        if not differs.any():
            return "."
        # Only values such as 1.234 or 1,234 are left: see how the other columns are written.
        others = [other for other in self.columns if self.cells[other].dtype == pl.String and self.is_numeric(other)]
        votes = numbers.decimal_votes(cell for other in others for cell in self.sample(other))
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        if self.separator not in (";", "\t"):
            return "."
        index = self.coded(column).where(differs).argmax()
        cause = f'"{self.cells[column][int(index)]}" in column "{column}" may have a thousands mark or a decimal mark.'
        raise self.error(cause, "Pass --decimal , if 1,5 means one and a half, or --decimal . if 1.5 does.", index)

    def refuse(self, column: str, bad: Bools, fault: Text, remedy: Text | None = None) -> None:
        if bad.any():
            cell = str(self.cells[column][int(bad.argmax())] or "")[:60]
            cause = Text(
                '"{cell}" in column "{column}" {fault} ({cells:,} in all).',
                cell=cell,
                column=column,
                fault=fault,
                cells=bad.sum(),
            )
            raise self.error(cause, remedy or Text("Correct or empty those cells."), bad.argmax())

    def try_dates(self, column: str) -> Coded:
        """The column as local clock times, null where a cell holds no date."""
        if column not in self._dates:
            self._dates[column] = self._parse_dates(column)
        return self._dates[column]

    def _parse_dates(self, column: str) -> Coded:
        coded = self.coded(column)
        if coded.values.dtype in (pl.Date, pl.Datetime):
            return Coded(dates.local(coded.values, self.dialect.timezone), coded.codes)
        text = numbers.tidy(coded.values.cast(pl.String))
        if roles.role_of(column) == "week":
            text = text.str.replace(r"^(\d{4})[-/ ]?(\d\d?)$", "${1}-w$2")
        try:
            return Coded(dates.parse(text, self.dialect.date_format, self.dialect.timezone), coded.codes)
        except dates.Ambiguous as doubt:
            example = str(doubt)
            mark, year = re.findall(r"\D", example)[0], "%Y" if re.search(r"\d{4}", example) else "%y"
            raise self.error(
                f'"{example}" in column "{column}" could have the day or the month first; no other date settles it.',
                f"Pass --date-format %d{mark}%m{mark}{year} or --date-format %m{mark}%d{mark}{year}.",
                coded.where(text.str.starts_with(example)).argmax(),
            ) from None
        except pl.exceptions.PolarsError:
            cause = f'"{self.dialect.date_format}" is not a format of dates.'
            raise self.error(cause, "Give --date-format a pattern such as %d/%m/%Y.") from None

    def dates(self, column: str, required: bool = True) -> Coded:
        stamps = self.try_dates(column)
        bad = stamps.values.is_null()
        if not required:
            bad &= ~numbers.tidy(self.labels(column).values).is_in(numbers.MISSING + numbers.DASHES).fill_null(True)
        if bad.any():
            remedy = "Correct those cells, or give their pattern with --date-format, such as %d/%m/%Y."
            self.refuse(column, stamps.where(bad), "is not a date", remedy)
        return stamps

    def last_days(self, column: str) -> Coded:
        """Dates until which something holds. A month alone, such as 07/2025 or 07/25, means its last day."""
        table = self
        if self.cells[column].dtype == pl.String:
            in_full = pl.col(column).str.replace(r"^\s*(0?[1-9]|1[0-2])[/.-](\d\d)\s*$", "${1}/20$2")
            table = self.changed(lambda cells: cells.with_columns(in_full))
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
        if role not in (*roles.KEY_ROLES, "predecessor", "status", "address") and self.is_numeric(column):
            with suppress(InputError):  # sizes such as "12", "1 kg" and "XL" are labels
                return self.numbers(column)
        return self.labels(column).spread()

    def changed(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Table":
        return replace(self, cells=change(self.cells))


@dataclass(frozen=True)
class Runs:
    table: Table  # the first row of each run, or every row
    lengths: Ints | None

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.lengths is None else values.repeat(self.lengths)
