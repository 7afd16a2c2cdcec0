"""forestock: what will sell, as a distribution, from the files that a retailer already has."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from forestock.messages import InputError

if TYPE_CHECKING:
    from forestock.jobs.backtest import backtest
    from forestock.jobs.demo import demo
    from forestock.jobs.forecast import forecast
    from forestock.jobs.inspect import inspect

__all__ = ["InputError", "backtest", "demo", "forecast", "inspect"]


def __getattr__(name: str) -> Any:
    """Jobs are imported when first used, so that `forestock --help` need not load numpy."""
    if name not in __all__:
        raise AttributeError(f"module 'forestock' has no attribute '{name}'")
    return getattr(import_module(f"forestock.jobs.{name}"), name)
