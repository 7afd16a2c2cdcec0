"""Results to files and databases. Nothing is overwritten until its replacement is whole."""

import gzip
import os
import re
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from forestock.extras import require
from forestock.messages import InputError, Text
from forestock.stored.atomic import check_writable, replacing
from forestock.tables.databases.address import Address, is_address

TABLE_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
EXCEL_ROWS = 1_048_575  # below the header
EXCEL_COLUMNS = 16_384
EXCEL_SHEETS = 5000
_LONGEST_SHEET_NAME = 31
_EXCEL_FORMATS = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm",
    pl.Float64: "#,##0.00",
    pl.Float32: "#,##0.00",
}


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str], sheets: str | None = None) -> None:
    """A workbook has a sheet for each value of the column `sheets`."""
    write_parts([frame.lazy()], path, sheets)


def write_parts(parts: list[pl.LazyFrame], path: str | os.PathLike[str], sheets: str | None = None) -> None:
    """One file, or one table of a database, from parts that need not fit in memory together."""
    if is_address(path):
        _databases().write_to_table(parts, Address.of(path))
        return
    check_writable(path, TABLE_FORMATS)
    name = Path(path).name.lower()
    whole = pl.concat(parts, how="diagonal_relaxed")
    if name.endswith(".xlsx"):
        _check_fits_on_sheet(whole, path)
    with replacing(path) as draft:
        if name.endswith(".parquet"):
            whole.sink_parquet(draft)
        elif name.endswith(".xlsx"):
            _write_workbook(_sheets(whole.collect(), sheets), draft)
        else:
            separator = "\t" if ".tsv" in name else ","
            with gzip.open(draft, "wb", compresslevel=3) if name.endswith(".gz") else draft.open("wb") as file:
                _write_text(parts, whole, cast(IO[bytes], file), separator)


def check_table(address: Address) -> None:
    """Before the work is done: the database answers, and the table may be replaced."""
    _databases().check_table(address)


def _databases() -> Any:
    require("sqlalchemy", Text("A database"))
    from forestock.tables.databases import write

    return write


def _check_fits_on_sheet(whole: pl.LazyFrame, path: str | os.PathLike[str]) -> None:
    rows = whole.select(pl.len()).collect().item()
    columns = len(whole.collect_schema())
    if rows > EXCEL_ROWS or columns > EXCEL_COLUMNS:
        cause = Text("{rows:,} rows by {columns:,} columns do not fit on a sheet.", rows=rows, columns=columns)
        raise InputError(cause, Text("Write .csv or .parquet, or try --wide."), path)


def _write_text(parts: list[pl.LazyFrame], whole: pl.LazyFrame, file: IO[bytes], separator: str) -> None:
    all_columns = whole.collect_schema().to_frame()
    # Without a byte-order mark, Excel shows Chinese and accents as rubbish.
    beyond_ascii = whole.select(pl.col(pl.String).str.contains(r"[^\x00-\x7f]").any()).collect(engine="streaming")
    needs_mark = any(column.any() for column in beyond_ascii) or not "".join(all_columns.columns).isascii()
    for number, part in enumerate(parts):
        is_first = number == 0
        rows = pl.concat([all_columns, part.collect()], how="diagonal_relaxed")
        _guard_formulas(rows).write_csv(
            file,
            separator=separator,
            include_header=is_first,
            include_bom=needs_mark and is_first,
            datetime_format="%Y-%m-%d %H:%M:%S",
        )


def _guard_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which the reader takes off again."""

    def guard(text: pl.Series) -> pl.Series:
        is_risky = text.str.contains(r"^'*[=+\-@\t\r]") & ~text.str.contains(r"^-\d+(\.\d+)?$")
        if not is_risky.any():
            return text
        return ("'" + text).zip_with(is_risky.fill_null(False), text).alias(text.name)

    frame = frame.with_columns(guard(column) for column in frame.select(pl.col(pl.String)))
    return frame.rename(dict(zip(frame.columns, guard(pl.Series(frame.columns)), strict=True)))


def _sheets(frame: pl.DataFrame, column: str | None) -> dict[str, pl.DataFrame]:
    """Under names that Excel accepts: short, without some marks, and distinct whatever their case."""
    if column is None or frame.is_empty():
        return {"Sheet1": frame}
    if frame[column].n_unique() > EXCEL_SHEETS:
        cause = Text('"{column}" has too many values for a sheet each.', column=column)
        raise InputError(cause, Text("Write .csv or .parquet."))
    sheets = {}
    taken = {"history"}  # Excel keeps this name for itself
    for (value,), part in frame.partition_by(column, as_dict=True).items():
        allowed = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", str(value or ""))
        stem = allowed[:_LONGEST_SHEET_NAME].strip("' ") or "Other"
        names = chain([stem], (f"{stem[:25]} {number}" for number in count(2)))
        name = next(name for name in names if name.lower() not in taken)
        sheets[name] = part
        taken.add(name.lower())
    return sheets


def _write_workbook(sheets: dict[str, pl.DataFrame], path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    try:
        # To save memory, each sheet would keep a file open.
        with Workbook(path, {"constant_memory": len(sheets) < 100, "nan_inf_to_errors": True}) as book:
            for name, frame in sheets.items():
                _write_sheet(book, name, frame)
    except FileCreateError as error:
        raise OSError(str(error)) from None


def _write_sheet(book: Any, name: str, frame: pl.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    bold = book.add_format({"bold": True})
    writers = []
    for place, (title, kind) in enumerate(frame.schema.items()):
        style = book.add_format({"num_format": _EXCEL_FORMATS.get(kind.base_type(), "General")})
        least_width = 12 if kind.is_numeric() else 18
        sheet.set_column(place, place, max(least_width, len(title) + 3), style)
        sheet.write_string(0, place, title, bold)
        # write_string, because write would turn "=1+1" into a formula and "http://" into a link.
        writers.append(sheet.write_string if kind == pl.String else sheet.write)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, frame.height, frame.width - 1)
    for number, row in enumerate(frame.iter_rows(), 1):
        for place, cell in enumerate(row):
            if cell is not None:
                writers[place](number, place, cell)
