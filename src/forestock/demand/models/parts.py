"""A model's parts are switched on and off by name, as in `ets+drivers` or `default+no-events`."""


def switch_part(parts: tuple[str, ...], name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
    """The parts with one added or, as no-NAME, taken away. They come in the order of the choices."""
    wanted = set(parts) - {name.removeprefix("no-")} | {name}
    return tuple(part for part in choices if part in wanted)
