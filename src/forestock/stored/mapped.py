"""Records whose arrays are mapped, not read, so that a page or a task touches only the rows that it needs.

A record is one safetensors file, with its JSON as the metadata. Its tables lie beside it as Parquet or, in a scratch
file, within it.
"""

import json
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forestock.stored.records import Codec

# What stands for a leaf in the JSON. No name of a user's starts with a NUL.
ARRAY = "\0array"
TABLE = "\0table"
COLUMN = "\0column"
TIME = "\0time"
LAZY_TABLE = "\0lazy table"  # in a scratch file: a function that gives a table, which is read only when it is called

Bytes = NDArray[np.uint8]


def write(path: Path, record: object, is_scratch: bool = False) -> None:
    """To `path` with the suffix .safetensors or, if it is a scratch file, to that very path."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays: dict[str, Any] = {}
    tables_beside: list[pl.DataFrame] = []

    def add_array(array: NDArray[Any]) -> str:
        name = str(len(arrays))
        arrays[name] = array.view(np.int64) if array.dtype.kind == "M" else array
        return name

    def add_table(table: pl.DataFrame) -> str | int:
        if is_scratch:
            table.write_parquet(buffer := BytesIO(), compression="lz4")
            return add_array(np.frombuffer(buffer.getvalue(), np.uint8))
        tables_beside.append(table)
        return len(tables_beside) - 1

    def write_leaf(value: Any, _: str) -> Any:
        match value:
            case np.ndarray():
                return {ARRAY: [add_array(np.ascontiguousarray(value)), value.dtype.str]}
            case pl.DataFrame():
                return {TABLE: add_table(value)}
            case pl.Series():
                return {COLUMN: add_table(value.to_frame())}
            case np.datetime64():
                return {TIME: str(value)}
            case np.generic():
                return value.item()
        return {LAZY_TABLE: add_table(value())} if callable(value) else value

    description = json.dumps(Codec(is_scratch).encode(record, write_leaf, "record"))
    file = path if is_scratch else path.with_suffix(".safetensors")
    try:
        save_file(arrays, file, {"record": description})
    except SafetensorError as error:  # such as a full disk
        raise OSError(str(error)) from None
    file.chmod(path.parent.stat().st_mode & 0o666)  # the library makes it private
    for number, table in enumerate(tables_beside):
        table.write_parquet(path.with_suffix(f".{number}.parquet"))


def read[Record](path: Path, kind: type[Record]) -> Record:
    return decode(map_file(path.with_suffix(".safetensors")), kind, path)


def map_file(file: Path) -> Bytes:
    """Its bytes, which are read as they are touched. Changing them does not change the file."""
    return np.memmap(file, np.uint8, "c")


def decode[Record](content: Bytes, kind: type[Record], path: Path | None = None) -> Record:
    """The record in a mapped file. Its tables lie beside `path`; without one, it is a scratch file."""
    content = np.asarray(content)
    # The library copies what it loads, so the arrays are found by its documented header: a length, and then JSON.
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())

    def bytes_of(name: str) -> Bytes:
        first, last = header[name]["data_offsets"]
        return content[start + first : start + last]

    def table_of(name: str | int) -> pl.DataFrame:
        if path is None:
            return pl.read_parquet(bytes_of(str(name)).tobytes())
        return pl.read_parquet(path.with_suffix(f".{name}.parquet"), glob=False)

    def read_leaf(data: dict[str, Any]) -> Any:
        if ARRAY in data:
            name, dtype = data[ARRAY]
            return bytes_of(name).view(dtype).reshape(header[name]["shape"])
        if TABLE in data:
            return table_of(data[TABLE])
        if LAZY_TABLE in data:
            return partial(table_of, data[LAZY_TABLE])
        if COLUMN in data:
            return table_of(data[COLUMN]).to_series()
        return np.datetime64(data[TIME]) if TIME in data else data

    data = json.loads(header["__metadata__"]["record"], object_hook=read_leaf)
    record: Record = Codec(is_scratch=path is None).decode(kind, data, lambda leaf: leaf)
    return record
