from typing import Unpack

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs
from forestock.jobs.forecast import forecast
from forestock.options import ForecastOptions
from forestock.views.headlines import forecast_headline


def run(sales: list[str], **options: Unpack[ForecastOptions]) -> None:
    options.setdefault("out", "forecast.csv")
    with progress_bar() as progress:
        result = forecast(sales, progress=progress, **options)
    show_notes(result.name, result.notes)
    say(forecast_headline(result.outline, result.sold, result.series.mean))
    show_outputs(options)
