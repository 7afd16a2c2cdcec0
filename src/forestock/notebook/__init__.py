"""Results in a notebook: as pandas frames, tables and charts. pandas and plotly are imported only when asked for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from forestock import language
from forestock.extras import require
from forestock.messages import InputError, Text
from forestock.notebook.origin import Origin
from forestock.pipeline.result import Result


@dataclass(frozen=True)
class JobNotebook:
    origin: Origin
    language: str

    def to_pandas(self, table: pl.DataFrame) -> Any:
        require("pandas", Text("A pandas frame"))
        from forestock.notebook.frames import as_callers

        return as_callers(table, self.origin)

    def plot(self, result: Result, labels: Mapping[str, object]) -> Any:
        from plotly.graph_objects import Figure

        from forestock.notebook.plots import chart_of

        with language.speaking(self.language):
            chart = chart_of(result, {self.origin.as_read(key): label for key, label in labels.items()})
        return Figure(chart).update_layout(template="none", height=max(chart["layout"]["height"], 360))

    def show(self, result: Result) -> dict[str, object]:
        from forestock.notebook.tables import as_html, shown_table

        table = shown_table(result)
        with language.speaking(self.language):
            return {"text/html": as_html(result, table), "text/plain": repr(table)}

    def show_chart(self, result: Result) -> dict[str, object]:
        """Nothing, if there is nothing to draw."""
        try:
            return {"application/vnd.plotly.v1+json": json.loads(self.plot(result, {}).to_json())}
        except InputError:
            return {}
