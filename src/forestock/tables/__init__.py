"""Files in and out. One reader serves every table of every command."""

from forestock.tables.read import Source, read_table
from forestock.tables.table import ROW, UNKNOWN, Dialect, Table
from forestock.tables.write import check_writable, replacing, write_table

__all__ = ["ROW", "UNKNOWN", "Dialect", "Source", "Table", "check_writable", "read_table", "replacing", "write_table"]
