"""From a shipment log to a fitted model."""

from forestock.messages import Note, Progress, Text, some
from forestock.tables import Source, read_table
from forestock.transit.drift.changes import find_changes, note_changes
from forestock.transit.drift.past import trace_pace
from forestock.transit.models.blend import Blend
from forestock.transit.predictor import Predictor, TransitModel
from forestock.transit.reading import SHIPMENT_LOG, read_log
from forestock.transit.settings import FitSettings


def fit_model(legs: Source, settings: FitSettings, progress: Progress) -> TransitModel:
    notes: list[Note] = []
    progress("Reading", 0)
    table = read_table(legs, settings.reading.dialect, SHIPMENT_LOG)
    log, layout = read_log(table, settings.reading, notes)
    del table  # a large one is not worth holding while the model is fitted
    progress("Fitting", 0.2)
    past = trace_pace(log)
    predictor = Predictor.fit(settings.model, log, layout, settings.seed, past)
    if past:
        notes += note_changes(find_changes(past))
    notes.append(Note("model", _describe_model(predictor), "--model"))
    return TransitModel(predictor, notes)


def _describe_model(predictor: Predictor) -> Text:
    if not isinstance(predictor.fitted, Blend):
        return Text("Model {name}.", name=predictor.name)
    shares = [f"{member} {share:.0%}" for member, share in predictor.fitted.shares().items()]
    return Text("Model {name}: {shares}.", name=predictor.name, shares=some(shares, most=len(shares)))
