"""The one codec: frozen dataclasses to JSON and back. Types come from our code, never from a file.

Each stored class writes down the key of each of its fields with `stored_as`. The keys are the format, and never change.
The fields may be renamed freely.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from forestock.messages import Note, Text
from forestock.messages.as_json import note_from_json, note_to_json, text_from_json, text_to_json

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]
"""Given a record's JSON from any released version, it returns that of today's."""


@dataclass(frozen=True)
class Layout:
    keys: dict[str, str]  # of each field
    upgrade: Upgrade = dict


_LAYOUTS: dict[type, Layout] = {}


def stored_as[Record](upgrade: Upgrade = dict, /, **keys: str) -> Callable[[type[Record]], type[Record]]:
    """Declares the stored key of every field of a dataclass, as in `@stored_as(holding_cost="holding")`."""

    def declare(kind: type[Record]) -> type[Record]:
        if differing := set(keys) ^ set(_field_names(kind)):
            raise TypeError(f"The fields of {kind.__name__} and its stored keys differ in {sorted(differing)}.")
        _LAYOUTS[kind] = Layout(keys, upgrade)
        return kind

    return declare


def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


@dataclass(frozen=True)
class Codec:
    """Walks through records, lists and dicts. Whatever else it meets, such as an array, is a leaf."""

    # A job's scratch files never outlive the code that wrote them, so their classes need no declared keys.
    is_scratch: bool = False

    def encode(self, value: Any, write_leaf: Callable[[Any, str], Any], place: str) -> Any:
        """`write_leaf` is given each leaf and its place, such as "fit.trees.0", and returns what stands for it."""
        if isinstance(value, Note):
            rows = {"rows": write_leaf(value.rows, place)} if self.is_scratch else {}
            return note_to_json(value) | rows
        if isinstance(value, Text):
            return text_to_json(value)
        if is_dataclass(value):
            value = {key: getattr(value, field) for field, key in self._layout(type(value)).keys.items()}
        if isinstance(value, dict):
            return {key: self.encode(item, write_leaf, f"{place}.{key}") for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [self.encode(item, write_leaf, f"{place}.{index}") for index, item in enumerate(value)]
        return write_leaf(value, place)

    def decode(self, hint: Any, data: Any, read_leaf: Callable[[Any], Any]) -> Any:
        """A value of the type `hint`. A key that is missing, or that nothing reads, is an error."""
        if data is None:
            return None
        if get_origin(hint) in (UnionType, Union):
            hint = get_args(hint)[0]
        container = get_origin(hint)
        if hint is Note:
            return replace(note_from_json(data), rows=data["rows"] if self.is_scratch else None)
        if hint is Text:
            return text_from_json(data)
        if container in (tuple, list):
            return container(self.decode(get_args(hint)[0], item, read_leaf) for item in data)
        if container is dict:
            return {key: self.decode(get_args(hint)[1], item, read_leaf) for key, item in data.items()}
        if isinstance(hint, type) and is_dataclass(hint):
            return self._decode_record(hint, data, read_leaf)
        return read_leaf(data)

    def _decode_record(self, kind: type, data: dict[str, Any], read_leaf: Callable[[Any], Any]) -> Any:
        layout = self._layout(kind)
        data = layout.upgrade(data)
        if differing := set(data) ^ set(layout.keys.values()):
            raise ValueError(f"A stored {kind.__name__} differs from its format in {sorted(differing)}.")
        hints = get_type_hints(kind)
        return kind(**{field: self.decode(hints[field], data[key], read_leaf) for field, key in layout.keys.items()})

    def _layout(self, kind: type) -> Layout:
        if kind in _LAYOUTS:
            return _LAYOUTS[kind]
        if self.is_scratch:
            return Layout({name: name for name in _field_names(kind)})
        raise TypeError(f"{kind.__name__} cannot be stored until it declares its keys with @stored_as.")
