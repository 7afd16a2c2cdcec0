"""Results to files. Nothing is overwritten until its replacement is whole."""

import gzip
import os
import re
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from forestock.messages import InputError
from forestock.stored.atomic import check_writable, replacing

TABLE_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_SHEETS = 1_048_575, 16_384, 5000


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str], sheets: str | None = None) -> None:
    """A workbook has a sheet for each value of the column `sheets`."""
    write_parts([frame.lazy()], path, sheets)


def write_parts(parts: list[pl.LazyFrame], path: str | os.PathLike[str], sheets: str | None = None) -> None:
    """One file from parts that need not fit in memory together."""
    check_writable(path, TABLE_FORMATS)
    name, whole = Path(path).name.lower(), pl.concat(parts, how="diagonal_relaxed")
    if name.endswith(".xlsx"):
        height, width = whole.select(pl.len()).collect().item(), len(whole.collect_schema())
        if height > EXCEL_ROWS or width > EXCEL_COLUMNS:
            cause = f"{height:,} rows by {width:,} columns do not fit on a sheet."
            raise InputError(cause, "Write .csv or .parquet, or try --wide.", path)
    with replacing(path) as draft:
        if name.endswith(".parquet"):
            whole.sink_parquet(draft)
        elif name.endswith(".xlsx"):
            _write_workbook(_sheets(whole.collect(), sheets), draft)
        else:
            with gzip.open(draft, "wb", 3) if name.endswith(".gz") else draft.open("wb") as file:
                _write_text(parts, whole, cast(IO[bytes], file), "\t" if ".tsv" in name else ",")


def _write_text(parts: list[pl.LazyFrame], whole: pl.LazyFrame, file: IO[bytes], separator: str) -> None:
    # Without a byte-order mark, Excel shows Chinese and accents as rubbish.
    foreign = whole.select(pl.col(pl.String).str.contains(r"[^\x00-\x7f]").any()).collect(engine="streaming")
    empty = whole.collect_schema().to_frame()
    bom = any(column.any() for column in foreign) or not "".join(empty.columns).isascii()
    for number, part in enumerate(parts):
        _inert(pl.concat([empty, part.collect()], how="diagonal_relaxed")).write_csv(
            file,
            separator=separator,
            include_header=not number,
            include_bom=bom and not number,
            datetime_format="%Y-%m-%d %H:%M:%S",
        )


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which the reader takes off again."""

    def guarded(text: pl.Series) -> pl.Series:
        risky = text.str.contains(r"^'*[=+\-@\t\r]") & ~text.str.contains(r"^-\d+(\.\d+)?$")
        return ("'" + text).zip_with(risky.fill_null(False), text).alias(text.name) if risky.any() else text

    frame = frame.with_columns(guarded(column) for column in frame.select(pl.col(pl.String)))
    return frame.rename(dict(zip(frame.columns, guarded(pl.Series(frame.columns)), strict=True)))


def _sheets(frame: pl.DataFrame, column: str | None) -> dict[str, pl.DataFrame]:
    """Under names that Excel accepts: short, without some marks, and distinct whatever their case."""
    if column is None or frame.is_empty():
        return {"Sheet1": frame}
    if frame[column].n_unique() > EXCEL_SHEETS:
        raise InputError(f'"{column}" has too many values for a sheet each.', "Write .csv or .parquet.")
    sheets, taken = {}, {"history"}
    for (value,), part in frame.partition_by(column, as_dict=True).items():
        stem = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", str(value or ""))[:31].strip("' ") or "Other"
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
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True})
    shown = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm", pl.Float64: "#,##0.00", pl.Float32: "#,##0.00"}
    writers = []
    for place, (title, kind) in enumerate(frame.schema.items()):
        style = book.add_format({"num_format": shown.get(kind.base_type(), "General")})
        sheet.set_column(place, place, max(12 if kind.is_numeric() else 18, len(title) + 3), style)
        sheet.write_string(0, place, title, bold)
        # write_string, because write would turn "=1+1" into a formula and "http://" into a link.
        writers.append(sheet.write_string if kind == pl.String else sheet.write)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, frame.height, frame.width - 1)
    for number, row in enumerate(frame.iter_rows(), 1):
        for place, cell in enumerate(row):
            if cell is not None:
                writers[place](number, place, cell)
