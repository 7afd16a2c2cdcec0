"""What the user asks of a transit job. All that can be checked before a file is read is checked here."""

from dataclasses import dataclass, replace
from typing import cast

from forestock.messages import InputError, Text
from forestock.options import File, names
from forestock.options.parsing import check_seed
from forestock.options.transit import BacktestOptions, FitOptions, Learning, Legs, PredictOptions
from forestock.scores import DECILES
from forestock.tables import Dialect, Source
from forestock.transit.columns import OPTION_ROLES
from forestock.transit.predictor import TransitModel
from forestock.transit.registry import choose_model

BASELINE = "historical-average"
DEFAULT_MODELS = ("default", "kde")
DEFAULT_HOLDOUT = 0.2


@dataclass(frozen=True)
class LogSettings:
    """How to read a table of legs."""

    dialect: Dialect
    columns: tuple[tuple[str, str], ...] = ()  # each role that the user gave a header for, and that header
    ignore: tuple[str, ...] = ()  # columns that are not known at the request
    trusted: tuple[str, ...] = ()  # columns to use although they seem to give the outcome away

    @staticmethod
    def of(options: Legs) -> LogSettings:
        columns = tuple((name, str(value)) for name, value in options.items() if name in OPTION_ROLES)
        return LogSettings(Dialect.of(options), columns)

    @staticmethod
    def for_learning(options: Learning) -> LogSettings:
        ignore = tuple(names(options.get("ignore")))
        trusted = tuple(names(options.get("known")))
        return replace(LogSettings.of(options), ignore=ignore, trusted=trusted)


@dataclass(frozen=True)
class FitSettings:
    reading: LogSettings
    model: str  # a registered name
    seed: int
    save: File | None

    @staticmethod
    def of(options: FitOptions) -> FitSettings:
        return FitSettings(
            reading=LogSettings.for_learning(options),
            model=choose_model(options.get("model"), options.get("preset")),
            seed=check_seed(options.get("seed", 0)),
            save=options.get("save"),
        )


@dataclass(frozen=True)
class PredictSettings:
    reading: LogSettings
    model: TransitModel | File
    later_log: Source | None
    levels: tuple[float, ...]  # of the quantiles, rising
    deadline: str | None  # a span, a time or a header; which one is known only beside the requests
    now: str | None  # as written, since it is read on the model's clock
    out: File | None
    arrivals: File | None

    @staticmethod
    def of(options: PredictOptions) -> PredictSettings:
        if "load" not in options:
            remedy = Text("Give --load the folder that `transit fit --save` wrote.")
            raise InputError(Text("No model is named."), remedy)
        return PredictSettings(
            reading=LogSettings.of(options),
            model=options["load"],
            later_log=options.get("log"),
            levels=tuple(cast(list[float], options.get("quantiles", DECILES))),  # as parse_options leaves them
            deadline=str(options["deadline"]) if "deadline" in options else None,
            now=str(options["now"]) if "now" in options else None,
            out=options.get("out"),
            arrivals=options.get("arrivals"),
        )


@dataclass(frozen=True)
class BacktestSettings:
    reading: LogSettings
    models: tuple[str, ...]  # registered names, with BASELINE among them
    holdout: float  # the share of the latest shipments to score on
    seed: int
    out: File | None
    forecasts: File | None
    report: File | None

    @staticmethod
    def of(options: BacktestOptions) -> BacktestSettings:
        asked = names(options.get("models")) or DEFAULT_MODELS
        models = [choose_model(name, options.get("preset") if name == "default" else None) for name in asked]
        return BacktestSettings(
            reading=LogSettings.for_learning(options),
            models=tuple(dict.fromkeys([*models, BASELINE])),
            holdout=_checked_holdout(options.get("holdout", DEFAULT_HOLDOUT)),
            seed=check_seed(options.get("seed", 0)),
            out=options.get("out"),
            forecasts=options.get("forecasts"),
            report=options.get("report"),
        )


def _checked_holdout(holdout: float) -> float:
    if not 0 < holdout < 1:
        cause = Text("A holdout of {holdout} is no share.", holdout=holdout)
        raise InputError(cause, Text("Give --holdout a number between 0 and 1, such as 0.2."))
    return holdout
