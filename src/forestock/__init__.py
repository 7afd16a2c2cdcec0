"""forestock: what will sell, when supply will arrive and how much to order, from a retailer's own files."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from forestock.extras import explaining_lightgbm
from forestock.messages import InputError

if TYPE_CHECKING:
    from forestock.cli.demo import demo
    from forestock.demand.constructors import forecast_from_quantiles, forecast_from_samples
    from forestock.demand.diagnosis.changes import Search, change_points
    from forestock.demand.diagnosis.periods import find_periods
    from forestock.demand.distribution import Forecast
    from forestock.demand.panel import Panel
    from forestock.jobs.backtest import backtest
    from forestock.jobs.explain import explain
    from forestock.jobs.forecast import forecast
    from forestock.jobs.graph import graph_build, graph_embed, graph_export, graph_query, graph_similar
    from forestock.jobs.inspect import inspect
    from forestock.jobs.plan import plan
    from forestock.jobs.replay import replay
    from forestock.jobs.transit import transit_backtest, transit_fit, transit_predict
    from forestock.jobs.what_if import what_if
    from forestock.jobs.workspace import account, init, run, serve

__all__ = [
    "Forecast",
    "InputError",
    "Panel",
    "Search",
    "account",
    "backtest",
    "change_points",
    "demo",
    "explain",
    "find_periods",
    "forecast",
    "forecast_from_quantiles",
    "forecast_from_samples",
    "graph_build",
    "graph_embed",
    "graph_export",
    "graph_query",
    "graph_similar",
    "init",
    "inspect",
    "plan",
    "replay",
    "run",
    "serve",
    "transit_backtest",
    "transit_fit",
    "transit_predict",
    "what_if",
]
_HOMES = {
    "demo": "cli.demo",
    "Forecast": "demand.distribution",
    "Panel": "demand.panel",
    **dict.fromkeys(("forecast_from_quantiles", "forecast_from_samples"), "demand.constructors"),
    "Search": "demand.diagnosis.changes",
    "change_points": "demand.diagnosis.changes",
    "find_periods": "demand.diagnosis.periods",
    **{name: "jobs.graph" for name in __all__ if name.startswith("graph_")},
    **{name: "jobs.transit" for name in __all__ if name.startswith("transit_")},
    **dict.fromkeys(("account", "init", "run", "serve"), "jobs.workspace"),
}


def __getattr__(name: str) -> Any:
    """Jobs are imported when first used, so that `forestock --help` need not load numpy."""
    if name not in __all__:
        raise AttributeError(f"module 'forestock' has no attribute '{name}'")
    with explaining_lightgbm():
        return getattr(import_module(f"forestock.{_HOMES.get(name, f'jobs.{name}')}"), name)


class _DemoPackage(ModuleType):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return __getattr__("demo")(*arguments, **keywords)


class _Forestock(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the package `demo` gives it the name of the function `demo`, so it must stand in for that too."""
        if name == "demo" and isinstance(value, ModuleType):
            value.__class__ = _DemoPackage
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Forestock
