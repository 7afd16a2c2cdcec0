"""A user's own model, made to meet the whole contract.

It needs only `fit(history, seed)`, which returns something with `forecast(history)`. The adapter here supplies the
rest, checks every answer, and turns whatever goes wrong in the model into an error that names it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.contract import BASELINE, Explanation
from forestock.demand.distribution import LEVELS, Forecast
from forestock.demand.explanation import cannot_explain
from forestock.demand.panel import Driver, Panel
from forestock.messages import InputError, Note, Text, unknown, verbatim

FOLDER = "forestock-own"  # within a saved model: the user's files, under any names


def name_of(model: object) -> str:
    """Its `name`, or else that of its class."""
    name = getattr(model, "name", None)
    kind = model if isinstance(model, type) else type(model)
    return name if isinstance(name, str) else kind.__name__


def adopt(model: object, name: str) -> OwnModel:
    """From an object, or from a class that takes no arguments."""
    if not _has(model, "fit"):
        raise InputError(
            Text('"{name}" is not a model, since it has no method fit(history, seed).', name=name),
            Text("Give the name of a registered model, or an object as in docs/own-model.md."),
        )
    if isinstance(model, type):
        with blaming(name, "__init__"):
            model = model()
    return OwnModel(name, model)


@contextmanager
def blaming(name: str, step: str) -> Iterator[None]:
    """Runs the user's code. Its error stays attached as the cause, so that Python still shows where it arose."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        cause = Text(
            'The model "{name}" failed in {step}, with {kind}: {error}',
            name=name,
            step=step,
            kind=type(error).__name__,
            error=str(error),
        )
        raise InputError(cause, Text("Correct the model, or choose another.")) from error


def cannot_save(name: str) -> InputError:
    return InputError(
        Text('The model "{name}" cannot be saved or loaded.', name=name),
        Text("Give it a method load(folder), and give what its fit returns a method save(folder)."),
    )


@dataclass(frozen=True)
class OwnModel:
    name: str
    model: Any

    @property
    def can_be_saved(self) -> bool:
        return _has(self.model, "load")

    def fit(self, history: Panel, seed: int) -> OwnFitted:
        with blaming(self.name, "fit"):
            return self._adopt_fitted(_fresh_copy(self.model).fit(_read_only(history), seed), "fit")

    def load(self, folder: Path) -> OwnFitted:
        if not self.can_be_saved:
            raise cannot_save(self.name)
        with blaming(self.name, "load"):
            return self._adopt_fitted(_fresh_copy(self.model).load(folder / FOLDER), "load")

    def with_part(self, name: str) -> OwnModel:
        if not _has(self.model, "with_part"):
            raise unknown("part of this model", name, [])
        with blaming(self.name, "with_part"):
            return adopt(self.model.with_part(name), self.name)

    def _adopt_fitted(self, fitted: object, step: str) -> OwnFitted:
        if not _has(fitted, "forecast"):
            cause = Text(
                'In the model "{name}", {step} returned {kind}, which has no method forecast(history).',
                name=self.name,
                step=step,
                kind=type(fitted).__name__,
            )
            raise InputError(cause, Text("Return the fitted model from it."))
        return OwnFitted(self.name, fitted)


@dataclass(frozen=True)
class OwnFitted:
    name: str
    fitted: Any

    def forecast(self, history: Panel) -> Forecast:
        """The model's own, with nothing sold where the series is closed."""
        with blaming(self.name, "forecast"):
            forecast = _checked(self.fitted.forecast(_read_only(history)), history, self.name)
        if history.closed is not None:
            closed = history.closed[:, history.length :]
            forecast.mean[closed] = forecast.grid[closed] = 0
        return forecast

    def explain(self, history: Panel, series: Ints) -> Explanation:
        """The model gives a dict of parts for every series. The baseline is whatever they leave of the forecast."""
        if not _has(self.fitted, "explain"):
            raise cannot_explain()
        mean = self.forecast(history).mean
        with blaming(self.name, "explain"):
            given = dict(self.fitted.explain(_read_only(history)))
            parts = {
                str(topic): _checked_array(units, str(topic), mean.shape, self.name)[series].astype(float)
                for topic, units in given.items()
                if topic != BASELINE
            }
        baseline = mean[series].astype(float) - sum(parts.values())
        return Explanation({BASELINE: baseline, **parts}, mean[series])

    def needs(self) -> list[str]:
        return [str(name) for name in self._listed_by("needs")]

    def notes(self) -> list[Note]:
        return [_as_note(note) for note in self._listed_by("notes")]

    def review(self, history: Panel) -> list[Note]:
        return [_as_note(note) for note in self._listed_by("review", _read_only(history))]

    def save(self, folder: Path) -> None:
        if not _has(self.fitted, "save"):
            raise cannot_save(self.name)
        (folder / FOLDER).mkdir()
        with blaming(self.name, "save"):
            self.fitted.save(folder / FOLDER)

    def _listed_by(self, method: str, *arguments: object) -> list[object]:
        """What an optional method returns, as a list."""
        if not _has(self.fitted, method):
            return []
        with blaming(self.name, method):
            answer = getattr(self.fitted, method)(*arguments)
            return [answer] if isinstance(answer, str) else list(answer or ())


