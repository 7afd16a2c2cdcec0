"""Rolling-origin scores of one or more models, beside seasonal naive."""

from typing import Unpack

from forestock.jobs.common import job, sales_job
from forestock.messages import Progress, silent
from forestock.options import BacktestOptions
from forestock.options.parsing import parse_options
from forestock.pipeline.backtest_result import BacktestResult
from forestock.pipeline.backtesting import BacktestSettings, backtest_models
from forestock.pipeline.reading import open_pipeline
from forestock.tables import Source, write_table


@job
def backtest(sales: Source, *, progress: Progress = silent, **given: Unpack[BacktestOptions]) -> BacktestResult:
    """Score models on the history itself. The options are those of `forestock backtest --help`, with _ for -."""
    options = parse_options(given, BacktestOptions)
    settings = BacktestSettings.of(options)
    source, outputs = sales_job("backtest", sales, options, progress)

    with open_pipeline(source) as pipeline:
        result = backtest_models(pipeline, settings)
        if "forecasts" in outputs:
            pipeline.write(result.forecast_tasks(), outputs["forecasts"])
        if "changes" in outputs:
            pipeline.write_changes(outputs["changes"])
        if "out" in outputs:
            write_table(result.table, outputs["out"])
        if "attribution" in outputs:
            write_table(result.attribution(), outputs["attribution"])
        if "report" in outputs:
            from forestock.views.backtest import write_report

            write_report(result, outputs["report"])
        return result.pinned()
