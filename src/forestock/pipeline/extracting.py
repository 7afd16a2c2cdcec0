"""At a job's door, its databases and streams become extracts. The stages then read them as the files that they are."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from forestock.options import pairs
from forestock.pipeline.files import INPUTS
from forestock.tables import Source
from forestock.tables.databases.address import Address, is_address
from forestock.tables.extracts import Extract
from forestock.tables.frames import as_polars, is_stream

_FOLDERS = ("graph", "load", "schema")  # the inputs that no table can stand for


@contextmanager
def with_extracts(options: Mapping[str, Any], main: str) -> Iterator[dict[str, Any]]:
    """A job's arguments, of which `main` names the first. The extracts are removed when the block ends."""
    with ExitStack() as stack:

        @cache
        def folder() -> Path:
            place = None if options.get("cluster") is None else _shared_folder(options.get("out"))
            temporary = TemporaryDirectory(prefix=".forestock-", dir=place, ignore_cleanup_errors=True)
            return Path(stack.enter_context(temporary))

        def extracted(source: Source, name: str) -> Source:
            if isinstance(source, list | tuple):
                return [extracted(one, name) for one in source]
            if is_address(source):
                return Extract.of_database(Address.of(source), folder(), bool(options.get("timezone")))
            if not is_stream(source):
                return source
            # Only sales are read in partitions. Any other table is held whole anyway.
            return Extract.of_stream(source, folder(), "the sales") if name == "sales" else as_polars(source, name)

        tables = {main, *(name for name in INPUTS if name not in _FOLDERS)}
        local = {name: extracted(value, name) if name in tables else value for name, value in options.items()}
        if options.get("table"):
            local["table"] = {name: extracted(source, name) for name, source in pairs(options["table"]).items()}
        yield local


def _shared_folder(output: object) -> Path:
    """A cluster's workers see the folder of the output or, without one, this process's own."""
    is_file = isinstance(output, str | Path) and not is_address(output) and Path(output).parent.is_dir()
    return Path(str(output)).parent.absolute() if is_file else Path.cwd()
