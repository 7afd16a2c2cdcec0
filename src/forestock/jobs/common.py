"""What the jobs share: checking options and outputs before any work is done."""

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from forestock import language, resources
from forestock.demand.panel import Panel
from forestock.jobs.inputs import check_encoding, check_not_read_later, input_files, input_paths
from forestock.messages import InputError, Note, count
from forestock.options import Files, Modelling, names
from forestock.options.parsing import parse_options
from forestock.scores import DECILES
from forestock.stored.atomic import check_writable
from forestock.tables import Source, write_table
from forestock.tables.changes import changes
from forestock.tables.durations import horizon_periods, parse_horizon
from forestock.tables.limits import check_size
from forestock.tables.write import TABLE_FORMATS

OUTPUTS = {
    "out": TABLE_FORMATS,
    "totals": TABLE_FORMATS,
    "event_totals": TABLE_FORMATS,
    "attribution": TABLE_FORMATS,
    "forecasts": TABLE_FORMATS,
    "arrivals": TABLE_FORMATS,
    "outbound": TABLE_FORMATS,
    "changes": TABLE_FORMATS,
    "report": (".html", ".htm"),
}
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def job(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """It keeps to its `memory` and `threads` options, and writes its report in its `language`."""

    @wraps(work)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        shared = parse_options({name: options.get(name) for name in ("memory", "threads", "language")}, Files)
        with resources.using(resources.Limits.of(shared)), language.speaking(shared.get("language")):
            return work(*arguments, **options)

    return run


def check_outputs(sales: Source, options: Mapping[str, Any], outputs: Mapping[str, tuple[str, ...]] = OUTPUTS) -> None:
    """No output may replace an input or another output, or be read as input by the same command next time."""
    paths = input_paths(sales, options)
    files = input_files(paths)
    check_encoding(paths, options)
    written: list[Path] = []
    for name, formats in outputs.items():
        if name not in options:
            continue
        output = Path(options[name])
        flag = f"--{name.replace('_', '-')}"
        check_writable(output, formats)
        replaces_input = output.exists() and any(map(output.samefile, files))
        if replaces_input or output.resolve() in written:
            cause = "This file is also an input or another output."
            raise InputError(cause, f"Give {flag} another name.", output)
        check_not_read_later(output, paths, flag)
        written.append(output.resolve())


def check_numbers(options: Modelling) -> None:
    asked_horizon(options, "month")  # the sales may have shorter periods, in which it is checked again
    seed = options.get("seed", 0)
    if not 0 <= seed < 2**31 - 9:
        raise InputError(f"{seed} is not a usable seed.", "Give --seed a whole number from 0 to 2,000,000,000.")
    levels_of(options)


def horizon_of(panel: Panel, options: Modelling, notes: list[Note]) -> int:
    horizon = asked_horizon(options, panel.calendar.every) or panel.grain.horizon
    check_size(len(panel), min(panel.length, panel.grain.memory) + 5 * horizon)
    notes.append(Note("horizon", f"{count(horizon, panel.calendar.every)} ahead.", "--horizon"))
    return horizon


def levels_of(options: Modelling) -> tuple[float, ...]:
    asked = options.get("quantiles", DECILES)
    try:
        levels = tuple(sorted({float(level) for level in (names(asked) if isinstance(asked, str) else asked)}))
    except ValueError:
        levels = ()
    if not levels or not all(0 < level < 1 for level in levels):
        raise InputError(
            f'"{asked}" are not quantile levels.', "Give --quantiles numbers between 0 and 1, such as 0.05,0.5,0.95."
        )
    return levels


def write_changes(notes: list[Note], options: Mapping[str, Any]) -> None:
    if "changes" in options:
        write_table(changes(notes), options["changes"])


def asked_horizon(options: Any, every: str) -> int | None:
    return horizon_periods(parse_horizon(options.get("horizon")), every)
