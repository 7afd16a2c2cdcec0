"""The door for options. Keywords, flags and a workspace's settings are all checked here, by their declared types."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from numbers import Real
from typing import Any, cast, get_args

from forestock.messages import Flag, InputError, Text, unknown
from forestock.options import Duration, File, Names, Quantiles, Renames, Size

LARGEST = 1e15  # whole numbers are exact below this
LARGEST_SEED = 2**31 - 10  # LightGBM takes 32 bits, and models add a little to it


def parse_options[Options](given: Mapping[str, object], declared: type[Options]) -> Options:
    """The options that have a value, each as its declared type. An unknown name is an error, not a silent default."""
    hints = declared.__annotations__
    parsed = {}
    for name, value in given.items():
        if name not in hints:
            raise unknown("option", name, hints)
        if value is not None:
            parsed[name] = parse_value(name, value, get_args(hints[name])[0])
    return cast(Options, parsed)


def parse_value(name: str, value: object, kind: object) -> Any:
    """Numbers and switches may come as text, as they do from a form. Tables are checked when they are read."""
    if kind not in _PARSERS:
        return value
    parse, remedy = _PARSERS[kind]
    try:
        return parse(value)
    except TypeError, ValueError, KeyError, OverflowError:
        cause = Text('"{value}" is no value for {flag}.', value=str(value)[:80], flag=Flag(name))
        raise InputError(cause, remedy) from None


def check_seed(seed: int) -> int:
    if not 0 <= seed <= LARGEST_SEED:
        cause = Text("{seed} is not a usable seed.", seed=seed)
        raise InputError(cause, Text("Give --seed a whole number from 0 to 2,000,000,000."))
    return seed


def _switch(value: object) -> bool:
    return {"true": True, "false": False, "1": True, "0": False}[str(value).strip().lower()]


def _number(value: Any) -> float:
    if str(value) in ("True", "False") or math.isnan(number := float(value)):
        raise ValueError
    return int(number) if number.is_integer() and abs(number) < LARGEST else number


def _whole_number(value: object) -> int:
    if not isinstance(number := _number(value), int):
        raise ValueError
    return number


def _text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if not isinstance(value, str):
        raise TypeError
    return value


def _names(value: object) -> str | list[str]:
    """Text stays whole, since one header may have a comma in it."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping | bytes) or not isinstance(value, Iterable):
        raise TypeError
    return [name if isinstance(name, str) else str(_whole_number(name)) for name in value]


def _renames(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else _names(value)


def _file(value: Any) -> object:
    if not os.fspath(value) or "\0" in os.fspath(value):
        raise ValueError
    return value


def _duration(value: object) -> object:
    """What the text means is known only beside the sales."""
    return value if isinstance(value, str | timedelta) else _number(value)


def _size(value: object) -> object:
    return value if isinstance(value, str) else _number(value)


def _quantiles(value: Any) -> list[float]:
    """Rising, and each once."""
    if isinstance(value, str):
        value = [part for part in value.split(",") if part.strip()]
    levels = sorted({float(_number(level)) for level in ([value] if isinstance(value, Real) else value)})
    if not levels or levels[0] <= 0 or levels[-1] >= 1:
        raise ValueError
    return levels


_PARSERS: dict[object, tuple[Callable[[Any], object], Text]] = {
    bool: (_switch, Text("Give it true or false.")),
    int: (_whole_number, Text("Give it a whole number.")),
    float: (_number, Text("Give it a number.")),
    str: (_text, Text("Give it text in quotes.")),
    Names: (_names, Text("Give it names, with commas between them.")),
    Renames: (_renames, Text("Give it entries such as OLD=NEW, with commas between them.")),
    File: (_file, Text("Give it a path.")),
    Duration: (_duration, Text("Give it a number of periods, or 14d, 2w or 3mo.")),
    Size: (_size, Text("Give it a size such as 4GB or 1500MB.")),
    Quantiles: (_quantiles, Text("Give it numbers between 0 and 1, such as 0.05,0.5,0.95.")),
}
