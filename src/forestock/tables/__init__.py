"""Files in and out. One reader serves every table of every command."""

from forestock.tables.dialect import Dialect
from forestock.tables.read import Source, read_table
from forestock.tables.table import ROW, UNKNOWN, Table
from forestock.tables.write import write_table

__all__ = ["ROW", "UNKNOWN", "Dialect", "Source", "Table", "read_table", "write_table"]
