"""Why a forecast is what it is."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import polars as pl

from forestock.demand.reading.settings import SalesSettings
from forestock.jobs.common import job, sales_job
from forestock.messages import Progress, silent
from forestock.options import ExplainOptions, Fitting, pairs
from forestock.options.parsing import parse_options
from forestock.pipeline.explaining import Conditions, Explanation, explain_forecast, explain_saved, read_explanation
from forestock.pipeline.reading import read_whole
from forestock.pipeline.settings import Job, ModelSettings, with_saved_reading
from forestock.tables import Source, write_table


@job
def explain(sales: Source, *, progress: Progress = silent, **given: Unpack[ExplainOptions]) -> Explanation:
    """Split a forecast into its parts. The options are those of `forestock explain --help`, with _ for -."""
    options = parse_options(given, ExplainOptions)
    model = ModelSettings.of(options, progress)
    options = with_saved_reading(options)
    source, outputs = sales_job("explain", sales, options, progress)
    where = tuple((name, str(label)) for name, label in pairs(options.get("where")).items())

    pipeline = read_whole(source)
    result = explain_forecast(pipeline, model, where)
    against = options.get("against")
    if isinstance(against, str | Path) and Path(against).is_dir():
        result = replace(result, earlier=_explain_earlier_model(sales, options, against, where))
    elif against is not None:
        result = replace(result, earlier=read_explanation(against, source.settings.dialect, result.history))
    if against is not None:
        result.difference()  # which refuses two forecasts that have nothing in common
    if "out" in outputs:
        write_table(result.table, outputs["out"])
    if "changes" in outputs:
        pipeline.write_changes(outputs["changes"])
    if "report" in outputs:
        from forestock.views.explain import write_report

        write_report(result, outputs["report"])
    return result


def _explain_earlier_model(sales: Source, now: Fitting, folder: str | Path, where: Conditions) -> pl.DataFrame:
    """The sales are read again, as that model's were."""
    options = now | Fitting(load=folder)
    options.pop("horizon", None)
    options = with_saved_reading(options)
    pipeline = read_whole(Job(sales, SalesSettings.of(options)))
    loading = Fitting(load=folder, device=now["device"]) if "device" in now else Fitting(load=folder)
    return explain_saved(pipeline, ModelSettings.of(loading), where)
