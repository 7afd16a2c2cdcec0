"""The options of the transit jobs."""

from forestock.options import Files


class FitOptions(Files, total=False):
    """This model"""


class PredictOptions(Files, total=False):
    """These times"""


class BacktestOptions(Files, total=False):
    """This backtest"""
