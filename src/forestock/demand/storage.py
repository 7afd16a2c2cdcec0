"""A fitted model as a folder of JSON, safetensors and trees as text. Nothing in it is imported or executed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forestock.demand.contract import Fitted
from forestock.demand.registry import NO_OBJECTS, Objects, lookup, members_of
from forestock.messages import InputError, Text
from forestock.options import File
from forestock.stored import folders, stored_as
from forestock.stored.records import Codec

KIND = folders.Kind("saved model", format=2, made_by="--save")


@stored_as(model="model", horizon="horizon", until="until", reading="reading", tables="tables")
@dataclass(frozen=True)
class Manifest:
    model: str  # its name, which says what code reads the rest of the folder
    horizon: int
    until: str  # the last period that it was fitted on
    reading: dict[str, Any]  # options that newer sales are read with, unless they are given again
    tables: list[str]  # options that named tables, whose absence the sales would not show


def save(fitted: Fitted, manifest: Manifest, folder: File) -> None:
    """Replaces the folder once the new one is whole."""
    stored = Codec().encode(manifest, lambda value, place: value, "manifest")
    with folders.writing(KIND, folder, stored) as draft:
        fitted.save(draft)


def manifest_of(folder: File) -> Manifest:
    with folders.reading(KIND, folder) as stored:
        manifest: Manifest = Codec().decode(Manifest, stored, lambda value: value)
        if not isinstance(manifest.model, str):
            raise TypeError("The model's name is not text.")
        return manifest


def load(folder: File) -> tuple[Fitted, Manifest]:
    """A model that is built in or registered by a package."""
    manifest = manifest_of(folder)
    check_available(manifest.model, NO_OBJECTS, folder)
    with folders.reading(KIND, folder):  # which reports whatever fails to load as damage
        return lookup(manifest.model).load(Path(folder)), manifest


def check_available(name: str, objects: Objects, folder: File) -> None:
    """Refuses a saved model whose code is not at hand."""
    try:
        members_of(name, objects)
    except InputError as error:
        cause = Text('The saved model "{name}" is not available here. {cause}', name=name, cause=error.cause)
        remedy = Text("Install the package that registers it or, in Python, pass the same object as model=.")
        raise InputError(cause, remedy, folder) from error
