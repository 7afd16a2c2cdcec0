"""What jobs in blocks share: the model from a sample, the notes of many blocks, and the joining of their files."""

import re
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

import polars as pl

from forestock.arrays import Ints
from forestock.demand import plausibility, storage
from forestock.demand.cleaning import prepare
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.demand.registry import Fitted
from forestock.jobs.fitting import check_plausible, fit_or_load, note_short
from forestock.messages import Note, count, silent
from forestock.options import steps
from forestock.scale.blocks import Blocks, settled_by
from forestock.scale.work import Work, plain
from forestock.scale.workers import Workers
from forestock.tables.changes import changes
from forestock.tables.limits import BYTES_PER_CELL
from forestock.tables.write import write_parts


def needs(layout: dict[str, Any]) -> float:
    """Bytes for one block, with its rows."""
    return float(2 * BYTES_PER_CELL * layout["cells"])


def fit_sample(work: Work, options: dict[str, Any]) -> dict[str, Any]:
    """Leaves a saved model, and returns what every block must know."""
    options = options if "load" in options else {"save": str(work.path("model"))} | options
    read, history, _, _ = fit_or_load(Blocks(work).sample(), options, silent)
    model = options.get("load") or options["save"]
    return settled_by(read) | {"model": model, "horizon": history.horizon, "notes": plain(read.notes)}


def ready(work: Work, number: int, fit: dict[str, Any]) -> tuple[Sales, Panel, str, Fitted, Ints]:
    """A block as `fit_or_load` would give it, and its series' numbers in the whole."""
    read, ids = Blocks(work).block(number, fit)
    fitted, manifest = storage.load(fit["model"], work.options)
    history = prepare(read.panel, fit["horizon"], read.notes, steps(work.options))
    note_short(history, read.notes)
    return read, history, manifest.model, fitted, ids


def compared(read: Sales, history: Panel, forecast: Forecast) -> tuple[float, ...]:
    """One block's part of the check that the sales were not misread."""
    return astuple(plausibility.compare(read.panel, history, forecast.mean))


def check_blocks(workers: Workers, layout: dict[str, Any], done: list[dict[str, Any]]) -> None:
    """All blocks are judged together, as one of them may hold only closed stores."""
    first, *others = (plausibility.Comparison(*block["compared"]) for block in done)
    check_plausible(sum(others, first), layout["every"], layout["name"], workers.work.options)


def told(work: Work, number: int, notes: list[Note]) -> list[tuple[str, str, str]]:
    if "changes" in work.options:
        work.write(changes(notes), "changes", number)
    return plain(notes)


def merged(layout: dict[str, Any], of_sample: Iterable[list[str]], of_blocks: list[list[list[str]]]) -> list[Note]:
    """What blocks say alike is said once. Of what each counts for itself, the first block's is shown."""
    notes = [Note(*note) for note in layout["notes"]]
    if (blocks := len(of_blocks)) > 1:
        sample = count(sum(stop - start for start, stop in layout["sample"]), "series")
        notes.append(Note("blocks", f"Worked through in {blocks:,} blocks, with the model fitted on {sample}."))
    kinds: dict[tuple[str, str], list[Note]] = {}
    for topic, text, flag in (note for block in of_blocks for note in block):
        kind = re.sub(r"[\d,+-]+|s\b", "", text.partition(": ")[0])
        kinds.setdefault((topic, kind), []).append(Note(topic, text, flag))
    topics = {topic for topic, _ in kinds}
    notes += [Note(topic, text, flag) for topic, text, flag in of_sample if topic not in topics]
    for first, *others in kinds.values():
        if len(others) + 1 >= blocks and all(other == first for other in others):
            notes.append(first)
        else:
            text = f"In {len(others) + 1:,} of the blocks, and in the first of them: {first.text}"
            notes.append(Note(first.topic, text, first.flag))
    keys = next(note for note in notes if note.topic == "keys")
    return [note for note in dict.fromkeys(notes) if note.topic != "keys" or note == keys]


def parts(work: Work, name: str, blocks: int) -> list[pl.LazyFrame]:
    return [work.scan(name, number) for number in range(blocks)]


def join_files(work: Work, names: Iterable[str]) -> None:
    """Each output that was asked for, from the blocks' parts. It takes its name only once it is whole."""
    blocks = len(Blocks(work).layout["blocks"])
    for name in names:
        if name in work.options:
            whole = [work.scan("changes", "whole")] * (name == "changes")
            write_parts(whole + parts(work, name, blocks), work.options[name])
