"""Folders that forestock stores things in: versioned, and replaced only once the new one is whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forestock.messages import InputError
from forestock.options import File
from forestock.stored.atomic import check_writable, replacing


@dataclass(frozen=True)
class Kind:
    name: str
    format: int
    made_by: str

    @property
    def manifest(self) -> str:
        return f"forestock-{self.name.split()[-1]}.json"


def check(kind: Kind, folder: File) -> None:
    """Only an empty folder or one of the same kind may be replaced. All of our files start with forestock-."""
    check_writable(folder, ())
    path = Path(folder)
    if path.is_dir() and any(path.iterdir()):
        strangers = [
            file for file in path.iterdir() if not file.name.startswith("forestock-") and file.name != ".DS_Store"
        ]
        if strangers or not (path / kind.manifest).exists():
            raise InputError("The folder holds other files, which saving would remove.", "Name a new folder.", folder)


@contextmanager
def writing(kind: Kind, folder: File, fields: dict[str, Any]) -> Iterator[Path]:
    check(kind, folder)
    with replacing(folder) as draft:
        draft.mkdir()
        yield draft
        (draft / kind.manifest).write_text(json.dumps({"format": kind.format, **fields}, indent=1), "utf-8")


@contextmanager
def reading(kind: Kind, folder: File) -> Iterator[dict[str, Any]]:
    """The manifest's fields. Whatever then fails to load is reported as damage."""
    if not (path := Path(folder) / kind.manifest).is_file():
        raise InputError(f"There is no {kind.name} here.", f"Name a folder that {kind.made_by} wrote.", folder)
    try:
        fields = json.loads(path.read_text("utf-8"))
        if (found := fields.pop("format")) > kind.format:
            cause = f"A newer forestock wrote this {kind.name} (format {found}; this one reads up to {kind.format})."
            raise InputError(cause, "Upgrade forestock, or make it again.", folder)
        yield fields
    except (InputError, MemoryError):
        raise
    except Exception:  # each library has errors of its own for a file that is cut short
        raise InputError(
            f"The {kind.name} is damaged or incomplete.", f"Make it again with {kind.made_by}.", folder
        ) from None
