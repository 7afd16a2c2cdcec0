"""Travel and lead times: fit a model on a shipment log, predict with it, and backtest."""

from typing import Unpack

from forestock.jobs.common import job, write_changes
from forestock.messages import Progress, silent
from forestock.notebook.transit import TimesResult, TransitBacktestResult
from forestock.options.parsing import parse_options
from forestock.options.transit import BacktestOptions, FitOptions, PredictOptions
from forestock.pipeline.files import JobFiles
from forestock.stored import folders
from forestock.tables import Source, write_table
from forestock.transit.backtest import backtest_models
from forestock.transit.fit import fit_model
from forestock.transit.predict import predict_times
from forestock.transit.predictor import SAVED_MODEL, TransitModel
from forestock.transit.settings import BacktestSettings, FitSettings, PredictSettings


@job
def transit_fit(legs: Source, *, progress: Progress = silent, **options: Unpack[FitOptions]) -> TransitModel:
    """Learn travel or lead times from a shipment log. The result, or the folder in `save`, is `load` to predict."""
    parsed = parse_options(options, FitOptions)
    files = JobFiles.of(legs, parsed).check()
    settings = FitSettings.of(parsed)
    if settings.save:
        folders.check(SAVED_MODEL, settings.save)
        files.check_stored_folder(settings.save)

    model = fit_model(legs, settings, progress)
    if settings.save:
        model.predictor.save(settings.save)
    write_changes(model.notes, files)
    return model


@job
def transit_predict(new: Source, *, progress: Progress = silent, **options: Unpack[PredictOptions]) -> TimesResult:
    """When each shipment will arrive. Times are minutes from its request."""
    parsed = parse_options(options, PredictOptions)
    files = JobFiles.of(new, parsed).check()
    settings = PredictSettings.of(parsed)

    times = predict_times(new, settings, progress)
    if settings.arrivals:
        write_table(times.arrivals(), settings.arrivals)
    if settings.out:
        write_table(times.table, settings.out)
    write_changes(times.notes, files)
    return TimesResult(**vars(times))


@job
def transit_backtest(
    legs: Source, *, progress: Progress = silent, **options: Unpack[BacktestOptions]
) -> TransitBacktestResult:
    """Score models on the log's latest shipments, fitted on what was known before them."""
    parsed = parse_options(options, BacktestOptions)
    files = JobFiles.of(legs, parsed).check()
    settings = BacktestSettings.of(parsed)

    backtest = backtest_models(legs, settings, progress)
    if settings.out:
        write_table(backtest.scores(), settings.out)
    if settings.forecasts:
        write_table(backtest.rows, settings.forecasts)
    if settings.report:
        from forestock.views.transit import write_report  # only a report needs the templates and charts

        write_report(backtest, settings.report)
    write_changes(backtest.notes, files)
    return TransitBacktestResult(**vars(backtest))
