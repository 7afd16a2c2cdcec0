"""A fitted model as a folder of JSON, safetensors and trees as text. Nothing in it is executed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from forestock.demand.registry import Fitted, lookup
from forestock.options import File
from forestock.stored import folders

KIND = folders.Kind("saved model", format=1, made_by="--save")


@dataclass(frozen=True)
class Manifest:
    model: str
    horizon: int
    until: str  # the last period that it was fitted on
    reading: dict[str, Any]  # options that newer sales are read with, unless they are given again
    tables: list[str]  # options that named tables, whose absence the sales would not show


def save(fitted: Fitted, manifest: Manifest, folder: File) -> None:
    with folders.writing(KIND, folder, asdict(manifest)) as draft:
        fitted.save(draft)


def manifest_of(folder: File) -> Manifest:
    with folders.reading(KIND, folder) as fields:
        return Manifest(**fields)


def load(folder: File, options: Mapping[str, Any] | None = None) -> tuple[Fitted, Manifest]:
    with folders.reading(KIND, folder) as fields:
        manifest = Manifest(**fields)
        return lookup(manifest.model, options).load(Path(folder)), manifest
