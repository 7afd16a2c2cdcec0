import os
import sys
from dataclasses import dataclass
from uuid import uuid4

import pytest
import servers
import sqlalchemy as sa


@dataclass
class Shop:
    """An empty database."""

    kind: str
    url: str  # as forestock is given it
    own: sa.URL  # for the test's own statements

    def __call__(self, *statements):
        """The rows of the last statement. Names stand in double quotes, whatever the database."""
        engine = sa.create_engine(self.own, poolclass=sa.NullPool)
        with engine.begin() as connection:
            if self.kind == "mariadb":
                connection.exec_driver_sql("SET sql_mode = 'ANSI_QUOTES'")
            for statement in statements:
                result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else None

    def fill(self, table, columns, rows):
        literal = lambda value: "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        self(f"CREATE TABLE {table} ({columns})", f"INSERT INTO {table} VALUES {values}")
        return f"{self.url}#{table}"

    def tables(self):
        with sa.create_engine(self.own, poolclass=sa.NullPool).connect() as connection:
            return sorted(sa.inspect(connection).get_table_names())


def _server(start, program):
    if sys.platform != "linux" or not (servers.program(program) or os.environ.get("CI")):
        pytest.skip(f"{program} is not installed; see .ci/run")
    with start() as url:
        yield url


@pytest.fixture(scope="session")
def postgresql():
    yield from _server(servers.postgresql, "initdb")


@pytest.fixture(scope="session")
def mariadb():
    yield from _server(servers.mariadb, "mariadbd")


@pytest.fixture(params=["postgresql", "mariadb", "sqlite", "duckdb"])
def shop(request, tmp_path, monkeypatch):
    kind = request.param
    monkeypatch.chdir(tmp_path)
    if kind in ("sqlite", "duckdb"):
        return Shop(kind, f"{kind}:///my shop.db", sa.URL.create(kind, database=str(tmp_path / "my shop.db")))
    server = request.getfixturevalue(kind)
    name = f"shop_{uuid4().hex[:8]}"
    with servers.engine_for(server).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    monkeypatch.setenv("SHOP_PASSWORD", servers.PASSWORD)
    return Shop(kind, f"{kind}://ann:${{SHOP_PASSWORD}}@127.0.0.1:{server.port}/{name}", server.set(database=name))
