"""Demand for each series and period."""

from dataclasses import replace
from typing import Unpack

from forestock.jobs.common import job, sales_job
from forestock.messages import Progress, silent
from forestock.options import ForecastOptions
from forestock.options.parsing import parse_options
from forestock.pipeline.fitting import fit_or_load
from forestock.pipeline.forecast_result import ForecastResult, check_views, finish_forecast
from forestock.pipeline.forecasting import forecast_demand
from forestock.pipeline.reading import open_pipeline
from forestock.pipeline.settings import ForecastSettings, ModelSettings, with_saved_reading
from forestock.tables import Source


@job
def forecast(sales: Source, *, progress: Progress = silent, **given: Unpack[ForecastOptions]) -> ForecastResult:
    """Forecast every series of `sales`. The options are those of `forestock forecast --help`, with _ for -."""
    options = parse_options(given, ForecastOptions)
    model = ModelSettings.of(options, progress)
    settings = ForecastSettings.of(options)
    source, outputs = sales_job("forecast", sales, with_saved_reading(options), progress)

    with open_pipeline(source) as pipeline:
        check_views(pipeline, settings)
        fit = fit_or_load(pipeline, model, pipeline.forecast_horizon())
        demand = forecast_demand(pipeline, fit, keeps_history=bool(settings.levels) or "report" in outputs)
        result = finish_forecast(demand, settings)
        tables = {"out": result.table_tasks, "totals": result.total_tasks, "event_totals": result.event_tasks}
        for option, tasks in tables.items():
            if option in outputs:
                pipeline.write(tasks(), outputs[option])
        if "changes" in outputs:
            pipeline.write_changes(outputs["changes"])
        if "report" in outputs:
            from forestock.views.forecast import write_report

            write_report(demand, result, outputs["report"])
        return replace(result, series=result.series.pinned())
