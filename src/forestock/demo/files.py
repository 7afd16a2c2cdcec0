"""A synthetic chain to try every job on."""

from pathlib import Path

from forestock.demo.chain import generate
from forestock.demo.customers import with_customers
from forestock.demo.network import write_network
from forestock.demo.supply import with_supply
from forestock.messages import InputError, Text
from forestock.options import File
from forestock.tables import write_table
from forestock.workspace import NOTICE


def write_files(folder: File) -> Path:
    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        if (any(path.iterdir()) and not (path / NOTICE).exists()) or (path / "uploads").exists():
            raise InputError(
                Text("The folder holds other files, which the demo might overwrite."),
                Text("Name a new folder."),
                folder,
            )
        (path / NOTICE).write_text("Every file here is synthetic, written by `forestock demo`. No figure is real.\n")
    except OSError as error:
        cause = Text("The folder cannot be written: {reason}.", reason=error.strerror)
        raise InputError(cause, Text("Name another."), folder) from None
    for name, table in with_supply(with_customers(generate().tables)).items():
        write_table(table, path / f"{name}.csv")
    write_network(path)
    return path
