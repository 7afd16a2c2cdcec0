"""A forecast as a sum of parts, in units.

The model is asked again with one topic after another made ordinary. The ratios between its answers are factors,
and the difference from the baseline is shared out in proportion to their logarithms, so the parts add up exactly.
"""

import numpy as np

from forestock.arrays import Floats, Ints, chunks, divide, in_parallel
from forestock.demand.models.blend import FittedBlend
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import ahead

BASELINE, TREND = "baseline", "trend"


def explain(fitted: FittedBlend, history: Panel, series: Ints) -> tuple[dict[str, Floats], Floats]:
    """Each part, and the mean that they add up to: these series by the periods ahead."""
    designer = fitted.designer(history)
    forecast, cluster = fitted.forecast_with(designer, history, series), fitted.cluster(designer)

    def parts_of(part: slice) -> dict[str, Floats]:
        rows = ahead(history, series[part])
        design, factors = designer(rows), designer.look.factors_by_topic(rows)
        mean = before = fitted.mean(design, cluster[rows.series]).astype(float) + 1e-9
        topics = dict.fromkeys([*factors, *(feature.topic for feature in design.features.values() if feature.topic)])
        logs = {}
        for topic in topics:
            design = design.without(topic, factors.get(topic), lifts=topic in history.drivers)
            after = fitted.mean(design, cluster[rows.series]).astype(float) + 1e-9
            logs[topic], before = np.log(before / after), after
        whole = np.log(mean)
        unit = np.where(np.abs(whole) > 1e-9, divide(np.abs(mean - 1), np.abs(whole)), 1) * design.scale
        shares = {BASELINE: design.scale.astype(float), TREND: unit * np.log(before)}
        return {
            name: values.reshape(-1, history.horizon)
            for name, values in (shares | {t: unit * logs[t] for t in reversed(logs)}).items()
        }

    pieces = in_parallel(parts_of, chunks(len(series), 10_000 // history.horizon))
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
