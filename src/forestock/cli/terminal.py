"""What commands show: progress, notes and small tables."""

import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from forestock.messages import Note, Progress, silent
from forestock.pipeline.files import OUTPUTS
from forestock.tables.databases.address import shown
from forestock.views.text import cell


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda doing, done: bar.update(task, description=doing, completed=done)


def say(text: str = "") -> None:
    """Users' text may hold control characters, which a terminal would obey."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text))


def show_notes(name: str, notes: list[Note]) -> None:
    say(f"Read {name}. Assumed, with the flag that changes it:")
    for note in notes:
        say(f"  {note}")
    say()


def show_table(table: pl.DataFrame, most: int = 12) -> None:
    def width(text: str) -> int:
        return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)

    columns = []
    for column in table.head(most):
        texts = [column.name, *(" ".join(cell(column.name, value).split())[:40] for value in column)]
        pads = [" " * (max(map(width, texts)) - width(text)) for text in texts]
        columns.append(
            [pad + text if column.dtype.is_numeric() else text + pad for text, pad in zip(texts, pads, strict=True)]
        )
    for row in zip(*columns, strict=True):
        say(("  " + "  ".join(row)).rstrip())
    if len(table) > most:
        say(f"  and {len(table) - most:,} more rows")
    say()


def show_outputs(options: Mapping[str, object]) -> None:
    if written := [shown(options[name]) for name in (*OUTPUTS, "save") if name in options]:
        say(f"Wrote {', '.join(written)}.")
