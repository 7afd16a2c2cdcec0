"""The report of a transit backtest: scores, predicted densities over actual times, the network and its worst lanes."""

from dataclasses import dataclass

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

BUSIEST_ROUTES = 6
BUSIEST_LANES = 120
WORST_LANES = 10
MOST_CHANGES = 30
BINS = 48
MOST_NAMED_NODES = 30  # in a larger network, only the busiest and those of the worst lanes are named
BUSIEST_NODES = 8
GREY = "#c5ced8"
_LAYOUT_ROUNDS = 200


@dataclass(frozen=True)
class Unit:
    """In which the report gives times."""

    minutes: int
    word: str


@dataclass(frozen=True)
class RouteDensity:
    route: str
    shipments: int
    chart: charts.Chart


def write_report(backtest: Backtest, path: File) -> None:
    unit = _choose_unit(backtest)
    scores = backtest.scores()
    shown_scores = scores.with_columns(pl.col("mae", "crps") / unit.minutes)
    lanes = backtest.lanes()
    write_page(
        "transit.html",
        path,
        source=backtest.source,
        notes=backtest.notes,
        unit=unit.word,
        first=shown_scores.row(0, named=True),
        gain=_gain_over_last(scores["crps"]),
        scores=shown_scores,
        calibration=_draw_calibration(backtest, scores.drop_nulls("coverage")["model"].to_list()),
        densities=_draw_densities(backtest, scores["model"][0], unit),
        changes=backtest.changes.head(MOST_CHANGES).with_columns(pl.col("before", "now") / unit.minutes),
        network=_draw_network(lanes),
        lanes=lanes.head(WORST_LANES).with_columns(pl.col("median", "p90", "delay") / unit.minutes),
    )


def _choose_unit(backtest: Backtest) -> Unit:
    if backtest.log.step or np.median(backtest.scored.log.actual) > 5 * DAY:
        return Unit(DAY, t("days"))
    return Unit(HOUR, t("hours"))


def _gain_over_last(crps: pl.Series) -> float | None:
    """The share by which the first model is better than the last."""
    if len(crps) < 2 or not crps[-1]:
        return None
    return float(1 - crps[0] / crps[-1])


def _draw_calibration(backtest: Backtest, models: list[str]) -> charts.Chart:
    """For each decile, the share of shipments that had arrived by it. A tie counts half."""
    actual = pl.col("actual")
    arrived_by = [
        ((actual < pl.col(column)).mean() + (actual <= pl.col(column)).mean()).alias(column) / 2
        for column in map(column_of, DECILES)
    ]
    curves = {t("Ideal"): DECILES}
    for model in models[: len(charts.PALETTE)]:
        curves[model] = backtest.rows.filter(model=model).select(arrived_by).row(0)
    as_shares = {"tickformat": ".0%", "hoverformat": ".0%"}
    xaxis = {"title": {"text": t("Predicted chance of having arrived")}, **as_shares}
    return charts.lines(DECILES, curves, t("Ideal"), height=280, xaxis=xaxis, yaxis=as_shares)


def _draw_densities(backtest: Backtest, model: str, unit: Unit) -> list[RouteDensity]:
    """For the busiest routes, the model's density over a histogram of the times taken."""
    log = backtest.scored.log
    routes = log.routes.alias("route").value_counts().sort("count", "route", descending=[True, False])
    densities: list[RouteDensity] = []
    for route, shipments in routes.head(BUSIEST_ROUTES).rows():
        on_route = (log.routes == route).to_numpy()
        actual = log.actual[on_route]
        edges, bin_width = _choose_bins(actual, log.step)
        middles = charts.values((edges[:-1] + bin_width / 2) / unit.minutes)
        histogram = {
            "type": "bar",
            "name": t("Actual"),
            "x": middles,
            "marker": {"color": GREY},
            "y": charts.values(np.histogram(actual, edges)[0] / shipments),
        }
        predicted = charts.line(t("Predicted"), middles, backtest.density(model, on_route, edges), charts.BLUE)
        chart = charts.chart(
            [histogram, predicted],
            230,
            showlegend=not densities,
            bargap=0.1,
            xaxis={"title": {"text": unit.word}},
            yaxis={"tickformat": ".0%", "hoverformat": ".1%"},
        )
        densities.append(RouteDensity(_name_route(route), shipments, chart))
    return densities


