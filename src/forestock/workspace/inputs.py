"""What a run reads: the settings, with the ledger's sales and the launches. Uploads go in and out here."""

from pathlib import Path
from typing import Any, cast

from forestock.messages import InputError, Note, Text, count
from forestock.options import Sources, sources
from forestock.options.workspace import Settings
from forestock.pipeline.files import JobFiles
from forestock.scale import fingerprint as fingerprints
from forestock.tables import Dialect
from forestock.tables.encoding import narrowed
from forestock.workspace import SETTINGS, Workspace, launches, ledger, log, settings, uploads
from forestock.workspace.log import Conflict
from forestock.workspace.upload_reading import path_to_read
from forestock.workspace.uploads import ADD, SALES, Upload

_OF_AN_EXPORT = ("sheet", "rows", "first_date", "overlap")  # settings that the ledger has applied already


def has_sales(space: Workspace, written: dict[str, Any]) -> bool:
    return bool(sources(written.get("sales")) or uploads.taken_in(space, SALES))


def require_sales(space: Workspace, written: dict[str, Any]) -> None:
    if not has_sales(space, written):
        raise InputError(Text("No sales file is named."), Text('Add a line such as sales = "sales.csv".'), SETTINGS)


def fingerprint(space: Workspace, written: dict[str, Any]) -> str:
    """Changes with anything that a run would read."""
    of_settings = settings.fingerprint(space, written)
    uploaded = [(upload.digest, upload.reading.as_json()) for upload in uploads.taken_in(space, SALES)]
    planned = launches.planned(space).rows()
    return fingerprints.fingerprint((of_settings, uploaded, planned)) if uploaded or planned else of_settings


def current_fingerprint(space: Workspace) -> str:
    """Also of settings that cannot be read, so that an error about them is known to be old once they can."""
    try:
        return fingerprint(space, settings.read(space))
    except InputError as error:
        return str(error)


def options_to_run(space: Workspace, written: dict[str, Any]) -> tuple[Settings, list[Note]]:
    """With notes on the ledger. Without uploaded sales, the named files are read just as `plan` would read them."""
    require_sales(space, written)
    # The first version named the file of launches among the attributes.
    attributes = [file for file in sources(written.get("attributes")) if file != launches.FILE]
    attributes += [str(file) for file in launches.as_attributes(space)]
    options = settings.located(space, written | {"attributes": attributes or None})
    uploaded = uploads.taken_in(space, SALES)
    if not uploaded:
        return options, []
    merged = ledger.open_ledger(space, ledger.entries(space, options))
    headers = merged.headers
    changed = {name: value for name, value in options.items() if name not in _OF_AN_EXPORT}
    changed |= {"sales": merged.file, "date": headers.date, "quantity": [headers.quantity], "keys": headers.keys}
    if "encoding" in options:
        changed["encoding"] = narrowed(options["encoding"], JobFiles.of(None, options).input_files())
    text = Text(
        "The sales are merged by keys and date from {uploads}. The last is {file}.",
        uploads=count(len(uploaded), "upload"),
        file=uploaded[-1].file_name,
    )
    of_last = [note for note in merged.notes if note.flag != "--date, --quantity"]  # the run names those itself
    return cast(Settings, changed), [Note("ledger", text, "--sales"), *of_last]


def preview(space: Workspace, upload: Upload) -> ledger.Ledger:
    """The sales as they would be with this upload."""
    options = settings.located(space, settings.read(space))
    if upload.reading.meaning == ADD and any(one.digest == upload.digest for one in uploads.taken_in(space, SALES)):
        cause = Text("This very file is in the sales already, and would count twice.")
        raise InputError(cause, Text("Merge it, or leave it."), upload.file_name)
    return ledger.open_ledger(space, ledger.entries(space, options, upload))


def take_in(space: Workspace, upload: Upload, name: str, seen: int) -> None:
    """`seen` is the last event that its preview allowed for. The caller keeps others from changing the settings."""
    if upload.role == SALES:
        if not upload.is_in:
            preview(space, upload)
        with log.transaction(space, write=True) as db:
            if not upload.is_in and uploads.last_change_of_sales(db) > seen:
                cause = Text("The sales changed while this page was open, so this preview is out of date.")
                raise Conflict(cause, Text("Nothing was changed. Reload the page."))
            uploads.mark_taken_in(db, upload, name, [])
            settings.create(space)
        return
    written = settings.read(space)
    path = path_to_read(space, upload, Dialect.of(settings.located(space, written)))
    named = [str(file) for file in sources(written.get(upload.role))]
    takes_several = settings.OPTIONS[upload.role][0] is Sources
    kept = [file for file in named if _stem_of(file) != _stem_of(path)] if takes_several else []
    with log.transaction(space, write=True) as db:
        uploads.mark_taken_in(db, upload, name, [file for file in named if file not in kept])
        settings.change(space, {upload.role: [*kept, path] if kept else path})


def _stem_of(file: str) -> str:
    """A copy with picked roles may have another extension than its upload."""
    return Path(file.removesuffix(".gz")).stem


def is_in_use(upload: Upload, written: dict[str, Any]) -> bool:
    """Sales stay in the ledger. Any other file is in use until a later one takes its place."""
    return upload.is_in and (upload.role == SALES or bool(_named_for(upload, written)))


def _named_for(upload: Upload, written: dict[str, Any]) -> list[str]:
    folder = Path(upload.path).parent
    return [file for file in sources(written.get(upload.role)) if Path(file).is_relative_to(folder)]


def take_back(space: Workspace, upload: Upload, name: str) -> None:
    """Whatever it restated or replaced holds again."""
    written = settings.read(space)
    with log.transaction(space, write=True) as db:
        uploads.mark_taken_back(db, upload, name)
        if own := _named_for(upload, written):
            files = [file for file in sources(written[upload.role]) if file not in own] + upload.replaced
            settings.change(space, {upload.role: files[0] if len(files) == 1 else files or None})
