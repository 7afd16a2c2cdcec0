"""A backtest in blocks. Each block leaves the sums that the scores are made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from forestock.demand import storage
from forestock.demand.backtest import replay
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.demand.registry import Fitted, lookup
from forestock.jobs.backtest import BASELINE, BacktestResult, Scores, check_known, compared, windows_of
from forestock.jobs.blocks.common import join_files, merged, needs, parts, told
from forestock.jobs.common import levels_of
from forestock.messages import InputError, Note
from forestock.options import steps
from forestock.scale.blocks import Blocks, settled_by
from forestock.scale.work import Work, plain
from forestock.scale.workers import Workers
from forestock.scores import added_up
from forestock.stored import folders


@dataclass(frozen=True, repr=False)
class BlockScores(Scores):
    name: str
    notes: list[Note]
    by: Sequence[str]
    splits: Sequence[str]
    summed: dict[str, pl.DataFrame]

    def sums(self, by: Sequence[str]) -> pl.DataFrame:
        if len(by) > 1 or (name := "".join(by)) not in self.summed:
            raise InputError("A backtest in blocks keeps scores by one thing at a time.", "Name it in --by.")
        return self.summed[name]


def run(workers: Workers, layout: dict[str, Any]) -> BlockScores:
    work, blocks = workers.work, len(layout["blocks"])
    fitted = workers.once(fit, "Fitting", needs(layout))
    done = workers.run(backtest_block, blocks, "Backtesting", needs(layout))
    check_known(sum(one["rows"] for one in done), layout["name"])
    workers.once(write, "Writing")
    summed = {}
    for number, name in enumerate(fitted["splits"]):
        sums = pl.concat(parts(work, f"sums-{number}", blocks), how="vertical_relaxed").collect()
        summed[name] = added_up(sums, [f"\0{name}", "model"] if name else ["model"])
    notes = merged(layout, fitted["notes"], [one["notes"] for one in done])
    return BlockScores(layout["name"], notes, fitted["by"], fitted["splits"][1:], summed)


def _replayed(work: Work, read: Sales, found: dict[str, Any], fitting: bool) -> BacktestResult:
    options: Any = work.options
    models = {name: lookup(name, options) for name in [*compared(options), BASELINE]}

    def fitted(name: str, cut: int, history: Panel) -> Fitted:
        folder: Path = work.path("model", list(models).index(name), cut)
        if fitting:
            with folders.writing(storage.KIND, folder, {}) as draft:
                models[name].fit(history, options.get("seed", 0)).save(draft)
        return models[name].load(folder)

    rows = replay(read.panel, list(models), fitted, found["horizon"], found["cuts"], levels_of(options), steps(options))
    return BacktestResult(read, rows, steps(options), levels_of(options), found["by"])


def fit(work: Work, _: int) -> dict[str, Any]:
    read = Blocks(work).sample()
    found = dict(zip(("by", "horizon", "cuts"), windows_of(read, work.options), strict=True))
    splits = ["", *_replayed(work, read, found, fitting=True).splits]
    return settled_by(read) | found | {"splits": splits, "notes": plain(read.notes)}


def backtest_block(work: Work, number: int) -> dict[str, Any]:
    found = work.result(fit)
    read, _ = Blocks(work).block(number, found)
    result = _replayed(work, read, found, fitting=False)
    for place, name in enumerate(found["splits"]):
        work.write(result.sums([name] if name else []), f"sums-{place}", number)
    if "forecasts" in work.options:
        work.write(result.forecasts, "forecasts", number)
    return {"notes": told(work, number, read.notes), "rows": len(result.rows)}


def write(work: Work, _: int) -> None:
    join_files(work, ["changes", "forecasts"])
