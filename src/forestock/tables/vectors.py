"""The file of node vectors that `graph embed` writes and forecasts read."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, divide, group_sums
from forestock.messages import InputError
from forestock.tables.write import replacing

FORMAT = 1


@dataclass(frozen=True)
class Vectors:
    table: pl.DataFrame  # node, kind, relation, vector
    until: str | None  # the last date that their graph saw

    def kinds(self) -> list[str]:
        return self.table["kind"].unique(maintain_order=True).to_list()

    def of(self, kind: str) -> tuple[pl.Series, Floats]:
        """The nodes of one kind, and each one's mean over relations at unit length."""
        rows = self.table.filter(kind=kind)
        sums = group_sums(rows["vector"].to_numpy(), rows["node"].rank("dense").to_numpy().astype(int) - 1)
        return rows["node"].unique().sort(), divide(sums, np.linalg.norm(sums, axis=1, keepdims=True), 0)

    def write(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as draft:
            self.table.write_parquet(draft, metadata={"forestock": json.dumps({"format": FORMAT, "until": self.until})})


def read_vectors(source: Any) -> Vectors:
    """From a file, or from what `graph_embed` returned."""
    if not isinstance(source, str | os.PathLike):
        vectors: Vectors = source.vectors
        return vectors
    try:
        with Path(source).open("rb") as file:
            fields = json.loads(pl.read_parquet_metadata(file).get("forestock", "{}"))
        table = pl.read_parquet(Path(source), glob=False)
        table = table.select(
            pl.col("node").cast(pl.String),
            kind=table.get_column("kind", default=pl.lit("node")),
            vector=pl.col("vector").cast(pl.Array(pl.Float32, len(table["vector"][0]))),
        )
    except (OSError, IndexError, TypeError, pl.exceptions.PolarsError):
        raise InputError(
            "This is not a file of vectors.", "Name a Parquet file that `graph embed` wrote.", source
        ) from None
    if fields.get("format", FORMAT) > FORMAT:
        raise InputError(
            "A newer forestock wrote these vectors.", "Upgrade forestock, or embed the graph again.", source
        )
    return Vectors(table, fields.get("until"))
