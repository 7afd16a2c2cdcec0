"""Models that installed packages register by an entry point. They are looked for only when a name is not built in."""

from forestock.demand.own import OwnModel, adopt
from forestock.messages import InputError, Text, some

GROUP = "forestock.models"


def plugin_names() -> list[str]:
    """Nothing of the packages is imported for this."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=GROUP).names)


def load_plugin(name: str) -> OwnModel | None:
    """Imports the model that is registered under this name, if there is one."""
    from importlib.metadata import entry_points

    found = {entry.value: entry for entry in entry_points(group=GROUP, name=name)}
    if not found:
        return None
    if len(found) > 1:
        cause = Text('Several packages register the model "{name}": {places}.', name=name, places=some(sorted(found)))
        raise InputError(cause, Text("Uninstall all but one of them."))
    ((place, entry),) = found.items()
    try:
        model = entry.load()
    except Exception as error:  # importing a package can raise anything
        cause = Text(
            'The model "{name}" could not be imported from {place}, with {kind}: {error}',
            name=name,
            place=place,
            kind=type(error).__name__,
            error=str(error),
        )
        raise InputError(cause, Text("Repair or reinstall its package, or choose another model.")) from error
    return adopt(model, name)
