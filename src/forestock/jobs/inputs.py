"""The files that a job reads, which none of its outputs may replace or join."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forestock.messages import InputError
from forestock.options import File, pairs, sources
from forestock.tables import Source
from forestock.tables.encoding import check_names
from forestock.tables.files import existing_files, would_read

# The options that name something to read, in any command.
INPUTS = (
    *("drivers", "attributes", "bundles", "graph", "events", "seasons", "scenario", "against", "load"),
    *("stock", "open_orders", "shipments", "forecast", "overrides", "log"),
    *("products", "stations", "users", "cards", "schema", "valid"),
)


def input_paths(main: Source, options: Mapping[str, Any]) -> list[str]:
    """Files, folders and globs, as they were given."""
    values = [main, *(options.get(name) for name in INPUTS), *pairs(options.get("table")).values()]
    paths = [os.fspath(one) for value in values for one in sources(value) if isinstance(one, str | os.PathLike)]
    return [_own_files(path) for path in paths if "\0" not in path]


def input_files(paths: list[str]) -> list[Path]:
    return [file for path in paths for file in existing_files(path)]


def _own_files(path: str) -> str:
    """Of a saved model or graph, only the files that forestock put there are read."""
    is_stored = Path(path).is_dir() and any(Path(path).glob("forestock-*.json"))
    return str(Path(path) / "forestock-*") if is_stored else path


def check_encoding(paths: list[str], options: Mapping[str, Any]) -> None:
    if options.get("encoding"):
        # A path that is wrong is reported as such when it is read, so its name counts here.
        check_names(options["encoding"], [*input_files(paths), *map(Path, paths)])


def check_not_read_later(output: Path, paths: list[str], flag: str) -> None:
    for path in paths:
        if would_read(path, output):
            raise InputError(
                f'The next run would read this output as input, since it lies within "{path}".',
                f"Give {flag} a path elsewhere, or name only the input files, as in 'sales*.csv'.",
                output,
            )


def check_stored_folder(folder: File, paths: list[str]) -> None:
    """For an output folder that is replaced as a whole, and that will hold tables."""
    place = Path(folder).resolve()
    for path in paths:
        holds_input = any(file.resolve().is_relative_to(place) for file in existing_files(path))
        if holds_input or would_read(path, place / "forestock-table.parquet"):
            raise InputError(
                f'The results in this folder would be mixed with the input "{path}".',
                "Keep the input in a folder of its own, or name only its files, as in 'sales*.csv'.",
                folder,
            )
