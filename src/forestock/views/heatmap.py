"""Where Seq2Seq looked, as a chart."""

import polars as pl

from forestock.language import t
from forestock.views import charts


def attention_chart(attention: pl.DataFrame) -> charts.Chart:
    """Past periods across, periods ahead down."""
    past, ahead = (charts.days(attention[name].unique(maintain_order=True)) for name in ("past", "date"))
    trace = {
        "type": "heatmap",
        "x": past,
        "y": ahead,
        "z": [charts.values(row) for row in attention["share"].to_numpy().reshape(len(ahead), -1)],
        "zmin": 0,
        "colorscale": [[0, "#ffffff"], [1, charts.BLUE]],
        "colorbar": {"tickformat": ".0%", "thickness": 12},
        "hovertemplate": "%{y} ← %{x}: %{z:.1%}<extra></extra>",
    }
    return charts.chart(
        [trace],
        360,
        hovermode="closest",
        xaxis={"title": {"text": t("Past period")}},
        yaxis={"title": {"text": t("Period forecast")}, "autorange": "reversed", "showgrid": False},
    )
