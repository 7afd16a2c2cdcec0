from typing import Unpack

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.what_if import what_if
from forestock.options import WhatIfOptions
from forestock.views.text import number


def run(sales: list[str], **options: Unpack[WhatIfOptions]) -> None:
    with progress_bar() as progress:
        result = what_if(sales, progress=progress, **options)
    show_notes(result.name, result.notes)
    base, scenario = (float(result.table[name].sum()) for name in ("base", "scenario"))
    say(f"All series together go from {number(base)} to {number(scenario)}.")
    show_table(result.totals())
    show_outputs(options)
