from typing import Any

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs
from forestock.jobs.forecast import forecast
from forestock.views.text import headline


def run(sales: list[str], **options: Any) -> None:
    options.setdefault("out", "forecast.csv")
    with progress_bar() as progress:
        result = forecast(sales, progress=progress, **options)
    show_notes(result.sales.name, result.notes)
    say(headline(result.history, result.distribution))
    show_outputs(options)
