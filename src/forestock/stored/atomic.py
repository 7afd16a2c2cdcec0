"""Nothing is overwritten until its replacement is whole."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from forestock.messages import InputError, Text, some

PAUSES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.4)  # seconds
IN_USE = (5, 32)  # Windows' errors for a file that is open: access denied, and a sharing violation


def check_writable(path: str | os.PathLike[str], formats: tuple[str, ...]) -> None:
    """Refuses an output before the work is done, not after. With no formats, the output is a folder."""
    path = Path(path)
    wants_file = bool(formats)
    if wants_file and not path.name.lower().endswith(formats):
        cause = Text("The extension names no format that can be written here.")
        raise InputError(cause, Text("Use {formats}.", formats=some(formats, most=len(formats))), path)
    if wants_file and path.is_dir():
        raise InputError(Text("This is a folder."), Text("Choose another name."), path)
    if not wants_file and path.exists() and not path.is_dir():
        raise InputError(Text("This is a file."), Text("Choose another name."), path)
    if not path.parent.is_dir():
        cause = Text('There is no folder "{folder}".', folder=path.parent)
        raise InputError(cause, Text("Create it, or choose another path."), path)
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(Text("It cannot be written: permission denied."), Text("Choose another path."), path)
    if wants_file and path.is_file():
        try:
            patiently(lambda: path.open("r+b").close())
        except PermissionError:
            raise _held_by_another_program(path) from None


def patiently[Result](action: Callable[[], Result]) -> Result:
    """Windows lets no file be replaced while another process reads it, nor be read in the moment of its replacing.

    A page that polls it or a virus scanner soon lets go, so a refusal counts only once it has lasted.
    """
    for pause in PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def _held_by_another_program(path: str | os.PathLike[str]) -> InputError:
    cause = Text("It cannot be replaced: it seems to be open in another program, such as Excel.")
    return InputError(cause, Text("Close it there, or choose another name."), path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary name for a file or folder, which takes the place of `path` once the block ends well."""
    final = Path(path).resolve()
    draft = _hidden_beside(final, "new")
    old = _hidden_beside(final, "old")
    try:
        yield draft
        if draft.is_dir() and final.is_dir():  # a folder cannot be replaced in one step
            patiently(lambda: final.rename(old))
        patiently(lambda: draft.replace(final))
    except (OSError, pl.exceptions.ComputeError) as error:
        if old.exists():
            old.rename(final)
        if getattr(error, "winerror", None) in IN_USE and final.exists():
            raise _held_by_another_program(path) from None
        cause = Text("It cannot be written: {reason}.", reason=getattr(error, "strerror", None) or error)
        remedy = Text("Close it if it is open in another program, check the free space, or choose another path.")
        raise InputError(cause, remedy, path) from None
    finally:
        for leftover in (draft, old):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            elif leftover.exists():
                leftover.unlink()


def _hidden_beside(path: Path, ending: str) -> Path:
    """A new name in the same folder, and so on the same disk, where a rename is one step."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}.{ending}")
