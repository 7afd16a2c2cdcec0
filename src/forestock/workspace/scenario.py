"""A price or promotion what-if on a run's own model, quickly however many series the run has."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from forestock.arrays import Floats, Ints, divide
from forestock.demand.panel import PRICES, Panel
from forestock.messages import InputError
from forestock.tables import roles
from forestock.workspace.overrides import steps_between
from forestock.workspace.runs import Run

CELLS = 250_000  # series by periods that the model is shown; a run with more is asked about a sample


@dataclass(frozen=True)
class Scenario:
    start: date
    end: date
    price: float = 0  # percent
    promoted: bool = False


@dataclass(frozen=True)
class Outcome:
    steps: slice
    base: Floats  # for each period, summed over the series in question
    changed: Floats
    sampled: int  # how many of them the model was asked about
    exact: bool


def levers(run: Run) -> dict[str, str]:
    """The drivers that the model reads ahead as the price and as the promotion, as far as it has them."""
    drivers = run.history.drivers
    known = [name for name in run.fitted.needs() if name in drivers and drivers[name].known]
    found = {
        "price": roles.having([name for name in known if not drivers[name].labels], *PRICES),
        "promotion": [name for name in known if drivers[name].role == "promotion"],
    }
    return {lever: names[0] for lever, names in found.items() if names}


def try_out(run: Run, members: Ints, scenario: Scenario, cells: int = CELLS) -> Outcome:
    steps, _ = steps_between(run.history, scenario.start, scenario.end)
    if steps.start >= steps.stop:
        raise InputError("None of those days is within the forecast.", "Choose days within the horizon.")
    if not -95 <= scenario.price <= 400:
        raise InputError(f"{scenario.price:g} is out of range.", "Give a number from -95 to 400.")
    shown, asked = _neighbourhood(run, members, cells)
    panel, rows = run.history.take(shown), np.searchsorted(shown, asked)
    before = run.fitted.forecast(panel).mean[rows].sum(0, dtype=float)
    after = run.fitted.forecast(_changed(panel, rows, steps, scenario, levers(run))).mean[rows].sum(0, dtype=float)
    base = run.sum(run.demand.mean, members)
    return Outcome(steps, base, base * divide(after, before, 1), len(asked), len(shown) == len(run.history))


def _neighbourhood(run: Run, members: Ints, cells: int) -> tuple[Ints, Ints]:
    """The series to show the model, and the members among them. It pools over groups, so it needs their like too."""
    history, random = run.history, np.random.default_rng(0)
    if (room := max(cells // (history.length + 8 * history.horizon), 3)) >= len(history):
        return np.arange(len(history)), members
    asked = np.sort(random.permutation(members)[: room // 3])
    circles = [run.index[name] for name in run.index.columns]
    likes = [np.flatnonzero(np.isin(column.codes, column.codes[asked[:50]])) for column in circles]
    likes.append(np.arange(len(history)))
    others = [random.choice(like, min((room - len(asked)) // len(likes), len(like)), replace=False) for like in likes]
    return np.unique(np.concatenate([asked, *others])), asked


def _changed(panel: Panel, rows: Ints, steps: slice, scenario: Scenario, levers: dict[str, str]) -> Panel:
    drivers, when = dict(panel.drivers), slice(panel.length + steps.start, panel.length + steps.stop)
    for lever, wanted in (("price", scenario.price), ("promotion", scenario.promoted)):
        if not wanted:
            continue
        if lever not in levers:
            raise InputError(f"The model has no {lever} that is known ahead.", "Name it in --known, and run again.")
        driver = drivers[levers[lever]]
        values = driver.full()
        if lever == "price":
            values[rows, when] *= 1 + scenario.price / 100
        else:  # the usual promotion, where none is planned already
            usual = np.median(values[values > 0]) if (values > 0).any() and not driver.labels else 1
            values[rows, when] = np.where(values[rows, when] > 0, values[rows, when], usual)
        drivers[levers[lever]] = replace(driver, values=values, row=np.arange(len(panel)))
    return replace(panel, drivers=drivers)
