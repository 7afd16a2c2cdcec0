"""Libraries that come with an extra, and one that LightGBM needs of the system."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from forestock.messages import InputError, Phrase, Term, Text

EXTRAS = {
    "graph": ("ladybug", "torch"),
    "classic": ("sklearn", "xgboost"),
    "cluster": ("distributed",),
    "neural": ("torch",),
    "notebook": ("pandas", "pyarrow"),
    "pretrained": ("chronos", "torch"),
    "sql": ("sqlalchemy", "psycopg", "pymysql", "duckdb_sqlalchemy"),
}


def installed(extra: str) -> bool:
    return all(find_spec(library) for library in EXTRAS[extra])


def require(library: str, what: Phrase | str, extra: str | None = None) -> None:
    """Refuses to go on without a library. `what` needs it, and is a message or one of our terms.

    `extra` says which to ask for, where several have the library.
    """
    if find_spec(library):
        return
    extra = extra or next(name for name, libraries in EXTRAS.items() if library in libraries)
    raise InputError(
        Text('{what} needs the extra "{extra}".', what=Term(what) if isinstance(what, str) else what, extra=extra),
        Text('In the forestock folder, run: pip install ".[{extra}]"', extra=extra),
    )


@contextmanager
def explaining_lightgbm() -> Iterator[None]:
    """Around imports that load it. Its wheels bring no OpenMP, and a new Mac or PC has none."""
    try:
        yield
    except OSError as error:
        if not any(name in str(error) for name in ("lib_lightgbm", "libgomp")):
            raise
        remedies = {
            "Darwin": Text("Run: brew install libomp"),
            "Windows": Text("Install the Microsoft Visual C++ Redistributable for x64, from microsoft.com."),
        }
        remedy = remedies.get(platform.system(), Text("Install libgomp, as in: apt install libgomp1"))
        raise InputError(Text("LightGBM cannot start, since this system lacks its OpenMP library."), remedy) from None
