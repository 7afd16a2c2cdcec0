"""Answers a query: Cypher, a ready question, or the neighbours of one entity."""

from forestock.graph import database, store
from forestock.graph.graph import Graph, Node
from forestock.graph.questions import Question
from forestock.graph.results import Answer
from forestock.graph.settings import QuerySettings
from forestock.options import File


def answer_query(folder: File, settings: QuerySettings) -> Answer:
    graph = store.load(folder)
    if settings.about is None:
        assert settings.cypher is not None  # the settings refuse a query with neither
        return Answer(database.run_cypher(graph, folder, settings.cypher, settings.parameters), graph, subject=None)

    subject, label = _find_subject(graph, settings.about, settings.question)
    if settings.question:
        table = database.run_cypher(graph, folder, settings.question.cypher, {"id": label})
    elif settings.cypher is not None:
        table = database.run_cypher(graph, folder, settings.cypher, settings.parameters)
    else:
        table = graph.neighbours(subject.kind, [subject.number]).drop("from", "number")
    return Answer(table, graph, subject)


def _find_subject(graph: Graph, about: str, question: Question | None) -> tuple[Node, str]:
    """The node that KIND:ID names, and its id. A ready question knows the kind, which may then be left out."""
    if question:
        kind = question.kind
        label = about.removeprefix(f"{kind}:")
    else:
        kind, _, label = about.partition(":")
    return graph.find_node(graph.find_kind(kind), label), label
