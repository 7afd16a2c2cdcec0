"""Cypher on an embedded database. It is loaded from the Parquet record when first needed, and is only a cache."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from forestock.extras import require
from forestock.graph.limits import LOAD_BYTES, check_memory
from forestock.graph.store import Graph
from forestock.messages import InputError
from forestock.options import File
from forestock.resources import memory, threads
from forestock.stored.atomic import replacing

if TYPE_CHECKING:
    from ladybug import Connection


def run(graph: Graph, folder: File, cypher: str, parameters: Mapping[str, Any]) -> pl.DataFrame:
    """The query cannot change the graph. Values reach it as parameters, never as text."""
    require("ladybug", "Querying a graph")
    import ladybug

    # Its file format changes between versions, so each version has its own.
    path = Path(folder).resolve() / f"forestock-cache-{ladybug.__version__}.db"
    if not path.exists():
        _load(graph, path)
    if (
        missing := set(re.findall(r"\$(\w+)", re.sub(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""", "", cypher)))
        - parameters.keys()
    ):
        raise InputError(f"The query's ${min(missing)} has no value.", f"Give it with --param {min(missing)}=VALUE.")
    with _connected(path, read_only=True) as connection:
        try:
            found = connection.execute(cypher, dict(parameters))
            result = found[-1] if isinstance(found, list) else found
            names, rows = result.get_column_names(), result.get_all()
        except RuntimeError as error:
            relations = ", ".join(graph.relations)
            remedy = f"Queries only read. The entities are {', '.join(graph.nodes)}; the relations are {relations}."
            raise InputError(f"The query failed: {_reason(error)}", remedy) from None
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame(
        [
            pl.Series(name, [_flat(value) for value in column], strict=False)
            for name, column in zip(names, columns, strict=True)
        ]
    )


def _flat(value: Any) -> Any:
    """A node is shown as its id, and a list as text, so that any result fits a table."""
    if isinstance(value, dict):
        return str(value.get("id", value.get("_LABEL", value)))
    return "; ".join(str(_flat(item)) for item in value) if isinstance(value, list) else value


@contextmanager
def _connected(path: Path, read_only: bool) -> Iterator["Connection"]:
    import ladybug

    # Left alone, it would take most of the machine's memory and all of its cores.
    pool = int(memory() / 2)
    with (
        ladybug.Database(str(path), read_only=read_only, buffer_pool_size=pool, max_num_threads=threads()) as database,
        ladybug.Connection(database) as connection,
    ):
        yield connection


def _load(graph: Graph, path: Path) -> None:
    check_memory(LOAD_BYTES * (sum(graph.sizes.values()) + graph.edge_count()), "Build it from a shorter period.")
    # Its log files lie beside the database, so it is made in a folder that goes whatever happens.
    with (
        replacing(path) as draft,
        TemporaryDirectory(prefix="forestock-", dir=path.parent) as beside,
        TemporaryDirectory() as scratch,
    ):
        try:
            with _connected(Path(beside) / "db", read_only=False) as connection:
                _fill(connection, graph, Path(scratch) / "rows.parquet")
                connection.execute("CHECKPOINT")  # on closing, a failure to write would go unreported
        except RuntimeError as error:
            raise OSError(_reason(error)) from None
        (Path(beside) / "db").rename(draft)


def _fill(connection: "Connection", graph: Graph, rows: Path) -> None:
    """Rows go through a file of our own naming, so that the user's paths stay out of the statements too."""
    for kind, nodes in graph.nodes.items():
        frame = nodes.rename(lambda name: name.replace("`", "_"))
        properties = ", ".join(f"`{name}` {_type(type_)}" for name, type_ in frame.collect_schema().items())
        connection.execute(f"CREATE NODE TABLE `{kind}`({properties}, PRIMARY KEY(id))")
        # It parses times from text, but not from Parquet.
        frame.cast({pl.Datetime: pl.String}).sink_parquet(rows, compression="snappy")
        connection.execute(f'COPY `{kind}` FROM "{rows.as_posix()}"')
    for relation in graph.relations:
        links = [link for link in graph.edges if link.relation == relation]
        ends = ", ".join(f"FROM `{link.source}` TO `{link.target}`" for link in links)
        connection.execute(f"CREATE REL TABLE `{relation}`({ends})")
        for link in links:
            graph.labelled(link).write_parquet(rows, compression="snappy")
            connection.execute(
                f"""COPY `{relation}` FROM "{rows.as_posix()}" (from='{link.source}', to='{link.target}')"""
            )


def _reason(error: RuntimeError) -> str:
    return " ".join(str(error).split())[:300]


def _type(kind: pl.DataType) -> str:
    return "TIMESTAMP" if kind == pl.Datetime else "DOUBLE" if kind.is_numeric() else "STRING"
