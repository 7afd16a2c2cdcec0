"""A forecast as a sum of parts, in units, and where a network with attention looked."""

from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.contract import Explainable, Explanation, Fitted
from forestock.demand.panel import Panel
from forestock.messages import InputError, Text


def explain(fitted: Fitted, history: Panel, series: Ints) -> Explanation:
    """Each part, and the mean that they add up to: these series by the periods ahead."""
    if isinstance(fitted, Explainable):
        return fitted.explain(history, series)
    raise cannot_explain()


def cannot_explain() -> InputError:
    return InputError(Text("This model cannot be taken apart."), Text("Explain the default model, or any other blend."))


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
