from typing import Unpack

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.backtest import backtest
from forestock.options import BacktestOptions


def run(sales: list[str], **options: Unpack[BacktestOptions]) -> None:
    with progress_bar() as progress:
        result = backtest(sales, progress=progress, **options)
    show_notes(result.name, result.notes)
    show_table(result.scores().drop("rows"), most=40)
    for name in result.by:
        show_table(result.scores([name]).drop("rmse", "mape", "smape", "r2"), most=60)
    if result.by_level is not None:
        show_table(result.by_level.drop("rmse", "mape", "smape", "r2"), most=60)
    sources = result.attribution().filter(model=result.scores()["model"][0]).drop("model")
    if len(sources):
        say("Where the bias comes from (excess is forecast less sales):")
        show_table(sources.head(5))
    show_outputs(options)
