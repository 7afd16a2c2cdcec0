"""The knowledge graph: build, query, embed, find neighbours and export."""

from pathlib import Path
from typing import Unpack

import polars as pl

from forestock.extras import require
from forestock.graph import store
from forestock.graph.build import build_graph
from forestock.graph.export import export_graph
from forestock.graph.query import answer_query
from forestock.graph.results import Built, Embedded
from forestock.graph.settings import BuildSettings, EmbedSettings, ExportSettings, QuerySettings, SimilarSettings
from forestock.graph.similar import find_similar
from forestock.jobs.common import job
from forestock.messages import Progress, silent
from forestock.options import File
from forestock.options.graph import BuildOptions, EmbedOptions, ExportOptions, QueryOptions, SimilarOptions
from forestock.options.parsing import parse_options
from forestock.pipeline.files import JobFiles
from forestock.stored import folders
from forestock.stored.atomic import check_writable
from forestock.tables import Source, write_table
from forestock.tables.vectors import read_vectors


@job
def graph_build(transactions: Source = None, *, progress: Progress = silent, **options: Unpack[BuildOptions]) -> Built:
    """Build the graph from a transaction log and any other tables, and write it to `out`."""
    options = parse_options(options, BuildOptions)
    settings = BuildSettings.of(transactions, options)
    files = JobFiles.of(transactions, options).check(formats={})  # its output is a folder
    if settings.out is not None:
        folders.check(store.KIND, settings.out)
        files.check_stored_folder(settings.out)

    built = build_graph(settings, progress)
    if settings.out is not None:
        store.save(built.graph, settings.out)
    return built


@job
def graph_query(graph: File, **options: Unpack[QueryOptions]) -> pl.DataFrame:
    """Run Cypher or a ready question. With `report`, draw the neighbourhood of the entity that it is `about`."""
    options = parse_options(options, QueryOptions)
    settings = QuerySettings.of(options)
    JobFiles.of(graph, options).check()

    answer = answer_query(graph, settings)
    if settings.out is not None:
        write_table(answer.table, settings.out)
    if settings.report is not None:
        from forestock.views.graph import write_report

        write_report(answer, str(graph), settings.report)
    return answer.table


@job
def graph_embed(graph: Source, *, progress: Progress = silent, **options: Unpack[EmbedOptions]) -> Embedded:
    """Vectors for the nodes of a built graph, or of a table of relation, source and target."""
    options = parse_options(options, EmbedOptions)
    settings = EmbedSettings.of(options)
    require("torch", "Embedding a graph")
    if settings.out is not None:
        check_writable(settings.out, (".parquet",))
    JobFiles.of(graph, options).check()

    from forestock.graph.embed import embed_graph  # which loads PyTorch

    return embed_graph(graph, settings, progress)


@job
def graph_similar(vectors: File | Embedded, **options: Unpack[SimilarOptions]) -> pl.DataFrame:
    """The nodes of the same kind whose vectors are nearest to that of the one it is `about`."""
    options = parse_options(options, SimilarOptions)
    settings = SimilarSettings.of(options)
    JobFiles.of(vectors, options).check()

    nearest = find_similar(read_vectors(vectors), settings)
    if settings.out is not None:
        write_table(nearest, settings.out)
    return nearest


def graph_export(graph: File, **options: Unpack[ExportOptions]) -> Path:
    """Write the graph for ArangoDB or as CSV, and return the folder."""
    settings = ExportSettings.of(parse_options(options, ExportOptions))
    export_graph(store.load(graph), settings)
    return Path(settings.out)
