from typing import Any

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs
from forestock.jobs.forecast import ForecastResult, forecast
from forestock.views.text import headline, number


def run(sales: list[str], **options: Any) -> None:
    options.setdefault("out", "forecast.csv")
    with progress_bar() as progress:
        result = forecast(sales, progress=progress, **options)
    if isinstance(result, ForecastResult):
        show_notes(result.sales.name, result.notes)
        say(headline(result.history, result.distribution))
    else:
        show_notes(result.name, result.notes)
        say(f"Forecast for {result.first} to {result.last}: {number(result.total)} in all.")
    show_outputs(options)
