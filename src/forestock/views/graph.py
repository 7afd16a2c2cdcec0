"""An entity and its neighbourhood, drawn in rings."""

from itertools import cycle
from typing import Any

import numpy as np
import polars as pl

from forestock.graph.store import Graph
from forestock.messages import Note
from forestock.options import File
from forestock.views import charts
from forestock.views.page import write_page

EACH = 10  # neighbours drawn for each relation
OUTER = 30


def write_report(graph: Graph, source: str, kind: str, number: int, answer: pl.DataFrame, path: File) -> None:
    own = graph.nodes[kind].slice(number, 1).collect()
    near = graph.around(kind, [number])
    inner = near.group_by("relation", "kind", maintain_order=True).tail(EACH)
    places = {(kind, number): (0.0, 0.0, own["id"][0])}
    angles = {node: 2 * np.pi * place / len(inner) for place, node in enumerate(inner.select("kind", "number").rows())}
    places |= {
        node: (np.cos(angle), np.sin(angle), label)
        for (node, angle), label in zip(
            angles.items(), inner.unique(["kind", "number"], maintain_order=True)["id"], strict=True
        )
    }
    edges = [((kind, number), node) for node in angles]

    further: dict[tuple[str, int], tuple[str, list[tuple[str, int]]]] = {}
    for (via,), rows in inner.group_by("kind", maintain_order=True):
        for start, other, found, label in (
            graph.around(str(via), rows["number"].to_list())
            .group_by("from", "kind", maintain_order=True)
            .head(3)
            .select("from", "kind", "number", "id")
            .rows()
        ):
            if (other, found) not in places:
                further.setdefault((other, found), (label, []))[1].append((str(via), start))
    outer = sorted(
        sorted(further, key=lambda node: -len(further[node][1]))[:OUTER], key=lambda node: angles[further[node][1][0]]
    )
    for place, node in enumerate(outer):
        angle = 2 * np.pi * place / len(outer)
        places[node] = 2 * np.cos(angle), 2 * np.sin(angle), further[node][0]
        edges += [(start, node) for start in further[node][1]]

    lines = [
        [value for ends in edges for value in (places[ends[0]][axis], places[ends[1]][axis], np.nan)] for axis in (0, 1)
    ]
    traces: list[dict[str, Any]] = [
        charts.line("", charts.values(lines[0]), lines[1], "#d5dbe1", hoverinfo="skip", showlegend=False)
    ]
    for name, colour in zip(dict.fromkeys(node[0] for node in places), cycle(charts.PALETTE)):
        if ours := [(node, place) for node, place in places.items() if node[0] == name]:
            x, y, labels = zip(*(place for _, place in ours), strict=True)
            marker = {"color": colour, "size": [22 if node == (kind, number) else 11 for node, _ in ours]}
            text = [charts.label(label[:28]) for label in labels]
            traces.append(
                {
                    "name": name,
                    "x": charts.values(x),
                    "y": charts.values(y),
                    "text": text,
                    "mode": "markers+text",
                    "textposition": "top center",
                    "hoverinfo": "text+name",
                    "marker": marker,
                }
            )
    hidden = {"visible": False, "range": [-2.3, 2.3], "rangemode": "normal"}
    write_page(
        "graph.html",
        path,
        source=source,
        notes=[
            Note("graph", f"The graph is as of {graph.until or 'an unknown date'}.", "--until"),
            Note("drawing", f"At most {EACH} neighbours are drawn for each relation."),
        ],
        subject=f"{kind} {own['id'][0]}",
        drawing=charts.chart(traces, 620, hovermode="closest", showlegend=True, xaxis=hidden, yaxis=hidden),
        attributes=own,
        relations=near.group_by("relation", "kind", maintain_order=True).len("neighbours"),
        answer=answer.head(50),
        rows=len(answer),
    )
