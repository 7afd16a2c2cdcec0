"""What the orders would have cost in the past, beside the rules that they replace."""

from typing import Unpack

from forestock.jobs.common import job, sales_job
from forestock.messages import Progress, silent
from forestock.options.orders import ReplayOptions
from forestock.options.parsing import parse_options
from forestock.pipeline.reading import open_pipeline
from forestock.pipeline.replaying import ReplayResult, ReplaySettings, replay_orders
from forestock.tables import Source, write_table


@job
def replay(sales: Source, *, progress: Progress = silent, **given: Unpack[ReplayOptions]) -> ReplayResult:
    """Play the last orders again. The options are those of `forestock replay --help`, with _ for -."""
    options = parse_options(given, ReplayOptions)
    settings = ReplaySettings.of(options)
    source, outputs = sales_job("replay", sales, options, progress)

    with open_pipeline(source) as pipeline:
        result = replay_orders(pipeline, settings)
        if "changes" in outputs:
            pipeline.write_changes(outputs["changes"])
    if "out" in outputs:
        write_table(result.table, outputs["out"])
    if "report" in outputs:
        from forestock.views.replay import write_report

        write_report(result, outputs["report"])
    return result
