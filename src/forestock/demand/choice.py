"""Which model a job uses, as the user asked for it: by name, or as an object of their own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from forestock.demand import storage
from forestock.demand.articles.skew import LOSSES
from forestock.demand.articles.wrapper import PARTS
from forestock.demand.classic.fitters import KINDS
from forestock.demand.contract import Fitted, Model
from forestock.demand.own import adopt, cannot_save, name_of
from forestock.demand.panel import Panel
from forestock.demand.registry import MODELS, Objects, base_of, check_heeded, choose, joined, lookup, members_of
from forestock.messages import Flag, InputError, Progress, Text, silent
from forestock.options import BacktestOptions, Fitting, Modelling, ModelOption, names
from forestock.options.parsing import check_seed

BASELINE = "seasonal-naive"
_FOR_FITTING = {"model", "models", "preset", "scope", "save", "train_steps", "train_minutes"}
_USABLE_NAME = re.compile(r"\w[\w .-]*")  # a plus joins names, and a comma lists them


@dataclass(frozen=True)
class ModelChoice:
    name: str  # in scores, notes and saved models
    model: Model
    seed: int
    can_be_saved: bool = True  # a user's own model need not have save and load

    def fit(self, history: Panel) -> Fitted:
        return self.model.fit(history, self.seed)


@dataclass(frozen=True)
class Request:
    """What `model` or `models` holds: a name for each entry, and the objects behind those that are the user's own."""

    names: list[str]
    objects: Objects

    @staticmethod
    def of(entries: Iterable[object]) -> Request:
        asked: list[str] = []
        objects: dict[str, Model] = {}
        for entry in entries:
            if isinstance(entry, str):
                asked += names([entry])
                continue
            model = adopt(entry, _unused_name(name_of(entry), objects))
            _check_name(model.name)
            objects[model.name] = model
            asked.append(model.name)
        return Request(asked, objects)


def choose_model(options: Fitting, progress: Progress = silent) -> ModelChoice:
    """The model to fit or, with --load, the one that reads the saved folder."""
    if "models" in options and "model" in options:
        cause = Text("--model picks one model, and --models blends several.")
        raise InputError(cause, Text("Leave one of the two out."))
    request = Request.of([options["model"]] if "model" in options else _entries(options.get("models")))
    if "load" in options:
        return _choose_saved(request, options)
    name = choose(joined(request.names, request.objects), options.get("preset"), options.get("scope"))
    check_heeded([name], options, request.objects)
    choice = _make_choice(name, request.objects, options, progress)
    if "save" in options and not choice.can_be_saved:
        raise cannot_save(name)
    return choice


def choose_rivals(options: BacktestOptions) -> list[ModelChoice]:
    """The models of a backtest, each in each of its scopes and, given vectors, once more without them.

    The baseline comes last.
    """
    request = Request.of(_entries(options.get("models")))
    rivals = []
    for asked in request.names or ["default"]:
        name = choose(asked, options.get("preset") if base_of(asked) == "default" else None)
        model, *joined_with = members_of(name, request.objects).values()
        has_scopes = not joined_with and base_of(name) in KINDS
        reads_graph = has_scopes or (not joined_with and "graph" in getattr(model, "parts", ()))
        scopes = names(options.get("scope")) if has_scopes else []
        for scope in scopes or ["all"]:
            scoped = choose(name, None, scope)
            rivals.append(scoped)
            if reads_graph and "graph" in options:
                rivals.append(f"{scoped}+no-graph")
    check_heeded(rivals, options, request.objects)
    in_order = [*dict.fromkeys(name for name in rivals if name != BASELINE), BASELINE]
    return [_make_choice(name, request.objects, options) for name in in_order]


def baseline() -> ModelChoice:
    return ModelChoice(BASELINE, lookup(BASELINE), 0)


def _choose_saved(request: Request, options: Fitting) -> ModelChoice:
    """A saved folder holds only names, so an object that took part in the fit has to be given again."""
    allowed = {"model", "models"} if request.objects else set()
    clashes = options.keys() & (_FOR_FITTING - allowed)
    if clashes:
        cause = Text("--load uses a fitted model as it is, so {flag} has nothing to do.", flag=Flag(min(clashes)))
        raise InputError(cause, Text("Leave one of the two out."))
    folder = options["load"]
    name = storage.manifest_of(folder).model
    for asked in request.names:
        if f"+{asked}+" not in f"+{name}+":
            cause = Text('The saved model is "{saved}", and "{name}" is no part of it.', saved=name, name=asked)
            raise InputError(cause, Text("Give the same model as when it was saved."), folder)
    storage.check_available(name, request.objects, folder)
    return _make_choice(name, request.objects, options)


def _make_choice(name: str, objects: Objects, options: Modelling, progress: Progress = silent) -> ModelChoice:
    can_be_saved = all(getattr(model, "can_be_saved", True) for model in members_of(name, objects).values())
    return ModelChoice(name, lookup(name, options, progress, objects), check_seed(options.get("seed", 0)), can_be_saved)


def _entries(models: ModelOption) -> list[object]:
    """From "a,b", from a list of names and objects, or from one object."""
    if models is None or isinstance(models, str):
        return list(names(models))
    return list(models) if isinstance(models, Iterable) and not hasattr(models, "fit") else [models]


def _unused_name(name: str, objects: Objects) -> str:
    """Objects of one name are numbered in their order: Mine, Mine-2."""
    unused = name
    number = 1
    while unused in objects:
        number += 1
        unused = f"{name}-{number}"
    return unused


def _check_name(name: str) -> None:
    is_taken = name in MODELS or name in LOSSES or name.removeprefix("no-") in PARTS
    if is_taken or not _USABLE_NAME.fullmatch(name):
        raise InputError(
            Text('A model of your own cannot be named "{name}".', name=name),
            Text("Give it a name of letters, digits and hyphens that no built-in model or part has."),
        )
