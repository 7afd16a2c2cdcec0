"""Libraries that come with an extra."""

from importlib.util import find_spec

from forestock.messages import InputError

EXTRAS = {"graph": ("ladybug", "torch"), "classic": ("sklearn", "xgboost")}


def installed(extra: str) -> bool:
    return all(find_spec(library) for library in EXTRAS[extra])


def require(library: str, what: str) -> None:
    if not find_spec(library):
        extra = next(name for name, libraries in EXTRAS.items() if library in libraries)
        raise InputError(
            f'{what} needs the extra "{extra}".', f'In the forestock folder, run: pip install ".[{extra}]"'
        )
