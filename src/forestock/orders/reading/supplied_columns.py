"""Which columns of a supplied forecast hold its mean and its quantiles, as forestock or another library names them."""

import re
from collections import defaultdict
from dataclasses import dataclass

from forestock.messages import Text, some
from forestock.orders.reading.columns import figures, required_figure
from forestock.tables import Table
from forestock.tables.schema import SCHEMA

_NUMBER = r"(?P<number>\d+(\.\d+)?)"
OURS = r"[pP]\d\d?(\.\d+)?"
# Each way to head a quantile, and its level from the number in it. Nixtla puts the model's name first.
_QUANTILES = (
    (rf"(?P<model>)(?={OURS}$)[pP]{_NUMBER}", lambda number: number / 100),
    (r"(?P<model>)(q|quantile)?_?(?P<number>0\.\d+)", float),  # AutoGluon and Chronos
    (rf"(?P<model>.+)-lo-{_NUMBER}", lambda number: 0.5 - number / 200),
    (rf"(?P<model>.+)-hi-{_NUMBER}", lambda number: 0.5 + number / 200),
    (rf"(?P<model>.+)-q-{_NUMBER}", lambda number: number / 100),
    (r"(?P<model>.+)[-_]ql(?P<number>0\.\d+)", float),
    (r"(?P<model>.+)-median(?P<number>)", lambda _: 0.5),
)
CHRONOS_MEAN = "predictions"
_NOT_MODELS = ("unique_id", "ds", "y", "cutoff", "index", "Unnamed: 0", "column 1")  # in Nixtla's frames, as saved too


@dataclass(frozen=True)
class ForecastColumns:
    mean: str | None  # None where a library gives only quantiles
    quantiles: dict[float, str]  # by rising level

    @property
    def all(self) -> list[str]:
        return [*filter(None, [self.mean]), *self.quantiles.values()]

    @property
    def are_a_librarys(self) -> bool:
        """Then a figure below zero is a model's doing, and no slip in a spreadsheet."""
        has_our_mean = self.mean is not None and SCHEMA["forecast"]["mean"].fits(self.mean)
        return not has_our_mean or not all(re.fullmatch(OURS, column) for column in self.quantiles.values())


def find_forecast_columns(table: Table, keys: list[str]) -> ForecastColumns:
    """`keys` are those of the sales."""
    quantiles = _quantiles_by_model(table.columns)
    unnamed = quantiles.pop("", {})
    named_means = figures(table, SCHEMA["forecast"]["mean"]) or {CHRONOS_MEAN} & set(table.columns)
    is_quantile = {column for of_model in (unnamed, *quantiles.values()) for column in of_model.values()}
    if means := [column for column in named_means if column not in is_quantile]:
        if unnamed or not quantiles:
            return ForecastColumns(means[0], unnamed)
        # The model whose own column is gone is the one that was renamed to the mean.
        renamed = [model for model in quantiles if model not in table.columns or model == means[0]]
        return ForecastColumns(means[0], quantiles[_only(table, renamed)] if renamed else {})

    models = list(quantiles)
    if "ds" in table.columns:
        others = [column for column in table.columns if column not in (*_NOT_MODELS, *keys, *is_quantile, *models)]
        models += [column for column in others if table.is_numeric(column)]
    if models:
        model = _only(table, models)
        found = ForecastColumns(model if model in table.columns else None, quantiles.get(model, {}))
        if found.mean or len(found.quantiles) > 1:
            return found
    remedy = Text("Give it the columns that `forestock forecast` writes, without --wide.")
    return ForecastColumns(required_figure(table, "mean", remedy, SCHEMA["forecast"]["mean"]), unnamed)


def _quantiles_by_model(headers: list[str]) -> dict[str, dict[float, str]]:
    """Such as {"ETS": {0.1: "ETS-lo-80", 0.9: "ETS-hi-80"}}. The name is "" where the headers have none."""
    found: dict[str, dict[float, str]] = defaultdict(dict)
    for header in headers:
        for pattern, level_of in _QUANTILES:
            if (match := re.fullmatch(pattern, header)) and 0 < (level := level_of(float(match["number"] or 0))) < 1:
                found[match["model"]][round(level, 6)] = header
    return {model: dict(sorted(levels.items())) for model, levels in found.items()}


def _only(table: Table, models: list[str]) -> str:
    if len(models) > 1:
        cause = Text("It has the forecasts of several models: {models}.", models=some(models, most=9))
        remedy = Text('Keep the columns of one, or choose it as in --rename "{model}=mean".', model=models[0])
        raise table.error(cause, remedy)
    return models[0]
