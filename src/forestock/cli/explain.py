from typing import Unpack

import polars as pl

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.explain import explain
from forestock.options import ExplainOptions


def run(sales: list[str], **options: Unpack[ExplainOptions]) -> None:
    with progress_bar() as progress:
        result = explain(sales, progress=progress, **options)
    show_notes(result.sales.name, result.notes)
    say(f"The forecast for {result.subject}, over the horizon:")
    show_table(result.totals(), most=40)
    say("What moves it most, up or down:")
    show_table(result.importance(), most=6)
    if result.attention is not None:
        say("The past periods that seq2seq attended to most, over the horizon:")
        show_table(result.attention.group_by("past").agg(pl.mean("share")).sort(-pl.col("share"), "past").head(6))
    if result.earlier is not None:
        say("Against the earlier forecast, on the dates that both have:")
        show_table(result.difference(), most=40)
    show_outputs(options)
