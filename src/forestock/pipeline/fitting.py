"""The fitting stage. A model is fitted on the sample, which in a small job is all series, or was saved before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from forestock.demand import storage
from forestock.demand.choice import ModelChoice
from forestock.demand.contract import Fitted
from forestock.demand.panel import Panel
from forestock.messages import InputError, Note, Text, some
from forestock.options import File
from forestock.pipeline.history import Cleaner, Cut, History, note_short_series
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.settings import ModelSettings, SavedModel
from forestock.scale.kept import Computed, Held, Kept
from forestock.scale.workers import FolderWorkers, Stage
from forestock.stored import folders

FITTING = Stage("Fitting", 0.2, 0.6)


@dataclass(frozen=True)
class Fit:
    """A fitted model, and the history that it forecasts."""

    choice: ModelChoice
    cut: Cut
    fitted: Kept[Fitted]
    is_saved: bool = False  # it was fitted on other sales


def fit_models(pipeline: Pipeline, wanted: Sequence[tuple[ModelChoice, Cut]], stage: Stage = FITTING) -> list[Fit]:
    """A small job fits each when it is first opened, so that it can go on with the history that it has just cleaned."""
    workers = pipeline.workers
    if not isinstance(workers, FolderWorkers):
        return [
            Fit(choice, cut, Computed(cache(partial(_fit_now, pipeline, choice, cut, stage, number / len(wanted)))))
            for number, (choice, cut) in enumerate(wanted)
        ]
    fits = []
    tasks = []
    for (choice, cut), folder in zip(wanted, workers.new_paths("model", len(wanted)), strict=True):
        if choice.can_be_saved:
            tasks.append(partial(_fit_and_save, pipeline.sample, choice, cut, folder))
            fits.append(Fit(choice, cut, Computed(partial(choice.model.load, folder))))
        else:
            fits.append(Fit(choice, cut, Held(_fit_now(pipeline, choice, cut, stage, 0))))
    workers.run(stage, tasks)
    return fits


def _fit_now(pipeline: Pipeline, choice: ModelChoice, cut: Cut, stage: Stage, share_done: float) -> Fitted:
    stage.report(pipeline.workers.progress, share_done)
    return choice.fit(pipeline.sample.open().history(cut).panel)


def _fit_and_save(sample: Kept[Cleaner], choice: ModelChoice, cut: Cut, folder: Path) -> bool:
    fitted = choice.fit(sample.open().history(cut).panel)
    with folders.writing(storage.KIND, folder, {}) as draft:
        fitted.save(draft)
    return True


def fit_or_load(pipeline: Pipeline, model: ModelSettings, horizon: int) -> Fit:
    """A saved model runs over the horizon that it was fitted for, whatever this one is."""
    if model.saved:
        return _load(pipeline, model.choice, model.saved)
    pipeline.note_horizon(horizon)
    (fit,) = fit_models(pipeline, [(model.choice, pipeline.cut(horizon))])
    pipeline.notes += fit.fitted.open().notes()
    if model.save_in:
        _save(pipeline, fit, model, model.save_in)
    return fit


def _save(pipeline: Pipeline, fit: Fit, model: ModelSettings, folder: File) -> None:
    read = pipeline.sample.open().sales.panel
    reading = model.reading | {
        "keys": list(read.keys) or ["none"],
        "every": pipeline.every,
        "known": [name for name, driver in read.drivers.items() if driver.known],
    }
    until = read.calendar.show(read.length - 1)
    manifest = storage.Manifest(fit.choice.name, fit.cut.horizon, until, reading, model.tables)
    storage.save(fit.fitted.open(), manifest, folder)


def _load(pipeline: Pipeline, choice: ModelChoice, saved: SavedModel) -> Fit:
    load = partial(_read_saved, choice, saved.folder.absolute())
    fitted = load()
    read = pipeline.sample.open().sales.panel
    if lacking := [name for name in fitted.needs() if name not in (*read.drivers, *read.series.columns)]:
        raise InputError(
            Text("The model reads {names}, which are not given.", names=some(lacking)),
            Text("Pass the same --drivers, --attributes and --graph as when it was saved."),
            saved.folder,
        )
    message = Text("The {model} model, as fitted on sales up to {date}.", model=choice.name, date=saved.manifest.until)
    pipeline.notes.append(Note("model", message, "--load"))
    kept = Held(fitted) if pipeline.whole else Computed(load)
    return Fit(choice, pipeline.cut(saved.manifest.horizon), kept, is_saved=True)


def _read_saved(choice: ModelChoice, folder: Path) -> Fitted:
    with folders.reading(storage.KIND, folder):
        return choice.model.load(folder)


def note_history(pipeline: Pipeline, fit: Fit) -> Panel:
    """For a job that is held whole and skips the forecasting stage: the cleaned history, whose notes are added."""
    cleaned = pipeline.sample.open().history(fit.cut)
    pipeline.notes += notes_on(cleaned, fit)
    return cleaned.panel


def notes_on(history: History, fit: Fit) -> list[Note]:
    """What cleaning did, which series are short, and what is new to a saved model."""
    review = fit.fitted.open().review(history.panel) if fit.is_saved else []
    return [*history.notes, *note_short_series(history.panel), *review]