def _fresh_copy(model: Any) -> Any:
    """A fit may keep what it learns in the model itself. Shared, that would leak from one cutoff to another."""
    try:
        return deepcopy(model)
    except TypeError:  # it holds something that cannot be copied, such as a connection
        return copy(model)


def _has(owner: object, method: str) -> bool:
    return callable(getattr(owner, method, None))


def _as_note(note: object) -> Note:
    return note if isinstance(note, Note) else Note("model", verbatim(note))


def _read_only(history: Panel) -> Panel:
    """Other models and the scores read the same arrays, so a model must not change them."""
    drivers = {name: _with_read_only_arrays(driver) for name, driver in history.drivers.items()}
    return replace(_with_read_only_arrays(history), drivers=drivers)


def _with_read_only_arrays[WithArrays: (Panel, Driver)](record: WithArrays) -> WithArrays:
    views: dict[str, Any] = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if isinstance(value, np.ndarray):
            views[field.name] = value.view()
            views[field.name].flags.writeable = False
    return replace(record, **views)


def _checked(forecast: object, history: Panel, name: str) -> Forecast:
    """A copy of a model's answer, once it is known to be a distribution of this history's demand."""
    if not isinstance(forecast, Forecast):
        cause = Text('The model "{name}" returned {kind} for a forecast.', name=name, kind=type(forecast).__name__)
        raise InputError(cause, Text("Return what forecast_from_quantiles or forecast_from_samples gives."))
    shape = (len(history), history.horizon)
    mean = _shaped(forecast.mean, "mean", shape, name)
    grid = _shaped(forecast.grid, "grid", (*shape, len(LEVELS)), name)
    usable = np.isfinite(mean) & (mean >= 0) & (np.isfinite(grid) & (grid >= 0)).all(2)
    if not usable.all():
        cause = Text(
            'The model "{name}" gave a forecast that is negative or not a number for {series}.',
            name=name,
            series=history.some(~usable),
        )
        raise InputError(cause, Text("Give every series a forecast of zero or more, even one without known sales."))
    grid.sort(2)

    lasting = _checked_array(forecast.lasting, "lasting", shape[:1], name)
    fading = _checked_array(forecast.fading, "fading", shape[:1], name)
    are_shares = (lasting >= 0) & (fading >= 0) & (lasting + fading <= 1 + 1e-6)
    if not (are_shares.all() and 0 <= forecast.decay < 1 and 0 <= forecast.shared <= 1):
        cause = Text('The model "{name}" gave its errors correlations that are not between 0 and 1.', name=name)
        raise InputError(cause, Text("Return what forecast_from_quantiles or forecast_from_samples gives."))
    adjustments = {step: _checked_array(units, step, shape, name) for step, units in forecast.adjustments.items()}
    decay, shared = float(forecast.decay), float(forecast.shared)
    return Forecast(mean, grid, history.whole_units, lasting, fading, decay, shared, adjustments)


def _shaped(values: object, label: str, shape: tuple[int, ...], name: str) -> Floats:
    """A copy in single precision, if it has this shape."""
    array = np.array(values, np.float32)
    if array.shape != shape:
        cause = Text(
            'The model "{name}" gave "{label}" the shape {found}, not {shape}.',
            name=name,
            label=label,
            found=array.shape,
            shape=shape,
        )
        raise InputError(cause, Text("Answer for the series and the horizon of the history that is passed in."))
    return array


def _checked_array(values: object, label: str, shape: tuple[int, ...], name: str) -> Floats:
    array = _shaped(values, label, shape, name)
    if not np.isfinite(array).all():
        cause = Text('The model "{name}" gave "{label}" values that are not numbers.', name=name, label=label)
        raise InputError(cause, Text("Correct the model, or choose another."))
    return array
