"""Where Seq2Seq looked, as a chart."""

import polars as pl

from forestock.language import t
from forestock.views import charts


def attention_chart(attention: pl.DataFrame) -> charts.Chart:
    """Past periods across, periods ahead down. The table has a `share` for each `date` and, within it, each `past`."""
    past = charts.days(attention["past"].unique(maintain_order=True))
    ahead = charts.days(attention["date"].unique(maintain_order=True))
    shares = attention["share"].to_numpy().reshape(len(ahead), len(past))
    trace = {
        "type": "heatmap",
        "x": past,
        "y": ahead,
        "z": [charts.values(row) for row in shares],
        "zmin": 0,
        "colorscale": [[0, "#ffffff"], [1, charts.BLUE]],
        "colorbar": {"tickformat": ".0%", "thickness": 12},
        "hovertemplate": "%{y} ← %{x}: %{z:.1%}<extra></extra>",
    }
    return charts.chart(
        [trace],
        height=360,
        hovermode="closest",
        xaxis={"title": {"text": t("Past period")}},
        yaxis={"title": {"text": t("Period forecast")}, "autorange": "reversed", "showgrid": False},
    )
