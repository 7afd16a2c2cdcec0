"""The results of the transit jobs, with what a notebook adds to them."""

import polars as pl

from forestock.pipeline.result import Result
from forestock.transit.backtest import Backtest
from forestock.transit.predict import TransitTimes


class TimesResult(TransitTimes, Result):
    pass


class TransitBacktestResult(Backtest, Result):
    @property
    def table(self) -> pl.DataFrame:
        return self.scores()
