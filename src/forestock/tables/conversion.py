"""Converts a whole column to numbers, dates or lengths of time. A cell that does not fit raises a CellError."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.messages import Text
from forestock.tables import dates, durations, numbers, roles
from forestock.tables.coded import Coded
from forestock.tables.column import CellError, Column
from forestock.tables.days import Ambiguous
from forestock.tables.dialect import Dialect
from forestock.tables.durations import Duration

_SEPARATORS_BESIDE_COMMAS = (";", "\t")  # of the files whose numbers may well have a decimal comma


@dataclass(frozen=True)
class NumberHints:
    """What the rest of a table shows about its decimal mark."""

    decimal: str | None  # as the user gave it
    separator: str
    sample_numbers: Callable[[], Iterable[str]]  # cells of all its columns of numbers, fetched only if need be

    @property
    def points_may_group(self) -> bool:
        """Whether 1.234 may be more than a thousand."""
        return self.decimal == "," if self.decimal else self.separator in _SEPARATORS_BESIDE_COMMAS


def to_numbers(column: Column, hints: NumberHints) -> pl.Series:
    """A float for each row, null where the cell is empty or marked as missing."""
    cells = column.cells
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        values = cells.cast(pl.Float64)
    else:
        values = column.floats()
        if values.null_count() > cells.null_count() or hints.points_may_group:
            values = column.coded().spread(_parse_distinct_numbers(column, hints))
    is_in_range = pl.col("x").nan_max().le(numbers.LARGEST) & pl.min("x").ge(-numbers.LARGEST)
    if not values.to_frame("x").select(is_in_range).item():
        values = values.fill_nan(None)
        too_large = (values.abs() > numbers.LARGEST).fill_null(False).to_numpy()
        column.refuse(too_large, Text("is not a usable number"))
    return values.alias(column.name)


def _parse_distinct_numbers(column: Column, hints: NumberHints) -> pl.Series:
    coded = column.coded()
    text = numbers.tidy(coded.values.cast(pl.String))
    is_given = ~text.is_in(numbers.NOT_GIVEN).fill_null(True)
    if text.filter(is_given).is_in(numbers.YES_OR_NO).all():
        return text.is_in(numbers.TRUE).cast(pl.Float64).set(~is_given, None)
    _refuse_mixed_units(column, text)
    bare = numbers.bare(text)
    values = numbers.parse(bare, hints.decimal or _find_decimal_mark(column, bare, hints))
    column.refuse(coded.where(is_given & values.is_null()), Text("is not a number"))
    if not (values == 0).any():  # accounting formats show zero as a dash
        values = values.set(text.is_in(numbers.DASHES).fill_null(False), 0)
    return values


def _refuse_mixed_units(column: Column, text: pl.Series) -> None:
    """`text` is the column's distinct values."""
    unit_of_each = numbers.units(text)
    units = unit_of_each.drop_nulls().unique().sort()
    if len(units) > 1:
        cause = Text(
            'Column "{column}" mixes the units {units} and {last}.',
            column=column.name,
            units=", ".join(units[:-1]),
            last=units[-1],
        )
        raise CellError(
            cause, Text("Convert them to one unit."), column.coded().where(unit_of_each == units[1]).argmax()
        )


def _find_decimal_mark(column: Column, bare: pl.Series, hints: NumberHints) -> str:
    """The mark with which more of the distinct values can be read."""
    with_point = numbers.parse(bare, ".")
    with_comma = numbers.parse(bare, ",")
    if with_point.null_count() != with_comma.null_count():
        return "." if with_point.null_count() < with_comma.null_count() else ","
    differs = (with_point != with_comma).fill_null(False)
    if not differs.any():
        return "."
    # Only values such as 1.234 or 1,234 are left: see how the other columns are written.
    votes = numbers.decimal_votes(hints.sample_numbers())
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    if hints.separator not in _SEPARATORS_BESIDE_COMMAS:
        return "."
    index = int(column.coded().where(differs).argmax())
    cause = Text(
        '"{cell}" in column "{column}" may have a thousands mark or a decimal mark.',
        cell=column.cells[index],
        column=column.name,
    )
    raise CellError(cause, Text("Pass --decimal , if 1,5 means one and a half, or --decimal . if 1.5 does."), index)


def to_dates(column: Column, dialect: Dialect) -> Coded:
    """Local clock times, null where a cell holds no date."""
    coded = column.coded()
    if coded.values.dtype in (pl.Date, pl.Datetime):
        return Coded(dates.local(coded.values, dialect.timezone), coded.codes)
    text = numbers.tidy(coded.values.cast(pl.String))
    if roles.role_of(column.name) == "week":  # 202423 is then no month
        text = text.str.replace(r"^(\d{4})[-/ ]?(\d\d?)$", "${1}-w$2")
    try:
        return Coded(dates.parse(text, dialect.date_format, dialect.timezone), coded.codes)
    except Ambiguous as doubt:
        example = str(doubt)
        index = int(coded.where(text.str.starts_with(example)).argmax())
        raise _ask_for_date_format(example, column.name, index) from None
    except pl.exceptions.PolarsError:
        cause = Text('"{pattern}" is not a format of dates.', pattern=dialect.date_format)
        raise CellError(cause, Text("Give --date-format a pattern such as %d/%m/%Y.")) from None


def _ask_for_date_format(example: str, column: str, index: int) -> CellError:
    mark = re.findall(r"\D", example)[0]
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    cause = Text(
        '"{cell}" in column "{column}" could have the day or the month first; no other date settles it.',
        cell=example,
        column=column,
    )
    remedy = Text(
        "Pass --date-format {day_first} or --date-format {month_first}.",
        day_first=mark.join(["%d", "%m", year]),
        month_first=mark.join(["%m", "%d", year]),
    )
    return CellError(cause, remedy, index)


def to_durations(column: Column, unit: str | None, hints: NumberHints) -> list[Duration | None]:
    """The length of time of each distinct label. `unit` is that of the cells that name none."""
    column.refuse_error_cells()
    labels = column.labels()
    written = [durations.parse(label or "") for label in labels.values]
    has_unit = labels.where(pl.Series([bool(one and one.unit) for one in written], dtype=pl.Boolean))

    text = numbers.tidy(labels.values)
    has_letters = text.str.contains(r"\p{L}") & ~text.is_in(numbers.MISSING)
    is_worded = labels.where(has_letters & text.cast(pl.Float64, strict=False).is_null())
    remedy = Text("Write it as a number of periods, or as 14d, 2w or 3mo.")
    column.refuse(is_worded & ~has_unit, Text("is not a length of time"), remedy)

    # The cells without a unit are read as any column of numbers is.
    bare_numbers: Floats = np.full(len(written), np.nan)
    bare_numbers[labels.codes] = to_numbers(Column(column.cells.set(pl.Series(has_unit), None)), hints).to_numpy()
    lengths: list[Duration | None] = []
    for duration, number in zip(written, bare_numbers, strict=True):
        if duration and duration.unit:
            lengths.append(duration)
        else:
            lengths.append(None if np.isnan(number) else Duration(number, unit))
    return lengths
