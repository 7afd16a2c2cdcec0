"""An entity and its neighbourhood: the entity in the middle, its neighbours in a ring, and theirs in a second."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import numpy as np
import polars as pl

from forestock.graph.graph import ID, Graph, Node
from forestock.graph.results import Answer
from forestock.messages import Note, Term, Text
from forestock.options import File
from forestock.views import charts
from forestock.views.page import write_page

MOST_PER_RELATION = 10  # neighbours in the inner ring
MOST_PER_NEIGHBOUR = 3  # of each kind, that one of those proposes for the outer ring
MOST_OUTER = 30
MOST_ANSWER_ROWS = 50
LONGEST_LABEL = 28
INNER_RADIUS = 1
OUTER_RADIUS = 2
SUBJECT_SIZE = 22
NODE_SIZE = 11
EDGE_COLOUR = "#d5dbe1"


class _Spot(NamedTuple):
    x: float
    y: float
    label: str


@dataclass(frozen=True)
class _Drawing:
    subject: Node
    spots: dict[Node, _Spot]
    edges: list[tuple[Node, Node]]


def write_report(answer: Answer, source: str, path: File) -> None:
    """A page on the subject of a query, with the first rows of its answer. `source` names the graph."""
    graph = answer.graph
    subject = answer.subject
    assert subject is not None  # the settings refuse a report without one
    attributes = graph.nodes[subject.kind].slice(subject.number, 1).collect()
    label = attributes[ID][0]
    neighbours = graph.neighbours(subject.kind, [subject.number])
    as_of = Text("The graph is as of {date}.", date=graph.until or Term("an unknown date"))
    limit = Text("At most {most} neighbours are drawn for each relation.", most=MOST_PER_RELATION)
    write_page(
        "graph.html",
        path,
        source=source,
        notes=[Note("graph", as_of, "--until"), Note("drawing", limit)],
        subject=f"{subject.kind} {label}",
        drawing=_chart(_lay_out(graph, subject, label, neighbours)),
        attributes=attributes,
        relations=neighbours.group_by("relation", "kind", maintain_order=True).len("neighbours"),
        answer=answer.table.head(MOST_ANSWER_ROWS),
        rows=len(answer.table),
    )


def _lay_out(graph: Graph, subject: Node, label: str, neighbours: pl.DataFrame) -> _Drawing:
    spots = {subject: _Spot(0.0, 0.0, label)}
    inner = neighbours.group_by("relation", "kind", maintain_order=True).tail(MOST_PER_RELATION)
    angles = {}
    for place, (kind, number, inner_label) in enumerate(inner.select("kind", "number", ID).rows()):
        node = Node(kind, number)
        angles[node] = 2 * np.pi * place / len(inner)
        spots[node] = _on_ring(INNER_RADIUS, angles[node], inner_label)
    edges = [(subject, node) for node in angles]

    reached_from: dict[Node, list[Node]] = defaultdict(list)
    labels = {}
    for start, node, outer_label in _second_steps(graph, inner):
        if node not in spots:
            reached_from[node].append(start)
            labels[node] = outer_label
    most_shared = sorted(reached_from, key=lambda node: -len(reached_from[node]))[:MOST_OUTER]
    outer = sorted(most_shared, key=lambda node: angles[reached_from[node][0]])  # so that few edges cross
    for place, node in enumerate(outer):
        spots[node] = _on_ring(OUTER_RADIUS, 2 * np.pi * place / len(outer), labels[node])
        edges += [(start, node) for start in reached_from[node]]
    return _Drawing(subject, spots, edges)


def _second_steps(graph: Graph, inner: pl.DataFrame) -> list[tuple[Node, Node, str]]:
    """A few edges out of each node of the inner ring: that node, the one that it leads to, and the latter's id."""
    steps = []
    for (inner_kind,), rows in inner.group_by("kind", maintain_order=True):
        neighbours = graph.neighbours(str(inner_kind), rows["number"].to_list())
        first_few = neighbours.group_by("from", "kind", maintain_order=True).head(MOST_PER_NEIGHBOUR)
        for start, kind, number, label in first_few.select("from", "kind", "number", ID).rows():
            steps.append((Node(str(inner_kind), start), Node(kind, number), label))
    return steps


def _on_ring(radius: float, angle: float, label: str) -> _Spot:
    return _Spot(radius * np.cos(angle), radius * np.sin(angle), label)


def _chart(drawing: _Drawing) -> charts.Chart:
    kinds = dict.fromkeys(node.kind for node in drawing.spots)
    traces = [_edge_trace(drawing)]
    traces += [_node_trace(drawing, kind, colour) for kind, colour in zip(kinds, cycle(charts.PALETTE))]
    hidden_axis = {"visible": False, "range": [-2.3, 2.3], "rangemode": "normal"}
    return charts.chart(traces, 620, hovermode="closest", showlegend=True, xaxis=hidden_axis, yaxis=hidden_axis)


def _edge_trace(drawing: _Drawing) -> charts.Chart:
    """All edges are one line, which a NaN breaks after each."""
    xs = []
    ys = []
    for start, end in drawing.edges:
        xs += [drawing.spots[start].x, drawing.spots[end].x, np.nan]
        ys += [drawing.spots[start].y, drawing.spots[end].y, np.nan]
    return charts.line("", charts.values(xs), ys, EDGE_COLOUR, hoverinfo="skip", showlegend=False)


def _node_trace(drawing: _Drawing, kind: str, colour: str) -> charts.Chart:
    spots = {node: spot for node, spot in drawing.spots.items() if node.kind == kind}
    return {
        "name": kind,
        "x": charts.values([spot.x for spot in spots.values()]),
        "y": charts.values([spot.y for spot in spots.values()]),
        "text": [charts.label(spot.label[:LONGEST_LABEL]) for spot in spots.values()],
        "mode": "markers+text",
        "textposition": "top center",
        "hoverinfo": "text+name",
        "marker": {"color": colour, "size": [SUBJECT_SIZE if node == drawing.subject else NODE_SIZE for node in spots]},
    }
