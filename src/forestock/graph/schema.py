"""Which entities and relations a graph has, and which columns they come from."""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from forestock.messages import InputError, unknown
from forestock.options import File
from forestock.tables import roles

NAME = re.compile(r"[^\W\d]\w{0,60}")  # these names become Cypher labels and file names


@dataclass(frozen=True)
class Entity:
    headers: list[str]
    table: str = ""
    role: str = ""

    def column(self, columns: list[str]) -> str | None:
        """Its column among these, also with an ending such as "id"; a code is preferred to a name."""
        endings = [*roles.ANY["code"].headers, "号", "", "name", "名称"]
        plain = {roles.plain(column).replace("_", ""): column for column in reversed(columns)}
        wanted = (
            roles.plain(word).replace("_", "") + end
            for word in [*self.headers, *(roles.ANY[self.role].words if self.role in roles.ANY else ())]
            for end in endings
        )
        return next((plain[name] for name in wanted if name in plain), None)


@dataclass(frozen=True)
class Schema:
    entities: dict[str, Entity]
    relations: dict[str, list[list[str]]]
    meta_paths: list[list[str]]
    embed: list[str]  # the entities that get vectors unless others are asked for

    @property
    def tables(self) -> list[str]:
        named = [entity.table for entity in self.entities.values()] + [
            link[0] for links in self.relations.values() for link in links
        ]
        return [name for name in dict.fromkeys(named) if name]


def read_schema(path: File | None) -> Schema:
    try:
        text = tomllib.loads(
            (Path(path) if path else files(__package__).joinpath("retail.toml")).read_text("utf-8-sig")
        )
        entities = {name: Entity(**{"headers": [name], **fields}) for name, fields in text["entities"].items()}
        schema = Schema(entities, text["relations"], text.get("meta_paths", []), text.get("embed", list(entities)))
        chains = [link[1:] for links in schema.relations.values() for link in links]
    except (OSError, UnicodeError, tomllib.TOMLDecodeError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        raise InputError(
            f"The schema cannot be read: {reason}.", "Give it [entities] and [relations] as in docs/graph.md.", path
        ) from None
    named = [*schema.entities, *schema.relations]
    for name in named:
        if not NAME.fullmatch(name) or [other.lower() for other in named].count(name.lower()) > 1:
            raise InputError(
                f'"{name}" cannot name an entity or relation.', "Use letters, digits and _, and each name once.", path
            )
    for name in (name for chain in (*chains, *schema.meta_paths, schema.embed) for name in chain):
        if name not in schema.entities:
            raise unknown("entity", name, schema.entities, path)
    return schema
