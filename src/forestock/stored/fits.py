"""A fitted model as two files: JSON with its trees as text, and its arrays as safetensors."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from lightgbm import Booster

from forestock.stored.records import Codec

DESCRIPTION = "forestock-fit.json"
ARRAYS = "forestock-fit.safetensors"


def write(record: object, folder: Path) -> None:
    from safetensors.numpy import save

    arrays: dict[str, Any] = {}

    def write_leaf(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[place] = np.ascontiguousarray(value)
            return {"array": place}
        if isinstance(value, Booster):
            return {"trees": value.model_to_string()}
        return value

    description = Codec().encode(record, write_leaf, "fit")
    (folder / DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False), "utf-8")
    (folder / ARRAYS).write_bytes(save(arrays))


def read[Record](kind: type[Record], folder: Path) -> Record:
    from safetensors.numpy import load

    arrays = load((folder / ARRAYS).read_bytes())

    def read_leaf(data: Any) -> Any:
        match data:
            case {"array": place}:
                return arrays[place]
            case {"trees": text}:
                return Booster(model_str=text)
        return data

    record: Record = Codec().decode(kind, json.loads((folder / DESCRIPTION).read_text("utf-8")), read_leaf)
    return record
