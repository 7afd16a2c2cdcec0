"""A fitted model as a folder of JSON, safetensors and LightGBM text. Nothing in it is executed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from forestock.demand.models import Fitted, lookup
from forestock.messages import InputError
from forestock.options import File
from forestock.tables import check_writable, replacing

FORMAT = 1
MANIFEST = "forestock-model.json"


@dataclass(frozen=True)
class Manifest:
    model: str
    horizon: int
    until: str  # the last period that it was fitted on
    reading: dict[str, Any]  # options that newer sales are read with, unless they are given again


def check_savable(folder: File) -> None:
    check_writable(folder, ())
    path = Path(folder)
    if path.is_dir() and any(path.iterdir()):
        strangers = [file.name for file in path.iterdir() if not file.name.startswith(("forestock-", "."))]
        if strangers or not (path / MANIFEST).exists():
            raise InputError(
                "The folder holds other files, which saving would remove.", "Give --save a new folder.", folder
            )


def save(fitted: Fitted, manifest: Manifest, folder: File) -> None:
    check_savable(folder)
    with replacing(folder) as draft:
        draft.mkdir()
        fitted.save(draft)
        (draft / MANIFEST).write_text(json.dumps({"format": FORMAT, **asdict(manifest)}, indent=1), "utf-8")


def load(folder: File) -> tuple[Fitted, Manifest]:
    from lightgbm.basic import LightGBMError
    from safetensors import SafetensorError

    path = Path(folder)
    if not (path / MANIFEST).is_file():
        raise InputError("There is no saved model here.", "Give --load a folder that --save wrote.", folder)
    try:
        fields = json.loads((path / MANIFEST).read_text("utf-8"))
        if (found := fields.pop("format")) > FORMAT:
            cause = f"A newer forestock saved this model (format {found}; this one reads up to {FORMAT})."
            raise InputError(cause, "Upgrade forestock, or fit the model again.", folder)
        manifest = Manifest(**fields)
        return lookup(manifest.model).load(path), manifest
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError, LightGBMError):
        raise InputError("The saved model is damaged or incomplete.", "Fit and save it again.", folder) from None
