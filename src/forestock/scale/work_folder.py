"""A large job's hidden folder. It is kept if the job is interrupted, so that the same job can go on from there."""

import glob
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import polars as pl

from forestock.messages import InputError, Text
from forestock.stored.atomic import check_writable, replacing

VERSION = "forestock-version"
LOCK = "forestock-lock"
ROW_GROUP = 25_000  # rows; a partition reads only the groups that hold its series


@contextmanager
def work_folder(beside: Path | None, fingerprint: str) -> Iterator[Path]:
    """A folder of this job's own, beside its output. A job without one gets a temporary folder, and cannot resume."""
    if beside is None:
        with tempfile.TemporaryDirectory(prefix="forestock-", ignore_cleanup_errors=True) as temporary:
            yield _marked(Path(temporary))
        return
    beside = beside.absolute()
    check_writable(beside.with_name(f".{beside.name}.unfinished"), ())
    folder, lock = _claim_folder(beside, fingerprint)
    try:
        _remove_abandoned(beside)
        yield _marked(folder)
        _remove(folder, lock)
    finally:
        lock.close()


def _claim_folder(output: Path, fingerprint: str) -> tuple[Path, sqlite3.Connection]:
    twin = 0  # the very same job may be under way already
    while True:
        folder = output.with_name(f".{output.name}.{fingerprint}-{twin}.unfinished")
        folder.mkdir(exist_ok=True)
        if lock := _try_to_lock(folder):
            return folder, lock
        twin += 1


def _marked(folder: Path) -> Path:
    with replacing(folder / VERSION) as draft:
        draft.write_text(version("forestock"), "utf-8")
    return folder


def _try_to_lock(folder: Path) -> sqlite3.Connection | None:
    """SQLite's lock works on every system and between threads, and ends with its process, however that ends."""
    try:
        lock = sqlite3.connect(folder / LOCK, timeout=0, isolation_level=None)
    except sqlite3.OperationalError:
        if folder.exists():
            raise InputError(Text("The job's folder cannot be used."), Text("Remove it."), folder) from None
        return None  # another job has just removed it
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
        if (folder / LOCK).exists():
            return lock
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            return lock  # some network drives have no locks
    lock.close()
    return None


def _remove_abandoned(output: Path) -> None:
    """The folders of other jobs for the same output, unless those are still at work."""
    for folder in output.parent.glob(f".{glob.escape(output.name)}.{'[0-9a-f]' * 16}*.unfinished"):
        lock = _try_to_lock(folder)
        if lock and lock.in_transaction:
            _remove(folder, lock)
        elif lock:
            lock.close()


def _remove(folder: Path, lock: sqlite3.Connection) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.close()
    if (folder / LOCK).exists() and not (folder / VERSION).exists():  # Windows removes no open file
        shutil.rmtree(folder, ignore_errors=True)


def check_visible(folder: Path) -> None:
    """On a worker, before each task."""
    if not (folder / VERSION).exists():
        cause = Text("A worker cannot see the job's folder.")
        raise InputError(cause, Text("Mount the same storage at the same path on each."), folder)
    if (folder / VERSION).read_text("utf-8") != version("forestock"):
        cause = Text("A worker has another version of forestock.")
        raise InputError(cause, Text("Install the same one on each machine."))


def write_parquet(table: pl.DataFrame, file: Path) -> None:
    with replacing(file) as draft:
        table.write_parquet(draft, compression="lz4", row_group_size=ROW_GROUP)


def scan_parquet(file: Path | str) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False)
