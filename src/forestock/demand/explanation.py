"""A forecast as a sum of parts, in units.

The model is asked again with one topic after another made ordinary. The ratios between its answers are factors,
and the difference from the baseline is shared out in proportion to their logarithms, so the parts add up exactly.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, chunks, divide, in_parallel
from forestock.demand.distribution import Forecast
from forestock.demand.ensemble import FittedEnsemble, summed, summed_by_name
from forestock.demand.models.blend import FittedBlend
from forestock.demand.models.design import Design
from forestock.demand.neural.model import FittedNeural
from forestock.demand.neural.pretrained import FittedChronos
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import Rows, ahead
from forestock.messages import InputError

BASELINE, TREND = "baseline", "trend"


def explain(fitted: object, history: Panel, series: Ints) -> tuple[dict[str, Floats], Floats]:
    """Each part, and the mean that they add up to: these series by the periods ahead."""
    if isinstance(fitted, FittedEnsemble):
        each, means = zip(*(explain(member, history, series) for member in fitted.members), strict=True)
        weights = fitted.weights(history)[:, series]
        return summed_by_name(weights, each), summed(weights, means)
    if isinstance(fitted, FittedNeural):
        windows = fitted.windows(history)
        pieces = [
            _parts(windows.look, rows, design, partial(fitted.mean, windows, rows))
            for _, rows, design in fitted.learned.pieces(windows, windows.latest(series))
        ]
        return _completed(pieces, fitted.forecast_with(windows, series), history, series)
    if isinstance(fitted, FittedChronos):  # what is left of its answer beside the lifts and the cycle counts as trend
        designer, rows, forecast = fitted.reader.designer(history), ahead(history, series), fitted.forecast(history)
        design, own = designer(rows), (forecast.mean - sum(forecast.adjustments.values()))[series].ravel()
        level = divide(own, design.shape * design.scale, 0)
        return _completed(
            [_parts(designer.look, rows, design, lambda one: one.shape * level)], forecast, history, series
        )
    if not isinstance(fitted, FittedBlend):
        raise InputError("This model cannot be taken apart.", "Explain the default model, or any other blend.")
    designer = fitted.designer(history)
    cluster = fitted.cluster(designer)

    def parts_of(part: slice) -> dict[str, Floats]:
        rows = ahead(history, series[part])
        return _parts(designer.look, rows, designer(rows), partial(fitted.mean, cluster=cluster[rows.series]))

    forecast = fitted.forecast_with(designer, history, series)
    return _completed(in_parallel(parts_of, chunks(len(series), 10_000 // history.horizon)), forecast, history, series)


def attention(fitted: object, history: Panel, series: Ints) -> pl.DataFrame | None:
    """Where a Seq2Seq, alone or in a blend, looked: each `past` period's `share` for each `date` ahead."""
    for member in fitted.members if isinstance(fitted, FittedEnsemble) else [fitted]:
        if isinstance(member, FittedNeural) and (shares := member.attention(history, series)) is not None:
            step, back = np.indices(shares.shape).reshape(2, -1)
            dates = history.calendar.dates
            past = dates(history.length - shares.shape[1] + back)
            return pl.DataFrame({"date": dates(history.length + step), "past": past, "share": shares.ravel()})
    return None


def _parts(look: Lookback, rows: Rows, design: Design, ask: Callable[[Design], Floats]) -> dict[str, Floats]:
    history, factors = look.panel, look.factors_by_topic(rows)
    mean = before = ask(design).astype(float) + 1e-9
    topics = dict.fromkeys([*factors, *(feature.topic for feature in design.features.values() if feature.topic)])
    logs = {}
    for topic in topics:
        design = design.without(topic, factors.get(topic), lifts=topic in history.drivers)
        after = ask(design).astype(float) + 1e-9
        logs[topic], before = np.log(before / after), after
    whole = np.log(mean)
    unit = np.where(np.abs(whole) > 1e-9, divide(np.abs(mean - 1), np.abs(whole)), 1) * design.scale
    shares = {BASELINE: design.scale * np.ones_like(mean), TREND: unit * np.log(before)}
    return {
        name: values.reshape(-1, history.horizon)
        for name, values in (shares | {t: unit * logs[t] for t in reversed(logs)}).items()
    }


def _completed(
    pieces: list[dict[str, Floats]], forecast: Forecast, history: Panel, series: Ints
) -> tuple[dict[str, Floats], Floats]:
    """With what was done after the model: closures, adjustments and launches."""
    parts = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if history.closed is not None and (closed := history.closed[series, history.length :]).any():
        parts = {name: values * (~closed | (name == BASELINE)) for name, values in parts.items()}
        parts["closed"] = -parts[BASELINE] * closed
    parts |= {f"{name} adjustment": change[series].astype(float) for name, change in forecast.adjustments.items()}
    # A series that has yet to launch has no baseline of its own.
    if "launch adjustment" in parts:
        fresh = (history.first[series] == history.length)[:, None]
        parts = {
            name: np.where(fresh, forecast.mean[series] * (name == "launch adjustment"), values)
            for name, values in parts.items()
        }
    return {
        name: values for name, values in parts.items() if name == BASELINE or np.abs(values).max() > 1e-6
    }, forecast.mean[series]
