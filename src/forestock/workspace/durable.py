"""What has been confirmed must be on the disk, and not only in its cache."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """A file, or all files in a folder; and the entry that names it."""
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    for file in files:
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())
    for folder in {path.parent, *(file.parent for file in files)}:
        sync_entries(folder)


def sync_entries(folder: Path) -> None:
    """Windows cannot open a folder, and journals its entries by itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
