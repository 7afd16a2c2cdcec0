"""The report of a transit backtest: scores, predicted densities over actual times, the network and its worst lanes."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.language import t
from forestock.options import File
from forestock.scores import DECILES, column_of
from forestock.transit.backtest import Backtest
from forestock.transit.clock import DAY, HOUR
from forestock.transit.keys import LINK, Keys
from forestock.views import charts
from forestock.views.page import write_page

ROUTES, LANES_DRAWN, WORST = 6, 120, 10


def write_report(result: Backtest, source: str, path: File) -> None:
    typical = float(np.median(result.scored.log.actual))
    unit, word = (DAY, t("days")) if result.log.step or typical > 5 * DAY else (HOUR, t("hours"))
    scores, lanes = result.scores(), result.lanes()
    drawn = pl.concat([lanes.head(WORST), lanes.sort("legs", descending=True, maintain_order=True).head(LANES_DRAWN)])
    write_page(
        "transit.html",
        path,
        source=source,
        notes=result.notes,
        unit=word,
        first=scores.with_columns(pl.col("mae", "crps") / unit).row(0, named=True),
        gain=1 - scores["crps"][0] / scores["crps"][-1] if scores["crps"][-1] and len(scores) > 1 else None,
        scores=scores.with_columns(pl.col("mae", "crps") / unit),
        calibration=_calibration(result, scores.drop_nulls("coverage")["model"].to_list()),
        densities=_densities(result, scores["model"][0], unit, word),
        network=_network(drawn.unique(maintain_order=True)),
        lanes=lanes.head(WORST).with_columns(pl.col("median", "p90", "delay") / unit),
    )


def _calibration(result: Backtest, models: list[str]) -> charts.Chart:
    actual, curves = pl.col("actual"), {t("Ideal"): DECILES}
    below = [
        ((actual < q).mean() + (actual <= q).mean()).alias(q.meta.output_name()) / 2
        for q in map(pl.col, map(column_of, DECILES))
    ]
    curves |= {name: result.rows.filter(model=name).select(below).row(0) for name in models[: len(charts.PALETTE)]}
    shares = {"tickformat": ".0%", "hoverformat": ".0%"}
    across = {"title": {"text": t("Predicted chance of having arrived")}, **shares}
    return charts.lines(DECILES, curves, t("Ideal"), height=280, xaxis=across, yaxis=shares)


def _densities(result: Backtest, model: str, unit: int, word: str) -> list[tuple[str, int, charts.Chart]]:
    log, drawn = result.scored.log, list[tuple[str, int, charts.Chart]]()
    busiest = log.routes.alias("route").value_counts().sort("count", "route", descending=[True, False]).head(ROUTES)
    for route, shipments in busiest.rows():
        chosen = (log.routes == route).to_numpy()
        actual = log.actual[chosen]
        low, high = 0.7 * actual.min(), 1.2 * np.quantile(actual, 0.98) + 1
        width = (high - low) / 48
        if log.step:
            width, low = np.ceil(width / log.step) * log.step, (low // log.step - 0.5) * log.step
        edges = np.arange(low, high + 2 * width, width)
        middles = charts.values((edges[:-1] + width / 2) / unit)
        taken = {"type": "bar", "name": t("Actual"), "x": middles, "marker": {"color": "#c5ced8"}}
        taken["y"] = charts.values(np.histogram(actual, edges)[0] / shipments)
        predicted = charts.line(t("Predicted"), middles, result.density(model, chosen, edges), charts.BLUE)
        layout = {"xaxis": {"title": {"text": word}}, "yaxis": {"tickformat": ".0%", "hoverformat": ".1%"}}
        figure = charts.chart([taken, predicted], 230, showlegend=not drawn, bargap=0.1, **layout)
        nodes = route.split(LINK)
        drawn.append((" → ".join([nodes[0], *nodes[1::2]]), shipments, figure))
    return drawn


def _network(lanes: pl.DataFrame) -> charts.Chart:
    """The first lanes are the least reliable."""
    nodes = Keys.of(pl.concat([lanes["origin"], lanes["destination"]]))
    start, end, legs = nodes.find(lanes["origin"]), nodes.find(lanes["destination"]), lanes["legs"].to_numpy()
    places, traffic = _spread_out(start, end, len(nodes)), np.bincount(np.append(start, end), np.tile(legs, 2))
    traces = []
    for rows, name, colour, width in (
        (slice(WORST, None), t("Other lanes"), "#c5ced8", 1),
        (slice(WORST), t("Least reliable lanes"), charts.RED, 2.2),
    ):
        paths = np.stack([places[start[rows]], places[end[rows]], np.nan * places[end[rows]]], 1).reshape(-1, 2)
        style = {"line": {"color": colour, "width": width}, "hoverinfo": "skip"}
        traces.append(charts.line(name, charts.values(paths[:, 0]), paths[:, 1], colour) | style)
    named = set(np.argsort(-traffic, kind="stable")[: 30 if len(nodes) <= 30 else 8]) | {*start[:WORST], *end[:WORST]}
    dots = {
        "mode": "markers+text",
        "text": [charts.label(name[:16]) if i in named else "" for i, name in enumerate(nodes.names)],
        "hovertext": [
            charts.label(t("{}: {} legs", name, f"{n:,.0f}")) for name, n in zip(nodes.names, traffic, strict=True)
        ],
        "marker": {
            "color": charts.BLUE,
            "opacity": 1,
            "size": charts.values(5 + 17 * np.sqrt(traffic / traffic.max())),
        },
    }
    more = {"textposition": "top center", "hoverinfo": "text", "showlegend": False, "cliponaxis": False}
    traces.append(charts.line("", charts.values(places[:, 0]), places[:, 1], charts.BLUE) | dots | more)
    hidden = {"visible": False, "rangemode": "normal"}
    return charts.chart(traces, 480, showlegend=True, hovermode="closest", xaxis=hidden, yaxis=hidden)


def _spread_out(start: Ints, end: Ints, nodes: int) -> Floats:
    """Places for the nodes, whose distances follow the number of lanes between them (stress majorisation)."""
    from scipy.sparse import csgraph, csr_array

    hops = csgraph.shortest_path(csr_array((np.ones(len(start)), (start, end)), (nodes, nodes)), directed=False)
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)
    weights, places = (hops > 0) / np.maximum(hops, 1) ** 2, np.random.default_rng(0).normal(size=(nodes, 2))
    for _ in range(200 if nodes > 1 else 0):
        apart = places[:, None] - places
        wanted = places + apart * (hops / (np.linalg.norm(apart, axis=2) + 1e-9))[..., None]
        places = (places + (weights[..., None] * wanted).sum(1) / weights.sum(1)[:, None]) / 2
    return places
