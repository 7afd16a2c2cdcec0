"""Frozen dataclasses to JSON, safetensors and LightGBM text, and back. Types come from our code, not the file."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from lightgbm import Booster

Record = TypeVar("Record")


def write(record: Any, folder: Path) -> None:
    from safetensors.numpy import save

    arrays: dict[str, Any] = {}

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        if isinstance(value, Booster):
            return {"trees": value.model_to_string()}
        if isinstance(value, dict):
            return {key: plain(item, f"{name}.{key}") for key, item in value.items()}
        if is_dataclass(value):
            return {f.name: plain(getattr(value, f.name), f"{name}.{f.name}") for f in fields(value) if f.init}
        return (
            [plain(item, f"{name}.{i}") for i, item in enumerate(value)] if isinstance(value, tuple | list) else value
        )

    (folder / "forestock-fit.json").write_text(json.dumps(plain(record, "fit"), ensure_ascii=False), "utf-8")
    (folder / "forestock-fit.safetensors").write_bytes(save(arrays))


def read(kind: type[Record], folder: Path) -> Record:
    from safetensors.numpy import load

    arrays = load((folder / "forestock-fit.safetensors").read_bytes())

    def typed(hint: Any, value: Any) -> Any:
        if value is None:
            return None
        hint = get_args(hint)[0] if get_origin(hint) in (UnionType, Union) else hint
        if get_origin(hint) in (tuple, list):
            return get_origin(hint)(typed(get_args(hint)[0], item) for item in value)
        if get_origin(hint) is dict:
            return {key: typed(get_args(hint)[1], item) for key, item in value.items()}
        if hint is Booster:
            return Booster(model_str=value["trees"])
        if isinstance(hint, type) and is_dataclass(hint):
            hints = get_type_hints(hint)
            return hint(**{name: typed(hints[name], item) for name, item in value.items()})
        return arrays[value["array"]] if isinstance(value, dict) else value

    record: Record = typed(kind, json.loads((folder / "forestock-fit.json").read_text("utf-8")))
    return record
