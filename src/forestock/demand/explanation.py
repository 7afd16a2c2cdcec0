"""A forecast as a sum of parts, in units, and where a network with attention looked."""

from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide
from forestock.demand.contract import BASELINE, Explainable, Explanation, Fitted
from forestock.demand.models.attribution import assemble_explanation, split_by_topic
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import ahead
from forestock.messages import InputError, Text

__all__ = ["BASELINE", "attention", "attention_shares", "cannot_explain", "explain"]


def explain(fitted: Fitted, history: Panel, series: Ints) -> Explanation:
    """Each part, and the mean that they add up to: these series by the periods ahead."""
    if isinstance(fitted, Explainable):
        return fitted.explain(history, series)
    if hasattr(fitted, "learned"):
        return _explain_network(fitted, history, series)
    if hasattr(fitted, "reader"):
        return _explain_pretrained(fitted, history, series)
    raise cannot_explain()


def cannot_explain() -> InputError:
    return InputError(Text("This model cannot be taken apart."), Text("Explain the default model, or any other blend."))


def _explain_network(fitted: Any, history: Panel, series: Ints) -> Explanation:
    windows = fitted.windows(history)
    parts = [
        split_by_topic(windows.look, rows, design, partial(fitted.mean, windows, rows))
        for _, rows, design in fitted.learned.pieces(windows, windows.latest(series))
    ]
    return assemble_explanation(parts, fitted.forecast_with(windows, series), history, series)


def _explain_pretrained(fitted: Any, history: Panel, series: Ints) -> Explanation:
    """What is left of its answer beside the lifts and the cycle counts as trend."""
    designer = fitted.reader.designer(history)
    rows = ahead(history, series)
    design = designer(rows)
    forecast = fitted.forecast(history)
    unadjusted = (forecast.mean - sum(forecast.adjustments.values()))[series].ravel()
    level = divide(unadjusted, design.shape * design.scale, 0)
    parts = split_by_topic(designer.look, rows, design, lambda changed: changed.shape * level)
    return assemble_explanation([parts], forecast, history, series)


@runtime_checkable
class Attending(Protocol):
    """A fitted model that may weigh the past periods anew for each period ahead."""

    def attention(self, history: Panel, series: Ints) -> Floats | None:
        """The shares for these series together, as periods ahead by the last past periods."""


def attention_shares(fitted: Fitted, history: Panel, series: Ints) -> Floats | None:
    return fitted.attention(history, series) if isinstance(fitted, Attending) else None


def attention(fitted: Fitted, history: Panel, series: Ints) -> pl.DataFrame | None:
    """Where a Seq2Seq, alone or in a blend, looked: each `past` period's `share` for each `date` ahead."""
    shares = attention_shares(fitted, history, series)
    if shares is None:
        return None
    step, past = np.indices(shares.shape).reshape(2, -1)
    first_past = history.length - shares.shape[1]
    dates = history.calendar.dates
    return pl.DataFrame(
        {"date": dates(history.length + step), "past": dates(first_past + past), "share": shares.ravel()}
    )
