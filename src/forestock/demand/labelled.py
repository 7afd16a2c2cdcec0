"""A forecast with its labels and dates: what becomes a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide
from forestock.demand.distribution import Forecast
from forestock.demand.paths import over_time
from forestock.messages import InputError, Term, Text, check_unused, unknown
from forestock.scores import column_of
from forestock.tables.calendar import GRAINS, Calendar

SPANS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


@dataclass(frozen=True)
class LabelledForecast:
    labels: pl.DataFrame  # a row for each series; no columns if there is only one
    dates: pl.DataFrame  # a row for each period; no columns for a total over the horizon
    forecast: Forecast
    value: Floats | None = None  # the mean in money

    def between(self, start: int, stop: int) -> LabelledForecast:
        value = None if self.value is None else self.value[:, start:stop]
        return LabelledForecast(self.labels, self.dates[start:stop], self.forecast.between(start, stop), value)

    def over_time(self, starts: Ints, dates: pl.DataFrame) -> LabelledForecast:
        value = None if self.value is None else np.add.reduceat(self.value, starts, 1)
        return replace(self, dates=dates, forecast=over_time(self.forecast, starts), value=value)

    def total(self) -> LabelledForecast:
        return self.over_time(np.zeros(1, int), pl.DataFrame())

    def rolled_up(self, span: str) -> LabelledForecast:
        """`periods` says how many periods each row sums, since the first and the last may be parts."""
        first_days = self.dates.select(pl.col("date").dt.truncate(SPANS[span]).cast(pl.Date))
        spans = first_days.group_by("date", maintain_order=True).len("periods")
        starts = np.r_[0, spans["periods"].to_numpy().cumsum()[:-1]]
        return self.over_time(starts.astype(int), spans)

    def table(self, levels: Sequence[float]) -> pl.DataFrame:
        """A row for each series and period, with the mean and the quantiles at these levels."""
        mean = self.forecast.mean
        quantiles = self.forecast.quantiles(levels).reshape(mean.size, -1)
        numbers = {"mean": mean.ravel()} | dict(zip(map(column_of, levels), quantiles.T, strict=True))
        if self.value is not None:
            price = divide(self.value, mean, 0).ravel()
            numbers |= {f"value_{name}": column * price for name, column in numbers.items()}
        check_unused(self.labels.columns, [*numbers, *self.dates.columns])
        series, periods = np.divmod(np.arange(mean.size), mean.shape[1])
        labels = [column.gather(series) for column in self.labels]
        dates = [column.gather(periods) for column in self.dates]
        figures = [pl.Series(name, _as_decimal(column)) for name, column in numbers.items()]
        return pl.DataFrame([*labels, *dates, *figures])


def _as_decimal(values: Floats) -> Floats:
    """Single precision as the decimal that it stands for: 0.3, not 0.30000001192."""
    digits_before_the_point = np.log10(np.maximum(values, 1)).astype(np.int8).clip(0, 6)
    scale = 10.0 ** (6 - digits_before_the_point)
    return np.asarray(np.rint(values * scale) / scale)


def check_span(span: str, calendar: Calendar) -> None:
    if span not in SPANS:
        raise unknown("span to roll up to", span, SPANS)
    if span in GRAINS and GRAINS[span].hours <= calendar.grain.hours:
        cause = Text(
            "The forecast is by {period}, so it cannot be rolled up to {spans}.",
            period=Term(calendar.every),
            spans=Term(f"{span}s"),
        )
        raise InputError(cause, Text("Choose a longer span."))


def widened(table: pl.DataFrame) -> pl.DataFrame:
    """A column for each date, and a row for each series and measure."""
    place = table.columns.index("date")
    labels = table.columns[:place]
    measures = [column for column in table.columns[place + 1 :] if column != "periods"]
    pattern = "%Y-%m-%d" if table["date"].dtype == pl.Date else "%Y-%m-%d %H:%M"
    dates = table["date"].dt.to_string(pattern).unique(maintain_order=True)
    by_series = table.select(measures).to_numpy().reshape(-1, len(dates), len(measures))
    numbers = by_series.swapaxes(1, 2).reshape(-1, len(dates))
    series, measure = np.divmod(np.arange(len(numbers)), len(measures))
    label_columns = [table[label].gather(series * len(dates)) for label in labels]
    date_columns = map(pl.Series, dates, numbers.T, strict=True)
    return pl.DataFrame([*label_columns, pl.Series("measure", measures).gather(measure), *date_columns])
