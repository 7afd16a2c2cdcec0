"""A run's records as safetensors files that are mapped, not read: a page touches only the rows that it shows.

Tables go beside them as Parquet. Types come from our code, never from the file.
"""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

Record = TypeVar("Record")
ARRAY, TABLE, COLUMN, TIME = (f"\0{kind}" for kind in ("array", "table", "column", "time"))


def write(path: Path, record: Any) -> None:
    from safetensors.numpy import save_file

    arrays: dict[str, Any] = {}
    tables: list[pl.DataFrame] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            array = np.ascontiguousarray(value)
            arrays[name := str(len(arrays))] = array.view(np.int64) if array.dtype.kind == "M" else array
            return {ARRAY: [name, array.dtype.str]}
        if isinstance(value, pl.DataFrame | pl.Series):
            tables.append(pl.DataFrame(value))
            return {COLUMN if isinstance(value, pl.Series) else TABLE: len(tables) - 1}
        if isinstance(value, np.generic):
            return {TIME: str(value)} if isinstance(value, np.datetime64) else value.item()
        if is_dataclass(value):
            return {one.name: plain(getattr(value, one.name)) for one in fields(value)}
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, tuple | list) else value

    described = json.dumps(plain(record))
    save_file(arrays, path.with_suffix(".safetensors"), {"record": described})
    path.with_suffix(".safetensors").chmod(path.parent.stat().st_mode & 0o666)  # the library makes it private
    for number, table in enumerate(tables):
        table.write_parquet(path.with_suffix(f".{number}.parquet"))


def read(path: Path, kind: type[Record]) -> Record:
    data = np.asarray(np.memmap(path.with_suffix(".safetensors"), np.uint8, "c"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())

    def leaf(value: dict[str, Any]) -> Any:
        if ARRAY in value:
            name, dtype = value[ARRAY]
            first, last = header[name]["data_offsets"]
            return data[start + first : start + last].view(dtype).reshape(header[name]["shape"])
        if TABLE in value or COLUMN in value:
            table = pl.read_parquet(path.with_suffix(f".{int(*value.values())}.parquet"), glob=False)
            return table if TABLE in value else table.to_series()
        return np.datetime64(value[TIME]) if TIME in value else value

    def typed(hint: Any, value: Any) -> Any:
        if isinstance(hint, type) and is_dataclass(hint):
            hints = get_type_hints(hint, localns={"pl": pl})  # some modules import it only for types
            return hint(**{name: typed(hints[name], item) for name, item in value.items()})
        if get_origin(hint) is dict:
            return {name: typed(get_args(hint)[1], item) for name, item in value.items()}
        return tuple(typed(get_args(hint)[0], item) for item in value) if get_origin(hint) is tuple else value

    record: Record = typed(kind, json.loads(header["__metadata__"]["record"], object_hook=leaf))
    return record
