"""A price or promotion what-if on a run's own model, quickly however many series the run has."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from forestock.arrays import Floats, Ints, divide
from forestock.demand import outlook
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.messages import InputError, Term, Text
from forestock.tables import roles
from forestock.workspace.overrides import check_range, days_between, steps_between
from forestock.workspace.runs import Run

CELLS = 250_000  # series by periods that the model is shown; a run with more is asked about a sample
COST_OF_A_STEP = 8  # forecasting one period takes about as long as reading this many
PRICE_CHANGES = (-95, 400)  # the lowest and the highest, in percent
MOST_PATTERNS = 50  # series whose labels say which others are like them


@dataclass(frozen=True)
class Scenario:
    start: date
    end: date
    price: float = 0  # its change, in percent
    promoted: bool = False


@dataclass(frozen=True)
class Outcome:
    steps: slice  # the periods of the horizon that the scenario covers
    first: date  # and their days, which are all that was tried
    last: date
    base: Floats  # for each period of the horizon, summed over the series in question
    changed: Floats
    sampled: int  # how many of them the model was asked about
    exact: bool  # the model was shown the whole run


def levers(run: Run) -> dict[str, str]:
    """The drivers that the model reads ahead as the "price" and as the "promotion", as far as it has them."""
    if not run.has_model:
        return {}
    drivers = run.history.drivers
    known = [name for name in run.fitted.needs() if name in drivers and drivers[name].known]
    numeric = [name for name in known if not drivers[name].labels]
    candidates = {
        "price": roles.having(numeric, *PRICES),
        "promotion": [name for name in known if drivers[name].role == "promotion"],
    }
    return {lever: names[0] for lever, names in candidates.items() if names}


def try_out(run: Run, mean: Floats, members: Ints, scenario: Scenario, cells: int = CELLS) -> Outcome:
    """These series' `mean`, which has the overrides, scaled by what the scenario does to them or to a sample."""
    steps = steps_between(run.history, scenario.start, scenario.end)
    if steps.start >= steps.stop:
        raise InputError(Text("None of those days is within the forecast."), Text("Choose days within the horizon."))
    check_range(scenario.price, *PRICE_CHANGES)

    shown, asked = _sample_series(run, members, cells)
    panel = run.history.take(shown)
    rows = np.searchsorted(shown, asked)
    before = outlook.forecast(run.fitted, panel).mean[rows]
    changed_panel = _with_scenario(panel, rows, steps, scenario, levers(run))
    after = outlook.forecast(run.fitted, changed_panel).mean[rows]

    base = run.sum(mean, members)
    weights = divide(mean[asked], run.demand.mean[asked], 1)  # what the overrides make of each
    changed = base * divide((after * weights).sum(0, dtype=float), (before * weights).sum(0, dtype=float), 1)
    first, last = days_between(run.history, run.history.length + steps.start, run.history.length + steps.stop)
    return Outcome(steps, first, last, base, changed, sampled=len(asked), exact=len(shown) == len(run.history))


def _sample_series(run: Run, members: Ints, cells: int) -> tuple[Ints, Ints]:
    """The series to show the model, and the members among them. It pools over groups, so it needs their like too."""
    history = run.history
    all_series = np.arange(len(history))
    room = max(cells // (history.length + COST_OF_A_STEP * history.horizon), 3)
    if room >= len(history):
        return all_series, members

    random = np.random.default_rng(0)
    asked = np.sort(random.permutation(members)[: room // 3])
    # The rest of the room goes in equal parts to those that share a label in each column, and to any series.
    pools = []
    for name in run.index.columns:
        codes = run.index[name].codes
        pools.append(np.flatnonzero(np.isin(codes, codes[asked[:MOST_PATTERNS]])))
    pools.append(all_series)
    from_each = (room - len(asked)) // len(pools)
    others = [random.choice(pool, min(from_each, len(pool)), replace=False) for pool in pools]
    shown = np.unique(np.concatenate([*history.lineage(asked), *others]))
    return shown[shown >= 0], asked


def _with_scenario(panel: Panel, rows: Ints, steps: slice, scenario: Scenario, levers: dict[str, str]) -> Panel:
    """With the drivers of these rows changed over these steps of the horizon."""
    periods = slice(panel.length + steps.start, panel.length + steps.stop)
    drivers = dict(panel.drivers)

    def own_copy(lever: str) -> Driver:
        """Gives each series a row of its own in the lever's driver, so that it can be changed alone."""
        if lever not in levers:
            cause = Text("The model has no {lever} that is known ahead.", lever=Term(lever))
            raise InputError(cause, Text("Name it in --known, and run again."))
        name = levers[lever]
        drivers[name] = replace(drivers[name], values=drivers[name].full(), row=np.arange(len(panel)))
        return drivers[name]

    if scenario.price:
        own_copy("price").values[rows, periods] *= 1 + scenario.price / 100
    if scenario.promoted:
        promotion = own_copy("promotion")
        planned = promotion.values[rows, periods]
        promotion.values[rows, periods] = np.where(planned > 0, planned, _usual_promotion(promotion))
    return replace(panel, drivers=drivers)


def _usual_promotion(promotion: Driver) -> Floats | int:
    """Its median depth, or 1 where promotions have only names or there have been none."""
    depths = promotion.values[promotion.values > 0]
    return np.asarray(np.median(depths)) if len(depths) and not promotion.labels else 1
