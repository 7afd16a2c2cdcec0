from typing import Any

import polars as pl

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs import graph
from forestock.messages import some


def run(action: str, source: Any, **options: Any) -> None:
    if action == "build":
        options.setdefault("out", "graph")
        with progress_bar() as progress:
            built = graph.graph_build(source, progress=progress, **options)
        show_notes(some(source) or "the tables", built.notes)
        show_table(built.graph.summary(), most=60)
    elif action == "embed":
        options.setdefault("out", "vectors.parquet")
        with progress_bar() as progress:
            embedded = graph.graph_embed(source, progress=progress, **options)
        show_notes(source, embedded.notes)
        speed = f", trained at {embedded.pairs_per_second:,.0f} pairs a second" if embedded.pairs_per_second else ""
        say(f"{embedded.vectors.rows.select(pl.len()).collect().item():,} vectors{speed}.")
        if embedded.scores is not None:
            say("ROC-AUC on the held-out edges, in percent:")
            show_table(embedded.scores, most=60)
    elif action == "export":
        options["out"] = graph.graph_export(source, **options)
    else:
        show_table((graph.graph_query if action == "query" else graph.graph_similar)(source, **options), most=20)
    show_outputs(options)
