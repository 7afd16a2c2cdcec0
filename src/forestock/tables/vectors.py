"""The file of node vectors that `graph embed` writes and forecasts read."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from forestock.arrays import Floats, divide, group_sums, renumber
from forestock.messages import InputError
from forestock.resources import gigabytes, memory
from forestock.stored.atomic import replacing

FORMAT = 1


@dataclass(frozen=True)
class Vectors:
    rows: pl.LazyFrame  # node, kind, relation, vector. A file is read only as far as it is needed
    until: str | None  # the last date that their graph saw

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.rows.collect()

    @cached_property
    def nodes(self) -> pl.DataFrame:
        """The node and kind of each row."""
        return self.rows.select("node", "kind").collect()

    def kinds(self) -> list[str]:
        return self.nodes["kind"].unique(maintain_order=True).to_list()

    def of(self, kind: str) -> tuple[pl.Series, Floats]:
        """The nodes of one kind, and each one's mean over relations at unit length."""
        labels, vector = self.nodes.filter(kind=kind)["node"], self.rows.collect_schema()["vector"]
        assert isinstance(vector, pl.Array)
        nodes, place = labels.unique().sort(), labels.rank("dense").to_numpy().astype(int) - 1
        check_room(len(nodes), vector.size, None)
        sums, done = np.zeros((len(nodes), vector.size), np.float32), 0
        for block in self.rows.filter(kind=kind).select("vector").collect_batches(chunk_size=20_000):
            local, used = renumber(place[done : done + len(block)])
            sums[used] += group_sums(block["vector"].to_numpy(), local)
            done += len(block)
        sums *= divide(1, np.sqrt(np.einsum("ij,ij->i", sums, sums)), 0)[:, None]
        return nodes, sums


def check_room(vectors: int, size: int, path: str | os.PathLike[str] | None) -> None:
    """For so many vectors in a file or, without one, in memory."""
    needed, what = vectors * (4 * size + 8), f"{vectors:,} vectors"
    if path is None and 2 * needed > memory():
        raise InputError(
            f"{what} need about {gigabytes(2 * needed)} of memory; there are {gigabytes(memory())}.",
            "Embed fewer kinds with --nodes, or use fewer --dimensions. With --out, they are written block by block.",
        )
    if path is not None and needed > (free := shutil.disk_usage(Path(path).resolve().parent).free):
        raise InputError(
            f"{what} need about {gigabytes(needed)} on the disk, which has {gigabytes(free)} free.",
            "Make room, embed fewer kinds with --nodes, or use fewer --dimensions.",
            path,
        )


def write_vectors(blocks: Iterator[pl.DataFrame], until: str | None, path: str | os.PathLike[str]) -> Vectors:
    """Only a few blocks are in memory at a time."""
    first = next(blocks)
    rows = register_io_source(lambda *_: chain([first], blocks), schema=first.schema)
    with replacing(path) as draft:
        fields = {"forestock": json.dumps({"format": FORMAT, "until": until})}
        # Such numbers do not compress.
        rows.sink_parquet(draft, metadata=fields, compression="uncompressed", row_group_size=20_000)
    return Vectors(pl.scan_parquet(Path(path).resolve(), glob=False), until)


def read_vectors(source: Any) -> Vectors:
    """From a file, or from what `graph_embed` returned."""
    if not isinstance(source, str | os.PathLike):
        vectors: Vectors = source.vectors
        return vectors
    try:
        with Path(source).open("rb") as file:
            fields = json.loads(pl.read_parquet_metadata(file).get("forestock", "{}"))
        rows = pl.scan_parquet(Path(source).resolve(), glob=False)
        first = rows.head(1).collect()
        rows = rows.select(
            pl.col("node").cast(pl.String),
            kind=pl.col("kind") if "kind" in first.columns else pl.lit("node"),
            vector=pl.col("vector").cast(pl.Array(pl.Float32, len(first["vector"][0]))),
        )
        # In a file of another's making, the vectors may differ in length: that shows only when all are read.
        rows = rows if fields else rows.collect().lazy()
    except (OSError, IndexError, TypeError, pl.exceptions.PolarsError):
        raise InputError(
            "This is not a file of vectors.", "Name a Parquet file that `graph embed` wrote.", source
        ) from None
    if fields.get("format", FORMAT) > FORMAT:
        raise InputError(
            "A newer forestock wrote these vectors.", "Upgrade forestock, or embed the graph again.", source
        )
    return Vectors(rows, fields.get("until"))
