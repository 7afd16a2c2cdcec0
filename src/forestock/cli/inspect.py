from typing import Unpack

from forestock.cli.terminal import progress_bar, show_notes, show_outputs, show_table
from forestock.jobs.inspect import inspect
from forestock.options import InspectOptions


def run(sales: list[str], **options: Unpack[InspectOptions]) -> None:
    with progress_bar() as progress:
        result = inspect(sales, progress=progress, **options)
    show_notes(result.sales.name, result.notes)
    show_table(result.classes())
    largest = result.table.sort("total", descending=True, maintain_order=True)
    show_table(
        largest.select(*result.history.keys, "first", "last", "total", "class", "abc", "cycle", "peak", "change_points")
    )
    show_outputs(options)
