"""Which model a job uses, as the user asked for it."""

from dataclasses import dataclass

from forestock.demand import storage
from forestock.demand.classic.unified import Unified
from forestock.demand.panel import Panel
from forestock.demand.registry import Fitted, Model, check_heeded, choose, joined, lookup
from forestock.messages import Flag, InputError, Progress, Text, silent
from forestock.options import BacktestOptions, Fitting, Modelling, names

BASELINE = "seasonal-naive"
MOST_SEED = 2**31 - 10
_FOR_FITTING = {"model", "models", "preset", "save", "train_steps", "train_minutes"}


@dataclass(frozen=True)
class ModelChoice:
    name: str  # in scores, notes and saved models
    model: Model
    seed: int

    can_be_saved = True

    def fit(self, history: Panel) -> Fitted:
        return self.model.fit(history, self.seed)


def choose_model(options: Fitting, progress: Progress = silent) -> ModelChoice:
    """The model to fit or, with --load, the one that reads the saved folder."""
    if "load" in options:
        if clash := options.keys() & _FOR_FITTING:
            cause = Text("--load uses a fitted model as it is, so {flag} has nothing to do.", flag=Flag(min(clash)))
            raise InputError(cause, Text("Leave one of the two out."))
        name = storage.manifest_of(options["load"]).model
        return ModelChoice(name, lookup(name, options), _seed(options))
    if "models" in options and "model" in options:
        cause = Text("--model picks one model, and --models blends several.")
        raise InputError(cause, Text("Leave one of the two out."))
    asked = joined(names(options["models"])) if "models" in options else options.get("model")
    name = choose(asked, options.get("preset"), options.get("scope"))
    check_heeded([name], options)
    return ModelChoice(name, lookup(name, options, progress), _seed(options))


def choose_rivals(options: BacktestOptions) -> list[ModelChoice]:
    """The models of a backtest, each in each of its scopes and, given vectors, once more without them."""
    rivals = []
    for name in names(options.get("models")) or ["default"]:
        model = lookup(name := choose(name, options.get("preset") if name.startswith("default") else None), options)
        scopes = names(options.get("scope")) * isinstance(model, Unified) or ["all"]
        uses_graph = "graph" in options and (isinstance(model, Unified) or "graph" in getattr(model, "parts", ()))
        rivals += [choose(name, None, scope) + twin for scope in scopes for twin in ("", "+no-graph")[: 1 + uses_graph]]
    check_heeded(rivals, options)
    return [ModelChoice(name, lookup(name, options), _seed(options)) for name in dict.fromkeys([*rivals, BASELINE])]


def baseline() -> ModelChoice:
    return ModelChoice(BASELINE, lookup(BASELINE), 0)


def _seed(options: Modelling) -> int:
    seed = options.get("seed", 0)
    if not 0 <= seed <= MOST_SEED:
        cause = Text("{seed} is not a usable seed.", seed=seed)
        raise InputError(cause, Text("Give --seed a whole number from 0 to 2,000,000,000."))
    return seed
