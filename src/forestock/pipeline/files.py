"""What a job reads and writes. No output may replace an input, or be read as one by the next run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from forestock.messages import Flag, InputError, Text
from forestock.options import File, pairs, sources
from forestock.stored.atomic import check_writable
from forestock.tables import Source
from forestock.tables.databases.address import Address, is_address
from forestock.tables.encoding import check_names
from forestock.tables.extracts import Extract
from forestock.tables.files import existing_files, would_read
from forestock.tables.write import TABLE_FORMATS, check_table

# The options that name something to read, and those that name something to write, in any command.
INPUTS = (
    *("drivers", "attributes", "bundles", "graph", "events", "seasons", "scenario", "against", "load"),
    *("stock", "open_orders", "shipments", "forecast", "overrides", "log"),
    *("products", "stations", "users", "cards", "schema", "valid"),
)
_NOT_TABLES = ("graph", "load", "against", "schema")
_TABLES = (
    *("out", "orders", "totals", "event_totals", "attribution", "forecasts", "arrivals", "outbound", "changes"),
    *("schedule", "by_month", "transfers", "health", "approved"),
)
OUTPUTS = dict.fromkeys(_TABLES, TABLE_FORMATS) | {"report": (".html", ".htm")}


@dataclass(frozen=True)
class JobFiles:
    inputs: tuple[Source, ...]  # files, folders and globs as they were given, and frames
    other_tables: tuple[Source, ...]  # those of them that are tables, but for the main one
    outputs: dict[str, File]  # by option: a path, or a database's address
    encoding: str | None

    @staticmethod
    def of(main: Source, options: Mapping[str, object]) -> JobFiles:
        """From the parsed options of any command."""
        tables = [main, *(options.get(name) for name in INPUTS), *pairs(options.get("table")).values()]
        outputs = {name: _as_output(cast(File, options[name])) for name in OUTPUTS if name in options}
        inputs = tuple(one for table in tables for one in sources(table))
        others = tuple(one for name in INPUTS if name not in _NOT_TABLES for one in sources(options.get(name)))
        return JobFiles(inputs, others, outputs, cast("str | None", options.get("encoding")))

    @property
    def main_file(self) -> Path | None:
        """The output beside which a large job keeps its work."""
        output = self.outputs.get("out")
        return output if isinstance(output, Path) else None

    def input_paths(self) -> list[str]:
        named = [one for one in self.inputs if isinstance(one, str | os.PathLike) and not isinstance(one, Extract)]
        paths = [os.fspath(one) for one in named if not is_address(one)]
        return [_files_read_in(path) for path in paths if "\0" not in path]

    def input_files(self) -> list[Path]:
        return [file for path in self.input_paths() for file in existing_files(path)]

    def check(self, formats: Mapping[str, tuple[str, ...]] = OUTPUTS) -> JobFiles:
        """Before any work is done. `formats` has the extensions of each output; a folder has none."""
        paths = self.input_paths()
        files = self.input_files()
        if self.encoding:
            # A path that is wrong is reported as such when it is read, so its name counts here.
            check_names(self.encoding, [*files, *map(Path, paths)])
        written: list[Path] = []
        for option in filter(formats.__contains__, self.outputs):
            if is_address(self.outputs[option]) and formats[option] == TABLE_FORMATS:
                self._check_table(option)
                continue
            output = Path(self.outputs[option])
            check_writable(output, formats[option])
            replaces_input = output.exists() and any(map(output.samefile, files))
            if replaces_input or output.resolve() in written:
                cause = Text("This file is also an input or another output.")
                raise InputError(cause, Text("Give {flag} another name.", flag=Flag(option)), output)
            _check_not_read_later(output, paths, option)
            written.append(output.resolve())
        return self

    def _check_table(self, option: str) -> None:
        output = Address.of(str(self.outputs[option]))
        others = [*self.inputs, *(other for name, other in self.outputs.items() if name != option)]
        if any(address.involves(output) for address in map(_address_of, others) if address):
            cause = Text("This table is also an input or another output.")
            raise InputError(cause, Text("Give {flag} another name.", flag=Flag(option)), str(output))
        check_table(output)

    def check_stored_folder(self, folder: File) -> None:
        """For an output folder that is replaced as a whole, and that will hold tables."""
        place = Path(folder).resolve()
        for path in self.input_paths():
            holds_input = any(file.resolve().is_relative_to(place) for file in existing_files(path))
            if holds_input or would_read(path, place / "forestock-table.parquet"):
                raise InputError(
                    Text('The results in this folder would be mixed with the input "{path}".', path=path),
                    Text("Keep the input in a folder of its own, or name only its files, as in 'sales*.csv'."),
                    folder,
                )


def _as_output(given: File) -> File:
    return given if is_address(given) else Path(given)


def _address_of(source: Source) -> Address | None:
    if isinstance(source, Extract):
        return source.address
    return Address.of(source) if is_address(source) else None


def _files_read_in(path: str) -> str:
    """Of a saved model or graph, only the files that forestock put there are read."""
    is_stored = Path(path).is_dir() and any(Path(path).glob("forestock-*.json"))
    return str(Path(path) / "forestock-*") if is_stored else path


def _check_not_read_later(output: Path, paths: list[str], option: str) -> None:
    for path in paths:
        if would_read(path, output):
            raise InputError(
                Text('The next run would read this output as input, since it lies within "{path}".', path=path),
                Text(
                    "Give {flag} a path elsewhere, or name only the input files, as in 'sales*.csv'.", flag=Flag(option)
                ),
                output,
            )
