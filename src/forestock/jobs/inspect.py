"""What was read and what was assumed, and what kind of series each one is, before any model runs."""

from typing import Unpack

from forestock.demand.diagnosis.changes import Search
from forestock.jobs.common import job, sales_job
from forestock.messages import Progress, silent
from forestock.options import InspectOptions
from forestock.options.parsing import parse_options
from forestock.pipeline.inspecting import Inspection, inspect_sales
from forestock.pipeline.reading import read_whole
from forestock.tables import Source, write_table


@job
def inspect(sales: Source, *, progress: Progress = silent, **given: Unpack[InspectOptions]) -> Inspection:
    """Describe each series. The options are those of `forestock inspect --help`, with _ for -."""
    options = parse_options(given, InspectOptions)
    source, outputs = sales_job("inspect", sales, options, progress)
    search = Search(
        options.get("change_cost", Search.cost),
        options.get("change_search", "pelt"),
        options.get("change_penalty"),
        options.get("change_count"),
    )

    pipeline = read_whole(source)
    result = inspect_sales(pipeline, search)
    if "out" in outputs:
        write_table(result.table, outputs["out"])
    if "changes" in outputs:
        pipeline.write_changes(outputs["changes"])
    if "report" in outputs:
        from forestock.views.inspect import write_report

        write_report(result, outputs["report"])
    return result
