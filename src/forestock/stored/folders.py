"""Folders that forestock stores things in: versioned, and replaced only once the new one is whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forestock.messages import InputError, Term, Text
from forestock.options import File
from forestock.stored.atomic import check_writable, replacing


@dataclass(frozen=True)
class Kind:
    """What a folder holds."""

    name: str  # as messages call it. Its last word names the manifest, and so is part of the stored format
    format: int  # the version that is written, and the newest that is read
    made_by: str  # the command or option that writes it

    @property
    def manifest(self) -> str:
        return f"forestock-{self.name.split()[-1]}.json"


def check(kind: Kind, folder: File) -> None:
    """Only an empty folder or one of the same kind may be replaced. All of our files start with forestock-."""
    check_writable(folder, ())
    path = Path(folder)
    names = [file.name for file in path.iterdir()] if path.is_dir() else []
    has_other_files = any(not name.startswith("forestock-") and name != ".DS_Store" for name in names)
    if names and (has_other_files or not (path / kind.manifest).exists()):
        cause = Text("The folder holds other files, which saving would remove.")
        raise InputError(cause, Text("Name a new folder."), folder)


@contextmanager
def writing(kind: Kind, folder: File, fields: dict[str, Any]) -> Iterator[Path]:
    """A new folder to fill. Once the block ends well, it gets a manifest of `fields` and replaces `folder`."""
    check(kind, folder)
    with replacing(folder) as draft:
        draft.mkdir()
        yield draft
        (draft / kind.manifest).write_text(json.dumps({"format": kind.format, **fields}, indent=1), "utf-8")


@contextmanager
def reading(kind: Kind, folder: File) -> Iterator[dict[str, Any]]:
    """The manifest's fields. Whatever then fails to load is reported as damage."""
    manifest = Path(folder) / kind.manifest
    name = Term(kind.name)
    command = Term(kind.made_by)
    if not manifest.is_file():
        cause = Text("There is no {kind} here.", kind=name)
        raise InputError(cause, Text("Name a folder that {command} wrote.", command=command), folder)
    try:
        fields = json.loads(manifest.read_text("utf-8"))
        version = fields.pop("format")
        if version > kind.format:
            cause = Text(
                "A newer forestock wrote this {kind} (format {version}; this one reads up to {newest}).",
                kind=name,
                version=version,
                newest=kind.format,
            )
            raise InputError(cause, Text("Upgrade forestock, or make it again."), folder)
        yield fields
    except InputError, MemoryError:
        raise
    except Exception:  # each library has errors of its own for a file that is cut short
        cause = Text("The {kind} is damaged or incomplete.", kind=name)
        raise InputError(cause, Text("Make it again with {command}.", command=command), folder) from None
