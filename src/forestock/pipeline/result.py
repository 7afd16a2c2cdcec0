"""What every job's result can do in a notebook. The work is done by `notebook/`, which the job hands in."""

from collections.abc import Mapping
from typing import Any, Protocol

import polars as pl


class Notebook(Protocol):
    def to_pandas(self, table: pl.DataFrame) -> Any: ...
    def plot(self, result: Result, labels: Mapping[str, object]) -> Any: ...
    def show(self, result: Result) -> dict[str, object]: ...
    def show_chart(self, result: Result) -> dict[str, object]: ...


class Result:
    """A subclass has a `table`."""

    _notebook: Notebook

    def shown_in(self, notebook: Notebook) -> None:
        object.__setattr__(self, "_notebook", notebook)  # results are frozen

    def to_pandas(self, table: pl.DataFrame | None = None) -> Any:
        """`table`, or another of this result's tables, with the keys and dates as the job's frame has them."""
        return self._notebook.to_pandas(self.table if table is None else table)  # type: ignore[attr-defined]

    def plot(self, /, **labels: object) -> Any:
        """A plotly figure. Keys such as product="tea" choose the series of a forecast, or the line of a plan."""
        return self._notebook.plot(self, labels)

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        publish_display_data(self._notebook.show(self))
        if chart := self._notebook.show_chart(self):
            publish_display_data(chart)
