"""The table that a job was given, from which its result takes the caller's own names and types."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from forestock.options import Files, sources
from forestock.options.parsing import parse_options
from forestock.tables import Dialect, Source, roles
from forestock.tables.extracts import Extract
from forestock.tables.frames import is_pandas

EXAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Origin:
    frame: Any  # a pandas frame, the first rows of any other as polars, or None for files
    dialect: Dialect
    date: str | None  # as --date names it

    @staticmethod
    def of(source: Source, options: Mapping[str, Any]) -> Origin:
        """While the job's extracts are still there. Of several tables, the first stands for all."""
        first = next(iter(sources(source)), None)
        if is_pandas(first):
            frame = first.copy(deep=False)  # type: ignore[union-attr]
        elif isinstance(first, Extract):
            frame = pl.scan_parquet(Path(first), glob=False).head(EXAMPLE_ROWS).collect()
        else:
            frame = first.head(EXAMPLE_ROWS) if isinstance(first, pl.DataFrame) else None
        bearing = {name: options.get(name) for name in ("rename", "timezone", "date_format")}
        return Origin(frame, Dialect.of(parse_options(bearing, Files)), options.get("date"))

    def as_read(self, header: str) -> str:
        """What --rename has made of one of the caller's headers."""
        for old, new in self.dialect.rename:
            if roles.same_header(old, [header]):
                header = new
        return header
