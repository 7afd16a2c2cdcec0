"""From a graph to a table of vectors."""

import os

import polars as pl

from forestock.graph import store
from forestock.graph.edge_list import graph_from_edges
from forestock.graph.embedder import KIND, fit_embedder, load_embedder, saved_dimensions
from forestock.graph.graph import Graph
from forestock.graph.results import Built, Embedded
from forestock.graph.settings import EmbedSettings
from forestock.messages import Note, Progress
from forestock.stored import folders
from forestock.tables import Dialect, Source, read_table
from forestock.tables.vectors import Vectors, check_room, write_vectors
from forestock.training import seeded


def embed_graph(source: Source, settings: EmbedSettings, progress: Progress) -> Embedded:
    """Trains or loads an embedder. With `out`, vectors go to that file as they come, and are never all in memory."""
    if settings.save is not None:
        folders.check(KIND, settings.save)
    notes: list[Note] = []
    progress("Reading", 0)
    graph = _open_graph(source, settings.dialect, notes)
    kinds = _choose_kinds(graph, settings.kinds)
    dimensions = settings.dimensions if settings.load is None else saved_dimensions(settings.load)
    check_room(graph.vector_count(kinds), dimensions, settings.out)
    valid = None
    if settings.valid is not None:
        valid = read_table(settings.valid, settings.dialect.for_other_tables(), "the validation edges")

    with seeded(settings.seed):
        if settings.load is None:
            embedder = fit_embedder(graph, valid, settings, notes, progress)
        else:
            embedder = load_embedder(settings.load, graph, valid, settings.device, notes)
        if settings.save is not None:
            embedder.save(settings.save)
        blocks = embedder.vector_blocks(graph, kinds, progress)
        if settings.out is None:
            vectors = Vectors(pl.concat(blocks).lazy(), graph.until)
        else:
            vectors = write_vectors(blocks, graph.until, settings.out)
    return Embedded(vectors, notes, embedder.pairs_per_second, embedder.scores)


def _open_graph(source: Source, dialect: Dialect, notes: list[Note]) -> Graph:
    """From what `graph_build` returned, from the folder that it wrote, or from a table of edges."""
    if isinstance(source, Built):
        return source.graph
    if isinstance(source, str | os.PathLike) and store.is_stored(source):
        return store.load(source)
    return graph_from_edges(read_table(source, dialect, "the edges"), notes)


def _choose_kinds(graph: Graph, asked: tuple[str, ...]) -> list[str]:
    """Those asked for, or else the schema's, or else all."""
    kinds = [graph.find_kind(name) for name in asked] or graph.embed or list(graph.nodes)
    return list(dict.fromkeys(kinds))
