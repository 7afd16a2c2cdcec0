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
from forestock.messages import InputError, Text
from forestock.resources import gigabytes, memory
from forestock.stored.atomic import replacing

FORMAT = 1
_BLOCK_ROWS = 20_000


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
        """The sorted nodes of one kind, and each one's mean over relations at unit length: (nodes, dimensions)."""
        labels = self.nodes.filter(kind=kind)["node"]
        nodes = labels.unique().sort()
        node_of_row = labels.rank("dense").to_numpy().astype(int) - 1
        vector = self.rows.collect_schema()["vector"]
        assert isinstance(vector, pl.Array)
        check_room(len(nodes), vector.size, None)
        sums = np.zeros((len(nodes), vector.size), np.float32)
        start = 0
        for block in self.rows.filter(kind=kind).select("vector").collect_batches(chunk_size=_BLOCK_ROWS):
            node_in_block, block_nodes = renumber(node_of_row[start : start + len(block)])
            sums[block_nodes] += group_sums(block["vector"].to_numpy(), node_in_block)
            start += len(block)
        lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums))  # without a copy of the squares
        sums *= divide(1, lengths, 0)[:, None]
        return nodes, sums


def check_room(vectors: int, size: int, path: str | os.PathLike[str] | None) -> None:
    """Refuses so many vectors of `size` numbers, if they do not fit in a file or, without one, in memory."""
    needed = vectors * (4 * size + 8)
    if path is None:
        _check_memory(vectors, 2 * needed)
    else:
        _check_disk(vectors, needed, path)


def _check_memory(vectors: int, needed: int) -> None:
    if needed > memory():
        cause = Text(
            "{vectors:,} vectors need about {needed} of memory; there are {memory}.",
            vectors=vectors,
            needed=gigabytes(needed),
            memory=gigabytes(memory()),
        )
        remedy = Text(
            "Embed fewer kinds with --nodes, or use fewer --dimensions. With --out, they are written block by block."
        )
        raise InputError(cause, remedy)


def _check_disk(vectors: int, needed: int, path: str | os.PathLike[str]) -> None:
    free = shutil.disk_usage(Path(path).resolve().parent).free
    if needed > free:
        cause = Text(
            "{vectors:,} vectors need about {needed} on the disk, which has {free} free.",
            vectors=vectors,
            needed=gigabytes(needed),
            free=gigabytes(free),
        )
        raise InputError(cause, Text("Make room, embed fewer kinds with --nodes, or use fewer --dimensions."), path)


def write_vectors(blocks: Iterator[pl.DataFrame], until: str | None, path: str | os.PathLike[str]) -> Vectors:
    """Only a few blocks are in memory at a time."""
    first = next(blocks)
    rows = register_io_source(lambda *_: chain([first], blocks), schema=first.schema)
    with replacing(path) as draft:
        fields = {"forestock": json.dumps({"format": FORMAT, "until": until})}
        # Such numbers do not compress.
        rows.sink_parquet(draft, metadata=fields, compression="uncompressed", row_group_size=_BLOCK_ROWS)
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
    except OSError, IndexError, TypeError, pl.exceptions.PolarsError:
        cause = Text("This is not a file of vectors.")
        raise InputError(cause, Text("Name a Parquet file that `graph embed` wrote."), source) from None
    if fields.get("format", FORMAT) > FORMAT:
        cause = Text("A newer forestock wrote these vectors.")
        raise InputError(cause, Text("Upgrade forestock, or embed the graph again."), source)
    return Vectors(rows, fields.get("until"))
