"""What a changed price or promotion plan would do."""

from typing import Unpack

from forestock.jobs.common import job, sales_job
from forestock.messages import InputError, Progress, Text, silent
from forestock.options import WhatIfOptions, sources
from forestock.options.parsing import parse_options
from forestock.pipeline.reading import read_whole
from forestock.pipeline.scenarios import WhatIf, try_scenario
from forestock.pipeline.settings import ModelSettings, with_saved_reading
from forestock.tables import Source, read_table, write_table


@job
def what_if(sales: Source, *, progress: Progress = silent, **given: Unpack[WhatIfOptions]) -> WhatIf:
    """Forecast with and without a scenario. The options are those of `forestock what-if --help`, with _ for -."""
    options = parse_options(given, WhatIfOptions)
    if not sources(options.get("scenario")):
        cause = Text("There is no scenario.")
        raise InputError(cause, Text("Give --scenario a file of changed prices or promotions."))
    model = ModelSettings.of(options, progress)
    source, outputs = sales_job("what-if", sales, with_saved_reading(options), progress)
    dialect = source.settings.dialect.for_other_tables()
    scenario = [read_table(one, dialect, "the scenario") for one in sources(options["scenario"])]

    pipeline = read_whole(source)
    result = try_scenario(pipeline, model, scenario)
    if "out" in outputs:
        write_table(result.table, outputs["out"])
    if "changes" in outputs:
        pipeline.write_changes(outputs["changes"])
    return result
