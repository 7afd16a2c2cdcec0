"""What a file is: its first bytes decide, since exports often have the wrong extension."""

import codecs
import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from forestock.messages import InputError, Text

TEXT = (".csv", ".tsv", ".txt", ".tab")
EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")

GZIP_START = b"\x1f\x8b"
ZIP_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"
PARQUET_START = b"PAR1\x15"
ARCHIVE_STARTS = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")  # bzip2, xz, zstd, 7z, rar
MARKUP = re.compile(rb"(?i)\W*(<(!doctype|\?xml|html|head|meta|style|body|div|table)\b|mime-version:)")
CONTROL_CHARACTER = re.compile(rb"[\x01-\x08\x0e-\x1a]")


class Format(Enum):
    TEXT = auto()
    WORKBOOK = auto()
    PARQUET = auto()


def extension_of(path: Path) -> str:
    """The extension, less any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def has_table_extension(name: str) -> bool:
    return extension_of(Path(name)) in TEXT + EXCEL + PARQUET


def format_of(path: Path) -> Format:
    """Refuses an archive, a web page or a PDF. Only text may be gzipped."""
    with refusing_unreadable(path):
        with open_bytes(path) as file:
            start = file.read(512)
        found = _format_from(start, path)
        if found is None or (found is not Format.TEXT and is_gzip(path)):
            cause = Text("The file is a compressed archive.")
            raise InputError(cause, Text("Unpack it, and name the table inside."), path)
    return found


def _format_from(start: bytes, path: Path) -> Format | None:
    """None for an archive."""
    if start.startswith(PARQUET_START):
        return Format.PARQUET
    if start.startswith(XLS_START):
        return Format.WORKBOOK
    if start.startswith(ZIP_START):
        return None if _is_zipped_tables(path) else Format.WORKBOOK
    if start.startswith((GZIP_START, *ARCHIVE_STARTS)):
        return None
    if MARKUP.match(start.replace(b"\0", b"")):  # in UTF-16 too
        cause = Text("The file is a web page or XML, whatever its extension says.")
        raise InputError(cause, Text("Open it in Excel, and save it as .xlsx or .csv."), path)
    if start.startswith(b"%PDF-"):
        cause = Text("The file is a PDF, whatever its extension says.")
        raise InputError(cause, Text("Export the table as .xlsx or .csv."), path)
    # A damaged file is best reported as what its name says. UTF-16 text has any bytes, but starts with a mark.
    is_binary = CONTROL_CHARACTER.search(start) and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_binary and extension_of(path) in EXCEL:
        return Format.WORKBOOK
    if is_binary and extension_of(path) in PARQUET:
        return Format.PARQUET
    return Format.TEXT


def _is_zipped_tables(path: Path) -> bool:
    """A workbook is a zip file too, of parts in XML."""
    try:
        with zipfile.ZipFile(path) as archive:
            return not any(name.endswith(".xml") for name in archive.namelist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        return False


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP_START


def open_bytes(path: Path) -> BinaryIO:
    """Unpacked, if it is gzipped."""
    return cast(BinaryIO, gzip.open(path)) if is_gzip(path) else path.open("rb")


@contextmanager
def refusing_unreadable(path: Path | str) -> Iterator[None]:
    """Turns the errors of the system and the libraries into one that names the file."""
    try:
        yield
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        cause = Text("The file cannot be read: {reason}", reason=reason)
        raise InputError(cause, Text("Check it, or export it again."), path) from None
