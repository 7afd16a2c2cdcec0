"""Nothing is overwritten until its replacement is whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from forestock.messages import InputError


def check_writable(path: str | os.PathLike[str], formats: tuple[str, ...]) -> None:
    """Refuse an output before the work is done, not after. With no formats, the output is a folder."""
    path = Path(path)
    if formats and not path.name.lower().endswith(formats):
        raise InputError("The extension names no format that can be written here.", f"Use {', '.join(formats)}.", path)
    if path.exists() and path.is_dir() == bool(formats):
        raise InputError(f"This is a {'folder' if formats else 'file'}.", "Choose another name.", path)
    if not path.parent.is_dir():
        raise InputError(f'There is no folder "{path.parent}".', "Create it, or choose another path.", path)
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError("It cannot be written: permission denied.", "Choose another path.", path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary name for a file or folder, which takes the place of `path` once the block ends well."""
    final = Path(path).resolve()
    draft, old = (final.with_name(f".{uuid.uuid4().hex[:12]}.{stage}") for stage in ("new", "old"))
    try:
        yield draft
        if draft.is_dir() and final.is_dir():
            final.rename(old)
        draft.replace(final)
    except (OSError, pl.exceptions.ComputeError) as error:
        if old.exists():
            old.rename(final)
        remedy = "Close it if it is open in another program, check the free space, or choose another path."
        raise InputError(f"It cannot be written: {getattr(error, 'strerror', None) or error}.", remedy, path) from None
    finally:
        for leftover in (draft, old):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            elif leftover.exists():
                leftover.unlink()
