"""The health of the stock, for each item or for any group of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Floats, filled, last_of
from forestock.messages import check_unused, unknown
from forestock.orders import health
from forestock.orders.figures import Figures
from forestock.orders.items import Position
from forestock.orders.reading import OrderInputs
from forestock.pipeline.history import Cleaner
from forestock.pipeline.joining import join_arrays
from forestock.pipeline.reading import Pipeline
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage
from forestock.tables import roles

TOTAL = "total"


@dataclass(frozen=True)
class _Unsold:
    periods: Floats


def periods_unsold(pipeline: Pipeline) -> Floats:
    """For each series, the periods since its last sale or, if it has had none, since its first figure."""
    parts = pipeline.workers.run(Stage("Planning", 0.9, 0.9), [partial(_unsold, one) for one in pipeline.partitions])
    return join_arrays([part.open().periods for part in parts], pipeline.rows)


def _unsold(partition: Kept[Cleaner]) -> _Unsold:
    panel = partition.open().sales.panel
    last_sale = np.maximum(last_of(filled(panel.sales) > 0), panel.first - 1)
    return _Unsold((panel.length - 1.0 - last_sale).clip(0))


@dataclass(frozen=True)
class Health:
    labels: pl.DataFrame  # the keys and supplier of each stock row
    items: pl.DataFrame  # and its figures
    attributes: pl.DataFrame  # the keys and attributes of the series

    @staticmethod
    def of(
        inputs: OrderInputs,
        position: Position,
        mean: Floats,
        figures: Figures,
        unsold: Floats,
        attributes: pl.DataFrame,
    ) -> Health:
        """`mean` and `unsold` are by series. One that only a forecast file has is new."""
        stock = inputs.stock
        series = position.items.series
        unsold = np.pad(unsold, (0, len(mean) - len(unsold)))
        planned = health.find_health(
            position, mean[series], figures.following, figures.high, unsold[series], inputs.today
        )
        others = stock.unsold_items
        labels = pl.DataFrame([*stock.labels, stock.supplier]).filter(stock.listed)
        items = [planned.filter(stock.listed), health.without_sales(others["on_hand"], others["unit_cost"])]
        if len(others):
            labels = pl.concat([labels, others.select(labels.columns)])
        return Health(labels, pl.concat(items, how="diagonal_relaxed"), attributes)

    def by(self, names: list[str]) -> pl.DataFrame:
        """A row for each group of these keys and attributes: by default for each item, and with "total" just one."""
        choices = list(dict.fromkeys([*self.labels.columns, *self.attributes.select(pl.col(pl.String)).columns]))
        columns = []
        for name in (name for name in names if name.lower() != TOTAL):
            if not (column := roles.same_header(name, choices)):
                raise unknown("key or attribute", name, [TOTAL, *choices])
            columns.append(column)
        columns = list(dict.fromkeys(columns)) if names else self.labels.columns
        check_unused(columns, health.summed_up(self.items.head(1), []).columns)
        return health.summed_up(self.items.with_columns(map(self._labels_of, columns)), columns)

    def _labels_of(self, column: str) -> pl.Series:
        """Stock without sales has the attribute of its product elsewhere, or of its location."""
        if column in self.labels.columns:
            return self.labels[column]
        keys = self.labels.columns[:-1]
        locations = roles.having(keys, "location")
        for by in ([key for key in keys if key not in locations], locations, keys):
            known = self.attributes.select(*by, column).unique()
            if by and not known.select(by).is_duplicated().any():
                return self.labels.join(known, by, "left", maintain_order="left")[column]
        return pl.repeat(self.attributes[column][0], len(self.labels), eager=True).alias(column)
