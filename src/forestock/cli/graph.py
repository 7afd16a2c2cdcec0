"""The five `graph` commands: each calls its job, and shows the result."""

from typing import Unpack

import polars as pl

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.graph import graph_build, graph_embed, graph_export, graph_query, graph_similar
from forestock.messages import some
from forestock.options.graph import BuildOptions, EmbedOptions, ExportOptions, QueryOptions, SimilarOptions

MOST_SUMMARY_ROWS = 60
MOST_ANSWER_ROWS = 20


def build(transactions: list[str], **options: Unpack[BuildOptions]) -> None:
    options.setdefault("out", "graph")
    with progress_bar() as progress:
        built = graph_build(transactions, progress=progress, **options)
    show_notes(str(some(transactions)) or "the tables", built.notes)
    show_table(built.graph.summary(), most=MOST_SUMMARY_ROWS)
    show_outputs(options)


def query(graph: str, **options: Unpack[QueryOptions]) -> None:
    show_table(graph_query(graph, **options), most=MOST_ANSWER_ROWS)
    show_outputs(options)


def embed(graph: str, **options: Unpack[EmbedOptions]) -> None:
    options.setdefault("out", "vectors.parquet")
    with progress_bar() as progress:
        embedded = graph_embed(graph, progress=progress, **options)
    show_notes(graph, embedded.notes)
    vector_count = embedded.vectors.rows.select(pl.len()).collect().item()
    if embedded.pairs_per_second:
        say(f"{vector_count:,} vectors, trained at {embedded.pairs_per_second:,.0f} pairs a second.")
    else:
        say(f"{vector_count:,} vectors.")
    if embedded.scores is not None:
        say("ROC-AUC on the held-out edges, in percent:")
        show_table(embedded.scores, most=MOST_SUMMARY_ROWS)
    show_outputs(options)


def similar(vectors: str, **options: Unpack[SimilarOptions]) -> None:
    show_table(graph_similar(vectors, **options), most=MOST_ANSWER_ROWS)
    show_outputs(options)


def export(graph: str, **options: Unpack[ExportOptions]) -> None:
    options["out"] = graph_export(graph, **options)
    show_outputs(options)
