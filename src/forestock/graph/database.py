"""Cypher on an embedded database. It is loaded from the Parquet record when first needed, and is only a cache."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from forestock.extras import require
from forestock.graph.graph import ID, Graph
from forestock.graph.limits import LOAD_BYTES, check_memory
from forestock.messages import InputError, Text, some
from forestock.options import File
from forestock.resources import memory, threads
from forestock.stored.atomic import replacing

if TYPE_CHECKING:
    from ladybug import Connection

QUOTED_TEXT = re.compile(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""")
BLANKS_AND_COMMENTS = re.compile(r"(?s)(\s|//[^\n]*|/\*.*?\*/)*")
# A read-only database still runs COPY TO and EXPORT, which write files. A statement that starts so is neither.
READING = re.compile(
    r"(?i)(match|optional|with|unwind|return|load\s+(from|with))\b"
    r"|call\s+(show_\w+|table_info)\s*\("  # which list the entities and their properties
)
PARAMETER = re.compile(r"\$(\w+)")
LONGEST_REASON = 300  # characters of the database's own error
MOST_LISTED = 30  # entities or relations in a remedy


def run_cypher(graph: Graph, folder: File, cypher: str, parameters: Mapping[str, object]) -> pl.DataFrame:
    """The rows of a query, which changes neither the graph nor any file. Values reach it only as parameters."""
    require("ladybug", "Querying a graph")
    import ladybug

    cypher = BLANKS_AND_COMMENTS.sub("", cypher, count=1)
    if not READING.match(cypher):
        cause = Text("Queries only read.")
        raise InputError(cause, Text("Start it with MATCH or RETURN. To keep its rows in a file, use --out."))
    _check_parameters(cypher, parameters)
    # Its file format changes between versions, so each version has its own.
    path = Path(folder).resolve() / f"forestock-cache-{ladybug.__version__}.db"
    if not path.exists():
        _create_database(graph, path)
    with _connect(path, read_only=True) as connection:
        try:
            # Only a single statement can be prepared, so none can hide behind the first.
            statement = ladybug.PreparedStatement(connection, cypher, dict(parameters))
            if not statement.is_success():
                raise RuntimeError(statement.get_error_message())
            result = connection.execute(statement, dict(parameters))
            assert not isinstance(result, list)
            headers = result.get_column_names()
            rows = result.get_all()
        except RuntimeError as error:
            raise _query_failed(error, graph) from None
    return _as_table(headers, rows)


def _check_parameters(cypher: str, parameters: Mapping[str, object]) -> None:
    wanted = PARAMETER.findall(QUOTED_TEXT.sub("", cypher))
    if missing := set(wanted) - parameters.keys():
        raise InputError(
            Text("The query's ${name} has no value.", name=min(missing)),
            Text("Give it with --param {name}=VALUE.", name=min(missing)),
        )


def _query_failed(error: RuntimeError, graph: Graph) -> InputError:
    remedy = Text(
        "Queries only read. The entities are {kinds}; the relations are {relations}.",
        kinds=some(graph.nodes, most=MOST_LISTED),
        relations=some(graph.relations, most=MOST_LISTED),
    )
    return InputError(Text("The query failed: {reason}", reason=_reason(error)), remedy)


def _reason(error: RuntimeError) -> str:
    """The database's own words, on one line."""
    return " ".join(str(error).split())[:LONGEST_REASON]


def _as_table(headers: list[str], rows: list[Any]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(headers)
    return pl.DataFrame(
        [
            pl.Series(header, [_as_cell(value) for value in column], strict=False)
            for header, column in zip(_distinct(headers), columns, strict=True)
        ]
    )


def _distinct(headers: list[str]) -> list[str]:
    """A column that is returned twice is s.id and then s.id_2."""
    names: list[str] = []
    for header in headers:
        numbered = (f"{header}_{number}" for number in count(2))
        names.append(next(name for name in numbered if name not in names + headers) if header in names else header)
    return names


def _as_cell(value: Any) -> Any:
    """A node is shown as its id, an edge as its relation, and a list as text, so that any result fits a table."""
    if isinstance(value, dict):
        return str(value.get(ID, value.get("_LABEL", value)))
    if isinstance(value, list):
        return "; ".join(str(_as_cell(item)) for item in value)
    return value


@contextmanager
def _connect(path: Path, read_only: bool) -> Iterator[Connection]:
    import ladybug

    # Left alone, it would take most of the machine's memory and all of its cores.
    pool = int(memory() / 2)
    with (
        ladybug.Database(str(path), read_only=read_only, buffer_pool_size=pool, max_num_threads=threads()) as database,
        ladybug.Connection(database) as connection,
    ):
        yield connection


def _create_database(graph: Graph, path: Path) -> None:
    check_memory(LOAD_BYTES * (graph.node_count() + graph.edge_count()), Text("Build it from a shorter period."))
    # Its log files lie beside the database, so it is made in a folder that goes whatever happens.
    with (
        replacing(path) as draft,
        TemporaryDirectory(prefix="forestock-", dir=path.parent) as beside,
        TemporaryDirectory() as scratch,
    ):
        database_file = Path(beside) / "db"
        # Rows go through a file of our own naming, so that the user's paths stay out of the statements too.
        rows_file = Path(scratch) / "rows.parquet"
        try:
            with _connect(database_file, read_only=False) as connection:
                _copy_nodes(connection, graph, rows_file)
                _copy_edges(connection, graph, rows_file)
                connection.execute("CHECKPOINT")  # on closing, a failure to write would go unreported
        except RuntimeError as error:
            raise OSError(_reason(error)) from None  # which `replacing` explains as a failure to write
        database_file.rename(draft)


def _copy_nodes(connection: Connection, graph: Graph, rows_file: Path) -> None:
    for kind, nodes in graph.nodes.items():
        quotable = nodes.rename(lambda name: name.replace("`", "_"))
        properties = ", ".join(f"`{name}` {_cypher_type(dtype)}" for name, dtype in quotable.collect_schema().items())
        connection.execute(f"CREATE NODE TABLE `{kind}`({properties}, PRIMARY KEY({ID}))")
        # It parses times from text, but not from Parquet.
        quotable.cast({pl.Datetime: pl.String}).sink_parquet(rows_file, compression="snappy")
        connection.execute(f'COPY `{kind}` FROM "{rows_file.as_posix()}"')


def _copy_edges(connection: Connection, graph: Graph, rows_file: Path) -> None:
    for relation in graph.relations:
        links = graph.links_of(relation)
        ends = ", ".join(f"FROM `{link.source}` TO `{link.target}`" for link in links)
        connection.execute(f"CREATE REL TABLE `{relation}`({ends})")
        for link in links:
            graph.edges_by_id(link).write_parquet(rows_file, compression="snappy")
            kinds = f"from='{link.source}', to='{link.target}'"
            connection.execute(f'COPY `{relation}` FROM "{rows_file.as_posix()}" ({kinds})')


def _cypher_type(dtype: pl.DataType) -> str:
    if dtype == pl.Datetime:
        return "TIMESTAMP"
    return "DOUBLE" if dtype.is_numeric() else "STRING"
