"""From any fitted model to its forecast: successors stand on their predecessors, and offers go on beyond the plan.

Jobs ask a model through these two functions, so that no model has to know of either.
"""

from dataclasses import replace

from forestock.arrays import Ints
from forestock.demand import explanation
from forestock.demand.contract import Explanation, Fitted
from forestock.demand.distribution import Forecast
from forestock.demand.outlook.expected_offers import with_expected_offers
from forestock.demand.outlook.successors import inherit
from forestock.demand.panel import Panel

OFFERS = "expected offers"
OVERLAP = "overlap"


def forecast(fitted: Fitted, history: Panel) -> Forecast:
    """Demand for every series of a prepared history, over its horizon."""
    inheritance = inherit(history)
    plain = fitted.forecast(inheritance.history)
    with_offers = _noting(OFFERS, plain, with_expected_offers(plain, fitted, inheritance.history))
    return _noting(OVERLAP, with_offers, inheritance.applied_to(with_offers))


def explain(fitted: Fitted, history: Panel, series: Ints) -> Explanation:
    """The model's own parts, and what is added here."""
    inherited = inherit(history).history
    own = explanation.explain(fitted, inherited, series)
    if inherited is history and history.unplanned is None:
        return own
    whole = forecast(fitted, history)
    names = [name for name in (OFFERS, OVERLAP) if name in whole.adjustments]
    added = {f"{name} adjustment": whole.adjustments[name][series].astype(float) for name in names}
    return Explanation(own.parts | added, whole.mean[series])


def _noting(name: str, before: Forecast, after: Forecast) -> Forecast:
    """With the units that an adjustment added, if any."""
    if after is before or (after.mean == before.mean).all():
        return after
    return replace(after, adjustments=after.adjustments | {name: after.mean - before.mean})
