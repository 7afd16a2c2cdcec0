from typing import Unpack

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.replay import replay
from forestock.options.orders import ReplayOptions
from forestock.views.replay import headline, tiers
from forestock.views.text import filled_columns


def run(sales: list[str], **options: Unpack[ReplayOptions]) -> None:
    with progress_bar() as progress:
        result = replay(sales, progress=progress, **options)
    show_notes(result.name, result.notes)
    show_table(filled_columns(result.table))
    if (by_tier := tiers(result)) is not None:
        show_table(by_tier)
    say(headline(result.table))
    show_outputs(options)