def _choose_bins(minutes: Floats, step: int) -> tuple[Floats, float]:
    """Their edges and their width. If times come in steps, every bin holds as many steps."""
    low = 0.7 * minutes.min()
    high = 1.2 * np.quantile(minutes, 0.98) + 1
    width = (high - low) / BINS
    if step:
        width = np.ceil(width / step) * step
        low = (low // step - 0.5) * step
    return np.arange(low, high + 2 * width, width), float(width)


def _name_route(route: str) -> str:
    """The first leg's origin, and then each leg's destination."""
    ends = route.split(LINK)
    return " → ".join([ends[0], *ends[1::2]])


def _draw_network(all_lanes: pl.DataFrame) -> charts.Chart:
    """The least reliable lanes, which come first, and the busiest."""
    busiest = all_lanes.sort("legs", descending=True, maintain_order=True).head(BUSIEST_LANES)
    lanes = pl.concat([all_lanes.head(WORST_LANES), busiest]).unique(maintain_order=True)
    nodes = Keys.of(pl.concat([lanes["origin"], lanes["destination"]]))
    ends = np.stack([nodes.find(lanes["origin"]), nodes.find(lanes["destination"])], 1)  # lanes by 2
    places = _place_nodes(ends, len(nodes))
    traffic = np.bincount(ends.ravel(), lanes["legs"].to_numpy().repeat(2))

    named_by_traffic = len(nodes) if len(nodes) <= MOST_NAMED_NODES else BUSIEST_NODES
    named = {*np.argsort(-traffic, kind="stable")[:named_by_traffic], *ends[:WORST_LANES].ravel()}
    traces = [
        _draw_lanes(t("Other lanes"), places[ends[WORST_LANES:]], GREY, width=1),
        _draw_lanes(t("Least reliable lanes"), places[ends[:WORST_LANES]], charts.RED, width=2.2),
        _draw_nodes(nodes.names.to_list(), places, traffic, named),
    ]
    hidden = {"visible": False, "rangemode": "normal"}
    return charts.chart(traces, 480, showlegend=True, hovermode="closest", xaxis=hidden, yaxis=hidden)


def _draw_lanes(name: str, ends: Floats, colour: str, width: float) -> charts.Chart:
    """From lanes by their two ends by x and y. They are one line, which a NaN breaks after each lane."""
    breaks = np.full((len(ends), 1, 2), np.nan)
    x, y = np.concatenate([ends, breaks], 1).reshape(-1, 2).T
    style = {"line": {"color": colour, "width": width}, "hoverinfo": "skip"}
    return charts.line(name, charts.values(x), y, colour) | style


def _draw_nodes(names: list[str], places: Floats, traffic: Floats | Ints, named: set[int]) -> charts.Chart:
    sizes = 5 + 17 * np.sqrt(traffic / traffic.max())
    hover = [t("{}: {} legs", name, format(legs, ",.0f")) for name, legs in zip(names, traffic, strict=True)]
    style = {
        "mode": "markers+text",
        "text": [charts.label(name[:16]) if node in named else "" for node, name in enumerate(names)],
        "hovertext": [charts.label(text) for text in hover],
        "marker": {"color": charts.BLUE, "opacity": 1, "size": charts.values(sizes)},
        "textposition": "top center",
        "hoverinfo": "text",
        "showlegend": False,
        "cliponaxis": False,
    }
    return charts.line("", charts.values(places[:, 0]), places[:, 1], charts.BLUE) | style


def _place_nodes(ends: Ints, nodes: int) -> Floats:
    """Nodes by x and y, at distances that follow the number of lanes between them (stress majorisation)."""
    from scipy.sparse import csgraph, csr_array

    places = np.random.default_rng(0).normal(size=(nodes, 2))
    if nodes < 2:
        return places
    adjacency = csr_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), (nodes, nodes))
    hops = csgraph.shortest_path(adjacency, directed=False)
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)  # parts that no lane joins lie just beyond the farthest
    weights = (hops > 0) / np.maximum(hops, 1) ** 2
    for _ in range(_LAYOUT_ROUNDS):
        offsets = places[:, None] - places
        stretch = hops / (np.linalg.norm(offsets, axis=2) + 1e-9)
        wanted_by_each = places + offsets * stretch[..., None]
        wanted = (weights[..., None] * wanted_by_each).sum(1) / weights.sum(1)[:, None]
        places = (places + wanted) / 2
    return places
