"""The settings of the pipeline's stages. Each `of` takes parsed options, and checks them before any file is read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from forestock.demand import storage
from forestock.demand.choice import ModelChoice, choose_model
from forestock.demand.hierarchy import METHODS
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Flag, InputError, Progress, Text, silent, span, unknown
from forestock.options import BacktestOptions, Choosing, File, Fitting, ForecastOptions, Modelling, names
from forestock.scale.cluster import Client
from forestock.scores import DECILES
from forestock.stored import folders
from forestock.tables import Source
from forestock.tables.durations import horizon_periods, parse_horizon

# A saved model keeps the way its sales were read, so that next week's file needs no options.
SAVED_OPTIONS = (
    *("encoding", "decimal", "date_format", "timezone", "rename", "drop_undated"),
    *("date", "first_date", "overlap", "absent", "country", "skip", "quantity"),
)
SAVED_TABLES = ("events", "bundles")  # whose absence the sales would not show


@dataclass(frozen=True)
class Job:
    """What to read, and where to work if it is large."""

    sales: Source
    settings: SalesSettings
    progress: Progress = silent
    cluster: str | Client | None = None
    output: Path | None = None  # beside which a large job keeps its work
    fingerprint: Callable[[], str] = str  # by which it knows that work again
    other_tables: tuple[Source, ...] = ()  # that any of its stages reads


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    manifest: storage.Manifest


@dataclass(frozen=True)
class ModelSettings:
    choice: ModelChoice
    saved: SavedModel | None  # to use in place of a fit
    save_in: File | None
    # For the manifest of a model that is saved:
    reading: dict[str, Any]  # those of SAVED_OPTIONS that were given
    tables: list[str]  # and of SAVED_TABLES

    @staticmethod
    def of(given: Choosing, progress: Progress = silent) -> ModelSettings:
        """A network tells `progress` how its training goes, unless it trains on another machine."""
        options = cast(Fitting, given)

        def training(doing: str, done: float) -> None:
            progress(doing, 0.2 + 0.4 * done)

        choice = choose_model(options, silent if "cluster" in options else training)
        saved = None
        if "load" in options:
            saved = SavedModel(Path(options["load"]), storage.manifest_of(options["load"]))
        if "save" in options:
            folders.check(storage.KIND, options["save"])
        reading = {name: value for name, value in options.items() if name in SAVED_OPTIONS}
        tables = [name for name in SAVED_TABLES if name in options]
        return ModelSettings(choice, saved, options.get("save"), reading, tables)

    def saved_in(self, folder: Path) -> ModelSettings:
        return replace(self, save_in=folder if self.choice.can_be_saved else None)


def with_saved_reading[Options: Fitting](options: Options) -> Options:
    """With --load, adds the options that the saved model's own sales were read with, unless they are given again."""
    if "load" not in options:
        return options
    folder = options["load"]
    manifest = storage.manifest_of(folder)
    every = manifest.reading["every"]
    horizon = horizon_periods(parse_horizon(options.get("horizon")), every) or 0
    if horizon > manifest.horizon or options.get("every", every) != every:
        cause = Text("The model was fitted for up to {horizon} ahead.", horizon=span(manifest.horizon, every))
        raise InputError(cause, Text("Leave out --horizon and --every, or fit and save a new model."), folder)
    for table in manifest.tables:
        if table not in options:
            cause = Text("The model was fitted with {flag}.", flag=Flag(table))
            raise InputError(cause, Text("Pass that file again."), folder)
    return cast(Options, {**manifest.reading, **options, "known": manifest.reading["known"]})


def quantile_levels(options: Modelling) -> tuple[float, ...]:
    return tuple(cast(list[float], options.get("quantiles", DECILES)))


@dataclass(frozen=True)
class ForecastSettings:
    """Which groups are forecast too, and how the result is shown."""

    quantiles: tuple[float, ...] = DECILES
    levels: tuple[str, ...] = ()
    reconcile: str = METHODS[0]
    roll_up: str | None = None
    in_money: bool = False
    is_wide: bool = False  # in the file that --out writes

    @staticmethod
    def of(options: ForecastOptions) -> ForecastSettings:
        return ForecastSettings(
            quantiles=quantile_levels(options),
            levels=tuple(names(options.get("levels"))),
            reconcile=way_to_reconcile(options),
            roll_up=options.get("roll_up"),
            in_money=options.get("value", False),
            is_wide=options.get("wide", False),
        )


def way_to_reconcile(options: ForecastOptions | BacktestOptions) -> str:
    method = options.get("reconcile", METHODS[0])
    if method not in METHODS:
        raise unknown("way to reconcile", method, METHODS)
    return method
