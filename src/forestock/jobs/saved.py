"""--save and --load: a model keeps the way its sales were read, so next week's file needs no options."""

from dataclasses import replace
from typing import Any

from forestock.demand import storage
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.demand.registry import Fitted
from forestock.jobs.common import asked_horizon
from forestock.messages import InputError, Note, count, some
from forestock.options import names
from forestock.stored import folders

KEPT = (
    *("encoding", "decimal", "date_format", "timezone", "rename", "drop_undated"),
    *("date", "first_date", "overlap", "absent", "country"),
)


def check(options: Any) -> None:
    if "save" in options:
        folders.check(storage.KIND, options["save"])
    if "load" in options and (
        clash := options.keys() & {"model", "models", "preset", "save", "train_steps", "train_minutes"}
    ):
        flag = min(clash).replace("_", "-")
        raise InputError(
            f"--load uses a fitted model as it is, so --{flag} has nothing to do.", "Leave one of the two out."
        )


def save(fitted: Fitted, model: str, read: Sales, history: Panel, options: Any) -> None:
    reading = {name: options[name] for name in KEPT if name in options}
    reading |= {name: names(options[name]) for name in ("skip", "quantity") if name in options}
    reading |= {"keys": list(history.keys) or ["none"], "every": history.calendar.every}
    reading |= {"known": [name for name, driver in history.drivers.items() if driver.known]}
    tables = [name for name in ("events", "bundles") if name in options]
    manifest = storage.Manifest(model, history.horizon, history.calendar.show(history.length - 1), reading, tables)
    storage.save(fitted, manifest, options["save"])


def read_alike(options: Any) -> None:
    """Completes the options, in place, with those that the model's own sales were read with."""
    folder = options["load"]
    manifest = storage.manifest_of(folder)
    every = manifest.reading["every"]
    if (asked_horizon(options, every) or 0) > manifest.horizon or options.get("every", every) != every:
        cause = f"The model was fitted for up to {count(manifest.horizon, every)} ahead."
        raise InputError(cause, "Leave out --horizon and --every, or fit and save a new model.", folder)
    if absent := [name for name in manifest.tables if name not in options]:
        raise InputError(f"The model was fitted with --{absent[0]}.", "Pass that file again.", folder)
    options |= manifest.reading | options | {"known": []}


def load(read: Sales, options: Any) -> tuple[Fitted, storage.Manifest, Sales]:
    """The sales were read with the options that `read_alike` completed."""
    folder = options["load"]
    fitted, manifest = storage.load(folder, options)
    if lacking := [name for name in fitted.needs() if name not in (*read.panel.drivers, *read.panel.series.columns)]:
        raise InputError(
            f"The model reads {some(lacking)}, which are not given.",
            "Pass the same --drivers, --attributes and --graph as when it was saved.",
            folder,
        )
    notes = [note for note in read.notes if not note.text.startswith("Known ")]
    notes.append(Note("model", f"The {manifest.model} model, as fitted on sales up to {manifest.until}.", "--load"))
    return fitted, manifest, replace(read, panel=read.panel.knowing(manifest.reading["known"]), notes=notes)
