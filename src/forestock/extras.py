"""Libraries that come with an extra."""

from importlib.util import find_spec

from forestock.messages import InputError

EXTRAS = {
    "graph": ("ladybug", "torch"),
    "classic": ("sklearn", "xgboost"),
    "cluster": ("distributed",),
    "neural": ("torch",),
    "pretrained": ("chronos", "torch"),
}


def installed(extra: str) -> bool:
    return all(find_spec(library) for library in EXTRAS[extra])


def require(library: str, what: str, extra: str | None = None) -> None:
    """`extra` says which to ask for, where several have the library."""
    if not find_spec(library):
        extra = extra or next(name for name, libraries in EXTRAS.items() if library in libraries)
        raise InputError(
            f'{what} needs the extra "{extra}".', f'In the forestock folder, run: pip install ".[{extra}]"'
        )
