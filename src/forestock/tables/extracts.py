"""A source that can be read only once, or that may change meanwhile, as a file of Parquet for the length of a job."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from forestock.extras import require
from forestock.messages import Text
from forestock.tables.databases.address import Address
from forestock.tables.formats import refusing_unreadable
from forestock.tables.frames import as_lazy


@dataclass(frozen=True)
class Extract(os.PathLike[str]):
    """The rows are fetched when its path is first asked for, so a wrong option is refused before that."""

    name: str  # for messages
    address: Address | None
    _file: Path
    _fetch: Callable[[Path], None] = field(repr=False)

    @staticmethod
    def of_database(
        address: Address, folder: Path, converts_times: bool, after: tuple[str, date] | None = None
    ) -> Extract:
        """`converts_times` says that the job has a --timezone. `after` is a column, and the first day to fetch."""
        require("sqlalchemy", Text("A database"))
        from forestock.tables.databases.connect import export

        return Extract(
            str(address),
            address,
            _new_file(folder),
            partial(export, address, converts_times=converts_times, after=after),
        )

    @staticmethod
    def of_stream(stream: Any, folder: Path, name: str) -> Extract:
        def fetch(file: Path) -> None:
            with refusing_unreadable(name):
                as_lazy(stream, name).sink_parquet(file, compression="lz4")

        return Extract(name, None, _new_file(folder), fetch)

    def __fspath__(self) -> str:
        if not self._file.exists():
            draft = self._file.with_suffix(".new")
            self._fetch(draft)
            draft.rename(self._file)
        return str(self._file)

    def __str__(self) -> str:
        return self.name


def _new_file(folder: Path) -> Path:
    return folder / f"{uuid4().hex}.parquet"
