"""Whether a job would read the same input with the same settings as an earlier one."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from forestock.tables import Source
from forestock.tables.files import existing_files
from forestock.tables.frames import as_polars


def fingerprint(settings: object, inputs: Iterable[Source] = (), root: Path | None = None) -> str:
    """Sixteen hex digits, which change with the settings' `repr`, a frame's content, or any file of a folder or glob.

    Files are named from the `root`, so that they can be moved together.
    """
    states = [_state_of(source, root) for source in inputs]
    return hashlib.sha256(repr((settings, states)).encode()).hexdigest()[:16]


def _state_of(source: Source, root: Path | None) -> object:
    if not isinstance(source, str | os.PathLike):
        frame = as_polars(getattr(source, "table", source), "a table")
        return frame.schema, frame.with_row_index("\0").hash_rows().sum()
    stored = sorted(Path(source).glob("forestock-*"))  # of a saved model or graph
    states = []
    for file in stored or existing_files(source):
        name = file.relative_to(root) if root and file.is_relative_to(root) else file.absolute()
        status = file.stat()
        states.append((str(name), status.st_size, status.st_mtime_ns))
    return states
