"""A program that turns a workbook's sheets into delimited text, within a limit on its memory.

A few bytes of a workbook can ask for any amount of memory, and the library then aborts the process. So it runs in one
of its own, which imports nothing of forestock and starts in milliseconds. See workbook.py for the other side.
"""

import gc
import io
import marshal
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import repeat
from pathlib import Path
from typing import Any

# ASCII's own separators, which no cell needs.
CELL_END = "\x1f"
ROW_END = "\x1e"
# Exit codes.
TOO_LARGE = 3
DAMAGED = 4
MOST_REMEMBERED = 200_000  # distinct values

SheetText = tuple[list[int], int, bytes]
"""The numbers of the rows that are not empty, their width, and their text. marshal carries only built-in types."""

ODS_ERROR_CELL = re.compile(rb'<table:table-cell [^<>]*calcext:value-type="error"[^<>]*>')
ODS_VALUE = re.compile(rb' office:(?:string-)?value(?:-type)?="[^"]*"')


def main() -> None:
    """Standard input has the request, and standard output gets the answer."""
    request = marshal.loads(sys.stdin.buffer.read())
    gc.disable()
    _limit_memory(request["memory"])
    from python_calamine import CalamineError

    try:
        answer = _read(Path(request["path"]), request["sheet"], request["most_cells"])
        sys.stdout.buffer.write(marshal.dumps(answer))
    except MemoryError:
        sys.exit(TOO_LARGE)
    except CalamineError as error:
        sys.exit(TOO_LARGE if re.search("limit|alloc|memory", str(error)) else DAMAGED)
    sys.stdout.flush()
    os._exit(0)  # without freeing every cell first


def _limit_memory(size: int) -> None:
    """Where the system has no such limit, there are still the library's own and `most_cells`."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def _read(path: Path, asked: str | None, most_cells: int) -> dict[str, Any]:
    """`asked` is a sheet, several with commas between them, or "all". The answer has the fields of workbook._Book."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_with_ods_errors_as_text(path.read_bytes())))
    except CalamineError:
        CalamineWorkbook.from_path(path)  # only with an extension to go by does the library say what is wrong
        raise
    worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in worksheets]
    visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if asked is None or asked == "all":
        wanted = visible or names
    elif asked in names:  # its name may hold a comma
        wanted = [asked]
    else:
        wanted = asked.split(",")
    sheets = {}
    for name in wanted:
        if name in names:
            sheets[name] = _as_text(book.get_sheet_by_name(name, load_merged_cells=False), most_cells)
    return {"names": names, "wanted": wanted, "sheets": sheets}


def _as_text(sheet: Any, most_cells: int) -> SheetText:
    if not sheet.width:
        return [], 0, b""
    if sheet.height * sheet.width > most_cells:
        raise MemoryError
    try:
        lines = _lines(sheet, _Texts().__getitem__)
    except TypeError:  # an error cell cannot be looked up
        lines = _lines(sheet, _shown)
    empty = CELL_END * (sheet.width - 1)
    numbers = [number for number, line in enumerate(lines, 1) if line != empty]
    text = ROW_END.join([line for line in lines if line != empty])
    return numbers, sheet.width, text.encode()


def _lines(sheet: Any, text_of: Callable[[Any], str]) -> list[str]:
    # map, not a loop: this runs for every cell.
    rows = map(map, repeat(text_of), sheet.iter_rows(preserve_errors=True))
    return list(map(CELL_END.join, rows))


class _Texts(dict[Any, str]):
    """Values repeat, and a dictionary finds their text several times faster than lru_cache does."""

    def __missing__(self, cell: Any) -> str:
        text = _shown(cell)
        # A dictionary takes True and 1 for the same key, so neither is kept.
        if cell not in (0, 1) and len(self) < MOST_REMEMBERED:
            self[cell] = text
        return text


def _shown(cell: Any) -> str:
    """A cell's value as text that the other parsers read."""
    if isinstance(cell, float):  # 0.1 + 0.2 shows as 0.3
        return str(int(cell)) if cell.is_integer() else f"{cell:.9f}".rstrip("0").rstrip(".")
    if isinstance(cell, str):
        return cell.replace(CELL_END, " ").replace(ROW_END, " ")
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, date) and not isinstance(cell, datetime):  # like the times that may share its column
        return f"{cell} 00:00:00"
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        sign = "-" if cell < timedelta(0) else ""
        return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(cell, "value", cell))  # an error's value is its text, such as #REF!


def _with_ods_errors_as_text(data: bytes) -> bytes:
    """LibreOffice stores an error as a zero or an empty text, and only shows #REF!. That is all the library reads."""
    if b"opendocument.spreadsheet" not in data[:200]:
        return data
    import zipfile

    def as_text(cell: re.Match[bytes]) -> bytes:
        return ODS_VALUE.sub(b"", cell[0]).replace(b" ", b' office:value-type="string" ', 1)

    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as book, zipfile.ZipFile(copy, "w") as mended:
        content = book.read("content.xml")
        if b'calcext:value-type="error"' not in content:
            return data
        for name in book.namelist():
            mended.writestr(name, ODS_ERROR_CELL.sub(as_text, content) if name == "content.xml" else book.read(name))
    return copy.getvalue()


if __name__ == "__main__":
    main()
