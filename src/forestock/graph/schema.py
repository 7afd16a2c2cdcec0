"""Which entities and relations a graph has, and which columns they come from."""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from forestock.messages import InputError, Text, unknown
from forestock.options import File
from forestock.tables import roles

NAME = re.compile(r"[^\W\d]\w{0,60}")  # these names become Cypher labels and file names
ENTITY_KEYS = ("headers", "table", "role")  # in a schema file
LOG = "transactions"  # the table whose rows are events: it must have dates, and an entity may span several rows


@dataclass(frozen=True)
class Entity:
    """A kind of node."""

    headers: list[str]  # that name its column in any table
    table: str = ""  # its own, whose other columns are its attributes
    role: str = ""  # whose usual headers name it too

    def find_column(self, columns: list[str]) -> str | None:
        """Its column among these, also with an ending such as "id". A code is preferred to a name."""
        role_words = roles.ANY[self.role].words if self.role in roles.ANY else ()
        endings = [*roles.ANY["code"].headers, "号", "", "name", "名称"]
        by_header = {_squeeze(column): column for column in reversed(columns)}  # of two alike, the first wins
        for word in (*self.headers, *role_words):
            for ending in endings:
                header = _squeeze(word) + ending
                if header in by_header:
                    return by_header[header]
        return None


def _squeeze(header: str) -> str:
    return roles.plain(header).replace("_", "")


@dataclass(frozen=True)
class Chain:
    """Entities that each row of a table joins in turn. Those that the table lacks are stepped over."""

    relation: str
    table: str
    kinds: list[str]


@dataclass(frozen=True)
class Schema:
    entities: dict[str, Entity]  # by kind
    chains: list[Chain]
    meta_paths: list[list[str]]  # cycles of kinds, for walks that cross relations
    embed: list[str]  # the kinds that get vectors unless others are asked for

    @property
    def tables(self) -> list[str]:
        """The names of all the tables that it reads."""
        own_tables = [entity.table for entity in self.entities.values()]
        linking_tables = [chain.table for chain in self.chains]
        return [name for name in dict.fromkeys(own_tables + linking_tables) if name]

    def owner_of(self, table: str) -> str | None:
        """The kind that this table describes, if any."""
        return next((kind for kind, entity in self.entities.items() if entity.table == table), None)


def read_schema(path: File | None) -> Schema:
    """The user's schema, or without a path that of retail.toml."""
    file = Path(path) if path else files(__package__).joinpath("retail.toml")
    try:
        document = tomllib.loads(file.read_text("utf-8-sig"))
        schema = _parse_schema(document)
    except InputError as error:
        raise InputError(error.cause, error.remedy, path) from None
    except KeyError as missing:
        raise _unreadable(Text("it lacks {key}", key=str(missing)), path) from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise _unreadable(getattr(error, "strerror", None) or str(error), path) from None
    _check_names([*schema.entities, *document["relations"]], path)
    for kinds in (*(chain.kinds for chain in schema.chains), *schema.meta_paths, schema.embed):
        for kind in kinds:
            if kind not in schema.entities:
                raise unknown("entity", kind, schema.entities, path)
    return schema


def _parse_schema(document: dict[str, Any]) -> Schema:
    entities = {kind: _parse_entity(kind, fields) for kind, fields in document["entities"].items()}
    chains = [
        Chain(relation, table, kinds) for relation, links in document["relations"].items() for table, *kinds in links
    ]
    return Schema(entities, chains, document.get("meta_paths", []), document.get("embed", list(entities)))


def _parse_entity(kind: str, fields: dict[str, Any]) -> Entity:
    if strange := fields.keys() - set(ENTITY_KEYS):
        raise unknown("key of an entity", min(strange), ENTITY_KEYS)
    return Entity(fields.get("headers", [kind]), fields.get("table", ""), fields.get("role", ""))


def _unreadable(reason: Text | str, path: File | None) -> InputError:
    return InputError(
        Text("The schema cannot be read: {reason}.", reason=reason),
        Text("Give it [entities] and [relations] as in docs/graph.md."),
        path,
    )


def _check_names(names: list[str], path: File | None) -> None:
    """Cypher and some file systems ignore case, so names must differ in more than that."""
    lowered = [name.lower() for name in names]
    for name in names:
        if not NAME.fullmatch(name) or lowered.count(name.lower()) > 1:
            raise InputError(
                Text('"{name}" cannot name an entity or relation.', name=name),
                Text("Use letters, digits and _, and each name once."),
                path,
            )
